"""Keys that the Object Detection API does not know, and that its users read with decoders of their own."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

import feedline
from feedline_plugins.demo.shapes import Scene
from feedline_plugins.formats.declared.declaration import Declaration
from feedline_plugins.formats.declared.reader import _Declared
from feedline_plugins.formats.od_api.reading import Part, Reading

if TYPE_CHECKING:
    from feedline_plugins.formats.od_api.format import OdApi


@dataclass(frozen=True)
class FurtherFields(Part):
    """The format `example` reads them, on the image and the instances that `od_api` has read."""

    declared: _Declared

    @classmethod
    def of(cls, fields: dict[str, Declaration]) -> Self:
        return cls(_Declared(fields, given_views=("image",)))

    def prepare(self, data: feedline.Survey, format: OdApi) -> Self:
        return replace(self, declared=self.declared.checked(data))

    def read(self, example: feedline.Example, reading: Reading) -> dict[str, feedline.Field]:
        for name in filter(example.__contains__, self.declared.fields):
            raise feedline.ConfigError("is a field that the format gives itself. Rename it.", f"fields.{name}")
        return self.declared.read(reading.record, {"image": example.size}, {"instances": example.length("instances")})

    def sample(self, scene: Scene, random: np.random.Generator) -> dict[str, Any]:
        return self.declared.sample(random, scene)[0]
