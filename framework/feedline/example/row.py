"""What the engine tells an example about the row that it is made for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from feedline.config.settings import Pixels
from feedline.render.opencv.renderer import OpenCvRenderer
from feedline.render.renderer import Renderer

if TYPE_CHECKING:
    from feedline.base.rng import Rng
    from feedline.example.example import Example


@dataclass(frozen=True, eq=False)
class Row:
    """`part` says which of its record's rows this is, to the plugin whose `rows` method made several."""

    training: bool = True
    epoch: Any = 0
    part: Any = 0
    image_size: tuple[int, int] | None = None
    renderer: Renderer = field(default_factory=lambda: OpenCvRenderer(Pixels()))
    partner: Callable[[Rng, Any, bool], Example] | None = None
    siblings: bool = False  # whether the present step takes its partners from the row's siblings
    run_epochs: int | None = None
