import numpy as np
import pytest
import tensorflow as tf

import feedline
from feedline.engine.run.batch.guard import or_nothing
from feedline.engine.run.faults import fault_in
from support import (
    NUMBER_FORMAT,
    RENDERERS,
    batches,
    detection,
    encoded,
    numbered,
    rows,
    small,
    smooth_image,
    write_records,
)


def cut_jpeg():
    whole = encoded(smooth_image(200, 300), "JPEG")
    return detection(pixels=smooth_image(200, 300), source_id="cut") | {"image/encoded": whole[: len(whole) * 3 // 4]}


@pytest.fixture(scope="module")
def damaged(tmp_path_factory):
    records = numbered(6)
    records[4] = cut_jpeg()
    return write_records(tmp_path_factory.mktemp("guard") / "día 'one'.tfrecord", records)


@pytest.mark.parametrize("renderer", RENDERERS)
def test_a_cut_jpeg_is_named(damaged, renderer):
    with pytest.raises(tf.errors.InvalidArgumentError) as raised:
        batches(small(damaged, f"renderer={renderer}"), 2)
    assert str(fault_in(raised.value)).startswith(f"{damaged}, record 4")
    if renderer == "opencv":
        assert "source id 'cut', field 'image'" in raised.value.message


@pytest.mark.parametrize("read", ["random", "stream"])
@pytest.mark.slow
def test_skipping_in_training_substitutes_and_counts(damaged, read, capfd):
    pipe = small(damaged, "on_bad_record=skip", f"data.read={read}")
    found = rows(pipe, 6)
    assert found["count_skipped"].reshape(4, 6).sum(1).tolist() == [1] * 4
    assert set(found["record"]) == {0, 1, 2, 3, 5}
    assert capfd.readouterr().err.count(f"skipping {damaged}, record 4") == 1
    assert rows(pipe, 6)["image"].tobytes() == found["image"].tobytes()


def test_skipping_in_evaluation_leaves_a_filler(damaged):
    found = rows(small(damaged, "on_bad_record=skip", "mode=eval"))
    assert found["record"].tolist() == [0, 1, 2, 3, -1, 5, -1, -1]
    assert found["count_skipped"].tolist() == [0, 0, 0, 0, 1, 0, 0, 0]


@pytest.mark.slow
def test_skipping_fails_past_the_ceiling(tmp_path):
    path = write_records(tmp_path / "a.tfrecord", [*numbered(2), cut_jpeg(), cut_jpeg()])
    with pytest.raises(tf.errors.InvalidArgumentError, match="more than 1 records are bad"):
        batches(small(path, "on_bad_record=skip", "limits.bad_records=1"), 2)


@pytest.mark.slow
def test_skipping_ends_when_every_record_is_bad(tmp_path):
    path = write_records(tmp_path / "a.tfrecord", [cut_jpeg(), cut_jpeg()])
    with pytest.raises(tf.errors.InvalidArgumentError, match="every record is bad"):
        batches(small(path, "on_bad_record=skip"), 2)


def test_records_of_another_layout_are_refused_at_build_time(tmp_path):
    path = write_records(tmp_path / "a.tfrecord", [{"audio": np.zeros(4)}] * 3)
    with pytest.raises(feedline.DataError, match=r"a\.tfrecord, record 0, field 'image/encoded'"):
        small(path)


def test_clipping_is_counted_and_warned_of_once(tmp_path, capfd):
    path = write_records(tmp_path / "a.tfrecord", [detection([[1, 1, 9, 9]] * n) for n in (5, 0, 4, 2)] * 2)
    found = rows(small(path, "mode=eval"))
    assert found["count_clipped_instances"].tolist() == [2, 0, 1, 0] * 2
    assert found["count_padded_instances"].tolist() == [0, 3, 0, 1] * 2
    assert found["num_instances"].tolist() == [3, 0, 3, 2] * 2
    assert capfd.readouterr().err.count("was clipped") == 1


def test_a_stream_of_single_rows_substitutes_too(tmp_path):
    path = write_records(tmp_path / "a.tfrecord", [{"number": [n] * (1 + (n == 2))} for n in range(5)], "GZIP")
    config = {"data": {"files": path}, "format": NUMBER_FORMAT, "batch_size": 1, "on_bad_record": "skip"}
    found = rows(feedline.Pipeline(config), 15)
    assert set(found["record"]) == {0, 1, 3, 4} and found["count_skipped"].sum() == 3


@pytest.mark.parametrize("error", [None, tf.errors.InvalidArgumentError, tf.errors.CancelledError])
def test_a_batch_that_fails_in_any_way_comes_out_as_nothing(error):
    def row(number):
        if error and number > 0:
            raise error(None, None, "as when another branch has failed")
        return number

    batch = tf.data.Dataset.range(4).map(lambda number: {"n": tf.py_function(row, [number], tf.int64)})
    found = or_nothing(batch.batch(4, drop_remainder=True)).as_numpy_iterator()
    assert [each["n"].tolist() for each in found] == ([] if error else [[0, 1, 2, 3]])
