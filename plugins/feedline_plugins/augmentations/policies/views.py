"""Several crops of one picture."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

from pydantic import PositiveInt

import feedline


@dataclass(frozen=True)
class Crop:
    steps: feedline.Steps
    """A chain, written like `augment`, that ends at a fixed size."""
    count: PositiveInt = 1
    """How many pictures it makes, each with its own draws."""


@dataclass(frozen=True)
class Views(feedline.Augmentation):
    """Make several pictures from one decode, each by a chain of steps of its own, for self-supervised learning.

    The first stays `image`, and labels and later steps follow it. The others are `image_1`, `image_2` and so on.
    """

    example_options = {  # noqa: RUF012
        "crops": {"whole": {"steps": {"flip": {}}}, "small": {"steps": {"random_resized_crop": {"size": [32, 32]}}}}
    }

    crops: dict[str, Crop]
    """The chains in order, under any names."""
    field: str = "image"
    """The picture."""

    def __post_init__(self) -> None:
        if not self.crops:
            raise feedline.ConfigError("needs at least one crop.", "crops")
        for name, crop in self.crops.items():
            for key, step in crop.steps.items():
                if type(step).rows is not feedline.Augmentation.rows or step.examples_per_row() > 1:
                    problem = "decides or mixes rows, so it cannot be inside a crop."
                    raise feedline.ConfigError(problem, f"crops.{name}.steps.{key}")

    def prepare(self, data: feedline.Survey) -> Self:
        data.field(self.field, feedline.Image)
        crops = {}
        for name, crop in self.crops.items():
            with feedline.under_key(f"crops.{name}"):
                crops[name] = replace(crop, steps={key: step.prepare(data) for key, step in crop.steps.items()})
        return replace(self, crops=crops)

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        picture = example.find(feedline.Image)[self.field]
        alone = replace(example, fields={self.field: picture}, counts={})
        made = []
        for number, name in enumerate(name for name, crop in self.crops.items() for _ in range(crop.count)):
            own = alone if number else example
            for key, step in self.crops[name].steps.items():
                with feedline.under_key(f"crops.{name}.steps.{key}"):
                    own = step.apply(own, rng.fork(str(number)).fork(key))
            made.append(own)
        others = {f"{self.field}_{number}": each for number, each in enumerate(made) if number}
        fields = {name: replace(each.find(feedline.Image)[self.field], view=name) for name, each in others.items()}
        views = {name: each.views[str(picture.view)] for name, each in others.items()}
        return replace(made[0], fields={**made[0].fields, **fields}, views={**made[0].views, **views})
