"""What changes in the course of a run: the size of batches, and steps that end before it does."""

import numpy as np
import pytest

import feedline
from support import batches, numbered, rows, small, write_records


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return write_records(tmp_path_factory.mktemp("schedules") / "a.tfrecord", numbered(8))


def sizes(found):
    return [features["image"].shape[1:3] for features, _ in found]


def test_each_step_draws_a_size_and_the_rows_keep_their_order(files):
    plain = "augment=null", "augment.resize={}"
    found = batches(pipe := small(files, *plain, "multi_scale.sizes=[16,[24,36]]"), 16)
    assert (
        {*sizes(found)} == {(16, 16), (24, 36)} == {tuple(spec[0]["image"].shape[1:3]) for spec in pipe.element_specs}
    )
    assert pipe.rows == 8 and sizes(batches(pipe.shard(1, 2, 2), 11, start_step=5)) == sizes(found)[5:]
    assert [*np.concatenate([each[0]["record"] for each in found])] == [*rows(small(files, *plain), 16)["record"]]
    for (height, width), (_, labels) in zip(sizes(found), found, strict=True):
        np.testing.assert_allclose(
            labels["boxes"][0, 0], np.array([0.1, 0.1, 0.5, 0.5]) * [width, height, width, height], 1e-4
        )


def test_progressive_resizing_under_a_mosaic(files):
    pipe = small(files, "augment=yolo", "padding.max_instances=8", "multi_scale={sizes:[16,32],epochs:[0,2]}")
    assert sizes(batches(pipe, 6)) == [(16, 16)] * 4 + [(32, 32)] * 2
    assert pipe.example(0, epoch=2).size == (32, 32)


def test_a_resume_with_another_batch_size_keeps_one_size_in_a_batch(files):
    options = "augment=null", "augment.resize={}", "multi_scale.sizes=[16,24]"
    resumed = small(files, *options, "batch_size=3").resume((pipe := small(files, *options)).state(1))
    assert [*rows(resumed, 1)["record"]] == [*batches(pipe, 2)[1][0]["record"][:3]]
    assert len({*sizes(batches(resumed, 12))}) == 2


def test_sizes_that_no_step_follows_are_refused(files):
    with pytest.raises(feedline.ConfigError, match="would change nothing"):
        small(files, "multi_scale.sizes=[16,32]", "augment.scale_jitter.size=[8,8]")


@pytest.mark.parametrize("read", ["random", "stream"])
def test_epochs_count_from_the_end_of_the_run(files, read):
    """Five epochs of two steps take more than five passes over the eight rows."""
    steps = "augment=null", "augment.resize={}", "augment.flip={p:1,epochs:[1,-2]}", "batch_size=6", f"data.read={read}"
    flipped = rows(pipe := small(files, *steps, "train.epochs=5"), 10)["boxes"][:, 0, 0] > 20
    assert flipped.reshape(5, 12).mean(1).tolist() == [0, 1, 1, 0, 0]
    with pytest.raises(feedline.ConfigError, match=r"train\.epochs.* was 5 and is 9.*accept_changes"):
        small(files, *steps, "train.epochs=9").resume(pipe.state(1))
    with pytest.raises(feedline.ConfigError, match=r"augment\.flip\.epochs: .*`train\.epochs`"):
        small(files, *steps)
