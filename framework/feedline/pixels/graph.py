"""The renderer made of stock TensorFlow ops. It is serialisable, so the tf.data service can run it."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from feedline.errors import RecordError
from feedline.geometry.region import row_spans
from feedline.geometry.transform import Form, Transform
from feedline.pixels.color import Color, may_go_first, to_uint8
from feedline.pixels.renderer import Rendered, Renderer, Warp
from feedline.pixels.sampling import NEAREST_BIAS, pixel_centers
from feedline.pixels.stock_decoders import decode_image, decode_mask, over_background
from feedline.pixels.values import decode_png, is_tiff
from feedline.tensors import check, traced_once


class GraphRenderer(Renderer):
    def decode(self, encoded: tf.Tensor, channels: int) -> tf.Tensor:
        try:
            pixels, background = decode_image(encoded, channels, self.options.accurate_jpeg), self.background(channels)
            return pixels if background is None else over_background(pixels, encoded, tf.constant(background))
        except tf.errors.OpError as error:  # only when run eagerly
            raise RecordError(f"cannot be decoded: {error.message}") from error

    def image(self, source: tf.Tensor, channels: int, warp: Warp, colors: tuple[Color, ...]) -> Rendered:
        pixels = self.decode(source, channels) if source.dtype == tf.string else source
        blocks, size = warp.blocks, tf.stack(warp.size)
        pixels = _averaged(pixels, blocks)

        def sample(pixels: tf.Tensor) -> tf.Tensor:
            return _sampled(pixels, warp.to_source.matrix, warp.to_source.form, blocks, size)

        if (early := may_go_first(colors)) is None:
            canvas = sample(pixels)
        else:
            first, colors = colors[0], colors[1:]
            canvas = tf.cond(
                early & (tf.size(pixels) < tf.reduce_prod(size) * channels),
                lambda: sample(first.apply(pixels)),
                lambda: first.apply(sample(pixels)),
            )
        for color in colors:
            canvas = color.apply(canvas)
        canvas = _filled(canvas, warp.edges, tf.constant(self.fill(channels)))
        return tf.ensure_shape(canvas, [*warp.shape(), channels]), None

    def values(self, file: tf.Tensor, dtype: tf.DType, channels: int) -> tf.Tensor:
        problem = "it is a TIFF file, which no stock op decodes. Set `renderer=opencv`, or store it as PNG."
        with tf.control_dependencies(check(~is_tiff(file), None, problem)):
            return decode_png(tf.identity(file), dtype, channels)

    def masks(self, sources: tf.Tensor, warp: Warp, binary: bool = True, fill: int = 0) -> tf.Tensor:
        height, width = warp.size
        samples = warp.to_source.apply(pixel_centers(warp.size)) + NEAREST_BIAS
        x, y = tf.unstack(tf.cast(samples, tf.int32), axis=-1)
        inside = _inside(warp.edges, warp.size, 1)

        def render(mask: tf.Tensor) -> tf.Tensor:
            if mask.dtype == tf.string:
                mask = tf.minimum(decode_mask(mask), 1) if binary else decode_mask(mask)
            last_row, last_column = tf.unstack(tf.shape(mask) - 1)
            index = tf.clip_by_value(y, 0, last_row) * (last_column + 1) + tf.clip_by_value(x, 0, last_column)
            return tf.where(inside, tf.gather(tf.reshape(mask, [-1]), index), tf.constant(fill, tf.uint8))

        def render_all() -> tf.Tensor:
            return tf.map_fn(render, sources, fn_output_signature=tf.uint8)

        masks = tf.cond(tf.shape(sources)[0] > 0, render_all, lambda: tf.zeros([0, height, width], tf.uint8))
        return tf.ensure_shape(masks, [sources.shape[0], *warp.shape()])


@traced_once
def _filled(canvas: tf.Tensor, edges: tf.Tensor, fill: tf.Tensor) -> tf.Tensor:
    # Rows of width × channels entries: broadcasting over three channels is several times slower.
    height, width, channels = tf.unstack(tf.shape(canvas), 3)
    rows = tf.reshape(canvas, [height, -1])
    rows = tf.where(_inside(edges, (height, width), channels), rows, tf.tile(fill, [width]))
    return tf.reshape(rows, [height, width, channels])


def _inside(edges: tf.Tensor, size: tuple[Any, Any], channels: Any) -> tf.Tensor:
    """bool [height, width × channels]."""
    first, end = tf.unstack(row_spans(edges, size)[..., None] * channels, 2)
    entries = tf.range(size[1] * channels)
    return (entries >= first) & (entries < end)


@traced_once
def _averaged(pixels: tf.Tensor, blocks: tf.Tensor) -> tf.Tensor:
    """The mean of each block; the border is repeated to fill the last ones."""

    def means() -> tf.Tensor:
        total = pixels
        for axis, block in enumerate(tf.unstack(blocks[::-1])):
            length = tf.shape(pixels)[axis]
            members = tf.minimum(tf.range(0, length, block)[:, None] + tf.range(block), length - 1)
            total = tf.reduce_mean(tf.cast(tf.gather(total, members, axis=axis), tf.float32), axis + 1)
        return to_uint8(total)

    return tf.cond(tf.reduce_any(blocks > 1), means, lambda: pixels)


@traced_once
def _sampled(averaged: tf.Tensor, matrix: tf.Tensor, form: Form, blocks: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    x, y = tf.unstack(1 / tf.cast(blocks, tf.float32))
    to_source = Transform(matrix, form).then(Transform.of([[x, 0, 0], [0, y, 0]]))
    return to_uint8((_sample_aligned if form == Form.ALIGNED else _sample)(averaged, to_source, size))


def _sample_aligned(pixels: tf.Tensor, to_source: Transform, size: tf.Tensor) -> tf.Tensor:
    step = tf.linalg.diag_part(to_source.matrix)[1::-1]
    origin = to_source.matrix[1::-1, 2]
    mirrored = step < 0  # the op takes positive scales only
    pixels = tf.reverse(pixels, tf.where(mirrored)[:, 0])
    origin = tf.where(mirrored, tf.cast(tf.shape(pixels)[:2], tf.float32) - origin, origin)
    # It also blanks samples past the border, so the border is repeated once.
    pixels = tf.concat([pixels[:1], pixels, pixels[-1:]], 0)
    pixels = tf.concat([pixels[:, :1], pixels, pixels[:, -1:]], 1)
    scale = 1 / tf.abs(step)
    return tf.raw_ops.ScaleAndTranslate(
        images=pixels[None],
        size=size,
        scale=scale,
        translation=-(origin + 1) * scale,
        kernel_type="triangle",
        antialias=False,
    )[0]


def _sample(pixels: tf.Tensor, to_source: Transform, size: tf.Tensor) -> tf.Tensor:
    to_centre, to_index = Transform.of([[1, 0, 0.5], [0, 1, 0.5]]), Transform.of([[1, 0, -0.5], [0, 1, -0.5]])
    entries = tf.reshape(to_centre.then(to_source).then(to_index).matrix, [1, 9])
    return tf.raw_ops.ImageProjectiveTransformV3(
        images=tf.cast(pixels[None], tf.float32),
        transforms=entries[:, :8] / entries[:, 8:],
        output_shape=size,
        fill_value=0.0,
        interpolation="BILINEAR",
        fill_mode="NEAREST",
    )[0]
