"""One picture from its source to its canvas, for the `opencv` renderer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import tensorflow as tf

from feedline.geometry.region import row_spans, upright_box
from feedline.geometry.transform import Form, Transform
from feedline.render.color import Color, Linear, Lookup
from feedline.render.decode.reader import Reader
from feedline.render.opencv import paint
from feedline.render.renderer import REACH, Warp


@dataclass(frozen=True)
class Painter:
    """All that is known of a render while tracing. `colors` are the types of its colour steps."""

    reader: Reader
    form: Form
    upright: bool
    filter: str | None
    fill: tuple[int, ...]
    colors: tuple[type[Color], ...]

    @property
    def value_count(self) -> int:
        """The length of what `prepare` returns."""
        return 4 + bool(self.colors) + len(self.colors)

    def prepare(self, size: tuple[Any, ...], key: Any, matrix: Any, edges: Any, *values: Any) -> list[Any]:
        """The arguments of a call that follow its source, by ops, for one row or for a whole batch."""
        warp = Warp(Transform(matrix, self.form), edges, (size[0], size[1]), self.upright, self.filter)
        return [key, matrix, warp.blocks, region_of(warp), *values]

    def __call__(
        self, canvas: np.ndarray, source: Any, key: Any, matrix: Any, blocks: Any, region: Any, *values: Any
    ) -> np.ndarray:
        """`values` are whether the first colour step may go before the warp, and then each step's matrix or table."""
        rows, areas, (across, down) = matrix.tolist(), paint.bands(region), blocks.tolist()
        resized = self.filter in REACH and paint.is_resize(rows)
        if resized:
            across = down = 1
            reach = REACH[str(self.filter)] * max(1, *map(abs, rows[0][:2] + rows[1][:2])) + 1
        else:
            reach = max(across, down)
        if isinstance(source, bytes) or reach > 1:
            pixels, left, top, count = self.reader.part(source, key, paint.read_by(rows, areas, reach), across, down)
            rows = paint.moved(rows, left, top, across, down)
        else:  # nothing to decode or to average
            pixels, count = source, source.shape[0] * source.shape[1]
        steps: Sequence[paint.Recolor | None] = ()
        if values:
            early, *tables = values
            steps = [_RECOLOR[kind](table) for kind, table in zip(self.colors, tables, strict=True)]
            if early and steps[0] and not resized and count < sum((r - x) * (b - y) for x, y, r, b in areas):
                pixels, steps = cv2.transform(pixels, tables[0]), steps[1:]
        for area in areas:
            x, y, right, bottom = area
            if x < right:
                part = canvas[y:bottom, x:right]
                if resized:
                    paint.resize(part, pixels, rows, x, y, str(self.filter))
                else:
                    paint.sample(part, pixels, rows, x, y, cv2.INTER_LINEAR)
                for step in filter(None, steps):
                    step(part)
        paint.fill(canvas, region, areas, self.fill)
        return canvas


def region_of(warp: Warp) -> tf.Tensor:
    return upright_box(warp.edges) if warp.upright else row_spans(warp.edges, warp.size)


def _linear(matrix: np.ndarray) -> paint.Recolor | None:
    return None if np.array_equal(matrix, Linear.neutral) else lambda area: cv2.transform(area, matrix, area)


def _lookup(table: np.ndarray) -> paint.Recolor | None:
    if np.array_equal(table, Lookup.neutral):
        return None
    entries = table[0] if (table == table[0]).all() else np.ascontiguousarray(table.T[None])
    return lambda area: cv2.LUT(area, entries, area)


_RECOLOR = {Linear: _linear, Lookup: _lookup}
