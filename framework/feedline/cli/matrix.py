"""`feedline matrix`."""

from __future__ import annotations

import functools
import multiprocessing
import textwrap
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from pydantic import PositiveInt

from feedline.cli.hydra_app import command_options, run
from feedline.config.settings import Settings
from feedline.errors import Error
from feedline.terminal import print_table, printable, progress
from feedline.testing.host import HostConfig
from feedline.testing.matrix import Case, Result, Selection, plan

_MOST_WORKERS = 8
_VERDICTS = ("passed", "refused", "failed")


@dataclass(frozen=True)
class MatrixOptions(Selection):
    junit: Path = Path("matrix.xml")
    """The JUnit XML file to write. It lists every case, and refused ones as skipped, with their reasons."""
    workers: PositiveInt | None = None
    """How many processes run cases. Unset: one for each core, and 8 at most."""


def main(arguments: list[str]) -> int:
    own_config = any(not argument.lstrip("+").startswith("matrix.") for argument in arguments)
    return run("matrix", arguments, functools.partial(matrix, own_config=own_config))


def matrix(config: dict[str, Any], own_config: bool) -> int:
    options = command_options(MatrixOptions, config, "matrix")
    options.junit.parent.mkdir(parents=True, exist_ok=True)
    options.junit.write_text("")  # a path that cannot be written should not cost a whole run
    results: list[Result] = []
    with _mapper(options.workers or min(Settings().thread_count, _MOST_WORKERS)) as mapper:
        print("Finding which plugins each config accepts ...", flush=True)
        cases = plan(HostConfig.of(config) if own_config else None, options, mapper)
        results += [result for case in cases if case.known for result in case.run()]
        to_run = [case for case in cases if not case.known]
        print(f"Running {len(to_run)} cases ...", flush=True)
        with progress("Cases", len(to_run)) as bar:
            for each in mapper(Case.run, to_run):
                results += each
                bar.advance()
    _write_junit(results, options.junit)
    _print(results)
    totals = Counter(result.verdict for result in results)
    summary = ", ".join(f"{totals[verdict]} {verdict}" for verdict in _VERDICTS)  # type: ignore[index]
    print(printable(f"\nCases: {summary}. Each is listed in {options.junit}."))
    return int(totals["failed"] > 0)


@contextmanager
def _mapper(workers: int) -> Iterator[Callable[..., Any]]:
    if workers == 1:
        yield map
        return
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))  # TensorFlow does not survive a fork
    try:
        yield pool.map
    except BrokenProcessPool:
        raise Error("a worker process died. If memory ran out, lower `matrix.workers`.") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _print(results: Sequence[Result]) -> None:
    by_plugin = defaultdict(list)
    for result in results:
        by_plugin["format", result.case.habitat.format].append(result)
        for placed in result.case.placements or ():
            by_plugin[placed.kind, placed.name].append(result)
    rows = []
    for (kind, name), each in sorted(by_plugin.items()):
        counts = [sum(result.verdict == verdict for result in each) for verdict in _VERDICTS]
        refusal = next((f"{r.case.habitat.name}: {r.reason}" for r in each if r.verdict == "refused"), "")
        rows.append((kind, name, *counts, textwrap.shorten(refusal, 110, placeholder=" ...")))
    print_table(["kind", "plugin", *_VERDICTS, "first refusal"], rows)
    for result in results:
        if result.verdict == "failed":
            print(printable(f"\nFAILED {result.case}\n{textwrap.indent(result.reason, '  ')}"))


def _write_junit(results: Sequence[Result], path: Path) -> None:
    totals = Counter(result.verdict for result in results)
    counts = {"tests": len(results), "failures": totals["failed"], "skipped": totals["refused"], "errors": 0}
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", {k: str(v) for k, v in counts.items()}, name="feedline matrix")
    for case, verdict, reason, seconds in results:
        names = {"classname": printable(f"matrix.{case.habitat.format}"), "name": printable(case)}
        test = ElementTree.SubElement(suite, "testcase", names, time=f"{seconds:.2f}")
        if verdict != "passed":
            ElementTree.SubElement(test, "failure" if verdict == "failed" else "skipped", message=printable(reason))
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(path, "utf-8", xml_declaration=True)
