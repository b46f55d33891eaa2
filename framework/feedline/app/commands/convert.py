"""`feedline convert`."""

from __future__ import annotations

import argparse
import shlex
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from feedline.base.terminal import printable, text_override
from feedline.config.options import build_options, option_fields
from feedline.config.reference import option_docs, summary
from feedline.data.finding.held_out import conversion_without_held_out
from feedline.data.finding.splits import usual_split
from feedline.data.writing import write_conversion
from feedline.errors import ConfigError, DataError
from feedline.plugin.registry import registry


def main(arguments: list[str]) -> None:
    given = vars(_parser().parse_args(arguments))
    kind, source, out, shards = (given.pop(key) for key in ("kind", "source", "out_dir", "shards"))
    if not source.exists():
        raise DataError(f"{source} does not exist.")
    if shards is not None and shards < 1:
        raise ConfigError("must be 1 or more.", "--shards")
    cls, split = registry().find("importer", kind), given.pop("split", None)
    whole: Any = build_options(cls, given)
    importer: Any = whole if split in (None, "all") else build_options(cls, given | {"split": split})
    splits = whole.find_splits(source)
    paths = [path for _, path in {repr(each): each for each in splits.values()}.values() if path.exists()]
    if split is None and len(set(paths)) < len(paths) and "split" in option_fields(whole):
        raise DataError(f"{source} holds the splits {', '.join(splits)}. Choose one with --split.")
    conversion = importer(source)
    if split and usual_split(Path(split).stem) == "train":
        conversion = conversion_without_held_out(conversion, importer, source, whole)
    with _exiting_on_sigterm():
        written = write_conversion(importer, conversion, out, shards=shards)
    print(printable(f"Wrote {conversion.count} records in {len(written)} shard(s) to {out}."))
    for note, count in (*sorted(conversion.totals.items()), *conversion.notes.items()):
        print(printable(f"  {note}: {count}"))
    if importer is whole and len(set(paths)) < len(paths):
        print(printable(f"{source} states the splits {', '.join(splits)}. These records are not divided so."))
    overrides = [_with_folder(each, out) for each in ("data.files={out}", *conversion.overrides)]
    print(printable(f"Train on them with:\n  {shlex.join(['feedline', 'train', *overrides])}"))


@contextmanager
def _exiting_on_sigterm() -> Iterator[None]:
    """By default SIGTERM ends the process at once, which would leave the unfinished folder behind."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _with_folder(override: str, folder: Path) -> str:
    key, _, value = override.partition("=")
    return text_override(key, value.replace("{out}", str(folder))) if "{out}" in value else override


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("feedline convert", description="Write a dataset as sharded records.")
    kinds = parser.add_subparsers(dest="kind", required=True, metavar="KIND")
    for name, cls in sorted(registry().plugins["importer"].items()):
        command = kinds.add_parser(name, help=summary(cls).replace("%", "%%"), description=summary(cls))
        command.add_argument("source", type=Path, metavar="SOURCE")
        command.add_argument("out_dir", type=Path, metavar="OUT_DIR", help="a new or empty folder")
        command.add_argument("--shards", type=int, help="how many files to write")
        docs = option_docs(cls)
        for option, field in option_fields(cls).items():
            command.add_argument(
                f"--{option.replace('_', '-')}",
                action=argparse.BooleanOptionalAction if isinstance(field.default, bool) else "store",
                default=argparse.SUPPRESS,
                help=docs.get(option, "").replace("%", "%%"),
            )
    return parser
