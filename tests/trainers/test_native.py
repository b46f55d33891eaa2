"""Loops in JAX and PyTorch."""

import itertools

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


def test_pytorch_normalises_from_uint8_and_other_targets_finish_on_the_host(files, caplog):
    torch = pytest.importorskip("torch")
    options = "mode=eval", "target=anchors", "image_size=[64,96]"
    with caplog.at_level("INFO", "feedline"):
        loader = feedline.torch.Loader(small(files, *options, "finish=device"), channels_first=True)
    assert "finish on the host: anchors" in caplog.text and [*loader._converter._scales] == ["image"]
    for (features, labels), expected, count in zip(loader, batches(small(files, *options)), (4, 3), strict=True):
        np.testing.assert_allclose(features["image"].permute(0, 2, 3, 1), expected[0]["image"][:count], atol=1e-5)
        np.testing.assert_array_equal(labels["anchor_classes_3"], expected[1]["anchor_classes_3"][:count])
        assert labels["classes"].dtype == torch.int64 and features["image"].is_contiguous()


def test_lists_as_torchvisions_detectors_take_them_and_their_score(files):
    torch = pytest.importorskip("torch")
    loader = feedline.torch.Loader(small(files, "mode=eval"), lists=True)
    images, targets = next(iter(loader))
    assert [image.shape for image in images] == [(3, 32, 48)] * 4 and targets[2].keys() == {"boxes", "labels"}
    assert targets[2]["labels"].tolist() == [3] and targets[2]["boxes"][0].tolist() == pytest.approx([4.8, 3.2, 24, 16])

    def predict(images, targets):
        return [{**each, "scores": torch.ones(len(each["boxes"]), requires_grad=True).bfloat16()} for each in targets]

    assert loader.score(predict, {"coco": {}})["AP"] == pytest.approx(1)


@pytest.mark.slow
def test_lists_of_other_lengths_and_maps_with_their_channels_first_are_scored(files):
    torch = pytest.importorskip("torch")
    flips = small(files, "mode=eval", "augment.flip_test={}", "batch_size=3")
    repeats = itertools.count(1)

    def listed(images, targets):
        count = next(repeats)
        scores = (torch.arange(count) == 0).float()
        return [
            {"boxes": each["boxes"].repeat(count, 1), "labels": each["labels"].repeat(count), "scores": scores}
            for each in targets
        ]

    assert feedline.torch.Loader(flips, lists=True).score(listed, {"coco": {}})["AP"] == pytest.approx(1)

    def mapped(features, labels):
        return {"class_map": torch.stack([labels["class_map"] == id for id in range(4)], 1).float()}

    pipe = feedline.load("segmentation", ["mode=eval", "image_size=[96,128]", "data.demo_records=2", "batch_size=2"])
    assert feedline.torch.Loader(pipe, channels_first=True).score(mapped, {"mean_iou": {}})["mean_iou"] > 0.8


def test_each_pass_of_a_loader_is_an_epoch_and_a_state_gives_the_rest_of_one(files):
    pytest.importorskip("torch")
    loader, records = (
        feedline.torch.Loader(pipe := small(files, "batch_size=2")),
        lambda batch: batch[0]["record"].tolist(),
    )
    expected = list(map(records, batches(pipe, 13)))
    assert len(loader) == 4 and [records(each) for _ in range(2) for each in loader] == expected[:8]
    between, _, within = loader.state_dict(), next(iter(loader)), loader.state_dict()
    assert list(map(records, loader)) == expected[9:13]
    for state, rest in (within, expected[9:12]), (between, expected[8:12]):
        loader.load_state_dict(state)
        assert list(map(records, loader)) == rest


def test_a_gpu_that_tensorflow_cannot_use_is_named(monkeypatch, caplog):
    from feedline.adapters.keras import devices

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(devices.glob, "glob", lambda pattern: ["/dev/nvidia0"])
    monkeypatch.setattr(devices, "_visible", lambda: (["cpu:0"], ["cpu:0"]))
    assert devices.chosen_devices(None) == ["cpu:0"] and "extra `cuda`" in caplog.text
    monkeypatch.setattr(devices, "_visible", lambda: (["gpu:0", "gpu:1", "gpu:2"], ["cpu:0"]))
    assert [len(devices.chosen_devices(each)) for each in (None, 2, ["/GPU:1"])] == [3, 2, 1]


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
