"""`feedline plugins`."""

from __future__ import annotations

import argparse

from feedline.base.terminal import print_table, printable
from feedline.config.reference import description, options, summary
from feedline.errors import ConfigError, unknown
from feedline.plugin.configs import config_files
from feedline.plugin.registry import registry


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("feedline plugins", description="List the installed plugins, or one's options.")
    parser.add_argument(
        "name", nargs="?", metavar="NAME", help="a plugin, a kind of field, or a kind such as `augmentation`"
    )
    name, found = parser.parse_args(arguments).name, registry()
    named = [plugins[name] for plugins in found.plugins.values() if name in plugins]
    for number, cls in enumerate(named):  # a format and its importer may share a name
        print(printable("\n" * bool(number) + f"{cls.name}: {cls.kind} from {found.packages[cls]}"))
        print(printable(f"\n{description(cls)}\n"))
        print_table(["option", "type", "default", "meaning"], options(cls))
    if name in found.fields:
        print(printable("\n" * bool(named) + f"{name}: kind of field\n\n{description(found.fields[name])}"))
    if named or name in found.fields:
        return
    if name not in (None, *found.plugins):
        raise ConfigError(unknown("plugin", name, set(found.fields).union(*found.plugins.values())))
    rows = [
        (kind, each, found.packages[cls], summary(cls))
        for kind, plugins in found.plugins.items()
        for each, cls in sorted(plugins.items())
        if name in (None, kind)
    ]
    print_table(["kind", "name", "package", "what it does"], rows)
    if name is None:
        print(printable(f"\nKinds of field: {', '.join(sorted(found.fields))}"))
        print(printable(f"\nExperiments: {', '.join(config_files('experiment'))}"))
