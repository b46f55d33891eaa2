"""The way back from stored class ids to the ids that a dataset itself uses."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any


class Categories:
    """`names` are those of the stored ids, and `stated` is the field `categories` of a source's layout."""

    def __init__(self, names: Mapping[int, str], stated: Mapping[str, Any]) -> None:
        waiting: dict[str, list[int]] = {}
        for id, name in zip(stated.get("ids", ()), stated.get("names", ()), strict=True):
            waiting.setdefault(name, []).append(id)  # several may share a name, and then keep their order
        self._own = {id: waiting[name].pop(0) for id, name in sorted(names.items()) if waiting.get(name)}
        self._taken = set(stated["ids"]) if self._own else set()

    def own_id(self, id: int) -> int:
        """A class that the dataset lacks must not pass for one that it has."""
        return self._own.get(id, id + max(self._taken) + 1 if id in self._taken else id)
