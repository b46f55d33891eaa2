"""The folder that a command writes its results into."""

from __future__ import annotations

import argparse
import json
import os
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import PurePath

import tensorflow as tf

from feedline.errors import DataError

_LIST = ".feedline-results.json"  # of the files that Feedline wrote there. It deletes no others.
files = tf.io.gfile


def add_overwrite(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace the results that the folder holds")


@contextmanager
def new_results(folder: str, overwrite: bool, names: Collection[str] | None = None) -> Iterator[str]:
    """A folder to write into, whose files then take the place of the earlier results. A failure leaves those.

    `names` are the entries that the results will have. Without them, the folder must hold nothing but results.
    """
    earlier = _earlier(folder)
    if earlier and not overwrite:
        raise DataError(f"{folder} holds earlier results. Give another folder, or replace them with `--overwrite`.")
    if files.exists(folder) and not files.isdir(folder):
        raise DataError(f"{folder} is a file. Give a folder.")
    if not earlier and files.exists(folder):
        _refuse_foreign(folder, [name for name in files.listdir(folder) if _is_taken(name.rstrip("/"), names)])
    existed = files.exists(folder)
    files.makedirs(partial := files.join(folder, f".partial-{uuid.uuid4().hex}"))
    try:
        yield partial
        new = [
            os.path.relpath(files.join(top, name), partial) for top, _, inside in files.walk(partial) for name in inside
        ]
        _refuse_foreign(folder, [name for name in set(new) - set(earlier) if files.exists(files.join(folder, name))])
        _write_list(folder, {*earlier, *new})  # so that an interruption leaves no file unlisted
        for name in earlier:
            files.remove(files.join(folder, name))
        for name in new:
            files.makedirs(os.path.dirname(files.join(folder, name)))
            files.rename(files.join(partial, name), files.join(folder, name))
        _write_list(folder, new)
        for emptied in sorted({parent for name in earlier for parent in PurePath(name).parents[:-1]}, reverse=True):
            with suppress(OSError):
                os.rmdir(os.path.join(folder, emptied))
    finally:
        with suppress(tf.errors.NotFoundError):
            files.rmtree(partial)
        if not existed:
            with suppress(OSError):
                os.rmdir(folder)  # if it has stayed empty


def _is_taken(name: str, names: Collection[str] | None) -> bool:
    return not name.startswith(".") if names is None else name in names


def _earlier(folder: str) -> list[str]:
    """The listed files that are still there, and inside the folder."""
    if not files.exists(path := files.join(folder, _LIST)):
        return []
    try:
        with files.GFile(path, "rb") as file:
            paths = {name: files.join(folder, name) for name in json.loads(file.read())}
    except (ValueError, TypeError):
        raise DataError(f"{path} is damaged. Give another folder.") from None
    inside = os.path.join(os.path.realpath(folder), "")
    return [name for name, path in paths.items() if os.path.realpath(path).startswith(inside) and files.exists(path)]


def _write_list(folder: str, names: Collection[str]) -> None:
    with files.GFile(files.join(folder, _LIST), "w") as file:
        file.write(json.dumps(sorted(names)))


def _refuse_foreign(folder: str, names: list[str]) -> None:
    if names:
        problem = (
            f"{folder} holds {min(names)}, which is not listed among Feedline's results, and so is never replaced."
        )
        raise DataError(f"{problem} Remove it, or give another folder.")
