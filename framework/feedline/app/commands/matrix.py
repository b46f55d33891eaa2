"""`feedline matrix`."""

from __future__ import annotations

import functools
import multiprocessing
import os
import re
import textwrap
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from pydantic import PositiveInt

from feedline.adapters.runs.rehearsal import check_options, rehearse
from feedline.app.hydra_app import command_options, run
from feedline.app.main import start_worker
from feedline.base.terminal import print_table, printable, progress, quietly
from feedline.config.settings import Settings
from feedline.errors import ConfigError, Error, under_key
from feedline.plugin.registry import registry
from feedline.testing.host import HostConfig
from feedline.testing.matrix.case import Case, Result, Rules, combination_of
from feedline.testing.matrix.refusals import Combination, write_refusals
from feedline.testing.matrix.selection import Selection, plan

_MOST_WORKERS, _MOST_REASONS = 8, 20
_TITLE = "feedline matrix"
_VERDICTS = ("passed", "refused", "failed")


@dataclass(frozen=True)
class MatrixOptions(Selection):
    junit: Path = Path("matrix.xml")
    """The JUnit XML file to write. It lists every case, and refused ones as skipped, with their reasons."""
    workers: PositiveInt | None = None
    """How many processes run cases. Unset: one for each core, and 8 at most."""
    update: bool = False
    """Write this run's refusals to the file `expect`, in place of comparing them with it."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.update and not (self.expect and self.expect.parent.is_dir()):
            raise ConfigError("needs `matrix.expect`, a file in a folder that exists.", "update")

    def rules(self) -> Rules:
        return Rules(None, self.unchecked) if self.update else super().rules()


def main(arguments: list[str]) -> int:
    own_config = any(not argument.lstrip("+").startswith("matrix.") for argument in arguments)
    return run("matrix", arguments, functools.partial(matrix, own_config=own_config, launch=uuid.uuid4().hex))


def matrix(config: dict[str, Any], own_config: bool, launch: str) -> int:
    """`launch` is the same for all jobs of a sweep, which share one report."""
    options = command_options(MatrixOptions, config, "matrix")
    with under_key("matrix"):
        allowed = options.rules().allowed
    options.junit.parent.mkdir(parents=True, exist_ok=True)
    _write_junit([], options.junit, launch)  # a path that cannot be written should not cost a whole run
    results = _training_faults(config) if own_config else []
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
    _write_junit(results, options.junit, launch)
    _print_plugins(results)
    _print_refusals(results)
    if options.update and options.expect:
        write_refusals(_combinations(results, "refused"), options.expect)
    _print_stale(results, allowed or ())
    for result in results:
        if result.verdict == "failed":
            print(printable(f"\nFAILED {result.case}\n{textwrap.indent(result.reason, '  ')}"))
    totals = Counter(result.verdict for result in results)
    summary = ", ".join(f"{totals[verdict]} {verdict}" for verdict in _VERDICTS)  # type: ignore[index]
    print(printable(f"\nCases: {summary}. Each is listed in {options.junit}."))
    return int(totals["failed"] > 0)


def _training_faults(config: dict[str, Any]) -> list[Result]:
    """A failed case, if `feedline train` would refuse the config."""
    try:
        with quietly():
            check_options(config)
            rehearse(config)
    except Error as error:
        return Case(HostConfig("train", HostConfig.of(config).config), known=("failed", str(error))).run()
    return []


@contextmanager
def _mapper(workers: int) -> Iterator[Callable[..., Any]]:
    if workers == 1:
        yield map
        return
    context = multiprocessing.get_context("spawn")  # TensorFlow does not survive a fork
    pool = ProcessPoolExecutor(workers, context, start_worker, (registry().files,))
    try:
        yield pool.map
    except BrokenProcessPool:
        raise Error("a worker process died. If memory ran out, lower `matrix.workers`.") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _print_plugins(results: Sequence[Result]) -> None:
    passes: dict[str, Counter[str]] = defaultdict(Counter)
    for case, verdict, *_ in results:
        values = [("format", case.habitat.format), *((placed.kind, placed.name) for placed in case.placements or ())]
        values += [("field", kind) for kind in case.fields]
        for kind, name in values + [("source", case.source or "")] * bool(case.source):
            passes[kind][name] += verdict == "passed"
    rows = [(kind, len(each), len(+each), ", ".join(sorted(each.keys() - +each))) for kind, each in passes.items()]
    print_table(["kind", "plugins", "passed a case", "passed none"], sorted(rows))


def _print_refusals(results: Sequence[Result]) -> None:
    groups = defaultdict(list)
    for case, verdict, reason, _ in results:
        if verdict == "refused":
            plugins = "+".join([*(placed.name for placed in case.placements or ()), *case.fields])
            groups[_gist(reason)].append(plugins or case.source or case.habitat.format)
    ranked = sorted(groups.items(), key=lambda group: (-len(group[1]), group[0]))
    if rest := ranked[_MOST_REASONS:]:
        ranked[_MOST_REASONS:] = [(f"({len(rest)} rarer reasons)", [name for _, names in rest for name in names])]
    if ranked:
        rows = [(len(names), _short(gist, 60), _short(", ".join(sorted(set(names))), 48)) for gist, names in ranked]
        print()
        print_table(["refused", "reason", "plugins"], rows)


def _gist(reason: str) -> str:
    """A reason without its config key, and without what it goes on to say about this one config."""
    return re.split(r"\.\s|\.$|, but |: ", re.sub(r"^[\w.]+: ", "", reason))[0]


def _short(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 3]}..."


def _print_stale(results: Sequence[Result], allowed: Iterable[Combination]) -> None:
    passed, refused = _combinations(results, "passed"), _combinations(results, "refused")
    for each in sorted(allowed, key=lambda each: (each.experiment, str(each))):
        if any(map(each.within, passed)) and not any(map(each.within, refused)):
            print(printable(f"No longer refused, so take it off the list: {each.experiment}: {each}"))


def _combinations(results: Sequence[Result], verdict: str) -> set[Combination]:
    return {combination_of(result.case) for result in results if result.verdict == verdict}


def _write_junit(results: Sequence[Result], path: Path, launch: str) -> None:
    """Add the results to this launch's report. Its jobs may run side by side."""
    with open(path, "a+b") as file:
        file.seek(0)
        if hasattr(os, "lockf"):
            os.lockf(file.fileno(), os.F_LOCK, 0)
        if (earlier := file.read()) and _TITLE.encode() not in earlier:
            raise ConfigError(
                f"{path} is no report of the matrix, and so is not replaced. Name another.", "matrix.junit"
            )
        root = ElementTree.Element("testsuites", name=_TITLE, id=launch)
        root.extend(ElementTree.fromstring(earlier) if launch.encode() in earlier else [])
        root.extend([_suite(results)] if results else [])
        ElementTree.indent(root)
        file.truncate(0)
        ElementTree.ElementTree(root).write(file, "utf-8", xml_declaration=True)


def _suite(results: Sequence[Result]) -> ElementTree.Element:
    totals = Counter(result.verdict for result in results)
    counts = {"tests": len(results), "failures": totals["failed"], "skipped": totals["refused"], "errors": 0}
    job = HydraConfig.get()
    name = f"{_TITLE} {job.job.override_dirname}" if job.mode == RunMode.MULTIRUN else _TITLE
    suite = ElementTree.Element("testsuite", {k: str(v) for k, v in counts.items()}, name=printable(name))
    for case, verdict, reason, seconds in results:
        names = {"classname": printable(f"matrix.{case.habitat.format}"), "name": printable(case)}
        test = ElementTree.SubElement(suite, "testcase", names, time=f"{seconds:.2f}")
        if verdict != "passed":
            ElementTree.SubElement(test, "failure" if verdict == "failed" else "skipped", message=printable(reason))
    return suite
