"""The inputs that all contenders share."""

from __future__ import annotations

import io
import pickle
import shutil
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import tensorflow as tf
from recipes import write_class_folders, write_yolo_folder

import feedline
from feedline.cli import main
from feedline_plugins.formats.od_api.writer import detection_features

_IN_MEMORY = 2000  # photos, for the peers that read no records
_EPOCH = 800  # a small dataset is repeated to this many records, so that an epoch is longer than the buffers
_LARGE = 16  # photos of 12 megapixels
_GRAIN = 4  # grey levels


def write_inputs(coco: Path, kitti: Path | None, folder: Path, needed: set[str]) -> None:
    (folder / "coco").symlink_to(coco.resolve())
    _convert("coco", min(coco.glob("**/instances*.json")), folder / "boxes")
    records = _first_records(folder / "boxes")
    (folder / "photos.pickle").write_bytes(pickle.dumps(list(map(_photo, records))))
    epoch = records * max(_EPOCH // len(records), 1)
    if "classes" in needed:
        _write(folder / "classes", map(_classified, epoch))
    if "class_folders" in needed:
        photos = ((each["image/encoded"][0], each["image/class/label"][0]) for each in map(_classified, epoch))
        write_class_folders(folder / "class_folders", photos)
    if "yolo" in needed:
        scenes = ((each["jpeg"], each["boxes"], [id - 1 for id in each["classes"]]) for each in map(_photo, epoch))
        write_yolo_folder(folder / "yolo", scenes)
    if "large" in needed:
        _write(folder / "large", map(_enlarged, records[:_LARGE]))
    if "class_maps" in needed:
        _write_class_maps(records, folder / "painted")
        _convert("class_maps", folder / "painted", folder / "class_maps")
    if "people" in needed and (keypoints := min(coco.glob("**/person_keypoints*.json"), default=None)):
        _convert("coco", keypoints, folder / "people")
        people = [person for record in _first_records(folder / "people") for person in _people(record)]
        (folder / "people.pickle").write_bytes(pickle.dumps(people))
    if "kitti" in needed and kitti:
        _convert("kitti", kitti, folder / "kitti", epoch=64)
        scans = [np.fromfile(path, np.float32).reshape(-1, 4) for path in sorted(kitti.glob("velodyne/*.bin"))[:64]]
        (folder / "scans.pickle").write_bytes(pickle.dumps(scans))
    if "hourglass" in needed:
        random = np.random.default_rng(0)
        cars = ({"image": random.bytes(64 * 64 * 3), "key2d": random.random(72)} for _ in range(4000))
        _write(folder / "hourglass", cars)


def _write(folder: Path, records: Iterable[dict[str, object]]) -> None:
    folder.mkdir()
    with tf.io.TFRecordWriter(str(folder / "all.tfrecord")) as writer:
        for record in records:
            writer.write(feedline.serialize(record))


def _classified(record: dict[str, list]) -> dict[str, object]:
    """An ImageNet-style record, with the class of the photo's first object."""
    kept = {key: record[key] for key in ("image/encoded", "image/filename")}
    return kept | {"image/class/label": record["image/object/class/label"][:1] or [1]}


def _enlarged(record: dict[str, list]) -> dict[str, object]:
    """The photo at 12 megapixels. Grain makes the file as long as a camera's, all of which any decode must read."""
    photo = cv2.imdecode(np.frombuffer(record["image/encoded"][0], np.uint8), cv2.IMREAD_COLOR)
    height, width = size = (4000, 3000) if photo.shape[0] > photo.shape[1] else (3000, 4000)
    grain = np.random.default_rng(0).standard_normal((*size, 1), np.float32) * _GRAIN
    photo = np.clip(cv2.resize(photo, (width, height), interpolation=cv2.INTER_CUBIC) + grain, 0, 255).astype(np.uint8)
    jpeg = cv2.imencode(".jpg", photo, [cv2.IMWRITE_JPEG_QUALITY, 92])[1].tobytes()
    boxes, classes = _boxes(record) * ([width, height] * 2), record["image/object/class/label"]
    texts, id = record["image/object/class/text"], record["image/source_id"][0]
    return detection_features(jpeg, size, boxes, classes, texts, source_id=id)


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
