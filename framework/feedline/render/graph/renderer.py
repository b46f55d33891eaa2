"""One job at a time, by ops."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow as tf

from feedline.base.tensors import check
from feedline.errors import RecordError
from feedline.geometry.region import shown
from feedline.geometry.transform import Form
from feedline.render.color import Color, Linear, stays_in_range
from feedline.render.decode import jpeg
from feedline.render.decode.stock import (
    cut,
    decode_image,
    decode_mask,
    decode_window,
    over_background,
    swapped,
    without_alpha,
)
from feedline.render.decode.values import decode_png, is_tiff
from feedline.render.graph import warps
from feedline.render.job import Collage, Filtered, Job, Node, Source, Warped, warp_of
from feedline.render.renderer import Renderer
from feedline.render.sampling import NEAREST_BIAS, collage, pixel_centers
from feedline.render.warp import REACH, Warp, is_resize


class GraphRenderer(Renderer):
    def decode(self, encoded: tf.Tensor, channels: int) -> tf.Tensor:
        with _decoding():
            pixels, background = decode_image(encoded, channels, self.options.accurate_jpeg), self.background(channels)
            if background is None:
                return without_alpha(pixels, encoded)
            return over_background(pixels, encoded, tf.constant(background))

    def paint(self, job: Job) -> tf.Tensor:
        work, values = job.work, job.values
        if isinstance(work, Source):
            return self.decode(values[0], work.channels) if work.encoded else values[0]
        if isinstance(work, Warped):  # of a source, since nothing waits here
            return self._warped(job.inputs[0].values[0], values[3], work.channels, *warp_of(work, values))
        pictures = list(map(self.paint, job.inputs))
        if isinstance(work, Collage):
            return collage(pictures, values[1], tf.unstack(values[0], 2))
        assert isinstance(work, Filtered)
        return work.kernel.with_ops(pictures[0], _shown(job.inputs[0]), *pictures[1:], *values)

    def paint_batch(
        self,
        nodes: Sequence[Node],
        values: Sequence[Sequence[tf.Tensor]],
        roots: Sequence[int],
        threads: int = 1,
        most: int | None = None,
    ) -> list[tf.Tensor]:
        def pictures(root: int) -> tf.Tensor:
            work, (source,) = nodes[root]

            @tf.autograph.experimental.do_not_convert
            def painted(row: tuple[Any, Any]) -> tf.Tensor:
                return self.paint(Job(work, (Job(nodes[source].work, (), row[0]),), row[1]))

            rows = tuple(values[source]), tuple(values[root])
            return tf.map_fn(painted, rows, fn_output_signature=tf.uint8, parallel_iterations=threads)

        return list(map(pictures, roots))

    def _warped(
        self, source: tf.Tensor, source_size: tf.Tensor, channels: int, warp: Warp, colors: tuple[Color, ...]
    ) -> tf.Tensor:
        matrix, size = tf.convert_to_tensor(warp.to_source.matrix), tf.stack(warp.size)
        fill = tuple(self.fill(channels).tolist())

        def filtered() -> tf.Tensor:
            pixels = self.decode(source, channels) if source.dtype == tf.string else source
            canvas = warps.filtered(pixels, matrix, size, str(warp.filter))
            return warps.filled(_recolored(canvas, colors), warp.edges, fill)

        def sampled() -> tf.Tensor:
            upright = warp.upright and warp.to_source.form == Form.ALIGNED
            extent = swapped(source_size)
            blocks, box = warp.blocks, warps.shown_box(warp.edges, size, upright)
            window, exact = warps.read_by(matrix, warp.to_source.form, box, blocks, extent)
            pixels = self._part(source, channels, window, blocks)

            def sample(pixels: tf.Tensor) -> tf.Tensor:
                return warps.sampled(pixels, matrix, warp.to_source.form, box, window, blocks, exact)

            if not (colors and isinstance(colors[0], Linear)):
                part = _recolored(sample(pixels), colors)
            else:
                early = tf.reduce_all(stays_in_range(colors[0].value))
                part = tf.cond(
                    early & (tf.reduce_prod(-(-extent // blocks)) < tf.reduce_prod(box[1] - box[0])),
                    lambda: sample(_recolored(pixels, colors[:1])),
                    lambda: _recolored(sample(pixels), colors[:1]),
                )
                part = _recolored(part, colors[1:])
            return warps.placed(part, box, warp.edges, size, fill) if upright else warps.filled(part, warp.edges, fill)

        if warp.filter not in REACH:
            canvas = sampled()
        else:
            aligned = warp.to_source.form == Form.ALIGNED
            canvas = filtered() if aligned else tf.cond(is_resize(matrix), filtered, sampled)
        return tf.ensure_shape(canvas, [*warp.shape(), channels])

    def values(self, file: tf.Tensor, dtype: tf.DType, channels: int) -> tf.Tensor:
        problem = "it is a TIFF file, which no stock op decodes. Set `renderer=opencv`, or store it as PNG."
        with tf.control_dependencies(check(~is_tiff(file), None, problem)):
            return decode_png(tf.identity(file), dtype, channels)

    def masks(self, sources: tf.Tensor, warp: Warp, binary: bool = True, fill: int = 0) -> tf.Tensor:
        height, width = warp.size
        samples = warp.to_source.apply(pixel_centers(warp.size)) + NEAREST_BIAS
        x, y = tf.unstack(tf.cast(samples, tf.int32), axis=-1)
        inside = shown(warp.edges, warp.size)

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

    def masks_at(self, files: tf.Tensor, places: tf.Tensor, binary: bool) -> tf.Tensor:
        def at(each: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
            return tf.gather(tf.reshape(decode_mask(each[0]), [-1]), each[1])

        values = tf.cond(
            tf.size(files) > 0,
            lambda: tf.map_fn(at, (files, places), fn_output_signature=tf.uint8),
            lambda: tf.zeros_like(places, tf.uint8),
        )
        return tf.minimum(values, 1) if binary else values

    def _part(self, source: tf.Tensor, channels: int, window: tf.Tensor, blocks: tf.Tensor) -> tf.Tensor:
        """The means of the blocks in a window."""

        def from_whole() -> tuple[tf.Tensor, tf.Tensor]:
            pixels = self.decode(source, channels) if source.dtype == tf.string else source
            start, end = tf.unstack(swapped(window), 2)
            return cut(tf.ensure_shape(pixels, [None, None, channels]), start, end - start), tf.constant(1)

        def from_jpeg() -> tuple[tf.Tensor, tf.Tensor]:
            with _decoding():
                return decode_window(source, window, blocks, channels, self.options.accurate_jpeg, self.windows)

        if source.dtype == tf.string:
            pixels, ratio = tf.cond(tf.strings.substr(source, 0, 2) == jpeg.START, from_jpeg, from_whole)
        else:
            pixels, ratio = from_whole()
        return tf.ensure_shape(warps.averaged(pixels, blocks // ratio), [None, None, channels])


def _shown(job: Job) -> tf.Tensor:
    if isinstance(job.work, Warped):
        warp, _ = warp_of(job.work, job.values)
        return shown(warp.edges, warp.size)
    return tf.ones(job.values[1], tf.bool)


def _recolored(pixels: tf.Tensor, colors: tuple[Color, ...]) -> tf.Tensor:
    for color in colors:
        pixels = tf.ensure_shape(color.apply(pixels), [None, None, 3])
    return pixels


@contextlib.contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except tf.errors.OpError as error:  # only when run eagerly
        raise RecordError(f"cannot be decoded: {error.message}") from error
