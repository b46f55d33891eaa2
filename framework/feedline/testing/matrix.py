"""Combinations of plugins. Each gives valid static batches, or is refused at build time with a reason."""

from __future__ import annotations

import functools
import itertools
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple
from unittest import SkipTest

import tensorflow as tf

from feedline.config.options import build_options
from feedline.errors import ConfigError, Error, unknown
from feedline.pipeline import Pipeline
from feedline.plugin.registry import registry
from feedline.run.faults import failure_in
from feedline.tensors import specs_of
from feedline.testing.checks import require, require_finite
from feedline.testing.host import Experiment, HostConfig, Placement, experiments, host_configs, is_refusal, quietly
from feedline.testing.pairs import Pair, Value, cover

Verdict = Literal["passed", "refused", "failed"]
_KINDS = ("augmentation", "target", "padding")
_STEPS = 3


@dataclass(frozen=True)
class Selection:
    formats: list[str] | None = None
    """The formats to try. Unset: all that are installed, or that of the given config."""
    augmentations: list[str] | None = None
    """The augmentations to try. Unset: all."""
    targets: list[str] | None = None
    """The target generators to try. Unset: all."""
    paddings: list[str] | None = None
    """The padding policies to try. Unset: all."""
    modes: tuple[Literal["train", "eval"], ...] = ("train", "eval")
    """The modes to try. Plugins meet each other in the first."""
    renderers: tuple[Literal["opencv", "graph"], ...] = ("opencv", "graph")
    """The renderers to try."""
    combinations: Literal["pairs", "all"] = "pairs"
    """`all` runs the whole product, at seconds for each case. Choose few plugins with it."""

    def __post_init__(self) -> None:
        for key in ("modes", "renderers"):
            if not getattr(self, key):
                raise ConfigError("cannot be empty.", key)
        for kind in ("format", *_KINDS):
            for name in self.names(kind):
                if name not in registry().plugins[kind]:
                    raise ConfigError(unknown(kind, name, registry().plugins[kind]), f"{kind}s")

    def names(self, kind: str) -> list[str]:
        chosen = getattr(self, f"{kind}s")
        return sorted(registry().plugins[kind]) if chosen is None else list(dict.fromkeys(chosen))


class Result(NamedTuple):
    case: Case
    verdict: Verdict
    reason: str = ""
    seconds: float = 0.0


