"""How often the class of a row is right."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from pydantic import Field, PositiveInt

import feedline


@dataclass(frozen=True)
class Accuracy(feedline.Metric):
    """The share of rows whose class is among the k that score highest: `accuracy` for 1, else `top_K_accuracy`.

    It reads a score for each class id. Among equal scores the lower id comes first.
    """

    top_k: Annotated[tuple[PositiveInt, ...], Field(min_length=1)] = (1, 5)
    """Each k. A model that predicts an id and no scores can only be judged by `[1]`."""
    field: str = "classes"
    """The class ids."""

    def prepare(self, data: feedline.Survey) -> Self:
        if data.field(self.field, feedline.Classes).value.shape.rank:
            problem = "needs one class for each record, but there is a list of them. `mean_ap` scores several."
            raise feedline.ConfigError(problem, "field")
        return self

    def __call__(self, predictions: Mapping[str, np.ndarray], labels: Mapping[str, np.ndarray]) -> float:
        """How many classes come before the right one."""
        right, best = int(labels[self.field]), predictions[self.field]
        if np.ndim(best):
            raise feedline.ConfigError(f"needs one prediction for each row, but {self.field!r} is {np.shape(best)}.")
        if (scores := predictions.get(f"{self.field}_scores")) is None:
            if max(self.top_k) > 1:
                raise feedline.ConfigError("needs a score for each class, but gets an id. Set it to [1].", "top_k")
            return float(best != right)
        if not 0 <= right < len(scores) or np.isnan(scores).any():
            return np.inf
        return float(np.sum(scores[:right] >= scores[right]) + np.sum(scores[right:] > scores[right]))

    def result(self, rows: Sequence[float]) -> dict[str, float]:
        return {"accuracy" if k == 1 else f"top_{k}_accuracy": float(np.mean(np.less(rows, k))) for k in self.top_k}
