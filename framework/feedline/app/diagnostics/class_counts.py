"""How often each class occurs: in a split, from the records alone, and in an epoch of training."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np
import tensorflow as tf

from feedline.base.terminal import progress
from feedline.data.schema.stored_keys import Values, values_of
from feedline.data.storage.index import Index
from feedline.engine.plan.order import Order
from feedline.engine.plan.plan import Plan
from feedline.engine.plan.sampling import labelled
from feedline.engine.plan.survey import Survey
from feedline.engine.run import passes
from feedline.errors import RecordError
from feedline.example.example import Example
from feedline.example.field import Classes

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


def rows_in_epoch(plan: Plan, field: str) -> Counter[int] | None:
    """How many rows of the first epoch have each class. None where that would take too much memory to find out."""
    steps = Order(plan).steps(0, 0).take(plan.steps_per_epoch).batch(1024).as_numpy_iterator()
    keys = [(each["group"].ravel(), each["row"].ravel()) for each in steps]
    groups, rows = (np.concatenate(each)[: plan.rows] for each in zip(*keys, strict=True))
    names, counts = np.array([group.dataset.name for group in plan.groups]), Counter[int]()
    for dataset in plan.datasets:
        survey, own = Survey(labelled(dataset), passes), rows[names[groups] == dataset.name]
        if not isinstance(found := survey.fields.get(field), Classes):
            return None
        if not found.value.shape.rank:
            counts.update(survey.measure(lambda example: example[field], -1)[own].tolist())
        elif (end := found.first + survey.class_count(field)) * len(dataset.rows) <= _MOST_BYTES // 8:
            present = survey.measure(partial(_present, field, found, end))
            counts.update(dict(enumerate((np.bincount(own, minlength=len(present)) @ present).tolist())))
        else:
            return None
    return counts


def _present(field: str, found: Classes, end: int, example: Example) -> tf.Tensor:
    value = example[field]
    ids = tf.cast(tf.where(value > 0)[:, -1], tf.int32) + found.first if found.soft else tf.reshape(value, [-1])
    return tf.cast(tf.math.unsorted_segment_sum(tf.ones_like(ids), ids, end) > 0, tf.uint8)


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
