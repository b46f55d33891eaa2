"""How often each class occurs in a split, from the records alone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from feedline.base.terminal import progress
from feedline.data.schema.stored_keys import Values, values_of
from feedline.data.storage.index import Index
from feedline.errors import RecordError

_MOST_RECORDS, _MOST_BYTES = 200_000, 2**30  # that are read of one split


def class_counts(index: Index, key: str) -> tuple[Counter[int], int]:
    """The counts, and of how many records they are. A large split is sampled."""
    index, counts, read = index.labels_only(), Counter[int](), 0
    most = max(min(_MOST_RECORDS, int(_MOST_BYTES / max(index.mean_size(), 1))), 1)
    with progress("Counting classes", min(len(index), most)) as bar:
        for read, record in enumerate(_records(index, most), 1):  # noqa: B007
            counts.update(each for each in (values_of(record) or [Values()])[0][key] if isinstance(each, int))
            bar.advance()
    return counts, read


def _records(index: Index, most: int) -> Iterator[bytes]:
    if len(index) <= most or index.streams:
        share = most / len(index)
        for file in index.files:
            yield from (
                record for _, record in zip(range(int(np.ceil(share * len(file.source)))), file.scan(), strict=False)
            )
        return
    for number in np.linspace(0, len(index) - 1, most).astype(int).tolist():
        with suppress(RecordError):
            yield index.read(number)
