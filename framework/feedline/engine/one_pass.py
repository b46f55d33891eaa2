"""Some work on each row in turn, where a row that fails gives a blank."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from feedline.engine.guard import dataset_options, guarded_batches, thread_count
from feedline.engine.recipe import Recipe
from feedline.engine.rows import Ticket, ticket
from feedline.engine.stream import Stream

Work = Callable[[Ticket], Any]


@tf.autograph.experimental.do_not_convert
def one_pass(recipe: Recipe, rows: np.ndarray, size: int, work: Work, blank: Work) -> Iterator[Any]:
    """NumPy batches of `size` results. Blanks also fill the last one. A stream gives all its rows."""
    total = -(-len(rows) // size) * size
    if recipe.streams:
        steps = Stream(recipe.rows).one_pass(total).batch(size)
    else:
        numbers = np.pad(rows, (0, total - len(rows)), constant_values=-1).reshape(-1, size)
        steps = tf.data.Dataset.from_tensor_slices(numbers).map(ticket)

    def skip(failed: Ticket, _: Ticket) -> tf.data.Dataset:
        return tf.data.Dataset.from_tensors(blank(failed))

    batches = guarded_batches(steps, size, work, blank, skip, thread_count(recipe.settings))
    return batches.with_options(dataset_options()).as_numpy_iterator()
