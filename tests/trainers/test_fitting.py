"""Weights for rows, and outputs that do not fit the labels."""

import keras
import numpy as np
import pytest

import feedline

IDS, WEIGHTS = np.arange(4 * 8 * 6).reshape(4, 8, 6) % 3, np.float32([0, 1, 2, 5])
FIELDS = {"x": {"shape": [8, 6, 1], "role": "feature"}, "ids": {"shape": [8, 6], "type": "int64"}, "sample_weight": {}}


@pytest.fixture(scope="module")
def pipe():
    source = {"x": np.float32(IDS[..., None]), "ids": IDS, "sample_weight": WEIGHTS}
    return feedline.Pipeline({"format": {"name": "example", "fields": FIELDS}, "batch_size": 4}, source=source)


def model(outputs=3, stride=1):
    x = keras.Input((8, 6, 1), name="x")
    made = keras.Model(x, keras.layers.Conv2D(outputs, 1, stride, activation="softmax", kernel_initializer="zeros")(x))
    made.compile(keras.optimizers.SGD(0.0), "sparse_categorical_crossentropy", jit_compile=True)
    return made


def test_a_sample_weight_weighs_its_row_in_a_loss_for_each_pixel(pipe):
    assert feedline.keras.fit(model(), pipe, verbose=0).history["loss"] == [
        pytest.approx(np.log(3) * WEIGHTS.mean(), 1e-4)
    ]


def test_losses_by_name_go_with_their_outputs(pipe):
    x = keras.Input((8, 6, 1), name="x")
    outputs = [keras.layers.Conv2D(count, 1, name=name)(x) for name, count in (("size", 1), ("kind", 3))]
    made = keras.Model(x, outputs)
    made.compile("sgd", {"size": "mse", "kind": "sparse_categorical_crossentropy"})
    assert np.isfinite(feedline.keras.fit(made, pipe, outputs=["ids", "ids"], verbose=0).history["loss"][0])


def test_a_wrong_stride_and_too_few_outputs_are_named(pipe):
    with pytest.raises(feedline.ConfigError, match=r"at the size \(4, 3\), but that label has \(8, 6\).*stride"):
        feedline.keras.fit(model(stride=2), pipe, verbose=0)
    with pytest.raises(feedline.ConfigError, match="only 2 outputs"):
        feedline.keras.fit(model(outputs=2), pipe, verbose=0)
