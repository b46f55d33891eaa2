"""One combination of plugins. It gives valid static batches, or is refused at build time with a reason."""

from __future__ import annotations

import functools
import itertools
import time
import traceback
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple
from unittest import SkipTest

import tensorflow as tf

from feedline.base.tensors import specs_of
from feedline.base.terminal import quietly
from feedline.engine.plan.plan import RowGroup
from feedline.engine.plan.rows import row_key
from feedline.engine.run.faults import message_of
from feedline.engine.run.row.program import RowProgram
from feedline.errors import Error
from feedline.example.example import Example
from feedline.example.image import Image
from feedline.example.planar import Planar
from feedline.pipeline import Pipeline, plan_of
from feedline.plugin.registry import registry
from feedline.testing import marker
from feedline.testing.following import require, require_kinds_follow, require_step_moves_all
from feedline.testing.host import HostConfig, Placement, as_handed, is_refusal, row_groups
from feedline.testing.kit.checks import require_finite
from feedline.testing.matrix.field_kinds import KindTrial
from feedline.testing.matrix.pairs import Pair, Value
from feedline.testing.matrix.refusals import ANY, FIELDS, Combination
from feedline.testing.samples import PYTHON, sample_data

Verdict = Literal["passed", "refused", "failed"]
_STEPS = 3


class Result(NamedTuple):
    case: Case
    verdict: Verdict
    reason: str = ""
    seconds: float = 0.0


@dataclass(frozen=True)
class Rules:
    """What all cases of a run are judged by."""

    allowed: frozenset[Combination] | None = None  # the refusals that are no failure. None: all
    unchecked: Collection[str] = ()  # the steps whose labels need not follow their pixels


