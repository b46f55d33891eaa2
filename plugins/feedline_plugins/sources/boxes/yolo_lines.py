"""The lines of YOLO label files: boxes, polygons, poses and oriented boxes."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

import feedline
from feedline_plugins.sources.boxes.detection import Columns, Object, box_around, keypoint_columns
from feedline_plugins.sources.boxes.masks import mask_columns
from feedline_plugins.sources.importing.files import read_text
from feedline_plugins.sources.importing.ledger import Ledger

Line = tuple[int, list[float]]
"""Its number in the file, and its values."""
_FORMS = "`class x y width height`, or a class and the x and y of 3 or more corners"
_LONG = re.compile(r"(?:\S++[^\S\n]++){5}\S")


class LabelFile(NamedTuple):
    """Most lines are plain boxes, and are parsed only if their record is made."""

    path: Path
    text: str
    fault: str = ""

    @staticmethod
    def read(path: Path) -> LabelFile:
        try:
            return LabelFile(path, read_text(path))
        except (feedline.DataError, OSError) as error:
            return LabelFile(path, "", str(error))

    def lines(self) -> list[Line] | str:
        """Or what is wrong with the file."""
        return self.fault or _parsed(self.path, self.text)

    def long_lines(self) -> list[list[float]]:
        """The values of the lines that hold more than a box."""
        lines = self.lines() if any(map(_LONG.match, map(str.lstrip, self.text.split("\n")))) else ""
        return [] if isinstance(lines, str) else [values for _, values in lines if len(values) > 5]


def _parsed(path: Path, text: str) -> list[Line] | str:
    lines = []
    for number, line in enumerate(text.splitlines(), 1):
        if words := line.partition("#")[0].split():
            try:
                values = list(map(float, words))
            except ValueError:
                values = []
            if len(values) < 5:
                return f"{path}, line {number}: {line[:80]!r} is not {_FORMS}, with spaces and decimal points."
            lines.append((number, values))
    return lines


@dataclass(frozen=True)
class Grammar:
    """What the numbers of a dataset's lines mean. After its shape, a line may have a score, a track id, or both."""

    classes: int
    keypoints: tuple[int, int] | None  # `kpt_shape`
    both: bool = False  # polygons and boxes end in a score and a track id
    tracks: bool = False  # one further number is a track id, not a score
    further: bool = False  # some line has numbers after its shape
    polygons: bool = False
    oriented: bool = False  # every polygon has four corners

    @staticmethod
    def of(lines: Sequence[list[float]], classes: int, keypoints: tuple[int, int] | None) -> Grammar:
        # The last y of a polygon is at most 1, while track ids count up from 1.
        ends = np.array([line[-1] for line in lines if len(line) > 5 and len(line) % 2])
        both = bool(len(ends)) and (ends % 1 == 0).all() and ends.min() >= 1 and (ends.max() > 1 or len(ends) > 3)
        plain = Grammar(classes, keypoints, bool(both))
        parts = [plain._divided(line) for line in lines if len(line) > 5]
        single = [rest[0] for _, rest in parts if len(rest) == 1]
        corners = set() if keypoints else {len(shape) // 2 for shape, _ in parts if len(shape) > 4}
        tracks, further = all(value.is_integer() for value in single), any(len(rest) for _, rest in parts)
        return Grammar(classes, keypoints, plain.both, tracks, further, bool(corners), corners == {4})

    def labels(
        self, file: LabelFile | None, masks: bool, ledger: Ledger, size: tuple[int, int]
    ) -> tuple[list[Object], Columns]:
        if isinstance(lines := file.lines() if file else [], str):
            raise feedline.DataError(lines)
        name = str(file and file.path)
        places = [f"{name}, line {number}" for number, _ in lines]
        plain = not (self.keypoints or self.polygons or self.further)
        parts = [] if plain else [tuple(map(np.array, self._divided(values))) for _, values in lines]
        objects = [self._object(place, values) for place, (_, values) in zip(places, lines, strict=True)]
        columns: Columns = {}
        if self.keypoints:
            points = [_points(shape[4:], self.keypoints, ledger) for shape, _ in parts]
            columns |= keypoint_columns(np.reshape(points, (-1, self.keypoints[0], 3)))
        if self.polygons and masks:
            outlines = [[shape.reshape(-1, 2) * size[::-1]] if len(shape) > 4 else [] for shape, _ in parts]
            columns |= mask_columns(zip(places, outlines, strict=True), size, ledger)
        if self.further:
            columns |= self._further(zip(places, (rest for _, rest in parts), strict=True), ledger)
        return objects, columns

    def _divided(self, line: list[float]) -> tuple[list[float], list[float]]:
        """The numbers of the shape, and those after it."""
        count = len(line) - 1
        if self.keypoints:
            full = 4 + self.keypoints[0] * self.keypoints[1]
            length = full if count >= full else 4
        else:
            length = count - 1 if count % 2 else count - 2 * (self.both and count > 4)
        return line[1 : 1 + length], line[1 + length :]

    def _object(self, place: str, line: list[float]) -> Object:
        if not (line[0].is_integer() and 0 <= line[0] < self.classes):
            raise feedline.DataError(f"{place}: the class is {line[0]:g}, but the names give 0 to {self.classes - 1}.")
        id, (shape, rest) = int(line[0]) + 1, (line[1:], []) if len(line) == 5 else self._divided(line)
        if self.keypoints and (len(rest) > 2 or (len(shape) == 4 and len(rest))):
            count = 5 + self.keypoints[0] * self.keypoints[1]
            raise feedline.DataError(f"{place}: it has {len(line)} numbers, but `kpt_shape` asks for {count}.")
        if self.keypoints or len(shape) == 4:
            x, y, width, height = shape[:4]
            return Object(place, (x - width / 2, y - height / 2, x + width / 2, y + height / 2), id)
        if len(line) % 3 == 2 and set(line[7::3]) <= {0, 1, 2} and 2 in line[7::3]:
            raise feedline.DataError(f"{place}: it seems to hold keypoints. State `kpt_shape` in the YAML file.")
        corners = np.reshape(shape, (-1, 2))
        return Object(place, box_around(corners), id, corners if self.oriented else None)

    def _further(self, rests: Iterable[tuple[str, np.ndarray]], ledger: Ledger) -> Columns:
        """An object without them has the score 1 and the track id -1."""
        scores, tracks = [], []
        for place, rest in rests:
            values, meaning = rest.tolist(), "a score and a track id"
            if len(rest) == 1:
                values, meaning = ([1.0, *values], "a track id") if self.tracks else ([*values, -1.0], "a score")
            score, track = values or (1.0, -1.0)
            if not (0 <= score <= 1 and track.is_integer() and abs(track) < 2**31):
                problem = "is no score from 0 to 1 and no whole track id. For turned boxes, give four corners"
                raise feedline.DataError(f"{place}: what follows the shape ({' '.join(map(str, rest))}) {problem}.")
            if values:
                ledger.notes[f"lines whose further numbers are read as {meaning}"] += 1
            scores.append(score)
            tracks.append(int(track))
        return {"image/object/score": scores, "image/object/track/label": tracks}


def _points(values: np.ndarray, shape: tuple[int, int], ledger: Ledger) -> np.ndarray:
    """[K, 3]. Without a visibility, a negative place means unlabelled. Predictions have a confidence there."""
    if not len(values):
        return np.zeros((shape[0], 3))
    points = values.reshape(shape)
    if shape[1] == 2:
        return np.c_[points, 2 * (points >= 0).all(1)]
    if (points[:, 2] % 1).any():
        ledger.notes["poses with confidences, whose keypoints count as visible from 0.5"] += 1
        return np.c_[points[:, :2], 2 * (points[:, 2] >= 0.5)]
    return points
