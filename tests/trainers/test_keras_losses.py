"""`feedline.keras.evaluate` against NumPy."""

import contextlib
import dataclasses

import keras
import numpy as np
import pytest
import tensorflow as tf

import feedline
from feedline.pipeline import with_settings
from support import detection, numbered, rows, small, write_records

PENALTY = 0.01


@pytest.fixture(scope="module")
def skipping(tmp_path_factory):
    """Ten good records and two bad ones."""
    bad, good = detection() | {"image/encoded": b"\xff\xd8 cut"}, numbered(10)
    path = write_records(tmp_path_factory.mktemp("losses") / "a.tfrecord", [*good[:3], bad, *good[3:], bad])
    return small(path, "mode=eval", "on_bad_record=skip", "image_size=[8,8]")


def with_labels(batches):
    """A dense label, a dense one of ids and a scalar one, which all differ from row to row."""

    def add(features, labels):
        image = features["image"]
        made = {"map": image[..., :2] * 2, "ids": tf.cast(image[..., 0] > 0, tf.int32), "n": labels["classes"][:, 0]}
        return features, made

    return batches.map(add)


def network(mirrored):
    keras.utils.set_random_seed(0)
    image = keras.Input((8, 8, 3), name="image")
    outputs = [
        keras.layers.Conv2D(2, 1, name="map", kernel_regularizer=keras.regularizers.L2(PENALTY))(image),
        keras.layers.Conv2D(2, 1, activation="softmax", name="ids")(image),
        keras.layers.Dense(1, name="n")(keras.layers.GlobalAveragePooling2D()(image)),
    ]
    model = keras.Model(image, outputs)

    def whole_batch(wanted, found):  # such a loss ignores weights. Under a strategy, Keras needs one for each row.
        return tf.reduce_mean(tf.abs(tf.reshape(wanted, [-1, 1]) - found), 1 if mirrored else None)

    metrics = {"metrics": {"map": ["mae"]}, "weighted_metrics": {"ids": ["accuracy"]}}
    model.compile("sgd", {"map": "mse", "ids": "sparse_categorical_crossentropy", "n": whole_batch}, **metrics)
    return model


@pytest.fixture(scope="module")
def data(skipping):
    return rows(skipping)


def expected(model, data):
    image, n = (data[name][data["record"] >= 0] for name in ("image", "classes"))
    maps, chances, counts = (output.numpy() for output in model(image))
    ids = (image[..., 0] > 0).astype(int)
    losses = {
        "map_loss": np.square(maps - image[..., :2] * 2).mean(),
        "ids_loss": -np.log(np.take_along_axis(chances, ids[..., None], -1)).mean(),
        "n_loss": np.abs(counts[:, 0] - n[:, 0]).mean(),
    }
    assert len(image) == 10
    return losses | {
        "loss": sum(losses.values()) + PENALTY * np.square(model.get_layer("map").get_weights()[0]).sum(),
        "map_mae": np.abs(maps - image[..., :2] * 2).mean(),
        "ids_accuracy": (chances.argmax(-1) == ids).mean(),
    }


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(("size", "mirrored"), [(8, False), slow(1, False), slow(4, True)])
def test_losses_and_metrics_leave_out_fillers_and_skipped_records(skipping, data, size, mirrored):
    with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope() if mirrored else contextlib.nullcontext():
        model = network(mirrored)
    pipe = with_settings(skipping, dataclasses.replace(skipping.settings, batch_size=size))
    found = feedline.keras.evaluate(model, pipe, then=with_labels, verbose=0)
    assert found == pytest.approx(expected(model, data), rel=1e-4)
