"""What plugins have learned from the training data, so that other pipelines can have it without that data."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from feedline.errors import DataError


class NotLearned(DataError):
    """A plugin asks about the data where there is none, and no note has the answer."""


class Note(NamedTuple):
    """`values` are what the plugin at the config key `key` made of the data. They hold wherever the `facts` that it
    looked at, such as the size of the canvas, are the same."""

    key: str
    dataset: str  # in a mix
    mode: str
    facts: Mapping[str, Any]
    values: Mapping[str, Any]


@dataclass(eq=False)
class Learned:
    """One pipeline's notes. Those of `earlier` pipelines stand in for its own data."""

    earlier: Iterable[Note] = ()
    outline: bool = False  # only shapes count, and the rows are not to be read
    own: list[Note] = field(default_factory=list)

    @property
    def notes(self) -> list[Note]:
        return [*self.earlier, *self.own]

    def recall(self, key: str, dataset: str, mode: str, facts: Mapping[str, Any]) -> Mapping[str, Any] | None:
        fitting = [note for note in self.earlier if note.key == key and note.facts.items() <= facts.items()]
        best = max(fitting, key=lambda note: (note.dataset == dataset, note.mode == mode), default=None)
        return None if best is None else best.values
