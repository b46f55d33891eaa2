"""How well the scores rank the rows, where a row may have several classes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

import feedline


@dataclass(frozen=True)
class MeanAp(feedline.Metric):
    """`mAP`: the mean of each class's average precision, without interpolation, as scikit-learn computes it.

    A class that no row has gives no precision. It is left out, and counted in `classes_without_rows`.
    """

    field: str = "classes"
    """The classes of the row: several, or one id."""
    per_class: bool = False
    """Also give `AP_<class>` for each class."""
    first: int = feedline.derived(0)
    names: Mapping[int, str] = feedline.derived()

    def prepare(self, data: feedline.Survey) -> Self:
        if (classes := data.field(self.field, feedline.Classes)).axes:
            raise feedline.ConfigError("needs the classes of the whole row, but these are of instances.", "field")
        return replace(self, first=classes.first, names=classes.names)

    def __call__(self, predictions: Mapping[str, np.ndarray], labels: Mapping[str, np.ndarray]) -> np.ndarray:
        """[2, classes]: the scores, and 1 for each right class."""
        scores, right = predictions[f"{self.field}_scores"][self.first :], labels[self.field]
        right = right if np.ndim(right) else np.arange(len(scores)) == right - self.first
        if len(right) != len(scores):
            raise feedline.ConfigError(f"gets {len(scores)} scores for {len(right)} classes.")
        return np.array([np.nan_to_num(scores, nan=-np.inf), right > 0.5], np.float32)

    def result(self, rows: Sequence[np.ndarray]) -> dict[str, float]:
        classes = np.transpose(rows)
        each = {id: _average_precision(*own) for id, own in enumerate(classes, self.first) if own[1].any()}
        figures = {"mAP": float(np.mean([*each.values()] or np.nan)), "classes_without_rows": len(classes) - len(each)}
        return figures | {f"AP_{self.names.get(id, id)}": value for id, value in each.items() if self.per_class}


def _average_precision(scores: np.ndarray, right: np.ndarray) -> float:
    """The mean, over the right rows, of the precision among all rows that score at least as high."""
    own = scores[right > 0]
    hits, rows = (len(among) - np.searchsorted(np.sort(among), own) for among in (own, scores))
    return float(np.mean(hits / rows))
