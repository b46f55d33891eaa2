"""Compare Feedline's values with those of the real peers: `tools/run python tools/parity PHOTOS`."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent))

import numpy as np  # noqa: E402
from comparisons import COMPARISONS, Result  # noqa: E402
from distributions import RECIPES  # noqa: E402
from environments import VARIABLES, default_folder, programs  # noqa: E402
from inputs import write_inputs  # noqa: E402


def values_of(peer: str, folder: Path, options: argparse.Namespace) -> dict[str, np.ndarray]:
    """Runs the peer's script, which reads the inputs in `folder` and writes its values there."""
    python = programs("torch" if peer in RECIPES else peer, options.environments) / "python"
    command = [python, HERE / "peers" / f"run_{peer}.py", folder, str(options.draws)]
    done = subprocess.run(command, env=os.environ | VARIABLES, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{peer} failed:\n{done.stderr[-3000:]}")
    with np.load(folder / f"{peer}.npz") as stored:
        return dict(stored)


def compared(peer: str, folder: Path, options: argparse.Namespace) -> Iterator[Result]:
    theirs = values_of(peer, folder, options)
    if peer in RECIPES:
        return RECIPES[peer](folder, theirs, options.draws, options.plain)
    return (result for compare in COMPARISONS[peer] for result in compare(folder, theirs))


def row(result: Result) -> str:
    found = f"{result.found:.2g}" + ("" if result.passed else " **miss**")
    options = f"`{result.options}`" if result.options else ""
    return f"| {result.subject} | {options} | {result.measure} | {found} | {result.tolerance:g} |"


def main() -> None:
    parser = argparse.ArgumentParser("tools/parity", description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder with JPEG photos in or below it; the first 50 are used")
    parser.add_argument("--only", nargs="+", choices=[*COMPARISONS, *RECIPES], default=[*COMPARISONS, *RECIPES])
    parser.add_argument("--draws", type=int, default=2000, help="how many rows of `deit` and of `yolo` are compared")
    parser.add_argument("--plain", action="store_true", help="compare the benchmark's plain overrides in their place")
    parser.add_argument("--environments", type=Path, default=default_folder())
    options = parser.parse_args()
    if not (photos := sorted(options.photos.rglob("*.jpg"))[:50]):
        parser.error(f"there is no .jpg file in {options.photos}")
    results = []
    with tempfile.TemporaryDirectory() as name:
        os.environ["FEEDLINE_CACHE"] = f"{name}/cache"
        write_inputs(photos, folder := Path(name))
        print("| Value | Feedline's options | Difference | Found | Tolerance |\n|---|---|---|---|---|")
        for peer in options.only:
            for result in compared(peer, folder, options):
                results.append(result)
                print(row(result), flush=True)
    if missed := sum(not result.passed for result in results):
        sys.exit(f"{missed} of {len(results)} comparisons missed their tolerance.")


main()
