"""Whole random recipes, which can agree with their peers only in distribution."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import PIL.Image
from comparisons import Arrays, Result
from peers.samples import of_boxes, of_labels, of_picture, of_window, stacked
from recipes import PLAIN

import feedline

_CRITICAL = 1.95  # two samples of one distribution pass this Kolmogorov-Smirnov limit 999 times in 1,000


def deit(folder: Path, theirs: Arrays, draws: int, plain: bool) -> Iterator[Result]:
    chain = PLAIN["deit"] if plain else ("deit",)
    pipe, rows = _load(chain, folder / "class_folders", "keep_transform=true"), []
    photos = (folder / "class_folders" / str(pipe.locate(record).source_id) for record in range(pipe.rows))
    sizes = [PIL.Image.open(path).size[::-1] for path in photos]
    for row in _rows(pipe, draws):
        rows.append(of_picture(row["image"]) | of_labels(row["one_hot" if "one_hot" in row else "classes"]))
        (across, slant), (other_slant, down) = row["transform"][:2, :2]
        if slant == other_slant == 0:  # a turn or a shear hides the crop's sides
            rows[-1] |= of_window(row["image"].shape[:2] / np.abs([down, across]), sizes[row["record"]])
    yield from _compared("timm", chain, stacked(rows), theirs)


def yolo(folder: Path, theirs: Arrays, draws: int, plain: bool) -> Iterator[Result]:
    chain, rows = PLAIN["yolo"] if plain else ("yolo",), []
    for row in _rows(_load(chain, folder / "yolo", "finish=device"), draws):
        boxes, photos = (row[name][row["boxes"].any(1)] for name in ("boxes", "classes"))
        rows.append(of_picture(row["image"]) | of_boxes(boxes[:, 2:] - boxes[:, :2], photos))
    yield from _compared("Ultralytics", chain, stacked(rows), theirs)


RECIPES = {"timm": deit, "ultralytics": yolo}


def _load(chain: tuple[str, ...], files: Path, *overrides: str) -> feedline.Pipeline:
    return feedline.load(chain[0], [f"data.files={files}", *chain[1:], *overrides])


def _rows(pipe: feedline.Pipeline, draws: int) -> Iterator[Arrays]:
    batches = (features | labels for features, labels in pipe.dataset().as_numpy_iterator())
    rows = (dict(zip(batch, row, strict=True)) for batch in batches for row in zip(*batch.values(), strict=True))
    return itertools.islice(rows, draws)


def _compared(peer: str, chain: tuple[str, ...], ours: Arrays, theirs: Arrays) -> Iterator[Result]:
    """The boxes of a row share its draws, so a tolerance counts rows, and not values."""
    for name in sorted(name for name in theirs if not name.startswith("rows with")):
        sides = np.sort(ours[name]), np.sort(theirs[name])
        points = np.concatenate(sides)
        below = [np.searchsorted(side, points, "right") / len(side) for side in sides]
        tolerance = _CRITICAL * math.sqrt(sum(1 / side[f"rows with {name}"] for side in (ours, theirs)))
        deciles = (", ".join(f"{each:.3g}" for each in np.quantile(side, [0.1, 0.5, 0.9])) for side in sides)
        measure = "of distributions: {} against {}".format(*deciles)
        yield Result(f"{peer}: {name}", chain[0], measure, np.abs(below[0] - below[1]).max(), round(tolerance, 3))
