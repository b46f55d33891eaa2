#!/usr/bin/env python3
"""Write docs/reference.md from the docstrings of the settings, the commands' options and the built-in plugins."""

import argparse
import importlib
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import feedline
from feedline.app.main import COMMANDS
from feedline.config.reference import Option, description, options
from feedline.config.settings import COMMAND_KEYS, Settings
from feedline.plugin.configs import config_files
from feedline.plugin.registry import registry

PAGE = Path(__file__).resolve().parent.parent / "docs" / "reference.md"
HEADINGS = {
    "source": ("Sources", "Told by the contents of `data.files`, or chosen with `data.source=NAME`."),
    "format": ("Formats", "Chosen with `format=NAME`; options are set as `format.OPTION`."),
    "augmentation": ("Augmentations", "Added with `augment.NAME={}`; options are set as `augment.NAME.OPTION`."),
    "padding": ("Padding policies", "Chosen with `padding=NAME`; options are set as `padding.OPTION`."),
    "target": ("Target generators", "Added with `target.NAME={}`; options are set as `target.NAME.OPTION`."),
    "importer": (
        "Importers",
        "Read in place as sources are, with options set as `data.source={name: NAME, OPTION: VALUE}`; or run with "
        "`feedline convert NAME SOURCE OUT_DIR`, where an option `a_b` is the flag `--a-b`.",
    ),
    "model": ("Models", "Chosen with `model=NAME` for `feedline train`; options are set as `model.OPTION`."),
    "metric": ("Metrics", "Added with `train.metrics.NAME={}`; options are set as `train.metrics.NAME.OPTION`."),
}


def table(rows: Sequence[Option]) -> Iterator[str]:
    if rows:
        cells = [(f"`{row.key}`", f"`{row.type}`", f"`{row.default}`", row.meaning) for row in rows]
        lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in cells]
        yield "\n".join(["| Key | Type | Default | Meaning |", "|---|---|---|---|", *lines])


def paragraphs() -> Iterator[str]:
    yield "# Reference"
    yield "Generated from the code by `tools/run python tools/reference.py`. `feedline plugins NAME` prints one entry."
    yield "## Engine keys"
    yield from table(options(Settings))
    yield "## Commands"
    yield "\n".join(f"- `feedline {name} {usage}`: {purpose}." for name, (usage, purpose) in COMMANDS.items())
    for name in (name for name in COMMANDS if name in COMMAND_KEYS):
        if cls := getattr(importlib.import_module(f"feedline.app.commands.{name}"), f"{name.title()}Options", None):
            yield f"### feedline {name}"
            yield from table(options(cls, f"{name}."))
    yield "## Config groups"
    groups = {group: config_files(group) for group in ("experiment", "augment", "target")}
    yield "\n".join(f"- `{group}=`: {', '.join(f'`{name}`' for name in names)}." for group, names in groups.items())
    found = registry()
    for kind, (heading, usage) in HEADINGS.items():
        yield f"## {heading}"
        shared = options(getattr(feedline, kind.title()))
        yield usage + (" All take these options:" if shared else "")
        yield from table(shared)
        for name, cls in sorted(found.plugins[kind].items()):
            if found.packages[cls] == "feedline":
                yield f"### {name}"
                yield description(cls)
                yield from table([option for option in options(cls) if option not in shared])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if the page is stale")
    check = parser.parse_args().check
    text = "\n\n".join(paragraphs()) + "\n"
    if not check:
        PAGE.write_text(text, "utf-8")
    elif PAGE.read_text("utf-8") != text:
        sys.exit("docs/reference.md is stale. Run: tools/run python tools/reference.py")


if __name__ == "__main__":
    main()
