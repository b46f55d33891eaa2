"""Sizes that the config states, and a usual number of instances."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Self

from pydantic import PositiveInt

import feedline
from feedline_plugins.padding.overflow import _Sized


@dataclass(frozen=True)
class Fixed(_Sized):
    """Pad or clip each named axis to a stated size."""

    max_instances: PositiveInt | None = field(default=None, metadata={"former_default": 100})
    """The size of the axis `instances`. Unset: 100, or more if the data and steps such as `mosaic` need it."""

    def prepare(self, data: feedline.Survey) -> Self:
        if not (least := self._least()):
            return self
        return replace(self, measured={axis: max(least[axis], n) for axis, n in data.longest(*least).items()})

    def _least(self) -> dict[str, int]:
        """The usual size of each axis whose size is not stated."""
        return {} if self.max_instances or "instances" in self.sizes else {"instances": 100}

    def _sizes(self, example: feedline.Example) -> dict[str, int]:
        own = self.measured or self._least()
        return super()._sizes(example) | {axis: size for axis, size in own.items() if axis in example.axes}
