"""Estimators need TensorFlow 2.15: `tools/run --estimator pytest`."""

import json

import numpy as np
import pytest
import tensorflow as tf

from support import numbered, rows, small, write_records

needs_estimator = pytest.mark.skipif(not hasattr(tf, "estimator"), reason="this TensorFlow has no Estimators")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return write_records(tmp_path_factory.mktemp("estimator") / "a.tfrecord", numbered(10))


def recording_estimator(pipe, folder, seen, **options):
    def model_fn(features, labels, mode, params):
        features, labels = pipe.finish(features, labels)
        note = tf.numpy_function(
            lambda *batch: seen.append(tuple(map(np.copy, batch))), [features["record"], features["image"]], []
        )
        with tf.control_dependencies([note]):
            loss = tf.identity(0.0)
        step = tf.compat.v1.train.get_global_step().assign_add(1)
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=tf.group(step, loss))

    return tf.estimator.Estimator(model_fn, str(folder), **options)


@needs_estimator
@pytest.mark.parametrize("wrapped", [False, True])
def test_two_train_calls_see_consecutive_batches(files, tmp_path, wrapped):
    pipe, seen = small(files, "finish=device"), []
    estimator = recording_estimator(pipe, tmp_path, seen)
    for steps in 3, 2:
        estimator.train((lambda: pipe.input_fn()) if wrapped else pipe.input_fn, steps=steps)
    expected = rows(small(files), 5)
    records, images = map(np.concatenate, zip(*seen, strict=True))
    assert records.tolist() == expected["record"].tolist()
    np.testing.assert_allclose(images, expected["image"], atol=1e-6)


@needs_estimator
def test_a_vectorized_mix_gives_the_batches_of_eager_mode(tmp_path):
    many = write_records(tmp_path / "a.tfrecord", numbered(70))
    pipe, seen = small(many, "augment.mosaic={}", "padding.max_instances=4"), []
    recording_estimator(pipe, tmp_path / "run", seen).train(pipe.input_fn, steps=2)
    np.testing.assert_array_equal(np.concatenate([images for _, images in seen]), rows(pipe, 2)["image"])


@needs_estimator
def test_evaluation_takes_the_mode_and_the_batch_size_from_the_estimator(files, tmp_path):
    pipe, seen = small(files), []
    recording_estimator(pipe, tmp_path, seen, params={"batch_size": 6}).evaluate(pipe.input_fn)
    assert [records.tolist() for records, _ in seen] == [[0, 1, 2, 3, 4, 5], [6, 7, 8, 9, -1, -1]]


def test_an_input_context_chooses_the_shard(files):
    dataset = small(files).input_fn("eval", input_context=tf.distribute.InputContext(2, 1, 2))
    assert [features["record"].numpy().tolist() for features, _ in dataset] == [[4, 5, 6, 7], [-1] * 4]


@needs_estimator
@pytest.mark.parametrize(("experiment", "size"), [("detection", "image_size=[96,128]"), ("hourglass", "finish=device")])
def test_the_loss_falls(command, tmp_path, experiment, size):
    arguments = [
        "train",
        "trainer=estimator",
        f"experiment={experiment}",
        size,
        "data.split=train",
        "hydra.run.dir=run",
    ]
    status, output = command(*arguments, "train.epochs=4")
    assert status == 0, output
    metrics = json.loads((tmp_path / "run/metrics.json").read_text())
    assert metrics["loss"][-1] < 0.8 * metrics["loss"][0]
    assert metrics["val_loss"][-1] < metrics["val_loss"][0]
    assert "seed was 0 and is 1" in command(*arguments, "train.resume=run", "seed=1")[1]


@pytest.mark.skipif(hasattr(tf, "estimator"), reason="this TensorFlow has Estimators")
def test_a_newer_tensorflow_says_what_to_install(command):
    status, output = command("train", "trainer=estimator")
    assert status == 1 and "extra `estimator`" in output


@needs_estimator
def test_a_used_folder_is_resumed_only_on_request_and_counts_all_rows(command, tmp_path):
    arguments = ["train", "trainer=estimator", "image_size=[32,32]", "batch_size=2", "data.demo_records=4"]
    assert command(*arguments, "train.epochs=1", "hydra.run.dir=run")[0] == 0
    status, output = command(*arguments, "train.epochs=2", "hydra.run.dir=run")
    assert status == 1 and "`train.resume=" in output
    assert command("train", "train.resume=run", "train.epochs=2", "train.checkpoint_every=1")[0] == 0
    metrics = json.loads((tmp_path / "run/metrics.json").read_text())
    assert (metrics["counts"]["rows"], len(metrics["loss"])) == (8, 2)
