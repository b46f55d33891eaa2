"""The table and the chart."""

from __future__ import annotations

from pathlib import Path
from statistics import median

from matplotlib.figure import Figure
from workloads import OURS, Workload

Results = dict[str, list[dict[str, float]]]  # each contender's measurements


def table(results: list[tuple[Workload, Results]]) -> str:
    lines = [
        "| Workload | Contender | Examples/s (range) | CPU ms each | Peak GB | Feedline's speed-up (range) | Target |",
        "|---|---|---|---|---|---|---|",
    ]
    for workload, runs in results:
        for name, taken in runs.items():
            rates = [each["rate"] for each in taken]
            # Round by round, since a shared machine's speed drifts.
            gains = [ours["rate"] / rate for ours, rate in zip(runs[OURS], rates, strict=True)]
            gain = f"{median(gains):.2f}× ({min(gains):.2f}–{max(gains):.2f})" if name != OURS else ""
            target = f"{workload.targets[name]:.3g}×" if name in workload.targets else ""
            cells = [
                workload.title if name == OURS else "",
                name,
                f"{median(rates):.0f} ({min(rates):.0f}–{max(rates):.0f})",
                f"{median(each['cpu'] for each in taken):.2f}",
                f"{max(each['memory'] for each in taken):.1f}",
                gain,
                target,
            ]
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def chart(results: list[tuple[Workload, Results]], path: Path) -> None:
    heights = [len(runs) for _, runs in results]
    figure = Figure((7, 0.22 * sum(heights) + 0.35 * len(heights) + 0.4), layout="constrained")
    panels = figure.subplots(len(results), squeeze=False, height_ratios=heights)[:, 0]
    for axes, (workload, runs) in zip(panels, results, strict=True):
        rates = [median(each["rate"] for each in taken) for taken in runs.values()]
        bars = axes.barh(list(runs), rates, color=["#1f6fd0" if name == OURS else "#b0b4ba" for name in runs])
        axes.bar_label(bars, fmt="%.0f", padding=3, fontsize=8)
        axes.set_title(workload.title, loc="left", fontsize=9, fontweight="bold")
        axes.set(xticks=[], xlim=(0, max(rates) * 1.1))
        axes.tick_params(length=0, labelsize=8)
        axes.invert_yaxis()
        axes.spines[:].set_visible(False)
    figure.supxlabel("examples per second (each workload has its own scale)", fontsize=9)
    figure.savefig(path, dpi=110)
