"""One plugin in a config that suits it, ready to be run on single rows or as a pipeline."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import tensorflow as tf

from feedline.engine.order import Lane
from feedline.engine.pipeline import Pipeline
from feedline.engine.recipe import Recipe
from feedline.engine.rows import Table, ticket
from feedline.errors import Error
from feedline.example.example import Example
from feedline.plugin.kinds import Augmentation, Plugin
from feedline.rng import Rng
from feedline.testing.habitat import Config, Habitat, Placement, Source, finish_eagerly, habitats, is_refusal, lanes

Edit = Callable[[Example], Example]
_ROWS = 4


@dataclass(frozen=True)
class _Edited(Augmentation):
    edit: Any = None

    def __call__(self, example: Example, rng: Rng) -> Example:
        return self.edit(example)


@dataclass(eq=False)
class Trial:
    cls: type[Plugin]
    options: Mapping[str, Any] | None = None
    source: Source | None = None
    overrides: Sequence[str] = ()
    tolerance: float = 0.5

    @functools.cached_property
    def _home(self) -> tuple[Placement, Config, Lane]:
        refusals = []
        for habitat in self._habitats():
            try:
                placed = habitat.admit(self.cls, self.options)
                if placed.kind == "augmentation":
                    placed = replace(placed, node={**placed.node, "p": 1, "epochs": None, "only": None})
                config = habitat.with_plugins([placed])
                return placed, config, lanes(config)[0]
            except Error as error:
                if not is_refusal(error):
                    raise
                refusals.append(f"  {habitat.name}: {error}")
        remedy = "Give the class `example_options`, or give the test `options` or an `experiment`."
        raise AssertionError("\n".join([f"No config accepts {self.cls.name!r}. {remedy}", *refusals]))

    def _habitats(self) -> Iterator[Habitat]:
        if self.source is not None:
            yield Habitat.of(self.source, self.overrides)
            return
        for habitat in sorted(habitats(), key=lambda habitat: not habitat.own(self.cls)):
            yield Habitat.of(habitat.name, self.overrides) if self.overrides else habitat

    @property
    def recipe(self) -> Recipe:
        return self._home[2].recipe

    @property
    def plugin(self) -> Any:
        """The prepared instance."""
        recipe, key = self.recipe, self._home[0].key
        chains: dict[str, Any] = {"augmentation": recipe.steps, "target": recipe.targets}
        return chains[self.cls.kind][key] if self.cls.kind in chains else getattr(recipe, self.cls.kind)

    @property
    def rows(self) -> list[int]:
        """A few rows, spread over the data."""
        rows = self._home[2].rows
        return rows[:: max(len(rows) // _ROWS, 1)][:_ROWS].tolist()

    def before(self, row: int, edit: Edit | None = None) -> Example:
        """The example that the plugin is handed."""
        recipe = self._up_to(edit, included=False)
        return recipe.example(Table(recipe.rows), ticket(row))

    def after(self, row: int, edit: Edit | None = None) -> Example:
        """The rendered example that the plugin hands on. `edit` changes it, and any partner, on the way there."""
        recipe = self._up_to(edit, included=True)
        return recipe.example(Table(recipe.rows), ticket(row)).settle().render()

    def outputs(self, row: int, edit: Edit | None = None) -> dict[str, Any]:
        """One unfinished row, with the stages after the plugin left out."""
        recipe = self._up_to(edit, included=True)
        return recipe.outputs(Table(recipe.rows), ticket(row))[1]

    def batch(self, row: int, edit: Edit | None = None) -> dict[str, tf.Tensor]:
        """That row's features and labels, finished, as a batch of one."""
        features, labels = finish_eagerly(self.recipe, self.outputs(row, edit))
        return {**features, **labels}

    @functools.cached_property
    def pipeline(self) -> Pipeline:
        """On the renderer that holds no Python, so that any Python in the graph is the plugin's."""
        return Pipeline({**self._home[1], "renderer": "graph"})

    @functools.cached_property
    def dataset(self) -> tf.data.Dataset:
        return self.pipeline.dataset()

    def _up_to(self, edit: Edit | None, included: bool) -> Recipe:
        recipe, kind, key = self.recipe, self.cls.kind, self._home[0].key
        keys = list(recipe.steps)
        earlier = [] if kind == "format" else keys[: keys.index(key)] if kind == "augmentation" else keys
        steps = {name: recipe.steps[name] for name in earlier} | ({"(test)": _Edited(edit)} if edit else {})
        if kind == "augmentation" and included:
            steps[key] = recipe.steps[key]
        padded = kind == "target" or (kind == "padding" and included)
        targets = recipe.targets if included else {}
        return replace(recipe, steps=steps, padding=recipe.padding if padded else None, targets=targets)
