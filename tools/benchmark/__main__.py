"""Run Feedline beside its peers on the same records: `tools/run python tools/benchmark COCO_DIR`."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, redirect_stdout
from pathlib import Path

from records import write_inputs
from report import Results, chart, table
from workloads import PEERS, WORKLOADS, Contender, Workload

HERE = Path(__file__).resolve().parent
POOLED = {
    "TF_CPU_ALLOCATOR_USE_BFC": "true",
    "GLIBC_TUNABLES": "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=4000000000:glibc.malloc.arena_max=1",
}


def python_for(peer: str | None, folder: Path) -> Path:
    """Each peer gets an environment of its own."""
    if peer is None:
        return Path(sys.executable)
    home = folder / peer
    if not home.exists():
        subprocess.run(["uv", "venv", "--quiet", "--python", sys.executable, home], check=True)
    subprocess.run(["uv", "pip", "install", "--quiet", "--python", home, *PEERS[peer]], check=True)
    return home / "bin" / "python"


def measure(workload: Workload, data: Path, options: argparse.Namespace) -> Results:
    def start(contender: Contender) -> subprocess.Popen[str]:
        environment = os.environ | {"NO_ALBUMENTATIONS_UPDATE": "1", "TF_CPP_MIN_LOG_LEVEL": "3"}
        environment["TF_CPU_ALLOCATOR_USE_BFC"] = str(contender.pooled).lower()
        if options.pool_peers and not contender.pooled:
            environment |= POOLED
        command = [python_for(contender.peer, options.environments), HERE / "contenders" / contender.script, data]
        if contender.one_core:
            command = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0))), *command]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
        return stack.enter_context(
            subprocess.Popen([*command, *contender.arguments], env=environment, text=True, **pipes)
        )

    def answer(name: str) -> dict[str, float]:
        for line in processes[name].stdout:
            if line.startswith("result "):
                return json.loads(line.removeprefix("result "))
        log.seek(0)
        raise ChildProcessError(f"{name} failed in {workload.title}:\n{log.read()[-3000:]}")

    with ExitStack() as stack:
        log = stack.enter_context(tempfile.TemporaryFile("a+"))
        processes = {name: start(contender) for name, contender in workload.contenders.items()}
        results: Results = {name: [] for name in processes if answer(name) is None}
        for _ in range(options.rounds):
            for name, process in processes.items():
                print(options.seconds, file=process.stdin, flush=True)
                results[name].append(answer(name))
    return results


def main() -> None:
    parser = argparse.ArgumentParser("tools/benchmark", description=__doc__)
    parser.add_argument("coco", type=Path, help="a COCO folder, with instances*.json and person_keypoints*.json in it")
    parser.add_argument("--kitti", type=Path, help="a raw KITTI folder, for workload G")
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), metavar="WORKLOAD")
    parser.add_argument("--seconds", type=float, default=3, help="the length of one measurement")
    parser.add_argument("--rounds", type=int, default=3, help="how often the contenders take turns")
    parser.add_argument("--pool-peers", action="store_true", help="make the peers pool host memory, as Feedline does")
    parser.add_argument("--environments", type=Path, default=HERE.parents[1] / ".venv-peers")
    parser.add_argument("--chart", type=Path, help="a PNG file to draw the results into")
    options = parser.parse_args()
    results, failures = [], []
    with tempfile.TemporaryDirectory() as folder:
        with redirect_stdout(sys.stderr):
            write_inputs(options.coco, options.kitti, Path(folder))
        for workload in map(WORKLOADS.__getitem__, options.only):
            if not (Path(folder) / workload.needs).exists():
                print(f"{workload.title} is left out: there is no data for it.", file=sys.stderr)
                continue
            try:
                results.append((workload, measure(workload, Path(folder), options)))
                print(*table(results[-1:]).splitlines()[2:], sep="\n", file=sys.stderr)
            except ChildProcessError as error:
                failures.append(workload.title)
                print(error, file=sys.stderr)
    print(table(results))
    if options.chart:
        chart(results, options.chart)
    if failures:
        sys.exit(f"Failed: {', '.join(failures)}")


main()
