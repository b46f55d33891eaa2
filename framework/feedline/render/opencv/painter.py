"""The loop over OpenCV's calls that paints a batch's jobs. All between them holds the GIL, so it is kept thin."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import cv2
import numpy as np

from feedline.base.tracebacks import plugin_line
from feedline.errors import Error, PluginError
from feedline.render.color import Linear, Lookup, stays_in_range
from feedline.render.decode import jpeg
from feedline.render.decode.reader import Reader, average
from feedline.render.job import Borrowed, Choice, Collage, Node, Source, Warped
from feedline.render.opencv import paint
from feedline.render.opencv.placing import Way

Task = tuple[Callable[..., None], tuple[Any, ...]]
"""A function and its arguments."""
_SAME, _PILLOW = int(Way.SAME), int(Way.PILLOW)


class Painter:
    """`arrays` has the values of each node that is read, stacked over its rows. Those of warps are their colour steps:
    all else of them is in the `placing.Placements` of all warps, of which each node has `counts` rows.

    `tools` has the reader and the fill for each number of channels.
    """

    def __init__(
        self,
        nodes: Sequence[Node],
        arrays: Mapping[int, Sequence[np.ndarray]],
        tools: Mapping[int, tuple[Reader, tuple[int, ...]]],
        counts: list[int],
        numbers: list[list[int]],
        matrices: np.ndarray,
        outlines: list[int],
        spans: np.ndarray,
    ) -> None:
        self._nodes: Sequence[Any] = nodes
        self._arrays, self._tools = arrays, tools
        self._numbers, self._matrices, self._outlines, self._spans = numbers, matrices, outlines, spans
        warps = [number for number, node in enumerate(nodes) if type(node.work) is Warped]
        self._counts = dict(zip(warps, counts, strict=True))
        self._firsts = dict(zip(warps, itertools.accumulate(counts, initial=0), strict=False))
        self._changes: dict[int, list[list[bool]]] = {}
        self._kept: dict[tuple[int, int], np.ndarray] = {}

    def shape(self, number: int) -> tuple[int, ...]:
        """Of the pictures of all rows of a warp."""
        count, channels = self._counts[number], self._nodes[number].work.channels
        return count, *(self._numbers[self._firsts[number]][1:3] if count else (0, 0)), channels

    def tasks(self, number: int, batch: np.ndarray) -> Iterator[Task]:
        """What paints all rows of a warp. The tasks may run in any order, and on any threads.

        Pixel work empties the processor's caches, which slows the Python after it several times. So where a row only
        warps a decoded window onto a rectangle, all but the calls of OpenCV is done here, for one row after the other.
        """
        work, (source,) = self._nodes[number]
        origin, files, fill = self._nodes[source].work, self._arrays[source], self._tools[work.channels][1]
        of_files = type(origin) is Source and origin.encoded and not work.colors
        corners = files[3].tolist() if of_files else [(-1, -1)] * len(batch)
        for row, (canvas, (y, x)) in enumerate(zip(batch, corners, strict=True)):
            at = self._firsts[number] + row
            way, _, _, left, top, right, bottom, first_x, first_y, end_x, end_y, across, down = self._numbers[at]
            if y < 0 or self._outlines[at] >= 0 or across * down > 1 or left >= right or top >= bottom:
                yield self.paint, (number, row, canvas)
                continue
            paint.fill(canvas, [(left, top, right, bottom)], None, fill)
            pixels = files[4 + row][first_y - y : end_y - y, first_x - x : end_x - x]
            yield _sample, (canvas[top:bottom, left:right], pixels, way, self._matrices[at], work.filter)

    def paint(self, number: int, row: int, canvas: np.ndarray) -> None:
        """One row's picture of a warp."""
        work, (source,) = self._nodes[number]
        at, (reader, fill) = self._firsts[number] + row, self._tools[work.channels]
        way, _, _, left, top, right, bottom, *window, across, down = self._numbers[at]
        source, own, borrowed = self._followed(source, row)
        steps = self._colors(number, row, work, source, own) if work.colors else []
        if way == _SAME and not borrowed and type(self._nodes[source].work) is Collage:
            self._lay(source, own, pixels := canvas)
            whole = canvas.size
        else:
            pixels, whole = self._part(source, own, borrowed, reader, window, across, down)
        spans = None if self._outlines[at] < 0 else self._spans[self._outlines[at], :, : len(canvas)]
        areas = paint.areas_of((left, top, right, bottom), spans)
        if steps and steps[0][0] == 0 and way < _PILLOW and whole < paint.size_of(areas) and _may_go_first(steps[0][1]):
            pixels = cv2.transform(pixels, steps.pop(0)[1])  # there are fewer pixels before the warp than after it
        pixels = paint.widened(pixels, way) if areas else pixels
        for area in areas:
            part = canvas[area[1] : area[3], area[0] : area[2]]
            if pixels is not canvas:
                paint.sample(part, pixels, way, self._matrices[at], area[0] - left, area[1] - top, work.filter)
            for _, table in steps:
                paint.recolor(part, table)
        paint.fill(canvas, areas, spans, fill)

    def _followed(self, number: int, row: int) -> tuple[int, int, bool]:
        """The node and row that choices and loans lead to, and whether other rows may read that picture too."""
        borrowed = False
        while True:
            work, inputs = self._nodes[number]
            if type(work) is Choice:
                number = inputs[0 if self._arrays[number][0][row] else 1]
            elif type(work) is Borrowed:
                number, row, borrowed = inputs[0], int(self._arrays[number][0][row]), True
            else:
                return number, row, borrowed

    def _part(
        self, number: int, row: int, keep: bool, reader: Reader, window: list[int], across: int, down: int
    ) -> tuple[np.ndarray, int]:
        """The means of the blocks in a window of a picture, and how many blocks all of that has."""
        work, (left, top, right, bottom) = self._nodes[number].work, window
        if type(work) is Source and work.encoded:
            keys, sizes, files, corners = self._arrays[number][:4]
            (y, x), (height, width) = corners[row].tolist(), sizes[row].tolist()
            if y >= 0:
                pixels = self._arrays[number][4 + row][top - y : bottom - y, left - x : right - x]
            elif keep and height * width <= jpeg.LARGE:
                pixels = self._picture(number, row, keep)[top:bottom, left:right]
            else:
                part = reader.part(files[row], keys[row], (left, top, right, bottom), across, down)
                return part, -(-height // down) * -(-width // across)
        else:
            pixels = self._picture(number, row, keep)
            (height, width), pixels = pixels.shape[:2], pixels[top:bottom, left:right]
        return average(pixels, across, down), -(-height // down) * -(-width // across)

    def _picture(self, number: int, row: int, keep: bool = False) -> np.ndarray:
        """A node's whole picture, which must not be changed. With `keep`, it is made once for the batch."""
        if (picture := self._kept.get((number, row))) is not None:
            return picture
        (work, inputs), values = self._nodes[number], self._arrays[number]
        if type(work) is Source:
            if not work.encoded:
                return values[0][row]
            picture = self._tools[work.channels][0].whole(values[2][row], values[0][row])
        elif type(work) is Warped:
            way, height, width = self._numbers[self._firsts[number] + row][:3]
            if way == _SAME and not (work.colors and any(self._changing(number)[row])):
                source, own, borrowed = self._followed(inputs[0], row)
                if type(self._nodes[source].work) is not Source:
                    return self._picture(source, own, keep or borrowed)
            picture = np.empty((height, width, work.channels), np.uint8)
            self.paint(number, row, picture)
        elif type(work) is Collage:
            channels = self._nodes[inputs[0]].work.channels
            self._lay(number, row, picture := np.empty((*values[0][row].tolist(), channels), np.uint8))
        else:
            picture = self._filtered(number, row)
        if keep:
            self._kept[number, row] = picture
        return picture

    def _lay(self, number: int, row: int, canvas: np.ndarray) -> None:
        """Each part of a collage is painted straight into its place."""
        for part, (top, left) in zip(self._nodes[number].inputs, self._arrays[number][1][row].tolist(), strict=True):
            height, width = self._numbers[self._firsts[part] + row][1:3]
            place = canvas[top : top + height, left : left + width]
            if min(top, left) < 0 or place.shape[:2] != (height, width):
                raise PluginError(f"a step lays a picture of {height} × {width} pixels partly outside the canvas.")
            self.paint(part, row, place)

    def _filtered(self, number: int, row: int) -> np.ndarray:
        work, inputs = self._nodes[number]
        pixels, *others = (self._picture(each, row) for each in inputs)
        values = (each[row] for each in self._arrays[number])
        try:
            made = work.kernel.with_numpy(pixels, self._shown(inputs[0], row), *others, *values)
            if (made.dtype, made.shape) != (pixels.dtype, pixels.shape):
                raise TypeError(f"it returns {made.dtype} {made.shape} for uint8 {pixels.shape}")
        except Error:
            raise
        except Exception as error:
            problem = f"the kernel {type(work.kernel).__name__} has a bug: {type(error).__name__}: {error}."
            raise PluginError(problem + plugin_line(error)) from error
        return made

    def _shown(self, number: int, row: int) -> np.ndarray | None:
        """uint8 [H, W]: where a warp, or a kernel's result, shows picture. None for everywhere."""
        work, inputs = self._nodes[number]
        if type(work) is not Warped:
            return self._shown(inputs[0], row) if inputs and type(work) is not Collage else None
        at = self._firsts[number] + row
        _, height, width, left, top, right, bottom = self._numbers[at][:7]
        spans = None if self._outlines[at] < 0 else self._spans[self._outlines[at], :, :height]
        return paint.shown(height, width, (left, top, right, bottom), spans)

    def _colors(self, number: int, row: int, work: Warped, source: int, own: int) -> list[tuple[int, np.ndarray]]:
        """The colour steps that change anything in this row, each with its place among the node's."""
        tables, steps = self._arrays[number], []
        for place in itertools.compress(range(len(tables)), self._changing(number)[row]):
            table = tables[place][row]
            if work.colors[place] is Linear and table.shape[1] > 4:
                table, weights = table[:, :4].copy(), table[:, 4:]
                if weights.any():
                    table[:, 3] += weights @ cv2.mean(self._picture(source, own, True), self._shown(source, own))[:3]
            steps.append((-1 if work.colors[place] is Lookup else place, table))
        return steps

    def _changing(self, number: int) -> list[list[bool]]:
        """For each row of a warp, whether each of its colour steps changes anything."""
        if number not in self._changes:
            pairs = zip(self._nodes[number].work.colors, self._arrays[number], strict=True)
            changes = [(each != kind.neutral(each.shape[-1])).any((1, 2)) for kind, each in pairs]
            self._changes[number] = np.transpose(changes).tolist()
        return self._changes[number]


def _sample(area: np.ndarray, pixels: np.ndarray, way: int, matrix: np.ndarray, filter: str | None) -> None:
    paint.sample(area, paint.widened(pixels, way), way, matrix, 0, 0, filter)


def _may_go_first(matrix: np.ndarray) -> bool:
    return bool(stays_in_range(matrix).all())
