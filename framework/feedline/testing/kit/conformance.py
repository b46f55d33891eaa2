"""The checks, as a test class to inherit and as one call."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, ClassVar
from unittest import SkipTest

from feedline.base.terminal import quietly
from feedline.data.source import Source
from feedline.errors import ConfigError, KeyedError
from feedline.example.field import Field
from feedline.plugin.kinds import Plugin, Sampler
from feedline.plugin.registry import registry
from feedline.testing.host import Experiment
from feedline.testing.kit.checks import CHECKS, Check
from feedline.testing.kit.fixture import PluginFixture
from feedline.testing.kit.sampler_checks import SamplerFixture
from feedline.testing.kit.source_checks import SourceFixture

Fixture = PluginFixture | SamplerFixture | SourceFixture


class Conformance:
    """Inherit this in a pytest class and set `plugin`. Each check that suits its kind becomes a test."""

    plugin: ClassVar[type[Plugin]]
    """The class to test."""
    options: ClassVar[Mapping[str, Any] | None] = None
    """Unset: as an installed experiment has them, else the class's `example_options`, else its defaults."""
    experiment: ClassVar[Experiment | None] = None
    """The experiment, or whole config, to try it in. Unset: the first installed one that uses or accepts it."""
    overrides: ClassVar[Sequence[str]] = ()
    """Hydra overrides for the experiment."""
    tolerance: ClassVar[float] = 0.5
    """How far a decoded label may lie from the encoded one, in the label's unit."""
    files: ClassVar[str | os.PathLike[str] | None] = None
    """For a source: a small real file or folder to try it on, besides what its `write_samples` writes."""
    skip: ClassVar[Sequence[str]] = ()
    """The names of checks that the plugin is not meant to pass."""

    def pytest_generate_tests(self, metafunc: Any) -> None:
        """pytest's hook. It makes one test for each check."""
        if metafunc.function.__name__ == "test_conforms":
            metafunc.parametrize("check", list(_checks_for(self.plugin)))

    def test_conforms(self, check: str) -> None:
        """Run the check of this name."""
        if check in self.skip:
            raise SkipTest("the test class skips it")
        _run(check, _fixture(type(self)))  # type: ignore[arg-type]


def check_plugin(
    plugin: type[Plugin],
    options: Mapping[str, Any] | None = None,
    *,
    experiment: Experiment | None = None,
    overrides: Sequence[str] = (),
    tolerance: float = 0.5,
    eager: bool = True,
    graph: bool = True,
    files: str | os.PathLike[str] | None = None,
) -> list[str]:
    """Run the checks of `Conformance` without pytest, and return the names of those that had something to judge.

    The first failure raises AssertionError. `graph=False` leaves out the checks that take seconds, and
    `eager=False` the others.
    """
    checks, passed = _checks_for(plugin), []
    fixture = _fixture_for(plugin, options, experiment, overrides, tolerance, files)
    for name, check in checks.items():
        if graph if check.graph else eager:
            with suppress(SkipTest):
                _run(name, fixture)
                passed.append(name)
    return passed


def _checks_for(plugin: type[Plugin]) -> dict[str, Check]:
    if issubclass(plugin, Field):  # no check would suit it, and it would seem to pass
        raise ConfigError(f"{plugin.__name__} is a kind of field. Test it with `feedline.testing.cases(fields=[...])`.")
    return {name: check for name, check in CHECKS.items() if plugin.kind in check.kinds}


@functools.lru_cache(maxsize=1)  # the tests of one class follow each other
def _fixture(test: type[Conformance]) -> Fixture:
    return _fixture_for(test.plugin, test.options, test.experiment, test.overrides, test.tolerance, test.files)


def _fixture_for(
    plugin: type[Plugin], options: Any, experiment: Any, overrides: Sequence[str], tolerance: float, files: Any
) -> Fixture:
    if issubclass(plugin, Source):
        return SourceFixture(plugin, options, files)
    if issubclass(plugin, Sampler):
        return SamplerFixture(plugin, options, experiment, overrides)
    return PluginFixture(plugin, options, experiment, overrides, tolerance)


def _run(name: str, fixture: Fixture) -> None:
    try:
        with quietly(), registry().including(fixture.cls):
            CHECKS[name].run(fixture)
    except SkipTest:
        raise
    except Exception as error:
        what = "" if isinstance(error, AssertionError | KeyedError) else f"{type(error).__name__}: "
        raise AssertionError(f"The {fixture.cls.kind} {fixture.cls.name!r} fails {name}: {what}{error}") from error
