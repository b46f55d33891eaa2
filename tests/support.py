"""Records written with plain protos, and other help that is independent of the code under test."""

import io

import numpy as np
import PIL.Image
import tensorflow as tf

import feedline
from feedline.config.settings import Data, Pixels, Settings
from feedline.data.finding.recognition import named_reader
from feedline.data.opening import find_splits, open_index
from feedline.example.row import Row
from feedline.plugin.build import build_chain
from feedline.render.graph.renderer import GraphRenderer
from feedline.render.opencv.renderer import OpenCvRenderer

RENDERERS = ["opencv", "graph"]
NUMBER_FORMAT = {"name": "example", "fields": {"number": {"type": "int64"}}}


def feature(value):
    values = [value] if isinstance(value, str | bytes) else value
    if len(np.shape(values)) == 1 and len(values) and isinstance(values[0], str | bytes):
        return tf.train.Feature(bytes_list=tf.train.BytesList(value=[tf.compat.as_bytes(v) for v in values]))
    if isinstance(values, list) and not values:
        return tf.train.Feature()
    values = np.ravel(values)
    if values.dtype.kind == "f":
        return tf.train.Feature(float_list=tf.train.FloatList(value=values))
    return tf.train.Feature(int64_list=tf.train.Int64List(value=values))


def proto(features):
    """A serialised Example."""
    message = tf.train.Features(feature={key: feature(value) for key, value in features.items()})
    return tf.train.Example(features=message).SerializeToString(deterministic=True)


def parsed(record):
    """The values of a serialised Example, as a list for each key. Sorted, since a proto's order is left to chance."""
    features = sorted(tf.train.Example.FromString(record).features.feature.items())
    return {key: [*f.bytes_list.value, *f.float_list.value, *f.int64_list.value] for key, f in features}


def write_records(path, records, compression=None):
    """Writes dicts of features, or ready bytes, and returns the path as text."""
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for record in records:
            writer.write(record if isinstance(record, bytes) else proto(record))
    return str(path)


def encoded(pixels, kind="PNG", **options):
    file = io.BytesIO()
    PIL.Image.fromarray(pixels).save(file, kind, **options)
    return file.getvalue()


def smooth_image(height=60, width=90, seed=0):
    y, x = np.mgrid[:height, :width]
    phases = np.random.default_rng(seed).uniform(0, 6, 3)
    return np.stack([128 + 50 * np.sin(x / 23 + p) + 50 * np.cos(y / 19 - p) for p in phases], -1).astype(np.uint8)


def detection(boxes=((9, 6, 45, 30),), classes=None, pixels=None, source_id="", **more):
    """The features of a detection record, from boxes in pixels."""
    pixels = smooth_image() if pixels is None else pixels
    height, width = pixels.shape[:2]
    boxes = np.reshape(boxes, (-1, 4)) / [width, height, width, height]
    return {
        "image/encoded": encoded(pixels),
        "image/source_id": source_id,
        "image/height": height,
        "image/width": width,
        **{f"image/object/bbox/{side}": boxes[:, n] for n, side in enumerate(["xmin", "ymin", "xmax", "ymax"])},
        "image/object/class/label": np.ones(len(boxes), int) if classes is None else np.array(classes, int),
        **more,
    }


def numbered(count, first=0):
    """Detection records whose one class id is their number plus 1."""
    return [
        detection(classes=[n + 1], pixels=smooth_image(seed=n), source_id=f"id{n}") for n in range(first, first + count)
    ]


def small(files, *overrides):
    """The experiment `detection` at a size that suits a test."""
    sizes = ["image_size=[32,48]", "batch_size=4", "padding.max_instances=3"]
    return feedline.load("detection", [f"data.files={files}", *sizes, *overrides])


def index_of(files, **data):
    """The records as the engine finds them, without a pipeline, which takes milliseconds."""
    settings = Settings(Data(**{"split": "all", **data}))
    return open_index(
        find_splits(files if isinstance(files, list) else str(files), named_reader(settings.data.source)), settings
    )


def batches(pipe, count=None, start_step=None):
    """(features, labels) of each batch, as NumPy arrays."""
    dataset = pipe.dataset(start_step)
    return list((dataset.take(count) if count else dataset).as_numpy_iterator())


def rows(pipe, count=None, start_step=None):
    """Features and labels of some batches in one dict, joined along the batch axis."""
    merged = [features | labels for features, labels in batches(pipe, count, start_step)]
    return {name: np.concatenate([batch[name] for batch in merged]) for name in merged[0]}


def assert_same_bytes(first, second):
    """For two results of `rows`."""
    found, wanted = ({name: value.tobytes() for name, value in each.items()} for each in (first, second))
    assert found == wanted, [name for name in found | wanted if found.get(name) != wanted.get(name)]


def example(renderer="opencv", pixels=None, row=None, **fields):
    """An Example for trying a plugin eagerly, which takes milliseconds. `pixels` and `row` hold options."""
    kind = {"opencv": OpenCvRenderer, "graph": GraphRenderer}[renderer]
    return feedline.Example(fields, Row(renderer=kind(Pixels(**(pixels or {}))), **(row or {})))


def changed(start, steps, seed=0):
    for key, step in build_chain(feedline.Augmentation, steps).items():
        start = step.apply(start, feedline.Rng(0, (seed, 0)).fork(key))
    return start
