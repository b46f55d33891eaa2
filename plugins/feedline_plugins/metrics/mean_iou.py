"""The overlap of predicted and true class maps."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

import feedline
from feedline_plugins.fields.class_map import ClassMap


@dataclass(frozen=True)
class MeanIou(feedline.Metric):
    """`mean_iou` and `pixel_accuracy`, over all pixels of the data that are not ignored.

    A class's IoU is the pixels that both maps give it over those that either does. A class in neither is left out of
    the mean. Pixels that a crop kept from the model count as missed.
    """

    per_class: bool = False
    """Also give `iou_<class>` for each class."""
    field: str = "class_map"
    """The class map."""
    ignore: int = feedline.derived()
    names: Mapping[int, str] = feedline.derived()

    def prepare(self, data: feedline.Survey) -> Self:
        found = data.field(self.field, ClassMap)
        return replace(self, ignore=found.ignore, names=found.names)

    def __call__(self, predictions: Mapping[str, np.ndarray], labels: Mapping[str, np.ndarray]) -> np.ndarray:
        """[3, ids]: for each id, the pixels that have it in both maps, in the true one, and in the predicted one."""
        counted = labels[self.field] != self.ignore
        true, found = labels[self.field][counted], predictions[self.field][counted]
        pixels = true[true == found], true, found[found != self.ignore]
        ids = max(int(each.max(initial=0)) for each in pixels) + 1
        return np.stack([np.bincount(each, minlength=ids) for each in pixels])

    def result(self, rows: Sequence[np.ndarray]) -> dict[str, float]:
        totals = np.zeros((3, max(row.shape[1] for row in rows)))
        for row in rows:
            totals[:, : row.shape[1]] += row
        both, true, found = totals
        if not true.any():
            raise feedline.DataError(f"every pixel has the ignore id {self.ignore}, so there is nothing to score.")
        ious = {id: both[id] / (true[id] + found[id] - both[id]) for id in np.flatnonzero(true + found).tolist()}
        each = {f"iou_{self.names.get(id, id)}": iou for id, iou in ious.items()} if self.per_class else {}
        return {"mean_iou": float(np.mean(list(ious.values()))), "pixel_accuracy": both.sum() / true.sum(), **each}