@dataclass(frozen=True, eq=False, repr=False)
class Case:
    """One combination of plugins in one config, as `cases` lists them."""

    habitat: HostConfig
    placements: tuple[Placement, ...] | None = None  # the plugins put in. None leaves the config as it is
    mode: str = "train"
    renderer: str = "auto"
    pairs: frozenset[Pair] = frozenset()  # the pairs that this case was planned to cover
    known: tuple[Verdict, str] | None = None  # the outcome, if planning has found it already
    finish: str = "host"
    source: str | None = None  # in place of the config's own data
    _rules: Rules = Rules()
    fields: tuple[str, ...] = ()
    """The kinds of field that its one step is tried on, in place of running a pipeline."""

    def __repr__(self) -> str:
        plugins = "as_is" if self.placements is None else "+".join(placed.name for placed in self.placements)
        unusual = [None if self.finish == "host" else self.finish, self.source, "+".join(self.fields)]
        return "-".join(filter(None, [self.habitat.name, plugins, self.mode, self.renderer, *unusual]))

    @property
    def config(self) -> dict[str, Any]:
        """What `feedline.Pipeline` is given."""
        keys: dict[str, Any] = {"mode": self.mode, "renderer": self.renderer, "finish": self.finish}
        if self.source not in (None, PYTHON):
            keys["data"] = self.habitat.config["data"] | sample_data(str(self.source))
        if self.placements is None:
            return self.habitat.config | keys
        config = self.habitat.with_plugins(self.placements, **keys)
        policy = registry().plugins["padding"].get((config.get("padding") or {}).get("name", ""))
        if hasattr(policy, "overflow"):  # the config's sizes cannot foresee the steps that are put in
            config["padding"] = config["padding"] | {"overflow": config["padding"].get("overflow") or "clip"}
        return config

    def check(self) -> None:
        """Raise AssertionError if the case fails, or skip the test if all of it is refused."""
        results = self.run()
        failures = [f"{result.case}: {result.reason}" for result in results if result.verdict == "failed"]
        require(not failures, "\n".join(failures))
        if all(result.verdict == "refused" for result in results):
            raise SkipTest(results[0].reason)

    def run(self) -> list[Result]:
        """The case's result or, if it does not pass, those of smaller cases that narrow down the cause.

        Each has a `verdict` (`passed`, `refused` or `failed`) and a `reason`.
        """
        return list(map(self._judged, self._results()))

    def _judged(self, result: Result) -> Result:
        allowed, refused = self._rules.allowed, combination_of(result.case)
        if result.verdict != "refused" or allowed is None or any(each.within(refused) for each in allowed):
            return result
        return result._replace(verdict="failed", reason=f"It must pass, but is refused: {result.reason}")

    def _results(self) -> list[Result]:
        if self.known:
            return [Result(self, *self.known)]
        if self.fields:
            with quietly():
                return list(_kind_results(self))
        start = time.monotonic()
        with quietly():
            verdict, reason = attempt(self)
        if verdict == "refused" and self.placements is None:
            verdict = "failed"  # an experiment that cannot be built as it stands is broken
        result = Result(self, verdict, reason, time.monotonic() - start)
        if verdict == "passed" or len(self.placements or ()) < 2 or not self.pairs:
            return [result]
        results = [each for part in self._parts(result) for each in part._results()]
        explained = any(each.verdict == verdict for each in results)
        # A refusal of a pair that met by chance, such as two targets, would come and go with the plan.
        answers_for_all = any({(each.kind, each.name) for each in self.placements or ()} == set(p) for p in self.pairs)
        explained |= verdict == "refused" and not answers_for_all
        return results if explained else [result, *results]

    def _parts(self, result: Result) -> Iterator[Case]:
        """Smaller cases that share the pairs. The plugin that the reason names is parted from some of its partners."""
        placed = {(each.kind, each.name): each for each in self.placements or ()}
        paths = {value: (f"{each.path}:", f"{each.path}.") for value, each in placed.items()}
        culprit = next((value for value in placed if result.reason.startswith(paths[value])), list(placed)[-1])

        def touching(*values: Value) -> frozenset[Pair]:
            return frozenset(pair for pair in self.pairs if set(pair) & set(values))

        def needed(pairs: frozenset[Pair]) -> tuple[Placement, ...]:
            return tuple(placed[value] for value in placed if any(value in pair for pair in pairs))

        if result.verdict == "refused" and (rival := self._rival(placed[culprit])):
            # One of the two moves to a new case: usually the one in fewer pairs, so that little runs twice.
            first, second = touching(culprit), touching((rival.kind, rival.name))
            fewer = min(first - second, second - first, key=lambda pairs: len(needed(pairs)))
            own = second - first if rival.decides_rows else fewer
            shares = [self.pairs - own - (first & second), own, first & second]
        else:
            its = touching(culprit)
            partners = sorted({value for pair in its for value in pair if value in placed} - {culprit})
            half = its & touching(*partners[len(partners) // 2 :])
            shares = [self.pairs - its, its - half, half]
        for pairs in filter(None, shares):
            # The refusal of two plugins counts by itself, also where one of them is refused alone.
            if len(needed(pairs)) < len(placed) or (result.verdict == "refused" and pairs < self.pairs):
                yield replace(self, placements=needed(pairs), pairs=pairs)

    def _rival(self, culprit: Placement) -> Placement | None:
        """A plugin that is refused together with this one. Building finds it sooner than running halved cases does.

        A step that decides what a row is tends to clash with many plugins at once, so it is taken untried.
        """

        @functools.cache
        def refused(*paths: str) -> bool:
            chosen = tuple(each for each in self.placements or () if each is culprit or each.path in paths)
            with quietly():
                return _built(replace(self, placements=chosen))[1] == "refused"

        # Steps that mix rows are slow to trace, so they go into the second half, which is never built.
        others = sorted((each for each in self.placements or () if each is not culprit), key=lambda e: e.exclusive)
        if len(others) < 2:
            return None
        if leader := next((each for each in others if each.decides_rows), None):
            return leader
        while half := len(others) // 2:
            others = others[:half] if refused(*(each.path for each in others[:half])) else others[half:]
        return others[0] if refused(others[0].path) else None


def combination_of(case: Case) -> Combination:
    """What a refusal is stored as. Settings that merely ride along are left out, so that another plan finds it too."""
    values = [f"{placed.kind}.{placed.name}" for placed in case.placements or ()]
    if case.fields:
        return Combination(FIELDS, frozenset([*values, *(f"field.{kind}" for kind in case.fields)]))
    values = values or [f"source.{case.source}" if case.source else f"format.{case.habitat.format}"]
    experiment = ANY if case.pairs and len(values) > 1 else case.habitat.name  # a pair is tied to no experiment
    return Combination(experiment, frozenset(values + ["mode.eval"] * (case.mode == "eval")))


def _built(case: Case) -> tuple[Pipeline | None, Verdict, str]:
    try:
        return Pipeline(case.config, source=_own_records(case.habitat) if case.source == PYTHON else None), "passed", ""
    except Exception as error:
        return None, "refused" if is_refusal(error) else "failed", explain(error)


def attempt(case: Case) -> tuple[Verdict, str]:
    pipe, verdict, reason = _built(case)
    if pipe is None:
        return verdict, reason
    try:
        _read(pipe)
        _follow_labels(case, plan_of(pipe).groups[0])
    except Exception as error:
        return "failed", explain(error)
    return "passed", ""


def _kind_results(case: Case) -> Iterator[Result]:
    """One result for each kind. Only what tracing refuses counts as refused, since a pipeline is built by tracing."""
    (placed,) = case.placements or ()
    start = time.monotonic()
    outcomes: dict[str, tuple[Verdict, str]] = {}
    try:
        trial = _trial(case, placed)
        outcomes |= _refused_kinds(trial, case.fields)
        admitted = [kind for kind in case.fields if kind not in outcomes]
        if admitted and placed.name not in case._rules.unchecked:
            problems = trial.problems(admitted).items()
            outcomes |= {kind: ("failed", f"{placed.path}: {problem}") for kind, problem in problems}
    except Exception as error:
        outcomes = dict.fromkeys(case.fields, ("failed", f"{placed.path}: {explain(error)}")) | outcomes
    seconds = (time.monotonic() - start) / len(case.fields)
    for kind in case.fields:
        verdict, reason = outcomes.get(kind, ("passed", ""))
        yield Result(replace(case, fields=(kind,)), verdict, reason, seconds)


def _trial(case: Case, placed: Placement) -> KindTrial:
    group = row_groups(case.config | {"padding": None})[0]
    steps = group.dataset.steps
    before = replace(group.dataset, steps=dict(itertools.takewhile(lambda pair: pair[0] != placed.key, steps.items())))
    examples = (RowProgram(before).augmented(row_key(row)).settle() for row in group.rows[:8])
    first = next(examples)
    full = (
        each for each in itertools.chain([first], examples) if "instances" not in each.axes or each.length("instances")
    )
    return KindTrial(steps[placed.key], next(full, first))


def _refused_kinds(trial: KindTrial, kinds: Sequence[str]) -> dict[str, tuple[Verdict, str]]:
    try:
        trial.build(kinds)
    except Exception as error:
        if len(kinds) == 1:
            return {kinds[0]: ("refused" if is_refusal(error) else "failed", explain(error))}
        named = [kind for kind in kinds if f"'kit_{kind}'" in str(error)][:1] or list(kinds[: len(kinds) // 2])
        return _refused_kinds(trial, named) | _refused_kinds(trial, [kind for kind in kinds if kind not in named])
    return {}


def _own_records(host: HostConfig) -> list[bytes]:
    index = host.row_group.dataset.index
    return [index.read(number) for number in range(len(index))]


def _read(pipe: Pipeline) -> None:
    """Evaluation is read at its end, where the filler rows are."""
    start = 0 if pipe.settings.training else max(pipe.steps_per_epoch - _STEPS, 0)
    declared, finished = ([a | b for a, b in specs] for specs in (pipe.element_specs, pipe.finished_specs))
    for name, spec in itertools.chain.from_iterable(each.items() for each in (*declared, *finished)):
        require(spec.shape.is_fully_defined(), f"{name!r} has no static shape: it is {spec.shape}.")
    steps = 0
    for features, labels in pipe.dataset(start, then=lambda batches: batches.take(_STEPS)):
        require((made := specs_of(features | labels)) in declared, f"a batch is not as `element_specs` says: {made}")
        features, labels = pipe.finish(features, labels)
        require((made := specs_of(features | labels)) in finished, f"a batch is not as `finished_specs` says: {made}")
        require_finite(features | labels, "in a batch")
        steps += 1
    require(steps, "the dataset gives no batch.")


def _follow_labels(case: Case, group: RowGroup) -> None:
    """Each step that the case puts in, or else the config's format and steps, on what the chain really hands them."""
    dataset, rows = group.dataset, [int(row) for row in group.rows[:4]]

    @functools.cache
    def stages(row: int) -> list[Example]:
        seen: list[Example] = []
        RowProgram(dataset).augmented(row_key(row), watch=lambda _, example, __: seen.append(example))
        return seen

    placed = {each.key for each in case.placements or () if each.kind == "augmentation"}
    if case.placements is None:
        fresh = [stages(row)[0] for row in rows[:2]]
        with _blaming(dataset.format_key):
            require_kinds_follow(fresh)
    for number, (key, step) in enumerate(dataset.steps.items()):
        wanted = (case.placements is None or key in placed) and step.name not in case._rules.unchecked
        if wanted and step.p and step.only in (None, case.mode) and marker.photo(first := stages(rows[0])[number]):
            labelled = bool(first.find(Planar).keys() - first.find(Image).keys())
            examples = (as_handed(stages(row)[number], dataset, f"augment.{key}", row) for row in [rows[0], *rows])
            with _blaming(f"augment.{key}"):
                require_step_moves_all(step, examples, enough=1 + (len(placed) < 3), labels=labelled)


@contextmanager
def _blaming(key: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise AssertionError(f"{key}: {explain(error)}") from error


def explain(error: Exception) -> str:
    if isinstance(error, tf.errors.OpError):
        return message_of(error)
    if isinstance(error, Error | AssertionError):
        return str(error)
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({place.filename}:{place.lineno})"
