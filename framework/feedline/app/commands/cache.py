"""Show what the cache folder holds, or clear it. All in it can be made again."""

from __future__ import annotations

import argparse
import shutil
from pathlib import Path

from feedline.base.cache import cache_folder
from feedline.base.terminal import print_table, printable
from feedline.render.decode.disk_cache import folder_lock, images_folder


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("feedline cache", description=__doc__)
    parser.add_argument("action", nargs="?", choices=["clear"], help="remove the decoded images, also during a run")
    parser.add_argument("--all", action="store_true", help="clear indexes and copies too. No run may be using them")
    given, folder = parser.parse_args(arguments), cache_folder()
    if given.all and not given.action:
        parser.error("--all goes with `clear`")
    if given.action:
        with folder_lock(images_folder(), timeout=60):
            for part in _parts(folder):
                if given.all or part == images_folder():
                    _empty(part)
    print(printable(str(folder)))
    rows = []
    for part in sorted({*_parts(folder), images_folder()}):
        sizes = [path.stat().st_size for path in part.rglob("[!.]*") if path.is_file()]
        rows.append([part.name, f"{len(sizes):,}", f"{sum(sizes) / 2**20:,.1f}"])
    print_table(["part", "files", "MiB"], rows)


def _empty(folder: Path) -> None:
    """The folder stays, since it may be a link to a larger disk."""
    for path in folder.iterdir():
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()


def _parts(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if path.is_dir()]
