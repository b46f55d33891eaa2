"""Loops in JAX and PyTorch."""

import numpy as np
import pytest
import tensorflow as tf

import feedline
from feedline.engine.run.devices import hide_gpus
from support import batches, numbered, small, write_records


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return write_records(tmp_path_factory.mktemp("native") / "a.tfrecord", numbered(7))


@pytest.mark.slow
def test_a_jitted_jax_step_finishes_batches_as_the_host_does(files):
    jax = pytest.importorskip("jax")
    options = "mode=eval", "target=anchors", "image_size=[64,96]"
    late, counts = small(files, *options, "finish=device"), feedline.Counts()
    step = jax.jit(lambda *batch: feedline.jax.finish(late, *batch))
    for batch, expected in zip(feedline.jax.batches(late), batches(small(files, *options)), strict=True):
        assert isinstance(batch[0]["image"], jax.Array) and batch[0]["image"].dtype == np.uint8
        jax.tree.map(lambda *pair: np.testing.assert_allclose(*pair, atol=1e-5), step(*batch), expected)
        counts.add(batch[0])
    assert counts["rows"] == 7


def test_pytorch_gets_the_same_numbers_on_its_device(files):
    torch = pytest.importorskip("torch")
    pipe, counts = small(files, "mode=eval", "dtype=bfloat16", "keep_strings=true"), feedline.Counts()
    for (features, labels), expected in zip(feedline.torch.batches(pipe), batches(pipe), strict=True):
        assert features["image"].dtype == torch.bfloat16
        np.testing.assert_array_equal(features["image"].float().numpy(), expected[0]["image"].astype(np.float32))
        np.testing.assert_array_equal(labels["boxes"].numpy(), expected[1]["boxes"])
        counts.add(features)
    assert counts["rows"] == 7
    assert next(feedline.torch.batches(pipe, device="meta"))[0]["image"].is_meta


def test_gpus_are_hidden_from_tensorflow_or_it_is_said_that_it_is_too_late(monkeypatch, caplog):
    asked = []

    def hide(*arguments):
        asked.append(arguments)
        if len(asked) > 1:
            raise RuntimeError("Visible devices cannot be modified after being initialized")

    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: ["a GPU"])
    monkeypatch.setattr(tf.config, "set_visible_devices", hide)
    hide_gpus.__wrapped__()
    assert asked == [([], "GPU")] and not caplog.text
    hide_gpus.__wrapped__()
    assert "before making a pipeline" in caplog.text
