"""Renders that are put off until a batch's labels are done, and then made in one call.

Decoding empties the processor's caches, which makes the small ops of the next row several times slower. Apart, both
run warm, and pixels go straight into the batch.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow as tf

from feedline.render.opencv.buffers import recycled_buffer
from feedline.render.opencv.jobs import Job, RenderPlan, job_of
from feedline.tensors import in_python, specs_of

_MOST_THREADS = 1024  # the pool starts one only when none is idle


@dataclass
class Deferred:
    """The renders that one traced row leaves to its batch. Rows whose `Deferred` are equal can share a batch's call."""

    renders: dict[str, tuple[Job, Any]] = field(default_factory=dict)  # with the specs of their inputs

    def postpone(self, outputs: Mapping[str, tf.Tensor], plans: Sequence[RenderPlan]) -> dict[str, Any]:
        """A picture's inputs in its place, wherever those can be batched and nothing else in the row needs it."""
        waiting, by_pixels = dict(outputs), {id(plan.pixels): plan for plan in plans}
        for name, output in outputs.items():
            if found := job_of(output, by_pixels):
                self.renders[name], waiting[name] = (found[0], specs_of(found[1])), found[1]
        return waiting

    def complete(self, waiting: Mapping[str, Any], specs: Mapping[str, tf.TensorSpec], threads: int) -> dict[str, Any]:
        """A batch of outputs from a batch of what `postpone` returned. `specs` leave open what buckets differ in."""
        batch = dict(waiting)
        for name, (job, _) in self.renders.items():
            columns, shape = job.prepare(waiting[name]), specs[name].shape
            paint = functools.partial(_paint, job, shape[-1], threads)
            batch[name] = in_python(paint, columns, tf.uint8, [columns[0].shape[0], *shape])
        return batch


def _paint(job: Job, channels: int, threads: int, sizes: np.ndarray, *columns: np.ndarray) -> np.ndarray:
    buffers = recycled_buffer(len(sizes), *sizes[0].tolist(), channels)
    rows = iter(list(zip(buffers, *columns, strict=True)))  # each thread takes the next one

    def work() -> None:
        for canvas, *values in rows:
            job.paint(canvas, iter(values))

    helpers = [_pool(os.getpid()).submit(work) for _ in range(min(threads, len(buffers)) - 1)]
    work()
    for helper in helpers:
        helper.result()
    return buffers


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since a fork has no threads."""
    return ThreadPoolExecutor(_MOST_THREADS, "feedline")
