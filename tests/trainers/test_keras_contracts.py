"""`feedline.keras.fit` acts as plain Keras does on the same batches."""

import csv

import keras
import numpy as np
import pytest
import tensorflow as tf

import feedline
from feedline.adapters.checkpoint import Checkpoint
from feedline.adapters.keras.adapter import TrainingAdapter
from support import detection, numbered, rows, small, write_records


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return write_records(tmp_path_factory.mktemp("contracts") / "a.tfrecord", numbered(10))


@pytest.fixture(scope="module")
def pipe(files):
    """Five steps an epoch."""
    return small(files, "batch_size=2")


def counter(optimizer="sgd", library=keras, activation=None, **options):
    image = library.Input((32, 48, 3), name="image")
    dense = library.layers.Dense(1, activation, kernel_initializer="zeros", name="num_instances")
    model = library.Model(image, dense(library.layers.GlobalAveragePooling2D()(image)))
    model.compile(optimizer, "mse", **options)
    return model


def plain(model, pipe, steps):
    data = rows(pipe, steps)
    model.fit(data["image"], data["num_instances"], batch_size=2, shuffle=False, verbose=0)
    return model.get_weights()


def assert_same(weights, expected):
    for found, wanted in zip(weights, expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-6)


def averaging():
    return keras.optimizers.SGD(0.05, momentum=0.5, use_ema=True, ema_momentum=0.7)


@pytest.mark.slow
def test_callbacks_and_averages_see_one_run_of_the_right_length(pipe, tmp_path):
    events = []
    note = keras.callbacks.LambdaCallback(
        on_train_begin=lambda _: events.append("begin"), on_train_end=lambda _: events.append("end")
    )
    model, table = counter(averaging(), steps_per_execution=4), keras.callbacks.CSVLogger(tmp_path / "log.csv")
    history = feedline.keras.fit(model, pipe, steps=12, callbacks=[note, table], verbose=0)
    assert (events, history.epoch, history.params["epochs"]) == (["begin", "end"], [0, 1, 2], 3)
    assert [row["epoch"] for row in csv.DictReader((tmp_path / "log.csv").read_text().splitlines())] == ["0", "1", "2"]
    assert (int(model.optimizer.iterations), history.counts["rows"]) == (12, 24)
    assert_same(model.get_weights(), plain(counter(averaging()), pipe, 12))


@pytest.mark.slow
def test_a_run_that_is_stopped_within_an_epoch_ends_as_an_unbroken_one(pipe, tmp_path):
    def trained(folder, dies_at=None):
        def die(batch, logs):
            if int(model.optimizer.iterations) == dies_at:
                raise KeyboardInterrupt

        model, halving = counter(averaging()), keras.callbacks.LearningRateScheduler(lambda _, rate: rate / 2)
        callbacks = [halving, keras.callbacks.LambdaCallback(on_train_batch_end=die)]
        callbacks += [keras.callbacks.SwapEMAWeights(swap_on_epoch=True)]
        feedline.keras.fit(model, pipe, 3, checkpoint_dir=folder, checkpoint_every=2, callbacks=callbacks, verbose=0)
        return model.get_weights()

    folder = f"ram://{tmp_path.name}/run"
    for step in 4, 6:
        with pytest.raises(KeyboardInterrupt):
            trained(folder, step)
    unbroken = trained(None)
    assert_same(trained(folder), unbroken)
    assert_same(trained(folder), unbroken)  # with no step left
    assert tf.io.gfile.exists(f"{folder}/checkpoint.npz")


def test_a_checkpoint_is_refused_for_other_layers_and_a_failed_write_names_its_path(pipe, tmp_path):
    Checkpoint(tmp_path).save(counter(), pipe.state(1))
    with pytest.raises(feedline.ConfigError, match=r"it has Dense\(linear\) where this one has Dense\(relu\)"):
        feedline.keras.fit(counter(activation="relu"), pipe, checkpoint_dir=tmp_path)
    with pytest.raises(feedline.DataError, match=r"checkpoint.npz/below/checkpoint.npz cannot be written"):
        Checkpoint(tmp_path / "checkpoint.npz/below").save(counter(), pipe.state(1))


@pytest.mark.slow
def test_class_weights_work_while_records_are_skipped(tmp_path):
    path = write_records(tmp_path / "a.tfrecord", [*numbered(3), detection() | {"image/encoded": b"\xff\xd8 cut"}])
    pipe = small(path, "on_bad_record=skip")
    history = feedline.keras.fit(counter(keras.optimizers.SGD(0.0)), pipe, class_weight={1: 3.0}, verbose=0)
    assert history.history["loss"] == [3] and history.counts["skipped"] == 1


@pytest.mark.slow
def test_a_model_of_tf_keras_trains_validates_and_resumes(files, pipe, tmp_path):
    tf_keras, held_out = pytest.importorskip("tf_keras"), small(files, "mode=eval")
    for steps in 3, 7:
        model = counter(library=tf_keras)
        history = feedline.keras.fit(model, pipe, validation=held_out, steps=steps, checkpoint_dir=tmp_path)
    assert_same(model.get_weights(), plain(counter(), pipe, 7))
    errors = model(rows(held_out)["image"][:10]).numpy() - 1
    assert history.history["val_loss"][-1] == pytest.approx(np.square(errors).mean(), rel=1e-4)


@pytest.mark.slow
def test_under_the_graph_renderer_keras_gets_a_dataset_without_python(files):
    dataset = TrainingAdapter(counter(), small(files, "renderer=graph")).dataset(0, 2)
    graph = tf.compat.v1.GraphDef.FromString(dataset._as_serialized_graph().numpy())
    ops = {node.op for function in graph.library.function for node in function.node_def}
    assert "LookupTableInsertV2" in ops and not [op for op in ops if "PyFunc" in op]
