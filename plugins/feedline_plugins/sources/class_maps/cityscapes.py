"""The Cityscapes layout."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from feedline_plugins.formats.deeplab import IGNORE
from feedline_plugins.sources.class_maps.coding import Coding, MaskFile
from feedline_plugins.sources.class_maps.colors import ClassTable
from feedline_plugins.sources.class_maps.pairs import _MapImporter
from feedline_plugins.sources.importing.files import glimpse
from feedline_plugins.sources.importing.ledger import Ledger
from feedline_plugins.sources.importing.pairing import Pairing

_IMAGE = re.compile(r"(.+)_leftImg8bit")
_MASK = re.compile(r"(.+)_gt(Fine|Coarse)_label(Train)?Ids")
_SCORED = {
    **{7: "road", 8: "sidewalk", 11: "building", 12: "wall", 13: "fence", 17: "pole", 19: "traffic light"},
    **{20: "traffic sign", 21: "vegetation", 22: "terrain", 23: "sky", 24: "person", 25: "rider", 26: "car"},
    **{27: "truck", 28: "bus", 31: "train", 32: "motorcycle", 33: "bicycle"},
}
_CLASSES = ClassTable(list(_SCORED.values()))
_LABEL_IDS = Coding(_CLASSES, len(_SCORED), dict.fromkeys(range(34), IGNORE) | {id: n for n, id in enumerate(_SCORED)})
_TRAIN_IDS = Coding(_CLASSES, len(_SCORED), {len(_SCORED): IGNORE})  # some tools put the rest after the last class


@dataclass(frozen=True)
class Cityscapes(_MapImporter):
    """Cityscapes to DeepLab records. SOURCE holds `leftImg8bit` and `gtFine` or `gtCoarse`, at any depth.

    The ids are those of the 19 classes that the benchmark scores. All others are ignored.

    It reads `labelIds`, or else `labelTrainIds`, and prefers fine masks to coarse ones.
    """

    precedence = 0
    layout = "`a_leftImg8bit.png` and `a_gtFine_labelIds.png`"

    @classmethod
    def recognizes(cls, source: Path) -> bool:
        return source.is_dir() and any("_gtFine_" in path.name or "_gtCoarse_" in path.name for path in glimpse(source))

    def _pairing(self, files: list[Path], source: Path) -> Pairing:
        """Of the masks of one image, fine ones come before coarse ones, and then `labelIds` before `labelTrainIds`."""
        matches = {path: match for path in files if (match := _MASK.fullmatch(path.stem))}
        worst_first = sorted(matches, key=lambda path: (matches[path][2] == "Fine", not matches[path][3]))
        masks = {f"{matches[path][1]}_leftImg8bit": path for path in worst_first}
        images = [path for path in files if _IMAGE.fullmatch(path.stem)]
        pairs = {image: [masks[image.stem]] for image in images if image.stem in masks}
        return Pairing(images, list(masks.values()), pairs)

    def _coding(self, masks: Iterable[MaskFile], source: Path, ledger: Ledger) -> Coding:
        return _LABEL_IDS

    def _map(self, path: Path, read: Any, coding: Coding, ledger: Ledger) -> tuple[tuple[int, int], dict[str, Path]]:
        return super()._map(path, read, _TRAIN_IDS if path.stem.endswith("TrainIds") else coding, ledger)
