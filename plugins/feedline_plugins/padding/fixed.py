"""Sizes that the config states."""

from __future__ import annotations

from dataclasses import dataclass

from pydantic import PositiveInt

from feedline_plugins.padding.overflow import _Sized


@dataclass(frozen=True)
class Fixed(_Sized):
    """Pad or clip each named axis to a stated size."""

    max_instances: PositiveInt = 100
    """The size of the axis `instances`."""
