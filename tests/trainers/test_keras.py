import keras
import numpy as np
import pytest
import tensorflow as tf

import feedline
from support import batches, detection, numbered, rows, small, write_records


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return write_records(tmp_path_factory.mktemp("keras") / "a.tfrecord", numbered(7))


@pytest.fixture(scope="module")
def pipe(files):
    return small(files)


def counter(name="image"):
    """Predicts `num_instances` from the picture."""
    keras.utils.set_random_seed(0)
    image = keras.Input((32, 48, 3), name=name)
    pooled = keras.layers.GlobalAveragePooling2D()(image)
    return keras.Model(image, keras.layers.Dense(1, name="num_instances")(pooled))


class Recorder(keras.Model):
    """Keeps a checksum of the order of the records that it was trained on."""

    def __init__(self):
        super().__init__()
        self.seen = self.add_weight(name="seen", shape=(64,), initializer="zeros", trainable=False)
        self.bias = self.add_weight(name="bias", shape=(), initializer="zeros")
        self.built = True

    def call(self, records):
        self.seen.assign(tf.concat([self.seen[records.shape[0] :], tf.cast(records + 1, tf.float32)], 0))
        return tf.zeros(records.shape) + self.bias

    def records(self):
        return [int(value) - 1 for value in self.seen.numpy() if value]


def record_run(pipe, **options):
    model = Recorder()
    model.compile("adam", "mse")
    history = feedline.keras.fit(model, pipe, inputs="record", outputs="num_instances", verbose=0, **options)
    return model, history


def test_a_model_gets_the_keys_that_it_names_and_trains_under_xla(pipe):
    model = counter()
    model.compile(keras.optimizers.SGD(0.1), "mse", jit_compile=True)
    history = feedline.keras.fit(model, pipe, epochs=4, verbose=0)
    assert history.history["loss"][-1] < history.history["loss"][0] / 2
    assert int(model.optimizer.iterations.numpy()) == 4 * 2
    expected = rows(pipe, 8)
    assert history.counts["rows"] == 32
    assert history.counts["padded_instances"] == expected["count_padded_instances"].sum()


def test_a_name_that_the_batch_lacks_is_explained(pipe):
    model = keras.Model({"imag": (image := keras.Input((32, 48, 3)))}, keras.layers.Flatten()(image))
    model.compile("sgd", "mse")
    with pytest.raises(feedline.ConfigError, match="Did you mean 'image'"):
        feedline.keras.fit(model, pipe)
    model.compile("sgd", {"bbox_regression": "mae"})  # as a detector of keras-hub names it
    with pytest.raises(feedline.ConfigError, match=r"outputs=.*target.contiguous_classes"):
        feedline.keras.fit(model, pipe, inputs="image", outputs="bbox_regression")


@pytest.mark.slow
def test_filler_rows_do_not_count_in_validation(files, pipe):
    held_out = small(files, "mode=eval", "batch_size=2")
    assert [features["record"].tolist() for features, _ in batches(held_out)] == [[0, 1], [2, 3], [4, 5], [6, -1]]
    model = counter()
    model.compile(keras.optimizers.SGD(0.0), "mse", weighted_metrics=["mae"])
    history = feedline.keras.fit(model, pipe, epochs=2, validation=held_out, verbose=0).history
    errors = model(rows(held_out)["image"][:7]).numpy()[:, 0] - 1
    assert history["val_mae"] == pytest.approx([np.abs(errors).mean()] * 2, rel=1e-4)
    assert history["val_loss"] == pytest.approx([np.square(errors).mean()] * 2, rel=1e-4)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
@pytest.mark.slow
def test_finishing_in_the_train_step_gives_the_hosts_numbers(files, pipe, dtype):
    late = small(files, "finish=device", f"dtype={dtype}")
    assert late.element_spec[0]["image"].dtype == tf.uint8
    image = late.finish(*next(iter(late.dataset())))[0]["image"]
    assert image.dtype == dtype
    np.testing.assert_array_equal(image.numpy(), tf.cast(rows(pipe, 1)["image"], dtype).numpy())
    losses = []
    for each in late, pipe:
        model = counter()
        model.compile("sgd", "mse", jit_compile=True)
        losses.append(feedline.keras.fit(model, each, verbose=0).history["loss"])
        assert "train_step" not in vars(model)
    assert losses[0] == pytest.approx(losses[1], rel=1e-5 if dtype == "float32" else 0.02)


@pytest.mark.slow
def test_batches_arrive_on_the_chosen_device(files, pipe):
    placed = small(files, "prefetch.device=cpu:1")
    features, labels = next(iter(placed.dataset()))
    assert {tensor.backing_device[-5:] for tensor in (features | labels).values()} == {"CPU:1"}
    assert features["image"].numpy().tobytes() == rows(pipe, 1)["image"].tobytes()
    assert record_run(placed)[0].records() == rows(pipe, 2)["record"].tolist()


@pytest.mark.gpu
@pytest.mark.parametrize("finish", ["host", "device"])
def test_batches_arrive_on_the_gpu_and_equal_the_hosts(files, pipe, finish):
    placed = small(files, "prefetch.device=GPU:0", f"finish={finish}")
    features, labels = next(iter(placed.dataset()))
    assert features["image"].backing_device.endswith("GPU:0")
    on_host = rows(small(files, "prefetch.device=null"), 1)
    np.testing.assert_allclose(placed.finish(features, labels)[0]["image"], on_host["image"], atol=1e-5)


@pytest.mark.slow
def test_training_goes_on_past_a_bad_record(tmp_path):
    path = write_records(tmp_path / "a.tfrecord", [*numbered(3), detection() | {"image/encoded": b"\xff\xd8 cut"}])
    model, history = record_run(small(path, "on_bad_record=skip"), epochs=3)
    assert history.counts["skipped"] == 3
    assert len(model.records()) == 12 and 3 not in model.records()


@pytest.mark.slow
def test_a_checkpoint_resumes_at_the_next_row_even_with_another_batch_size(files, pipe, tmp_path):
    record_run(pipe, steps=3, checkpoint_dir=tmp_path)
    model, history = record_run(small(files, "batch_size=2"), epochs=3, checkpoint_dir=tmp_path)
    assert model.records() == rows(pipe, 6)["record"].tolist()
    assert history.epoch == [1, 2]
    assert int(model.optimizer.iterations.numpy()) == 3 + 6


@pytest.mark.parametrize("finish", ["host", "device"])
@pytest.mark.slow
def test_fit_under_a_mirrored_strategy_equals_fit_without(files, pipe, finish):
    def trained(pipe):
        return feedline.keras.fit(model, pipe, epochs=2, verbose=0).counts["rows"], model.get_weights()[0]

    with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
        model = counter()
        model.compile("sgd", "mse")
    start, (count, mirrored) = model.get_weights(), trained(small(files, f"finish={finish}", "prefetch.device=CPU:1"))
    model = counter()
    model.set_weights(start)
    model.compile("sgd", "mse")
    np.testing.assert_allclose(mirrored, trained(pipe)[1], atol=1e-5)
    assert count == 16


@pytest.mark.slow
def test_a_dataset_on_a_device_has_a_length_and_says_how_to_distribute_it(files, caplog):
    placed = small(files, "mode=eval", "prefetch.device=cpu:1", "finish=device")
    assert len(placed.dataset()) == 2
    with pytest.raises(feedline.ConfigError, match="distribute_datasets_from_function"):
        tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).experimental_distribute_dataset(placed.dataset())
    tf.function(lambda batch: placed.finish(*batch))(next(iter(placed.dataset())))
    assert "AutoGraph" not in caplog.text
