"""The inputs that all contenders share."""

from __future__ import annotations

import io
import pickle
import shutil
from pathlib import Path

import numpy as np
import PIL.Image
import tensorflow as tf

import feedline
from feedline.cli import main

_IN_MEMORY = 2000  # photos, for the peers that read no records
_EPOCH = 800  # a small dataset is repeated to this many records, so that an epoch is longer than the buffers


def write_inputs(coco: Path, kitti: Path | None, folder: Path) -> None:
    _convert("coco", min(coco.glob("**/instances*.json")), folder / "boxes")
    photos = [_photo(record) for record in _first_records(folder / "boxes")]
    (folder / "photos.pickle").write_bytes(pickle.dumps(photos))
    _write_class_maps(_first_records(folder / "boxes"), folder / "painted")
    _convert("class_maps", folder / "painted", folder / "class_maps")
    for keypoints in sorted(coco.glob("**/person_keypoints*.json"))[:1]:
        _convert("coco", keypoints, folder / "people")
        people = [person for record in _first_records(folder / "people") for person in _people(record)]
        (folder / "people.pickle").write_bytes(pickle.dumps(people))
    if kitti:
        _convert("kitti", kitti, folder / "kitti", epoch=64)
        scans = [np.fromfile(path, np.float32).reshape(-1, 4) for path in sorted(kitti.glob("velodyne/*.bin"))[:64]]
        (folder / "scans.pickle").write_bytes(pickle.dumps(scans))
    random = np.random.default_rng(0)
    (folder / "hourglass").mkdir()
    with tf.io.TFRecordWriter(str(folder / "hourglass" / "cars.tfrecord")) as writer:
        for _ in range(4000):
            writer.write(feedline.serialize({"image": random.bytes(64 * 64 * 3), "key2d": random.random(72)}))


def _write_class_maps(records: list[dict[str, list]], folder: Path) -> None:
    """Each photo beside a grey PNG, into which the masks of its objects are painted by class."""
    for name in "images", "masks":
        (folder / name).mkdir(parents=True)
    for number, record in enumerate(records):
        ids = np.zeros(record["image/height"] + record["image/width"], np.uint8)
        for mask, id in zip(record.get("image/object/mask", []), record["image/object/class/label"], strict=False):
            ids[np.asarray(PIL.Image.open(io.BytesIO(mask))) > 0] = id
        (folder / "images" / f"{number}.jpg").write_bytes(record["image/encoded"][0])
        PIL.Image.fromarray(ids).save(folder / "masks" / f"{number}.png")


def _convert(kind: str, source: Path, out: Path, epoch: int = _EPOCH) -> None:
    if main(["convert", kind, str(source), str(out)]):
        raise SystemExit(1)
    count, first = len(_first_records(out)), min(out.glob("*.tfrecord"))
    for copy in range(1, epoch // count):
        shutil.copy(first, out / f"copy{copy}.tfrecord")


def _first_records(folder: Path) -> list[dict[str, list]]:
    records = tf.data.TFRecordDataset(sorted(map(str, folder.glob("*-of-*.tfrecord")))).take(_IN_MEMORY)
    features = (tf.train.Example.FromString(record.numpy()).features.feature for record in records)
    return [
        {
            key: [*value.bytes_list.value, *value.float_list.value, *value.int64_list.value]
            for key, value in each.items()
        }
        for each in features
    ]


def _boxes(record: dict[str, list]) -> np.ndarray:
    return np.transpose([record[f"image/object/bbox/{side}"] for side in ("xmin", "ymin", "xmax", "ymax")])


def _photo(record: dict[str, list]) -> dict[str, object]:
    return {
        "jpeg": record["image/encoded"][0],
        "boxes": _boxes(record).tolist(),
        "classes": record["image/object/class/label"],
    }


def _people(record: dict[str, list]) -> list[tuple[bytes, list, list]]:
    size = record["image/width"] + record["image/height"]
    points = np.transpose([record.get(f"image/object/keypoint/{key}", []) for key in ("x", "y", "visibility")])
    points = np.nan_to_num(points.reshape(-1, 17, 3)) * [*size, 1]
    people = zip(_boxes(record) * (size * 2), points, strict=True)
    return [(record["image/encoded"][0], box.tolist(), own.tolist()) for box, own in people if own[:, 2].any()]
