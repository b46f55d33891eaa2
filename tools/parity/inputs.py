"""What both sides are given: plain files for the peers, and the same as records for Feedline."""

from __future__ import annotations

import json
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import tensorflow as tf
from recipes import write_class_folders, write_yolo_folder

import feedline

CANVAS = (800, 1344)  # the strides of levels 6 and 7 do not divide it
CLASSES = 5
BOX_COUNTS = (0, 1, 2, 3, 5, 8, 13, 21, 34, 55)
PICTURE = (240, 320)
RATE = 16000
FILES = 400  # for the recipes: several times what Ultralytics keeps in memory to draw partners from


def write_inputs(photos: list[Path], folder: Path) -> None:
    random = np.random.default_rng(0)
    _write_photos(photos, folder)
    _write_boxes(random, folder)
    _write_sounds(random, folder)
    _write_folders(random, photos, folder)


def _write_photos(photos: list[Path], folder: Path) -> None:
    """The files themselves, and for the colour operations decoded pictures of one size."""
    (folder / "photos").mkdir()
    for number, path in enumerate(photos):
        shutil.copyfile(path, folder / "photos" / f"{number:02d}.jpg")
    pictures = np.stack([PIL.Image.open(path).convert("RGB").resize(PICTURE[::-1]) for path in photos])
    np.save(folder / "pictures.npy", pictures)
    for name, files in ("photos", map(Path.read_bytes, photos)), ("pictures", map(_png, pictures)):
        _write_records(folder / f"{name}.tfrecord", ({"image/encoded": each, "image/class/label": 0} for each in files))


def _write_boxes(random: np.random.Generator, folder: Path) -> None:
    """Boxes from about 10 pixels to most of the canvas, as xmin, ymin, xmax, ymax. Classes count from 0."""
    scenes, records, extent = [], [], np.array(CANVAS[::-1])
    blank = _png(np.zeros((*CANVAS, 3), np.uint8))
    for count in BOX_COUNTS:
        sizes = np.exp(random.uniform(np.log(16), np.log(480), (count, 1))) * random.uniform(0.6, 1.6, (count, 2))
        low = random.uniform(0, 1, (count, 2)) * (extent - sizes)
        boxes, classes = np.hstack([low, low + sizes]), random.integers(0, CLASSES, count)
        scenes.append({"boxes": boxes.tolist(), "classes": classes.tolist()})
        keys = [f"image/object/bbox/{side}" for side in ("xmin", "ymin", "xmax", "ymax")]
        shares = dict(zip(keys, (boxes / np.tile(extent, 2)).T, strict=True))
        records.append({"image/encoded": blank, "image/object/class/label": classes + 1, **shares})
    (folder / "boxes.json").write_text(json.dumps({"canvas": CANVAS, "classes": CLASSES, "scenes": scenes}))
    _write_records(folder / "boxes.tfrecord", records)


def _write_sounds(random: np.random.Generator, folder: Path) -> None:
    """A rising tone in noise, at four levels. The length is no multiple of the hop."""
    time = np.arange(RATE + 104) / RATE
    sound = np.sin(2 * np.pi * (100 + 3500 * time) * time) / 2 + random.normal(0, 0.05, len(time))
    sounds = np.float32([sound * gain for gain in (1, 0.1, 0.001, 0)])
    np.savez(folder / "sounds.npz", sounds=sounds, rate=RATE)
    _write_records(folder / "sounds.tfrecord", ({"audio": each} for each in sounds))


def _write_folders(random: np.random.Generator, photos: list[Path], folder: Path) -> None:
    """Each file is a class of its own, so labels tell what was mixed. Boxes are from 1% of a side to nearly all."""
    jpegs, scenes = [photos[number % len(photos)].read_bytes() for number in range(FILES)], []
    for number, jpeg in enumerate(jpegs):
        count = random.integers(15)
        sizes = np.exp(random.uniform(np.log(0.02), 0, (count, 1))) * random.uniform(0.5, 1, (count, 2))
        low = random.uniform(0, 1, (count, 2)) * (1 - sizes)
        scenes.append((jpeg, np.hstack([low, low + sizes]), [number] * count))
    write_class_folders(folder / "class_folders", zip(jpegs, range(FILES), strict=True))
    write_yolo_folder(folder / "yolo", scenes)


def _png(pixels: np.ndarray) -> bytes:
    return tf.io.encode_png(pixels, compression=1).numpy()


def _write_records(path: Path, records: Iterable[dict[str, Any]]) -> None:
    with tf.io.TFRecordWriter(str(path)) as writer:
        for features in records:
            writer.write(feedline.serialize(features))
