"""Warping with TensorFlow's own ops, to the same pixels as the `opencv` renderer gives.

Boxes and windows are as in `render/warp.py`. `size` is (height, width).
"""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from feedline.base.tracing import traced_once
from feedline.geometry.region import moved_boxes, row_spans, upright_box
from feedline.geometry.transform import Form, Transform
from feedline.geometry.view import SLACK
from feedline.render.color import to_uint8
from feedline.render.decode.stock import cut, swapped
from feedline.render.warp import pixels_in, sampled_range, window_around

Fill = tuple[int, ...]
_KERNELS = {"bilinear": "triangle", "bicubic": "keyscubic"}
_ON_THE_GRID = 2e-3  # source pixels. So small a shift changes the sharpest edge by half a level.
_MOST_WASTE = 4.5  # resizing so many times the pixels that are shown costs as much as sampling them one by one


def shown_box(edges: tf.Tensor, size: tf.Tensor, upright: bool) -> tf.Tensor:
    """The part of the canvas to sample, which is never empty."""
    if not upright:
        return tf.stack([[0, 0], swapped(size)])
    return _on_canvas(tf.reshape(upright_box(edges), [2, 2]), size)


@traced_once
def read_by(
    matrix: tf.Tensor, form: Form, box: tf.Tensor, blocks: tf.Tensor, extent: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """The window of whole blocks that the samples of a box read, in a source of (width, height) `extent`.

    Also whether it is `exact`: its borders fall on those of canvas pixels, so that the resize op can do the warp.
    """
    if form == Form.PROJECTIVE:
        return tf.stack([[0, 0], extent]), tf.constant(False)
    cells, (low, high) = -(-extent // blocks), sampled_range(matrix, box, blocks)
    last, window, exact = tf.cast(cells, tf.float32), window_around(low, high, cells), False
    if form == Form.ALIGNED:
        scale = tf.cast(blocks, tf.float32)
        step, origin = tf.linalg.diag_part(matrix)[:2] / scale, matrix[:2, 2] / scale
        # A row for x and one for y: broadcasting over a last axis of two is many times slower.
        borders, (before, after) = tf.range(tf.reduce_max(last) + 1), tf.unstack(window[..., None], 2)
        on_canvas = (borders - origin[:, None]) / step[:, None]
        fits = (tf.abs((on_canvas - tf.round(on_canvas)) * step[:, None]) < _ON_THE_GRID) & (borders <= last[:, None])
        start = tf.reduce_max(tf.where(fits & (borders <= before), borders, -np.inf), 1)
        end = tf.reduce_min(tf.where(fits & (borders >= after), borders, np.inf), 1)
        waste = tf.reduce_prod((end - start) / tf.abs(step) / tf.cast(box[1] - box[0], tf.float32))
        exact = (waste < _MOST_WASTE) & tf.reduce_all((low > start) & (high < end))
        window = tf.where(exact, tf.stack([start, end]), window)
    return tf.minimum(tf.cast(window, tf.int32) * blocks, extent), tf.convert_to_tensor(exact)


@traced_once
def averaged(pixels: tf.Tensor, blocks: tf.Tensor) -> tf.Tensor:
    """The mean of each block; the border is repeated to fill the last ones."""

    def means() -> tf.Tensor:
        total = pixels
        for axis, block in enumerate(tf.unstack(swapped(blocks))):
            length = tf.shape(pixels)[axis]
            members = tf.minimum(tf.range(0, length, block)[:, None] + tf.range(block), length - 1)
            total = tf.reduce_mean(tf.cast(tf.gather(total, members, axis=axis), tf.float32), axis + 1)
        return to_uint8(total)

    return tf.cond(tf.reduce_any(blocks > 1), means, lambda: pixels)


@traced_once
def sampled(
    part: tf.Tensor,
    matrix: tf.Tensor,
    form: Form,
    box: tf.Tensor,
    window: tf.Tensor,
    blocks: tf.Tensor,
    exact: tf.Tensor,
) -> tf.Tensor:
    """The box, sampled bilinearly from the `averaged` part of the source that the window holds."""
    to_part = _from_box(box).then(_to_part(matrix, form, window, blocks))
    size = swapped(box[1] - box[0])
    if form != Form.ALIGNED:
        return tf.ensure_shape(_slanted(part, to_part, size), [None, None, part.shape[-1]])
    step, origin = tf.linalg.diag_part(to_part.matrix)[1::-1], to_part.matrix[1::-1, 2]
    mirrored = step < 0  # the ops take positive scales only
    origin, step = tf.minimum(origin, origin + step * tf.cast(size, tf.float32)), tf.abs(step)

    def by_resize() -> tf.Tensor:
        whole = tf.cast(tf.round(tf.cast(tf.shape(part)[:2], tf.float32) / step), tf.int32)
        # The op is twice as fast on floats. These are each value and a half, which rounds its results.
        floats = tf.raw_ops.Dequantize(input=tf.bitcast(part, tf.quint8), min_range=0.5, max_range=255.5)
        resized = tf.image.resize(floats, whole)
        return cut(tf.cast(resized, tf.uint8), tf.cast(tf.round(origin / step), tf.int32), size)

    def one_by_one() -> tf.Tensor:
        # The op blanks samples past the border, so the border is repeated once.
        padded = tf.concat([part[:1], part, part[-1:]], 0)
        padded = tf.concat([padded[:, :1], padded, padded[:, -1:]], 1)
        return _scaled(padded, origin + 1, step, size, "triangle", antialias=False)

    upright = tf.ensure_shape(tf.cond(exact, by_resize, one_by_one), [None, None, part.shape[-1]])
    return _mirrored(upright, mirrored)


@traced_once
def filtered(pixels: tf.Tensor, matrix: tf.Tensor, size: tf.Tensor, filter: str) -> tf.Tensor:
    """The canvas by one of Pillow's filters, for a matrix that `is_resize`. It is blank beyond the source."""
    to_source, channels = Transform(matrix / matrix[2, 2], Form.AFFINE), pixels.shape[-1]
    extent = tf.cast(swapped(tf.shape(pixels)[:2]), tf.float32)
    box = _on_canvas(tf.reshape(moved_boxes(tf.pad(extent, [[2, 0]]), to_source.inverse()), [2, 2]), size)
    turned = tf.abs(matrix[0, 1]) > tf.abs(matrix[0, 0])
    counts = tf.where(turned, box[1] - box[0], swapped(box[1] - box[0]))
    ends = to_source.apply(tf.cast(box, tf.float32))[:, ::-1]
    low, step = tf.reduce_min(ends, 0), tf.abs(ends[1] - ends[0]) / tf.cast(counts, tf.float32)
    # The op blanks a sample that round-off puts beyond the border.
    first = tf.maximum(low + step / 2, SLACK)
    last = tf.minimum(tf.reduce_max(ends, 0) - step / 2, extent[::-1] - SLACK)
    step = tf.where(counts > 1, (last - first) / tf.cast(counts - 1, tf.float32), step)
    origin = last - step * (tf.cast(counts, tf.float32) - 0.5)
    for axis in [False, True], [True, False]:  # Pillow rounds between the two
        sides = tf.where(axis, counts, tf.shape(pixels)[:2])
        pixels = _scaled(pixels, tf.where(axis, origin, 0.0), tf.where(axis, step, 1.0), sides, _KERNELS[filter], True)
    part = _mirrored(pixels, ends[1] < ends[0])
    part = tf.cond(turned, lambda: tf.transpose(part, [1, 0, 2]), lambda: part)
    return _framed(part, box, size, (0,) * channels)


@traced_once
def placed(part: tf.Tensor, box: tf.Tensor, edges: tf.Tensor, size: tf.Tensor, fill: Fill) -> tf.Tensor:
    """The canvas with the `shown_box` of upright edges in its place, and fill around it."""
    start, end = tf.unstack(pixels_in(tf.reshape(upright_box(edges), [2, 2])))
    return tf.cond(
        tf.reduce_all(start < end),
        lambda: _framed(part, box, size, fill),
        lambda: tf.tile(np.array([[fill]], np.uint8), [size[0], size[1], 1]),
    )


@traced_once
def filled(canvas: tf.Tensor, edges: tf.Tensor, fill: Fill) -> tf.Tensor:
    # Rows of width × channels entries: broadcasting over three channels is several times slower.
    height, width, channels = tf.unstack(tf.shape(canvas), 3)
    first, end = tf.unstack(row_spans(edges, (height, width))[..., None] * channels, 2)
    entries = tf.range(width * channels)
    line = tf.tile(np.array(fill, np.uint8), [width])
    rows = tf.where((entries >= first) & (entries < end), tf.reshape(canvas, [height, -1]), line)
    return tf.reshape(rows, [height, width, channels])


def _framed(part: tf.Tensor, box: tf.Tensor, size: tf.Tensor, fill: Fill) -> tf.Tensor:
    (left, top), (right, bottom), (height, width) = map(tf.unstack, [*tf.unstack(box), size])
    rows, channels = bottom - top, len(fill)
    lines = tf.reshape(part, [rows, -1])
    if len(set(fill)) == 1:  # one pass, and none where the part is all of the canvas
        margins = [[top, height - bottom], [left * channels, (width - right) * channels]]
        return tf.reshape(tf.pad(lines, margins, constant_values=fill[0]), [height, width, channels])

    def plain(rows: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
        return tf.tile(tf.tile(np.array(fill, np.uint8), [columns])[None], [rows, 1])

    band = tf.concat([plain(rows, left), lines, plain(rows, width - right)], 1)
    return tf.reshape(tf.concat([plain(top, width), band, plain(height - bottom, width)], 0), [height, width, -1])


def _on_canvas(box: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    (start, end), last = tf.unstack(pixels_in(box)), tf.cast(swapped(size), tf.float32)
    start = tf.clip_by_value(start, 0.0, last - 1)
    return tf.cast(tf.stack([start, tf.clip_by_value(end, start + 1, last)]), tf.int32)


def _from_box(box: tf.Tensor) -> Transform:
    left, top = tf.unstack(box[0])
    return Transform.of([[1, 0, left], [0, 1, top]])


def _to_part(matrix: tf.Tensor, form: Form, window: tf.Tensor, blocks: tf.Tensor) -> Transform:
    (x, y), (left, top) = tf.unstack(1 / tf.cast(blocks, tf.float32)), tf.unstack(-(window[0] // blocks))
    return Transform(matrix, form).then(Transform.of([[x, 0, left], [0, y, top]]))


def _mirrored(pixels: tf.Tensor, axes: tf.Tensor) -> tf.Tensor:
    return tf.cond(tf.reduce_any(axes), lambda: tf.reverse(pixels, tf.where(axes)[:, 0]), lambda: pixels)


def _scaled(
    pixels: tf.Tensor, origin: tf.Tensor, step: tf.Tensor, size: tf.Tensor, kernel: str, antialias: bool
) -> tf.Tensor:
    scaled = tf.raw_ops.ScaleAndTranslate(
        images=pixels[None],
        size=size,
        scale=1 / step,
        translation=-origin / step,
        kernel_type=kernel,
        antialias=antialias,
    )
    return to_uint8(scaled[0])


def _slanted(pixels: tf.Tensor, to_source: Transform, size: tf.Tensor) -> tf.Tensor:
    to_centre, to_index = Transform.of([[1, 0, 0.5], [0, 1, 0.5]]), Transform.of([[1, 0, -0.5], [0, 1, -0.5]])
    entries = tf.reshape(to_centre.then(to_source).then(to_index).matrix, [1, 9])
    canvas = tf.raw_ops.ImageProjectiveTransformV3(
        images=tf.cast(pixels[None], tf.float32),
        transforms=entries[:, :8] / entries[:, 8:],
        output_shape=size,
        fill_value=0.0,
        interpolation="BILINEAR",
        fill_mode="NEAREST",
    )
    return to_uint8(canvas[0])
