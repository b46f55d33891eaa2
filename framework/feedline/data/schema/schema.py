"""What a dataset holds."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from feedline.data.schema.inference import BOX_ORDERS, IMAGE, LABELS, Choice, Inference, Layout, named, parent_of
from feedline.data.schema.stored_keys import Values, values_of

_INFERRED_FROM = 64  # records
_SEARCHED = (1, 32, 1024)  # records; few at first, since those with masks may be huge


class Schema:
    """What a dataset holds: the fields that its source states in `layout`, and those that its first records show.

    A format binds its own fields to these. The names are `image`, `label` (a class for the whole picture), `boxes`,
    `classes`, `is_crowd`, `area` and `difficult` (each with a value for every box), `image_id`, `source_id`,
    `filename`, `class_map`, `sound` and `video` (whole files), and any other that the source states.
    """

    def __init__(self, stated: Layout, records: Callable[[int], Sequence[bytes]]) -> None:
        self.stated, self._records = stated, records
        """The source's `layout`."""
        self._held: dict[int, list[tuple[Values, dict[str, Any]]]] = {0: []}

    @staticmethod
    def layout_of(features: Layout, preferred: Collection[str] = ()) -> Layout:
        """A source's `layout`, from a declaration for each of its keys. It is empty for a key of no known kind.

        Of several keys for one field, the `preferred` one wins, then one with a usual name. A tie leaves the field out.
        """
        images, labels, boxes = (
            [key for key, feature in features.items() if feature.get("kind") == kind]
            for kind in ("image", "classes", "boxes")
        )
        if located := boxes or named(features, BOX_ORDERS):
            labels = [key for key in labels if parent_of(key) in map(parent_of, located)] or labels
        else:
            labels = [key for key in labels if "axis" not in features[key]]
        layout: dict[str, dict[str, Any]] = {}
        for name, keys in ("image", images), ("classes", labels), ("boxes", boxes):
            for choice in keys, [key for key in keys if key in preferred], named(keys, LABELS):
                if len(choice) == 1:
                    layout.setdefault(name, {"key": choice[0], **features[choice[0]]})
        return layout

    @functools.cached_property
    def choices(self) -> Mapping[str, Choice]:
        """For each field that may be there: its `candidates`, and a `doubt` about them, or ""."""
        return Inference(self.stated, [context for context, _ in self._leading(_INFERRED_FROM)]).choices()

    @property
    def fields(self) -> Layout:
        """The declaration of each field that is beyond doubt, as for the format `example`."""
        sure = ((name, found) for name, (found, doubt) in self.choices.items() if len(found) == 1 and not doubt)
        return {name: found for name, (found,) in sure}

    def class_names(self, key: str | None) -> dict[int, str]:
        """The names that the source states for the ids under a key."""
        stated = next((each for each in self.stated.values() if key and each.get("key") == key), {})
        return dict(zip(stated.get("ids") or itertools.count(), stated.get("names", ()), strict=False))

    def keys(self, among: int = 8, *, sequence: bool = False) -> set[str]:
        """Those that any of so many first records has: in its context, or among the lists of a `sequence`."""
        return {key for record in self._leading(among) for key in record[sequence]}

    def first_with(self, key: str, among: int = _SEARCHED[-1]) -> Values:
        """The values by key of the first record that has any under this one. An absent key gives an empty list."""
        records = (context for count in _SEARCHED for context, _ in self._leading(count * (count <= among)))
        return next((context for context in records if context[key]), Values())

    def lacks(self, *keys: str) -> bool:
        """Whether the first records are Examples, and one of the keys is in none of them."""
        for count in 1, _INFERRED_FROM:
            records = self._leading(count)
            if any(lists for _, lists in records) or set(keys) <= {key for context, _ in records for key in context}:
                return False
        return bool(records)

    @property
    def experiment(self) -> str | None:
        """The one that suits the fields, unless the keys are those of a known format."""
        if not self.lacks(IMAGE):
            return None
        if "image" in (fields := self.fields):
            tasks = {"boxes": "detection", "label": "classification", "class_map": "segmentation"}
            return next((tasks[name] for name in tasks if name in (self.choices if name == "boxes" else fields)), None)
        if "sound" in fields:
            return "audio_classification" if "label" in fields else "audio"
        return "clips" if {"video", "label"} <= fields.keys() else None

    def _leading(self, count: int) -> list[tuple[Values, dict[str, Any]]]:
        """A record that cannot be parsed is named when its row is made."""
        if count not in self._held:
            self._held[count] = list(filter(None, map(values_of, self._records(count))))
        return self._held[count] if count < _SEARCHED[-1] else self._held.pop(count)
