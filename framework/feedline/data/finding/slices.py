"""Slices and sums of splits, written as in TensorFlow Datasets: `train[:10%]+validation`."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple

from feedline.errors import ConfigError

_BOUND = r"\s*(-?\d{1,12}(?:\.\d+)?%|-?\d{1,12}|)\s*"
_PART = re.compile(rf"\s*([^\[\]]*?)\s*(?:\[{_BOUND}:{_BOUND}\])?\s*")


class Part(NamedTuple):
    """`start` and `stop` are as they were written: empty, a number of records, or a percentage."""

    name: str
    start: str = ""
    stop: str = ""
    side: str = ""  # of the hash split, if that divides the split first

    @property
    def in_percent(self) -> bool:
        return "%" in self.start + self.stop

    def of(self, count: int) -> slice:
        """Its part of so many records. A percentage goes to the nearest record."""

        def place(bound: str) -> int | None:
            if not bound.endswith("%"):
                return int(bound) if bound else None
            share = float(bound[:-1])
            return round((share + 100 * (share < 0)) * count / 100)

        return slice(place(self.start), place(self.stop))


def names_only(wanted: str, names: Collection[str]) -> bool:
    """Whether a `data.split` is made of these splits alone, whole or in slices."""
    return all(part.name in names for part in parts_of(wanted) or [Part(wanted)])


def parts_of(wanted: str) -> list[Part]:
    """Empty for the plain name of a split."""
    if not set(wanted) & set("[]+"):
        return []
    matches = list(map(_PART.fullmatch, wanted.split("+")))
    parts = [
        Part(match[1] or "auto", match[2] or "", match[3] or "") for match in matches if match and match[0].strip()
    ]
    shares = (abs(float(bound[:-1])) for part in parts for bound in (part.start, part.stop) if bound.endswith("%"))
    if len(parts) < len(matches) or max(shares, default=0) > 100:
        raise ConfigError(
            f"cannot be {wanted!r}. Write it as `train[:10%]`, `train[100:]` or `train+test`.", "data.split"
        )
    return parts
