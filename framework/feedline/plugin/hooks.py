"""The hooks that a package implements, in the module that its `feedline` entry point names."""

from __future__ import annotations

import importlib
import inspect
import pkgutil
from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeVar

import pluggy

from feedline.example.field import Field
from feedline.plugin.kinds import Augmentation, Format, Importer, Metric, Model, Padding, Plugin, Sampler, Target

if TYPE_CHECKING:
    from feedline.data.source import Source

hookimpl = pluggy.HookimplMarker("feedline")
"""The decorator that marks a function of a plugin package as a hook, such as `feedline_augmentations`."""
hookspec = pluggy.HookspecMarker("feedline")
Kind = TypeVar("Kind", bound=Plugin | Field)


class Hooks:
    @hookspec
    def feedline_sources(self) -> Iterable[type[Source]] | None:
        """Containers of records."""

    @hookspec
    def feedline_formats(self) -> Iterable[type[Format]] | None:
        """Record formats."""

    @hookspec
    def feedline_fields(self) -> Iterable[type[Field]] | None:
        """Kinds of field, which the format `example` then knows by name."""

    @hookspec
    def feedline_augmentations(self) -> Iterable[type[Augmentation]] | None:
        """Augmentations."""

    @hookspec
    def feedline_targets(self) -> Iterable[type[Target]] | None:
        """Target generators."""

    @hookspec
    def feedline_paddings(self) -> Iterable[type[Padding]] | None:
        """Padding policies."""

    @hookspec
    def feedline_samplers(self) -> Iterable[type[Sampler]] | None:
        """Rules for which rows an epoch holds."""

    @hookspec
    def feedline_importers(self) -> Iterable[type[Importer]] | None:
        """Readers of labelled files, in place or for `feedline convert`."""

    @hookspec
    def feedline_models(self) -> Iterable[type[Model]] | None:
        """Models for `feedline train`."""

    @hookspec
    def feedline_metrics(self) -> Iterable[type[Metric]] | None:
        """Scores of predictions."""

    @hookspec
    def feedline_configs(self) -> Iterable[str] | None:
        """Import names of packages that hold Hydra config groups."""


def plugins_in(package: str, kind: type[Kind]) -> list[type[Kind]]:
    """Every class of one kind that a module, or any module of a package, defines.

    Classes that are abstract, or whose names start with an underscore, are left out.
    """
    root = importlib.import_module(package)
    below = pkgutil.walk_packages(getattr(root, "__path__", []), f"{package}.")
    return [
        cls
        for module in (root, *(importlib.import_module(found.name) for found in below))
        for name, cls in inspect.getmembers(module, inspect.isclass)
        if issubclass(cls, kind) and cls.__module__ == module.__name__
        if not (name.startswith("_") or inspect.isabstract(cls))
    ]
