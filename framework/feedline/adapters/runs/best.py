"""The best epoch of a run, by the figure that `train.monitor` names."""

from __future__ import annotations

import itertools
import json
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from feedline.base.cache import whole_file

BEST_WEIGHTS = "best.weights.h5"


def mode_of(monitor: str, mode: str = "auto") -> str:
    if mode != "auto":
        return mode
    return "min" if re.search(r"loss|error|(\b|_)(mae|r?mse)(\b|_)", str(monitor).lower()) else "max"


class Best:
    """`best.json` says what `best.weights.h5` scored, so that a resumed run must beat that."""

    def __init__(self, folder: Path, monitor: str | None, mode: str) -> None:
        self._note, self._weights = folder / "best.json", folder / BEST_WEIGHTS
        self._measure = {"monitor": monitor, "mode": mode_of(monitor or "", mode)}
        stored = json.loads(self._note.read_text()) if self._note.exists() else {}
        self.found: dict[str, Any] | None = stored if self._measure.items() <= stored.items() else None

    def offer(self, network: Any, epoch: int, logs: Mapping[str, float]) -> None:
        if self.found is None:  # the files may be from before `monitor` was changed
            self._set_aside()
        if self._measure["monitor"] is None or not math.isfinite(value := float(logs[self._measure["monitor"]])):
            return
        sign = 1 if self._measure["mode"] == "max" else -1
        if self.found is None or sign * value > sign * self.found["value"]:
            self.found = {**self._measure, "value": value, "epoch": epoch + 1}
            with whole_file(self._note) as note, whole_file(self._weights) as weights:
                network.save_weights(weights)
                note.write_text(json.dumps(self.found))

    def _set_aside(self) -> None:
        for path in filter(Path.exists, (self._note, self._weights)):
            names = (path.with_name(f"earlier-{number}-{path.name}") for number in itertools.count(1))
            path.rename(next(name for name in names if not name.exists()))
