"""What every sampler promises."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.engine.plan.order import Order
from feedline.errors import Error
from feedline.pipeline import Pipeline, plan_of
from feedline.plugin.kinds import Plugin
from feedline.testing.following import require
from feedline.testing.host import Experiment, HostConfig, host_configs, is_refusal
from feedline.testing.kit.checks import check, require_stock_ops

_BATCH, _RECORDS = 12, 30
_ELSEWHERE = "If it is meant for other labels, name a suitable `experiment` in its test."


@dataclass(eq=False)
class SamplerFixture:
    """A sampler in the first config that takes it."""

    cls: type[Plugin]
    options: Mapping[str, Any] | None = None
    experiment: Experiment | None = None
    overrides: Sequence[str] = ()

    @functools.cached_property
    def pipeline(self) -> Pipeline:
        node, refusals = (
            {"name": self.cls.name, **((self.cls.example_options or {}) if self.options is None else self.options)},
            [],
        )
        hosts = (
            [HostConfig.of(self.experiment, self.overrides)]
            if self.experiment
            else (HostConfig.of(host.name, self.overrides) for host in host_configs())
        )
        for host in hosts:
            data = {**host.config["data"], "demo_records": _RECORDS}
            try:
                return Pipeline(host.with_plugins(sampler=node, batch_size=_BATCH, data=data, renderer="graph"))
            except Error as error:
                if not is_refusal(error):
                    raise AssertionError(f"in the experiment {host.name!r}: {error} {_ELSEWHERE}") from error
                refusals.append(f"  {host.name}: {error}")
        remedy = "Mend the test's `overrides`." if self.experiment else f"Give it `example_options`. {_ELSEWHERE}"
        raise AssertionError("\n".join([f"No config accepts {self.cls.name!r}. {remedy}", *refusals]))

    def rows(self, pipe: Pipeline | None = None, first: int = 0, steps: int | None = None) -> np.ndarray:
        """[steps, batch]. By default, those of three epochs."""
        pipe = pipe or self.pipeline
        keys = Order(plan_of(pipe)).steps(0, first).take(steps or 3 * pipe.steps_per_epoch)
        return np.array([each["row"] for each in keys.as_numpy_iterator()])


@check(["sampler"])
def gives_rows_that_exist(fixture: SamplerFixture) -> None:
    rows, count = fixture.rows(), max(len(dataset.rows) for dataset in plan_of(fixture.pipeline).datasets)
    require(rows.min() >= 0 and rows.max() < count, f"it gives the rows {rows.min()} to {rows.max()} of {count}.")


@check(["sampler"])
def depends_on_the_place_alone(fixture: SamplerFixture) -> None:
    rows, remedy = fixture.rows(), "`rows_at` must treat each place by itself, and draw only through `epoch`."
    require(np.array_equal(fixture.rows(), rows), f"two runs get other rows. {remedy}")
    shards = [fixture.rows(fixture.pipeline.shard(index, 3, _BATCH // 3), steps=len(rows)) for index in range(3)]
    require(np.array_equal(np.hstack(shards), rows), f"three shards get other rows than one. {remedy}")
    require(np.array_equal(fixture.rows(first=1, steps=len(rows) - 1), rows[1:]), f"a resume gets other rows. {remedy}")


@check(["sampler"])
def same_rows_in_another_build(fixture: SamplerFixture) -> None:
    again = fixture.rows(Pipeline(fixture.pipeline.config))
    require(np.array_equal(again, fixture.rows()), "`prepare` and `visits` must give the same for the same data.")


@check(["sampler"], graph=True)
def holds_no_python(fixture: SamplerFixture) -> None:
    require_stock_ops(Order(plan_of(fixture.pipeline)).steps(0, 0))
