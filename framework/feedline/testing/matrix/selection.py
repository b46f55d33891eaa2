"""Which combinations of plugins the matrix runs."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import NonNegativeInt

from feedline.base.terminal import quietly
from feedline.config.options import build_options
from feedline.engine.plan.rows import row_key
from feedline.engine.run.row.program import RowProgram
from feedline.errors import ConfigError, Error, unknown
from feedline.example.field import Classes
from feedline.plugin.registry import registry
from feedline.testing import marker
from feedline.testing.host import (
    Experiment,
    HostConfig,
    Placement,
    experiments,
    host_configs,
    is_refusal,
    row_groups,
)
from feedline.testing.matrix.case import Case, Rules, explain
from feedline.testing.matrix.field_kinds import on_pictures
from feedline.testing.matrix.pairs import Value, cover, sample_of_steps
from feedline.testing.matrix.refusals import read_refusals
from feedline.testing.samples import PYTHON

_KINDS = ("augmentation", "target", "padding")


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
    finishes: tuple[Literal["host", "device"], ...] = ("host", "device")
    """The values of `finish` to try."""
    sources: list[str] | None = None
    """The sources to try, with `python` for rows in memory. Unset: all, or none with a given config."""
    step_pairs: NonNegativeInt = 60
    """How many pairs of two augmentations must meet."""
    seed: int = 0
    """Chooses those pairs."""
    unchecked: tuple[str, ...] = ()
    """The augmentations that are meant to move pixels away from their labels."""
    must_pass: bool = False
    """Count every refusal as a failure, except those in `expect`."""
    expect: Path | None = None
    """A stored list of refusals. Any other refusal is a failure."""
    fields: list[str] | None = None
    """The kinds of field that each augmentation is tried on. Unset: all that lie on a picture, or none with a given
    config or chosen formats."""
    samplers: list[str] | None = None
    """The samplers to try, each in the first config that takes it. Unset: all, or none where other plugins or a config
    are chosen."""

    def __post_init__(self) -> None:
        for key in ("modes", "renderers", "finishes"):
            if not getattr(self, key):
                raise ConfigError("cannot be empty.", key)
        lists = {f"{kind}s": kind for kind in ("format", "source", "field", "sampler", *_KINDS)} | {
            "unchecked": "augmentation"
        }
        for key, kind in lists.items():
            for name in getattr(self, key) or ():
                if name in _installed(kind):
                    continue
                if kind == "field" and name in registry().fields:
                    raise ConfigError(f"{name!r} cannot be tried. Only a `Planar` kind that has `sample` can.", key)
                raise ConfigError(unknown(kind, name, _installed(kind)), key)

    def names(self, kind: str) -> list[str]:
        chosen = getattr(self, f"{kind}s")
        return _installed(kind) if chosen is None else list(dict.fromkeys(chosen))

    def rules(self) -> Rules:
        allowed = read_refusals(self.expect) if self.expect else frozenset() if self.must_pass else None
        return Rules(allowed, self.unchecked)


def cases(experiment: Experiment | None = None, overrides: Sequence[str] = (), **selection: Any) -> list[Case]:
    """The cases of `feedline matrix`, for `pytest.mark.parametrize`. Call `check()` on each.

    `experiment` is a name or a whole config; unset, all installed ones are used. `selection` takes the command's
    options that choose and judge cases, such as `augmentations`, `modes`, `must_pass` and `expect`.
    """
    if overrides and experiment is None:
        raise ConfigError("overrides need an experiment.")
    host = None if experiment is None else HostConfig.of(experiment, overrides)
    return plan(host, build_options(Selection, selection))


def plan(given: HostConfig | None, selection: Selection, mapper: Callable[..., Iterable[Any]] = map) -> list[Case]:
    """`mapper` is `map`, or that of a pool of processes."""
    rules = selection.rules()
    if given and selection.sources is None:
        selection = replace(selection, sources=[])
    if (given or selection.formats is not None) and selection.fields is None:
        selection = replace(selection, fields=[])
    if selection.samplers is None and (given or any(getattr(selection, f"{kind}s") is not None for kind in _KINDS)):
        selection = replace(selection, samplers=[])
    whole, planned = _homes(given, selection)
    homes = whole if given else {name: host.shrunk() for name, host in whole.items()}
    admitted: dict[str, dict[Value, Placement]] = {}
    screened = mapper(functools.partial(_screen, selection=selection), homes.values())
    for host, (placements, others) in zip(whole.values(), screened, strict=True):
        planned += others
        if placements is not None:
            admitted[host.name] = {(placed.kind, placed.name): placed for placed in placements}
            planned.append(Case(host, None, selection.modes[0], selection.renderers[0], finish=selection.finishes[0]))
    choose = _product if selection.combinations == "all" else _pairs
    planned += [*choose(homes, admitted, selection), *_steps_on_kinds(homes, admitted, selection)]
    planned += [
        _with_sampler(name, [homes[each] for each in admitted], selection)
        for name in selection.names("sampler")
        if admitted
    ]
    return [replace(case, _rules=rules) for case in planned]


def _with_sampler(name: str, hosts: Sequence[HostConfig], selection: Selection) -> Case:
    """A sampler only chooses rows, so it need not meet each other plugin."""
    node, default = (
        {"name": name, **(registry().plugins["sampler"][name].example_options or {})},
        next(iter(experiments())),
    )
    refused = []
    for host in sorted(hosts, key=lambda host: host.name != default):
        case = Case(host, (Placement("sampler", name, name, node),), renderer=selection.renderers[0])
        with quietly():
            if not (reason := _refusal_of(case)):
                return case
        refused.append(replace(case, known=("refused", reason)))
    return refused[0]


def _steps_on_kinds(
    homes: dict[str, HostConfig], admitted: dict[str, dict[Value, Placement]], selection: Selection
) -> Iterator[Case]:
    """Each step meets all kinds once, in the first config that takes it, or in the default one if that does."""
    default, kinds = next(iter(experiments())), tuple(selection.names("field"))
    cases: dict[str, Case] = {}
    for name in sorted(admitted, key=lambda name: name != default) if kinds else ():
        for placed in admitted[name].values():
            if placed.kind == "augmentation" and placed.name not in cases:
                cases[placed.name] = Case(
                    homes[name], (placed,), selection.modes[0], selection.renderers[0], fields=kinds
                )
    yield from cases.values()


def _product(
    homes: dict[str, HostConfig], admitted: dict[str, dict[Value, Placement]], selection: Selection
) -> Iterator[Case]:
    for name, placed in admitted.items():
        axes: list[Any] = [[(p,) for p in placed.values() if p.kind == kind] or [()] for kind in _KINDS]
        axes += [selection.modes, selection.renderers, selection.finishes]
        axes.append([p.name for p in placed.values() if p.kind == "source"] or [None])
        for *chosen, mode, renderer, finish, source in itertools.product(*axes):
            yield Case(homes[name], sum(chosen, ()), mode, renderer, finish=finish, source=source)


def _pairs(
    homes: dict[str, HostConfig], admitted: dict[str, dict[Value, Placement]], selection: Selection
) -> Iterator[Case]:
    lists = {"mode": selection.modes, "renderer": selection.renderers, "finish": selection.finishes}
    settings = [(dimension, value) for dimension, values in lists.items() for value in values]
    offers = {name: [("format", homes[name].format), *settings, *placed] for name, placed in admitted.items()}
    exclusive = {value for placed in admitted.values() for value in placed if placed[value].exclusive}
    sample = sample_of_steps(offers, selection.step_pairs, selection.seed)
    for name, values, pairs in cover(offers, selection.modes[0], sample, exclusive):
        placements, chosen = tuple(admitted[name][value] for value in values if value[0] in _KINDS), dict(values)
        case = Case(homes[name], placements, chosen["mode"], chosen["renderer"], frozenset(pairs))
        yield replace(case, finish=chosen["finish"], source=chosen.get("source"))


def _installed(kind: str) -> list[str]:
    if kind == "field":
        return on_pictures()
    return sorted({*registry().plugins[kind], *[PYTHON] * (kind == "source")})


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
            return None, [Case(host, known=("failed", explain(error)))]
        for kind in _KINDS:
            for name in selection.names(kind):
                try:
                    admitted.append(host.admit(registry().plugins[kind][name]))
                except Error as error:
                    refused.append(Case(host, (Placement(kind, name, name, {}),), known=("refused", str(error))))
        for name in selection.names("source"):
            case = Case(host, (), source=name)
            if _takes(host, name):
                reason = "" if name == PYTHON else _refusal_of(case)
            elif selection.sources is None:
                continue
            else:
                reason = "data.source: its samples do not suit this config, which has other fields or its own data."
            if reason:
                refused.append(replace(case, known=("refused", reason)))
            else:
                admitted.append(Placement("source", name, name, {}))
    return admitted, refused


def _takes(host: HostConfig, source: str) -> bool:
    """Rows in memory can stand in for any demo records. A source's own samples hold only an image and a class."""
    dataset = host.row_group.dataset
    if dataset.settings.data.files is not None or dataset.settings.data.mix:
        return False
    if source == PYTHON:
        return True
    example = RowProgram(dataset.format_only()).example(row_key(0))
    return bool(marker.photo(example) and example.find(Classes) and not example.axes)


def _refusal_of(case: Case) -> str:
    """A plugin that breaks in any other way is admitted, and its cases then show the fault."""
    try:
        row_groups(case.config)
    except Exception as error:
        return str(error) if is_refusal(error) and isinstance(error, ConfigError) else ""
    return ""
