"""COCO annotation files."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import feedline
from feedline_plugins.formats.od_api.label_map import label_map_text
from feedline_plugins.formats.od_api.writer import detection_features


@dataclass(frozen=True)
class Coco(feedline.Importer):
    """COCO JSON to Object Detection API records. SOURCE is the JSON file, or a dataset folder with one in it."""

    images: Path | None = None
    """The folder of the images. Unset: it is looked for beside the JSON file and one folder up."""

    def __call__(self, source: Path) -> feedline.Conversion:
        path = _annotation_file(source)
        dataset = json.loads(path.read_bytes())
        names = {category["id"]: category["name"] for category in dataset["categories"]}
        objects = defaultdict(list)
        for annotation in dataset["annotations"]:
            objects[annotation["image_id"]].append(annotation)
        folder = self.images or _image_folder(path, dataset["images"][0]["file_name"])

        def record(image: dict[str, Any]) -> bytes:
            mine = objects[image["id"]]
            boxes = np.reshape([annotation["bbox"] for annotation in mine], (-1, 4)).astype(float)
            boxes[:, 2:] += boxes[:, :2]
            ids = [annotation["category_id"] for annotation in mine]
            features = detection_features(
                (folder / image["file_name"]).read_bytes(),
                (image["height"], image["width"]),
                boxes,
                ids,
                [names[id] for id in ids],
                source_id=str(image["id"]),
                filename=image["file_name"],
            )
            return feedline.serialize(features)

        return feedline.Conversion(
            map(record, dataset["images"]),
            len(dataset["images"]),
            {"label_map.pbtxt": label_map_text(names)},
            ["format.label_map={out}/label_map.pbtxt"],
            Counter(),
        )


def _annotation_file(source: Path) -> Path:
    if source.is_file():
        return source
    found = sorted(source.glob("**/instances*.json")) or sorted(source.glob("**/*.json"))
    if len(found) != 1:
        raise feedline.DataError(f"{source} holds {len(found)} annotation files. Name the one to convert.")
    return found[0]


def _image_folder(annotations: Path, name: str) -> Path:
    split, here = annotations.stem.rpartition("_")[2], annotations.resolve().parent
    folders = [root / part for root in (here, here.parent) for part in (split, f"images/{split}", "images", ".")]
    for folder in folders:
        if (folder / name).is_file():
            return folder
    raise feedline.DataError(f"the image {name} is not near {annotations}. Give its folder with --images.")
