"""LabelMe's JSON files."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np

import feedline
from feedline_plugins.sources.boxes.detection import Columns, Object, box_around, corners_of
from feedline_plugins.sources.boxes.masks import decode_mask, stored_masks
from feedline_plugins.sources.boxes.sidecars import Shape, Sidecar, _SidecarImporter
from feedline_plugins.sources.importing.class_names import class_name
from feedline_plugins.sources.importing.files import head, read_text
from feedline_plugins.sources.importing.ledger import Ledger

_KEYS = re.compile(rb'"(shapes"\s*:\s*\[|imagePath"\s*:|imageData"\s*:)')
_TURNED = ("rotation", "oriented_rectangle")
_NO_AREA = ("point", "points", "line", "linestrip")
_CIRCLE = np.exp(2j * np.pi * np.arange(64) / 64).view(float).reshape(-1, 2)


@dataclass(frozen=True)
class Labelme(_SidecarImporter):
    """LabelMe JSON to Object Detection API records. SOURCE is a folder with a JSON file for each image, at any depth.

    Rectangles, polygons, circles and masks each give a box and a mask. Shapes of one label and group are one object.

    Points, lines and shapes labelled `__ignore__` are left out and counted. The image must be there as a file, since
    `imageData` is not read.
    """

    suffix = ".json"

    masks: bool = True
    """Store the masks. This needs the extra `coco`."""

    def for_format(self, format: feedline.Format) -> Self:
        return replace(self, masks=self.masks and format.reads("masks"))

    @classmethod
    def _is_own(cls, path: Path) -> bool:
        return bool(_KEYS.search(head(path, 2**14)))

    def _read(self, path: Path) -> Sidecar:
        groups: dict[Any, list[tuple[str, Any, np.ndarray]]] = {}
        left_out, place = [], str(path)
        try:
            content = json.loads(read_text(path))
            for number, shape in enumerate(content["shapes"]):
                place, name = f"{path}, shapes[{number}]", class_name(shape["label"])
                if not name:
                    raise ValueError("its label is empty")
                if shape.get("shape_type") in _NO_AREA or name == "__ignore__":
                    left_out.append("marked `__ignore__`" if name == "__ignore__" else "point or line")
                    continue
                key = (name, None, number) if shape.get("group_id") is None else (name, shape["group_id"])
                groups.setdefault(key, []).append((place, shape, _outline(shape)))
            size = float(content.get("imageHeight") or 0), float(content.get("imageWidth") or 0)
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            problem = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise feedline.DataError(f"{place} is not as LabelMe writes it: {problem}. Save it again.") from None
        shapes = []
        for (name, *_), parts in groups.items():
            place, first, outline = parts[0]
            corners = outline if len(parts) == 1 and first.get("shape_type") in _TURNED else None
            found = Object(place, box_around(np.concatenate([part[2] for part in parts])), 0, corners)
            shapes.append(Shape(name, found, [(place, shape.get("mask"), outline) for place, shape, outline in parts]))
        return Sidecar(shapes, str(content.get("imagePath") or ""), size, left_out)

    def _columns(self, shapes: Sequence[Shape], size: tuple[int, int], ledger: Ledger) -> Columns:
        masks = (
            np.max([_mask(place, png, outline, size) for place, png, outline in shape.further], 0) for shape in shapes
        )
        return stored_masks(masks, ledger) if self.masks else {}


def _outline(shape: Any) -> np.ndarray:
    """[corners, 2]."""
    kind, points = shape.get("shape_type") or "polygon", np.array(shape["points"], float)
    if points.ndim != 2 or points.shape[1] != 2 or not np.isfinite(points).all():
        raise ValueError("its points are no pairs of numbers")
    if kind == "circle" and len(points) == 2:  # the centre, and a point on the rim
        return points[0] + _CIRCLE * np.linalg.norm(points[1] - points[0])
    if kind == "mask" and len(points) == 2:  # its first pixel and its last
        return corners_of([*points.min(0).astype(int), *points.max(0).astype(int) + 1])
    if kind == "rectangle" and len(points) in (2, 4):
        return corners_of(box_around(points))
    if (kind == "polygon" and len(points) > 2) or (kind in _TURNED and len(points) == 4):
        return points
    raise ValueError(f"it is a {kind!r} of {len(points)} points")


def _mask(place: str, stored: str | None, outline: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    if not stored:
        return decode_mask([outline.ravel().tolist()], size, place)
    try:
        patch: Any = cv2.imdecode(np.frombuffer(base64.b64decode(stored), np.uint8), cv2.IMREAD_GRAYSCALE) > 0  # type: ignore[operator]
    except (ValueError, TypeError, cv2.error):
        raise feedline.DataError(f"{place}: its `mask` is no PNG in base64. Save the file again.") from None
    shift = np.column_stack([np.eye(2), outline[0]])
    return cv2.warpAffine(patch.astype(np.uint8), shift, size[::-1], flags=cv2.INTER_NEAREST)
