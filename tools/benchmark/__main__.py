"""Run Feedline beside its peers on the same records: `tools/run python tools/benchmark COCO_DIR`."""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
from contextlib import ExitStack, redirect_stdout
from dataclasses import replace
from pathlib import Path
from statistics import median

sys.path.append(str(Path(__file__).resolve().parents[1]))  # for `environments` and `recipes`

from environments import default_folder, programs
from gil import gil_time
from records import write_inputs
from report import Results, chart, misses, table, verdict
from running import started
from workloads import OURS, WORKLOADS, Workload


def measure(workload: Workload, data: Path, options: argparse.Namespace) -> Results:
    with ExitStack() as stack:
        running = {
            name: stack.enter_context(started(contender, data, options.environments))
            for name, contender in workload.contenders.items()
            if contender.peer not in options.without
        }
        for each in running.values():
            each.answer()
        results: Results = {name: [] for name in running}
        for _ in range(options.rounds):
            for name, each in running.items():
                each.ask(options.seconds)
                results[name].append(each.answer())
    return results


def print_gil_time(workload: Workload, data: Path, options: argparse.Namespace) -> None:
    with started(workload.contenders[OURS], data, options.environments) as running:
        running.answer()
        py_spy = programs("py_spy", options.environments) / "py-spy"
        times = [gil_time(running, py_spy) for _ in range(options.rounds)]
    held, spread = median(times), f"({min(times):.3f}–{max(times):.3f})"
    target = f" (at most {workload.gil} ms: {verdict(held <= workload.gil)})" if workload.gil else ""
    print(f"{workload.title}: the GIL is held for {held:.3f} ms of each example {spread}{target}")


def print_first_batch(workload: Workload, data: Path, options: argparse.Namespace) -> None:
    contender, seconds = replace(workload.contenders[OURS], script="first_batch.py"), []
    for _ in range(options.rounds):
        with started(contender, data, options.environments) as running:
            seconds.append(running.answer()["cpu"])
    found, most = median(seconds), workload.first_batch
    target = f" (at most {most} s: {verdict(found <= most)})" if most else ""
    print(f"{workload.title}: the first batch takes {found:.1f} CPU s ({min(seconds):.1f}–{max(seconds):.1f}){target}")


def run(workloads: list[Workload], data: Path, options: argparse.Namespace) -> None:
    results, failures = [], []
    for workload in workloads:
        if not (data / workload.needs).exists():
            print(f"{workload.title} is left out: there is no data for it.", file=sys.stderr)
            continue
        try:
            if workload.earlier:
                with started(workload.earlier, data, options.environments) as running:
                    running.answer()
            if options.gil or options.first_batch:
                (print_gil_time if options.gil else print_first_batch)(workload, data, options)
                continue
            results.append((workload, measure(workload, data, options)))
            print(*table(results[-1:]).splitlines()[2:], sep="\n", file=sys.stderr)
        except ChildProcessError as error:
            failures.append(workload.title)
            print(error, file=sys.stderr)
    if results:
        print(table(results), *misses(results), sep="\n")
        if options.chart:
            chart(results, options.chart)
    if failures:
        sys.exit(f"Failed: {'; '.join(failures)}")


def main() -> None:
    parser = argparse.ArgumentParser("tools/benchmark", description=__doc__)
    parser.add_argument("coco", type=Path, help="a COCO folder, with instances*.json and person_keypoints*.json in it")
    parser.add_argument("--kitti", type=Path, help="a raw KITTI folder with velodyne/ in it, for workload G")
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, metavar="WORKLOAD", help="of %(choices)s")
    peers = sorted({each.peer for workload in WORKLOADS.values() for each in workload.contenders.values() if each.peer})
    parser.add_argument("--without", nargs="+", choices=peers, default=[], help="peers to neither install nor run")
    parser.add_argument("--seconds", type=float, default=0.7, help="the length of one measurement")
    parser.add_argument("--rounds", type=int, default=5, help="how often the contenders take turns")
    parser.add_argument("--environments", type=Path, default=default_folder())
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--chart", type=Path, help="a PNG file to draw the results into")
    instead.add_argument("--gil", action="store_true", help="measure only how long Feedline holds the GIL")
    instead.add_argument("--first-batch", action="store_true", help="measure only how long Feedline takes to start")
    options = parser.parse_args()
    workloads = [WORKLOADS[name] for name in options.only or WORKLOADS]
    if not options.only and (options.gil or options.first_batch):  # those that have a target for it
        workloads = [each for each in workloads if (each.gil if options.gil else each.first_batch)]
    with tempfile.TemporaryDirectory() as folder:
        os.environ["FEEDLINE_CACHE"] = f"{folder}/cache"
        with redirect_stdout(sys.stderr):
            write_inputs(options.coco, options.kitti, Path(folder), {workload.needs for workload in workloads})
        run(workloads, Path(folder), options)


main()
