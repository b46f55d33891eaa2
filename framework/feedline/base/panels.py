"""The drawing surfaces of one row in a preview."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

EXACT_DPI = 128  # a power of 2, so that a size in pixels converts to inches and back without round-off


class Panels:
    """The drawing surfaces of one row in a preview. `panels[name]` is a matplotlib Axes, made on first use.

    A picture's panel has the name of its view, and its coordinates are that picture's pixels.
    """

    def __init__(self, figure: Figure) -> None:
        self._figure = figure
        self.axes: dict[str, Axes] = {}
        self.notes: list[str] = []
        self.uncropped: set[str] = set()  # the panels whose fill is worth seeing

    def __getitem__(self, name: str) -> Axes:
        if name not in self.axes:
            self.axes[name] = self._figure.add_axes((0, 0, 1, 1), label=f"{id(self)} {name}", xticks=[], yticks=[])
        return self.axes[name]

    def picture(self, name: str, pixels: np.ndarray, size: tuple[Any, Any] | None = None, **style: Any) -> None:
        """Show an image, or a map that is stretched to the (height, width) `size`."""
        height, width = size or pixels.shape[:2]
        self[name].imshow(pixels, extent=(0, float(width), float(height), 0), **style)

    def ids(self, name: str, ids: np.ndarray, ignored: int, names: Mapping[int, str] | None = None) -> None:
        """Lay a map of class ids over a panel: a colour and a label for each, and stripes where it is `ignored`."""
        from matplotlib import colormaps

        overlay = np.zeros((*ids.shape, 4))
        for id in np.setdiff1d(ids, [ignored]).tolist():
            color = colormaps["hsv"](id * 0.618 % 1)[:3] if id >= 10 else self.color(id)
            overlay[ids == id] = (*color, 0.55)
            places = np.argwhere(ids == id)
            y, x = places[np.abs(places - np.median(places, 0)).sum(1).argmin()]
            self.tag(name, x, y, self.legible((names or {}).get(id, id), id), color)
        if ignored:
            overlay[(ids == ignored) & (np.indices(ids.shape).sum(0) * 40 // max(ids.shape) % 2 == 0)] = (1, 1, 1, 0.6)
            self.uncropped.add(name)
        self.picture(name, overlay, interpolation="nearest")

    def tag(self, name: str, x: float, y: float, text: str, color: Any) -> None:
        """Write a small label."""
        box = {"facecolor": color, "edgecolor": "none", "pad": 0.5}
        self[name].text(
            x, y, _escaped(text), fontsize=6, color="white", bbox=box, va="top", clip_on=True, parse_math=False
        )

    def note(self, text: str) -> None:
        """Add a line to the row's caption."""
        self.notes.append(_escaped(text))

    @staticmethod
    def legible(text: object, otherwise: object) -> str:
        """The text if matplotlib's fonts can draw it. Name further fonts in its setting `font.family`."""
        return str(text if _escaped(str(text)) == str(text) else otherwise)

    @staticmethod
    def color(number: int) -> tuple[float, float, float]:
        """One of ten distinct colours."""
        from matplotlib.colors import to_rgb

        return to_rgb(f"C{number % 10}")


def _escaped(text: str) -> str:
    """With escapes for the characters that would be drawn as empty boxes."""
    from matplotlib import font_manager, rcParams

    files = (font_manager.findfont(font_manager.FontProperties(family=[each])) for each in rcParams["font.family"])
    fonts = [] if text.isascii() else list(map(font_manager.get_font, files))
    drawn = {letter for letter in text if letter.isascii() or any(font.get_char_index(ord(letter)) for font in fonts)}
    return "".join(letter if letter in drawn else ascii(letter)[1:-1] for letter in text)
