"""The jobs of a batch's rows, painted by one call into Python.

Decoding empties the processor's caches, which makes the small ops of the next row several times slower. With the labels
first and the pixels after them, both run warm, and pixels go straight into the batch.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import tensorflow as tf

from feedline.base.tensors import in_python
from feedline.render.decode.reader import Reader
from feedline.render.job import Node, Source, Warped
from feedline.render.opencv.ahead import decoded_ahead, is_read, windows_read
from feedline.render.opencv.buffers import recycled_buffer
from feedline.render.opencv.painter import Painter
from feedline.render.opencv.placing import placements, spans_of

_MOST_THREADS = 1024  # the pool starts one only when none is idle


def painted(
    nodes: Sequence[Node],
    values: Sequence[Sequence[tf.Tensor]],
    roots: Sequence[int],
    readers: Callable[[int], Reader],
    fills: Callable[[int], np.ndarray],
    threads: int = 1,
    most: int | None = None,
) -> list[tf.Tensor]:
    """As `Renderer.paint_batch`. `readers` and `fills` are asked with a number of channels."""
    warps = {number: work for number, (work, _) in enumerate(nodes) if isinstance(work, Warped)}
    placed = placements(list(warps.values()), [values[number] for number in warps])
    counts = tf.stack([tf.shape(values[number][0])[0] for number in warps])
    windows = dict(zip(warps, tf.split(placed.windows, counts, num=len(warps)), strict=True))
    read = windows_read(nodes, values, roots, windows)
    wanted = tf.concat([is_read(read.get(number, windows[number] * 0)) for number in warps], 0)

    arrays: dict[int, list[tf.Tensor]] = {}
    for number in read:
        work, own = nodes[number].work, list(values[number])
        if isinstance(work, Warped):
            own = own[4:]
        elif isinstance(work, Source) and work.encoded:
            files, sizes = own
            own = _files(readers(work.channels), files, sizes, read[number], most and (files.shape[0] or most), threads)
        arrays[number] = own
    inputs = (counts, placed.numbers, placed.matrices, *spans_of(placed, wanted), arrays)
    lengths = {number: len(own) for number, own in arrays.items()}
    channels = {work.channels for work in warps.values()}
    tools = {each: (readers(each), tuple(fills(each).tolist())) for each in channels}
    paint = functools.partial(_paint, tuple(nodes), roots, tools, dict(sorted(lengths.items())), threads)
    flat = tf.nest.flatten(inputs)
    if tf.executing_eagerly():  # a direct call lets errors through as they are
        return [tf.convert_to_tensor(each) for each in paint(*(tensor.numpy() for tensor in flat))]
    shapes = [[values[root][0].shape[0], *warps[root].shape, warps[root].channels] for root in roots]
    return list(in_python(paint, flat, [tf.uint8] * len(roots), shapes))


def _files(
    reader: Reader, files: tf.Tensor, sizes: tf.Tensor, read: tf.Tensor, most: int | None, threads: int
) -> list[tf.Tensor]:
    """What the painter gets of a source that is a file: keys for the cache, sizes, and then as `decoded_ahead`."""
    keys = tf.fingerprint(files) if reader.cache else sizes
    if reader.cache or not reader.windows or most is None:
        return [keys, sizes, files, -tf.ones_like(sizes)]
    return [keys, sizes, *decoded_ahead(files, sizes, read, reader.channels, most, threads)]


def _paint(
    nodes: Sequence[Node], roots: Sequence[int], tools: Any, lengths: Mapping[int, int], threads: int, *flat: Any
) -> list[np.ndarray]:
    counts, numbers, matrices, outlines, spans, *rest = flat
    arrays, at = {}, 0
    for number, length in lengths.items():
        arrays[number], at = rest[at : at + length], at + length
    painter = Painter(nodes, arrays, tools, counts.tolist(), numbers.tolist(), matrices, outlines.tolist(), spans)
    batches = [recycled_buffer(*painter.shape(root)) for root in roots]
    tasks = [task for root, batch in zip(roots, batches, strict=True) for task in painter.tasks(root, batch)]
    waiting = iter(tasks)  # each thread takes the next one

    def work() -> None:
        for function, arguments in waiting:
            function(*arguments)

    helpers = [_pool(os.getpid()).submit(work) for _ in range(min(threads, len(tasks)) - 1)]
    work()
    for helper in helpers:
        helper.result()
    return batches


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since a fork has no threads."""
    return ThreadPoolExecutor(_MOST_THREADS, "feedline")
