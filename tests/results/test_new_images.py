"""`preprocess` and `draw`, against evaluation's own batches."""

import numpy as np
import PIL.Image
import pytest
import tensorflow as tf

import feedline
from feedline.pipeline import preprocessor_of
from support import batches, detection, encoded, small, smooth_image, write_records

PICTURES = [smooth_image(60, 90), smooth_image(150, 70, seed=1)]
BOX = (20, 12, 50, 40)


@pytest.fixture(scope="module")
def pipe(tmp_path_factory):
    records = [detection([BOX], [2], PICTURES[0]), detection([], pixels=PICTURES[1])]
    return small(write_records(tmp_path_factory.mktemp("data") / "a", records), "mode=eval", "batch_size=3")


def test_paths_bytes_and_arrays_give_the_features_of_evaluation(pipe, tmp_path):
    (tmp_path / "a.png").write_bytes(encoded(PICTURES[0]))
    ((wanted, _),) = batches(pipe)
    features = pipe.preprocess([tmp_path / "a.png", encoded(PICTURES[1]), PICTURES[0]])
    assert features.keys() == {*wanted, "source_size", "source_image"}
    for name in "image", "transform":
        np.testing.assert_allclose(features[name], wanted[name][[0, 1, 0]], atol=1e-6)
    assert features["source_size"].numpy().tolist() == [[60, 90], [150, 70], [60, 90]]


def test_a_photo_is_taken_as_viewers_show_it(pipe):
    tags = PIL.Image.Exif()
    tags[0x112] = 6
    turned = encoded(np.rot90(PICTURES[0]), "JPEG", exif=tags, quality=98)
    exported = preprocessor_of(pipe, portable=True)  # as a SavedModel holds it
    np.testing.assert_allclose(*exported([encoded(np.rot90(PICTURES[0]), exif=tags), PICTURES[0]])["image"], atol=0.1)
    for file in turned, *(encoded(np.rot90(PICTURES[0]), kind, exif=tags, lossless=True) for kind in ("PNG", "WEBP")):
        features = pipe.preprocess([file, PICTURES[0]])
        np.testing.assert_allclose(*features["image"], atol=0.1)
        np.testing.assert_allclose(*features["transform"], atol=1e-6)


@pytest.mark.parametrize(
    ("images", "message"),
    [
        ([PICTURES[0], b"text"], r"images\[1\]: "),
        ([encoded(PICTURES[0])[:200]], r"images\[0\]: "),
        (["absent.jpg"], "absent.jpg is no file"),
        ([PICTURES[0] / 255], "uint8"),
        ("a.jpg", "takes a list"),
    ],
)
def test_a_bad_image_is_named(pipe, images, message):
    with pytest.raises(feedline.DataError, match=message):
        pipe.preprocess(images)


def test_labels_and_predictions_are_drawn_where_they_lie_in_the_source(pipe):
    ((features, labels),) = batches(pipe)
    boxed, empty = pipe.draw(features, labels)
    np.testing.assert_array_equal(empty, PICTURES[1], strict=True)
    y, x = np.nonzero((boxed != PICTURES[0]).any(-1))
    np.testing.assert_allclose([x.min(), y.min(), x.max() + 1, y.max() + 1], BOX, atol=2)

    found = {name: labels[name][:1] for name in ("boxes", "classes")} | {"scores": np.array([[0.9, 0, 0]])}
    np.testing.assert_array_equal(pipe.draw(pipe.preprocess(PICTURES[:1]), found), [boxed])


def test_a_format_that_makes_tiles_is_refused(own_registry, tmp_path):
    @feedline.register
    class Halves(feedline.Format):
        def rows(self, record):
            return tf.constant(2)

        def __call__(self, record):
            file = record.parse({"image/encoded": tf.io.FixedLenFeature([], tf.string)})["image/encoded"]
            left = 45 * tf.cast(record.part, tf.float32)
            return feedline.Example({"image": record.image(file, "image")}).warp([[1, 0, -left], [0, 1, 0]], (60, 45))

    path = write_records(tmp_path / "a", [detection([], pixels=PICTURES[0])])
    pipe = feedline.Pipeline({"data": {"files": str(path)}, "format": {"name": "halves"}, "mode": "eval"})
    with pytest.raises(feedline.ConfigError, match="format: makes or changes pixels itself"):
        pipe.preprocess(PICTURES[:1])
