"""`feedline compare`."""

from __future__ import annotations

import argparse
import json
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from feedline.adapters.runs.best import mode_of
from feedline.adapters.runs.folder import CONFIG, METRICS, stored_config
from feedline.base.terminal import print_table, printable
from feedline.errors import DataError

_FIGURES, _KEYS = 4, 8  # the most that the table shows


def main(arguments: list[str]) -> None:
    description = "Print runs side by side, the best first: the keys that differ, and the best value of each figure."
    parser = argparse.ArgumentParser("feedline compare", description=description)
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="the folder of a run, or of a sweep")
    parser.add_argument("--json", action="store_true", help="print all keys and figures as JSON")
    given = parser.parse_args(arguments)
    found = compared([run for folder in given.runs for run in _runs_in(folder.expanduser())])
    print(json.dumps(found, indent=2, default=str)) if given.json else print_comparison(found)


def compared(folders: Sequence[Path]) -> dict[str, Any]:
    """`figure` is the one that the `runs` are sorted by. A run that lacks it comes last."""
    configs = {folder: dict(_flat("", stored_config(folder))) for folder in folders}
    keys = {key: None for config in configs.values() for key in config}
    differing = [key for key in keys if len({repr(config.get(key)) for config in configs.values()}) > 1]
    modes = {
        c["train.monitor"]: c.get("train.monitor_mode", "auto") for c in configs.values() if c.get("train.monitor")
    }
    runs: list[Any] = [
        {"run": str(folder), "keys": {key: config.get(key) for key in differing}, **_figures(folder, modes)}
        for folder, config in configs.items()
    ]
    figure = next((name for name in (*modes, "val_loss", "loss") if any(name in run["best"] for run in runs)), "loss")
    sign = 1 if mode_of(figure, modes.get(figure, "auto")) == "min" else -1
    runs.sort(key=lambda run: sign * run["best"].get(figure, sign * math.inf))
    return {"figure": figure, "runs": runs}


def print_comparison(found: Mapping[str, Any]) -> None:
    runs, keys = found["runs"], list(found["runs"][0]["keys"])
    others = (name for run in runs for name in run["best"] if name != "learning_rate")
    figures = list(dict.fromkeys([found["figure"], *sorted(others, key=lambda name: name == "loss")]))[:_FIGURES]
    top = os.path.commonpath([os.path.dirname(os.path.abspath(run["run"])) for run in runs])
    rows = [
        [
            os.path.relpath(run["run"], top),
            *(_text(run["keys"][key]) for key in keys[:_KEYS]),
            f"{run['best_epochs'].get(found['figure'], '')}/{run['epochs']}",
            *(f"{run['best'][name]:.4f}" if name in run["best"] else "" for name in figures),
        ]
        for run in runs
    ]
    print(printable(f"Runs in {top}, by their best {found['figure']}:"))
    print_table(["run", *keys[:_KEYS], "best at", *figures], rows)
    if keys[_KEYS:]:
        print(f"{len(keys) - _KEYS} more keys differ. `--json` lists them.")


def _runs_in(folder: Path) -> list[Path]:
    found = [folder] if (folder / CONFIG).is_file() else sorted(path.parent for path in folder.glob(f"*/{CONFIG}"))
    if not found:
        raise DataError(f"{folder} is neither a run folder nor the folder of a sweep: it holds no {CONFIG}.")
    return found


def _figures(folder: Path, modes: Mapping[str, str]) -> dict[str, Any]:
    """A run that has not ended counts with the epochs that it has."""
    path = next(filter(Path.is_file, (folder / "epochs.json", folder / METRICS)), None)
    try:
        lists = {k: v for k, v in (json.loads(path.read_bytes()) if path else {}).items() if isinstance(v, list)}
        finite = {
            name: [each for each in own if each is not None and math.isfinite(each)] for name, own in lists.items()
        }
    except (ValueError, TypeError, AttributeError) as error:
        raise DataError(f"{path} is damaged ({error}). Leave that run out.") from None
    best = {k: (min if mode_of(k, modes.get(k, "auto")) == "min" else max)(own) for k, own in finite.items() if own}
    at = {name: lists[name].index(value) + 1 for name, value in best.items()}
    return {"epochs": max(map(len, lists.values()), default=0), "best": best, "best_epochs": at}


def _flat(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    if not (isinstance(value, Mapping) and value):
        yield key, value
        return
    for name, each in value.items():
        yield from _flat(f"{key}.{name}" if key else str(name), each)


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)