@dataclass(frozen=True, eq=False, repr=False)
class Case:
    """A config with some plugins put in. `placements` of None leaves it as it is, with its own targets."""

    habitat: HostConfig
    placements: tuple[Placement, ...] | None = None
    mode: str = "train"
    renderer: str = "auto"
    pairs: frozenset[Pair] = frozenset()  # those that no other case answers for
    known: tuple[Verdict, str] | None = None  # the outcome, if planning has found it already

    def __repr__(self) -> str:
        plugins = "as_is" if self.placements is None else "+".join(placed.name for placed in self.placements)
        return "-".join(filter(None, [self.habitat.name, plugins, self.mode, self.renderer]))

    @property
    def config(self) -> dict[str, Any]:
        """What `feedline.Pipeline` is given."""
        keys = {"mode": self.mode, "renderer": self.renderer}
        if self.placements is None:
            return self.habitat.config | keys
        return self.habitat.with_plugins(self.placements, **keys)

    def check(self) -> None:
        """Raise AssertionError if the case fails, or skip the test if all of it is refused."""
        results = self.run()
        failures = [f"{result.case}: {result.reason}" for result in results if result.verdict == "failed"]
        require(not failures, "\n".join(failures))
        if all(result.verdict == "refused" for result in results):
            raise SkipTest(results[0].reason)

    def run(self) -> list[Result]:
        """The case's result or, if it does not pass, those of smaller cases that share its pairs among them."""
        if self.known:
            return [Result(self, *self.known)]
        start = time.monotonic()
        with quietly():
            verdict, reason = _attempt(self.config)
        if verdict == "refused" and self.placements is None:
            verdict = "failed"  # an experiment that cannot be built as it stands is broken
        result = Result(self, verdict, reason, time.monotonic() - start)
        if verdict == "passed" or len(self.placements or ()) < 2 or not self.pairs:
            return [result]
        results = [each for part in self._parts(reason) for each in part.run()]
        explained = any(each.verdict == verdict for each in results)
        return results if explained else [result, *results]

    def _parts(self, reason: str) -> Iterator[Case]:
        """The case without the plugin that the reason names, and that plugin with each half of its partners."""
        placed = {(each.kind, each.name): each for each in self.placements or ()}
        named = (value for value in placed if reason.startswith((f"{placed[value].path}:", f"{placed[value].path}.")))
        culprit = next(named, list(placed)[-1])
        its = {pair for pair in self.pairs if culprit in pair}
        partners = sorted({value for pair in its for value in pair if value in placed} - {culprit})
        halves = partners[: len(partners) // 2], partners[len(partners) // 2 :]
        shares = [{pair for pair in its if set(pair) & set(half)} for half in halves]
        shares[0] |= its - shares[1]  # with format, mode and renderer
        for pairs in filter(None, (self.pairs - its, *shares)):
            needed = tuple(placed[value] for value in placed if any(value in pair for pair in pairs))
            if len(needed) < len(placed):
                yield replace(self, placements=needed, pairs=frozenset(pairs))


def cases(experiment: Experiment | None = None, overrides: Sequence[str] = (), **selection: Any) -> list[Case]:
    """The cases of `feedline matrix`, for `pytest.mark.parametrize`. Call `check()` on each.

    `experiment` is a name or a whole config; unset, all installed ones are used. `selection` takes the command's
    `formats`, `augmentations`, `targets`, `paddings`, `modes`, `renderers` and `combinations`.
    """
    if overrides and experiment is None:
        raise ConfigError("overrides need an experiment.")
    host = None if experiment is None else HostConfig.of(experiment, overrides)
    return plan(host, build_options(Selection, selection))


def plan(given: HostConfig | None, selection: Selection, mapper: Callable[..., Iterable[Any]] = map) -> list[Case]:
    """`mapper` is `map`, or that of a pool of processes."""
    homes, planned = _homes(given, selection)
    admitted: dict[str, dict[Value, Placement]] = {}
    refusals: dict[tuple[str, Value], Case] = {}
    screened = mapper(functools.partial(_screen, selection=selection), homes.values())
    for host, (placements, others) in zip(homes.values(), screened, strict=True):
        if placements is None:
            planned += others
            continue
        admitted[host.name] = {(placed.kind, placed.name): placed for placed in placements}
        planned.append(Case(host, None, selection.modes[0], selection.renderers[0]))
        for case in others:
            refusals.setdefault((host.format, (case.placements[0].kind, case.placements[0].name)), case)
    # A format refuses a plugin only if every experiment with that format does.
    accepted = {(homes[name].format, value) for name, values in admitted.items() for value in values}
    planned += [case for key, case in refusals.items() if key not in accepted]

    if selection.combinations == "all":
        for name, placed in admitted.items():
            axes: list[Any] = [[(p,) for p in placed.values() if p.kind == kind] or [()] for kind in _KINDS]
            axes += [selection.modes, selection.renderers]
            for *chosen, mode, renderer in itertools.product(*axes):
                planned.append(Case(homes[name], sum(chosen, ()), mode, renderer))
        return planned
    settings = [*(("mode", each) for each in selection.modes), *(("renderer", each) for each in selection.renderers)]
    offers = {name: [("format", homes[name].format), *settings, *placed] for name, placed in admitted.items()}
    for name, values, pairs in cover(offers, selection.modes[0]):
        placements = tuple(admitted[name][value] for value in values if value in admitted[name])
        planned.append(Case(homes[name], placements, dict(values)["mode"], dict(values)["renderer"], frozenset(pairs)))
    return planned


def _homes(given: HostConfig | None, selection: Selection) -> tuple[dict[str, HostConfig], list[Case]]:
    """The configs to put plugins into, and a case for each experiment or format that gives none."""
    if given and selection.formats is None:
        return {given.name: given}, []
    hosts = [given] if given else host_configs()
    homes: dict[str, HostConfig] = {}
    broken = {} if given else {name: error for name, error in experiments().items() if isinstance(error, Error)}
    others = [Case(HostConfig(name, {}), known=("failed", str(error))) for name, error in broken.items()]
    for name in selection.names("format"):
        own, reasons = [host for host in hosts if host.format == name], []
        for host in [] if own else hosts:
            try:
                with quietly():
                    placed = host.admit(registry().plugins["format"][name])
                own = [HostConfig(f"{host.name}[{name}]", host.with_plugins([placed]))]
                break
            except Error as error:
                reasons.append(str(error))
        homes |= {host.name: host for host in own}
        if not own:
            others.append(Case(HostConfig(name, {"format": {"name": name}}), known=("refused", reasons[0])))
    return homes, others


def _screen(host: HostConfig, selection: Selection) -> tuple[list[Placement] | None, list[Case]]:
    """The plugins that a config admits, and a refused case for each other one. None if the config itself fails."""
    admitted, refused = [], []
    with quietly():
        try:
            host.row_group  # noqa: B018
        except Exception as error:
            return None, [Case(host, known=("failed", _explain(error)))]
        for kind in _KINDS:
            for name in selection.names(kind):
                try:
                    admitted.append(host.admit(registry().plugins[kind][name]))
                except Error as error:
                    refused.append(Case(host, (Placement(kind, name, name, {}),), known=("refused", str(error))))
    return admitted, refused


def _attempt(config: dict[str, Any]) -> tuple[Verdict, str]:
    try:
        pipe = Pipeline(config)
    except Exception as error:
        return "refused" if is_refusal(error) else "failed", _explain(error)
    try:
        _read(pipe)
    except Exception as error:
        return "failed", _explain(error)
    return "passed", ""


def _read(pipe: Pipeline) -> None:
    """Evaluation is read at its end, where the filler rows are."""
    start = 0 if pipe.settings.training else max(pipe.steps_per_epoch - _STEPS, 0)
    specs, steps = [features | labels for features, labels in pipe.element_specs], 0
    for name, spec in itertools.chain.from_iterable(each.items() for each in specs):
        require(spec.shape.is_fully_defined(), f"{name!r} has no static shape: it is {spec.shape}.")
    for features, labels in pipe.dataset(start, then=lambda batches: batches.take(_STEPS)):
        batch, steps = features | labels, steps + 1
        made = specs_of(batch)
        require(made in specs, f"a batch is not as `element_specs` says: {made}")
        require_finite(batch, "in a batch")
    require(steps, "the dataset gives no batch.")


def _explain(error: Exception) -> str:
    if isinstance(error, tf.errors.OpError):
        return failure_in(error) or error.message
    if isinstance(error, Error | AssertionError):
        return str(error)
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({place.filename}:{place.lineno})"
