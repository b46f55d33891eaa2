"""The stored list of combinations that may be refused. It names plugins and holds no messages, so it seldom changes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import yaml

from feedline.config.options import build_options
from feedline.errors import ConfigError

ANY, FIELDS = "pairs", "fields"
"""Stand in place of an experiment: for two plugins, and for a step and a kind of field."""
_VERSION = 1
_HEAD = "# The combinations that `feedline matrix` may refuse, by experiment. `matrix.update=true` writes this file.\n"


class Combination(NamedTuple):
    experiment: str
    values: frozenset[str]  # each as `dimension.name`

    def __str__(self) -> str:
        return " + ".join(sorted(self.values))

    def within(self, other: Combination) -> bool:
        """Whatever is refused stays refused when more is added to it."""
        return self.experiment == other.experiment and self.values <= other.values


@dataclass(frozen=True)
class _Stored:
    version: int
    refused: dict[str, list[str] | None] | None


def read_refusals(path: Path) -> frozenset[Combination]:
    try:
        given = yaml.safe_load(path.read_bytes())
        if isinstance(given, dict) and isinstance(given.get("version"), int) and given["version"] != _VERSION:
            raise ConfigError(f"it has version {given['version']}, and this Feedline reads version {_VERSION}.")
        stored = build_options(_Stored, given)
    except (OSError, yaml.YAMLError, ConfigError) as error:
        problem = f"cannot read {path} as a list of refusals: {str(error).rstrip('.')}."
        raise ConfigError(f"{problem} `matrix.update=true` writes one.", "expect") from None
    return frozenset(
        Combination(experiment, frozenset(map(str.strip, line.split("+"))))
        for experiment, lines in (stored.refused or {}).items()
        for line in lines or ()
    )


def write_refusals(refused: Iterable[Combination], path: Path) -> None:
    """Sorted, and with one combination on each line."""
    lines, distinct = defaultdict(list), set(refused)
    for each in distinct:
        if not any(other.within(each) for other in distinct if other != each):
            lines[each.experiment].append(str(each))
    stored = {"version": _VERSION, "refused": {name: sorted(lines[name]) for name in sorted(lines)}}
    text = yaml.safe_dump(stored, sort_keys=False, allow_unicode=True, width=float("inf"))
    path.write_text(_HEAD + text, "utf-8")
