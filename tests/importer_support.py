"""Tiny datasets as labelling tools write them, and what importers make of them."""

import json
import shlex

import numpy as np
import tensorflow as tf

from feedline.config.options import build_options
from feedline.config.overrides import to_plain
from feedline.config.settings import Settings, pipeline_keys
from feedline.data.finding.recognition import named_reader
from feedline.data.opening import find_splits, open_index
from feedline.data.writing import whole_record
from feedline.plugin.configs import compose
from support import encoded, parsed, rows, smooth_image

PHOTO = encoded(smooth_image(100, 200), "JPEG")
BOX = "0 0.5 0.5 0.2 0.4\n"  # x 80 to 120, y 30 to 70
KITTI_LABEL = (
    "Car 0.1 1 0.2 10 12 40 50 1.5 1.8 4.2 2 1.7 20 0.3\nDontCare -1 -1 -10 5 6 7 8 -1 -1 -1 -1000 -1000 -1000 -10\n"
)
CALIBRATION = (
    "P2: 50 0 45 0 0 50 30 0 0 0 1 0\nR0_rect: 1 0 0 0 1 0 0 0 1\nTr_velo_to_cam: 0 -1 0 0 0 0 -1 0 1 0 0 -0.5\n"
)


def tree(root, files):
    for name, contents in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(tf.compat.as_bytes(contents))
    return root


def xml(*boxes, size=(200, 100), name="gato", extra=""):
    sides = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
    objects = "".join(f"<object><name>{name}</name>{sides.format(*box)}{extra}</object>" for box in boxes)
    return f"<annotation><size><width>{size[0]}</width><height>{size[1]}</height></size>{objects}</annotation>"


def coco(*annotations, category=1, image=(), **more):
    images = [{"id": 7, "file_name": "a.jpg", "width": 200, "height": 100, **dict(image)}]
    plain = {"image_id": 7, "category_id": category, "bbox": [80, 30, 40, 40]}
    content = {"images": images, "categories": [{"id": category, "name": "cat"}]}
    return json.dumps(content | {"annotations": [plain | each for each in annotations]} | more)


def kitti(frame, root=""):
    return {
        f"{root}label_2/{frame}.txt": KITTI_LABEL,
        f"{root}calib/{frame}.txt": CALIBRATION,
        f"{root}velodyne/{frame}.bin": np.float32([[1, 2, 3, 0.5], [np.nan, 0, 0, 0]]).tobytes(),
        f"{root}image_2/{frame}.png": encoded(smooth_image()),
    }


def records(importer, source):
    """The serialised records that `convert` would write, and the finished conversion."""
    conversion = importer(source)
    return [whole_record(importer, record) for record in conversion.records], conversion


def short(record):
    """The values by the last part of their keys, and `boxes` in pixels."""
    found = {key.rpartition("/")[2]: values for key, values in parsed(record).items()} | parsed(record)
    if "xmin" in found:
        shares = np.transpose([found[side] for side in ("xmin", "ymin", "xmax", "ymax")])
        found["boxes"] = (shares * np.tile(found["width"] + found["height"], 2)).round(2).tolist()
    return found


def first(importer, source):
    return short(records(importer, source)[0][0])


def index_under(*overrides):
    """The records that a config reads, without a pipeline."""
    settings = build_options(Settings, pipeline_keys(to_plain(compose(None, overrides))))
    return open_index(find_splits(settings.data.files, named_reader(settings.data.source)), settings)


def all_of(index):
    return [short(index.read(number)) for number in range(len(index))]


def converted(folder, key):
    """The records that `convert` wrote, by their text under `key`."""
    stored = tf.data.TFRecordDataset(list(map(str, folder.glob("*.tfrecord")))).as_numpy_iterator()
    return {record[key][0].decode(): record for record in map(parsed, stored)}


def printed_overrides(text):
    """Those of the command that `convert` or `inspect` ends with."""
    return shlex.split(next(line for line in reversed(text.splitlines()) if line.startswith("  feedline ")))[2:]


def grey(level, kind="PNG"):
    """An image file, 100 wide and 80 high."""
    return encoded(np.full((80, 100, 3), level, np.uint8), kind)


def halves(left, right, kind="PNG"):
    """A mask of that size, of ids or of colours."""
    return encoded(np.array([[left] * 50 + [right] * 50] * 80, np.uint8), kind)


def each_row(pipe, count=None):
    """Without the fillers."""
    columns = rows(pipe, count)
    return [{name: values[n] for name, values in columns.items()} for n in np.flatnonzero(columns["record"] >= 0)]


def read(root, *overrides):
    """The records of evaluation by their file's name without its suffix, and the data's index."""
    index = index_under(f"data.files={root}", "mode=eval", *overrides)
    names = ((each.get("filename") or each["source_id"])[0].decode() for each in all_of(index))
    return {name.rpartition(".")[0]: each for name, each in zip(names, all_of(index), strict=True)}, index


def objects_of(root, *overrides):
    """Each image's classes and boxes."""
    found = read(root, *overrides)[0]
    return {
        name: list(zip(map(bytes.decode, each["text"]), each["boxes"], strict=True)) for name, each in found.items()
    }
