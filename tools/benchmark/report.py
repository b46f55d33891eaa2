"""The table and the chart."""

from __future__ import annotations

import math
from pathlib import Path
from statistics import median

from matplotlib.figure import Figure
from workloads import OURS, Cost, Faster, Workload

Measurements = list[dict[str, float]]
Results = dict[str, Measurements]  # by contender
_COLUMNS = 2  # of the chart


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def table(results: list[tuple[Workload, Results]]) -> str:
    lines = ["| Workload | Examples/s | CPU ms each | Peak GB | Against (range) |", "|---|---|---|---|---|"]
    for workload, runs in results:
        rate, cpu, memory = ([each[key] for each in runs[OURS]] for key in ("rate", "cpu", "memory"))
        others = "; ".join(f"{name}: {_compared(workload, runs, name)[0]}" for name in runs if name != OURS)
        lines.append(f"| {workload.title} | {median(rate):.0f} | {median(cpu):.2f} | {max(memory):.1f} | {others} |")
    return "\n".join(lines)


def misses(results: list[tuple[Workload, Results]]) -> list[str]:
    """The project's own targets that were not reached."""
    return [
        f"{workload.title}, against {name}: the target is {target.times}×"
        for workload, runs in results
        for name, target in workload.targets.items()
        if name in runs and not _compared(workload, runs, name)[1]
    ]


def _compared(workload: Workload, runs: Results, name: str) -> tuple[str, bool]:
    """The ratio in words, and whether it meets its target. Round by round, since a shared machine's speed drifts."""
    ours, theirs = runs[OURS], runs[name]
    match target := workload.targets.get(name):
        case Cost():
            words, key, pairs = "the cost", "cpu", (ours, theirs)
        case Faster(by_rate=True):
            words, key, pairs = "the rate", "rate", (ours, theirs)
        case _:
            words, key, pairs = "as fast", "cpu", (theirs, ours)
    ratios = [above[key] / below[key] for above, below in zip(*pairs, strict=True)]
    ratio = round(median(ratios), 2)
    met = target is None or (ratio <= target.times if isinstance(target, Cost) else ratio >= target.times)
    return f"{ratio:.2f}× {words} ({min(ratios):.2f}–{max(ratios):.2f})", met


def chart(results: list[tuple[Workload, Results]], path: Path) -> None:
    rows = math.ceil(len(results) / _COLUMNS)
    heights = [max(len(runs) for _, runs in results[row * _COLUMNS :][:_COLUMNS]) for row in range(rows)]
    figure = Figure((4.5 * _COLUMNS, 0.2 * sum(heights) + 0.35 * rows + 0.4), layout="constrained")
    panels = figure.subplots(rows, _COLUMNS, squeeze=False, height_ratios=heights).ravel()
    for number, (axes, (workload, runs)) in enumerate(zip(panels, results, strict=False)):
        rates = [median(each["rate"] for each in taken) for taken in runs.values()]
        bars = axes.barh(list(runs), rates, color=["#1f6fd0" if name == OURS else "#b0b4ba" for name in runs])
        axes.bar_label(bars, fmt="%.0f", padding=3, fontsize=9)
        axes.set_title(workload.title, loc="left", fontsize=10, fontweight="bold", pad=2)
        axes.set(xticks=[], xlim=(0, max(rates) * 1.2), ylim=(heights[number // _COLUMNS] - 0.5, -0.5))
        axes.tick_params(length=0, labelsize=9)
        axes.spines[:].set_visible(False)
    for axes in panels[len(results) :]:
        axes.remove()
    figure.supxlabel("examples per second (each workload has its own scale)", fontsize=10)
    figure.savefig(path, dpi=100)
