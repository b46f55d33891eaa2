"""Python sequences as a source: lists, arrays, and Hugging Face or PyTorch datasets."""

from __future__ import annotations

import contextlib
import hashlib
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from feedline.config.options import derived
from feedline.data.finding.splits import is_split_name
from feedline.data.protos import serialize_row, sketched_row
from feedline.data.schema.inference import Layout
from feedline.data.source import Source, Stored
from feedline.errors import ConfigError, DataError

_SAMPLED = 128
_LOCK = threading.RLock()  # a user's dataset may share one open file between its rows


@dataclass(frozen=True)
class InMemory(Source):
    _has_file = False

    rows: Any = derived()
    stated: Layout = derived()
    needs: Sequence[str] = derived(())
    sketch: bool = derived(False)

    def __len__(self) -> int:
        return len(self.rows)

    def read(self, number: int) -> Stored:
        with _LOCK:
            row = self.rows[number]
        if isinstance(row, tuple | list) and len(row) == 2:  # (image, label), as in PyTorch's datasets
            row = {"image": row[0], **(row[1] if isinstance(row[1], Mapping) else {"label": row[1]})}
        return sketched_row(row) if self.sketch else row

    def fingerprint(self) -> str:
        """Of evenly spaced rows, since reading all of a large dataset would take an epoch."""
        contents = hashlib.sha256()
        for number in np.linspace(0, len(self) - 1, min(len(self), _SAMPLED)).astype(int).tolist():
            with contextlib.suppress(Exception):  # a bad row is named when it is reached
                contents.update(serialize_row(self.read(number)))
        return contents.hexdigest()[:16]

    def layout(self) -> Layout:
        return self.stated or {}

    def overrides(self) -> Sequence[str]:
        return self.needs

    def _sketched(self) -> Self:
        return replace(self, sketch=True)


class _Columns:
    def __init__(self, columns: Mapping[str, Any]) -> None:
        lengths = {name: len(_sequence(column, f"source[{name!r}]")) for name, column in columns.items()}
        # A pandas column is indexed by its labels, which after a filter or a shuffle are not its positions.
        self._columns = {name: getattr(column, "iloc", column) for name, column in columns.items()}
        self._length = max(lengths.values(), default=0)
        if len(set(lengths.values())) != 1:
            raise DataError(f"the columns of `source` must be equally long, but their lengths are {lengths}.")

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, number: int) -> dict[str, Any]:
        return {name: column[number] for name, column in self._columns.items()}


def memory_splits(given: Any) -> Mapping[str, Sequence[Source]]:
    """`given` is a sequence of rows, a dict or data frame of columns, or a dict of either by split."""
    has_splits = isinstance(given, Mapping) and any(map(is_split_name, given))
    splits = {}
    for name, rows in given.items() if has_splits else [("", given)]:
        place = f"source[{name!r}]" if name else "source"
        has_columns = isinstance(rows, Mapping) or (hasattr(rows, "iloc") and hasattr(rows, "columns"))
        splits[name] = [InMemory(path=place, rows=_Columns(rows) if has_columns else _sequence(rows, place))]
    return splits


def _sequence(value: Any, place: str) -> Any:
    if isinstance(value, str | bytes) or not (hasattr(value, "__len__") and hasattr(value, "__getitem__")):
        raise ConfigError(
            f"must be a sequence, with a length and entries by number, not {type(value).__name__}. "
            "Put an iterator's rows into a list, and a path into `data.files`.",
            place,
        )
    return value
