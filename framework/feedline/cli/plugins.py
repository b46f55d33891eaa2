"""`feedline plugins`."""

from __future__ import annotations

import argparse

from feedline.config.reference import summary
from feedline.plugin.registry import registry
from feedline.terminal import print_table


def main(arguments: list[str]) -> None:
    argparse.ArgumentParser("feedline plugins", description="List the installed plugins.").parse_args(arguments)
    found = registry()
    rows = [
        (kind, name, found.packages[cls], summary(cls))
        for kind, plugins in found.plugins.items()
        for name, cls in sorted(plugins.items())
    ]
    print_table(["kind", "name", "package", "what it does"], rows)
