import numpy as np
import pytest
import tensorflow as tf

from feedline.engine.plan.permutation import permute
from support import assert_same_bytes, batches, numbered, rows, small, write_records


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("order")
    write_records(folder / "a.tfrecord", numbered(4))
    write_records(folder / "b.tfrecord", numbered(6, first=4))
    return folder


@pytest.fixture(scope="module")
def unbroken(files):
    return rows(small(files, "threads=1", "keep_transform=true"), 10)


def test_batches_are_identical_on_one_and_eight_threads(files, unbroken):
    tf.random.set_seed(123)
    assert_same_bytes(rows(small(files, "threads=8", "keep_transform=true"), 10), unbroken)


def test_each_epoch_holds_each_record_once_in_a_new_order_with_new_draws(unbroken):
    epochs = unbroken["record"].reshape(4, 10)
    assert (np.sort(epochs) == np.arange(10)).all()
    assert len({tuple(epoch) for epoch in epochs}) == 4
    assert len({matrix.tobytes() for matrix in unbroken["transform"][unbroken["record"] == 0]}) == 4
    shown = unbroken["num_instances"] > 0
    assert (unbroken["classes"][shown, 0] == unbroken["record"][shown] + 1).all()


def test_start_step_continues_the_unbroken_stream(files, unbroken):
    pipe = small(files, "keep_transform=true")
    for step in 3, tf.constant(3):
        assert_same_bytes(rows(pipe, 7, step), {key: value[12:] for key, value in unbroken.items()})


def test_shards_take_turns_at_the_same_rows(files, unbroken):
    second = rows(small(files, "keep_transform=true", "shard.count=2", "shard.index=1"), 5)
    assert_same_bytes(second, {key: value[np.arange(40) % 8 >= 4] for key, value in unbroken.items()})


def test_another_seed_is_not_a_shifted_epoch(files, unbroken):
    other = rows(small(files, "seed=1"), 3)["record"][:10]
    assert not (unbroken["record"].reshape(4, 10) == other).all(1).any()


def test_a_new_step_leaves_the_draws_of_the_others_alone(files, unbroken):
    pipe = small(files, "keep_transform=true", "augment.rotate={degrees:0,before:flip}")
    np.testing.assert_allclose(rows(pipe, 10)["transform"], unbroken["transform"], atol=1e-5)


@pytest.mark.slow
def test_evaluation_is_one_pass_in_file_order_with_fillers(files):
    pipe = small(files, "mode=eval")
    assert pipe.dataset().element_spec == pipe.element_spec
    assert pipe.steps_per_epoch == pipe.dataset().cardinality() == 3
    found = rows(pipe)
    assert found["record"].tolist() == [*range(10), -1, -1]
    assert found["num_instances"].tolist() == [1] * 10 + [0, 0]
    assert pipe.locate(5) == (str(files / "b.tfrecord"), 1, "id5")
    shards = [[features["record"].tolist() for features, _ in batches(pipe.shard(n, 3, 3))] for n in range(3)]
    assert shards == [[[0, 1, 2], [9, -1, -1]], [[3, 4, 5], [-1] * 3], [[6, 7, 8], [-1] * 3]]


@pytest.mark.parametrize("size", [1, 2, 3, 1000, 2**16, 2**16 + 1])
def test_the_shuffle_is_a_permutation(size):
    places = permute(tf.range(size, dtype=tf.int64), np.int64(size), np.int64(7), False).numpy()
    assert (np.sort(places) == np.arange(size)).all()
    if size >= 1000:
        assert abs(np.corrcoef(places, np.arange(size))[0, 1]) < 0.1
        assert abs(np.corrcoef(places[1:], places[:-1])[0, 1]) < 0.1
