"""Files that are deleted, replaced or cut after the pipeline was built."""

import os
import re
import signal
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

import feedline
from feedline.data.storage.checksums import checksum_of, with_checksums
from feedline.pipeline import plan_of
from support import NUMBER_FORMAT, encoded, index_of, smooth_image, write_records


def write(path, first=0, compression=None):
    """Whatever `first` is, the records have the same lengths, so every offset stays valid."""
    return write_records(path, [{"number": 1000 + first + n} for n in range(400)], compression)


def numbers(path, read, **settings):
    config = {"data": {"files": path, "read": read}, "format": NUMBER_FORMAT, "batch_size": 4, "on_bad_record": "skip"}
    return feedline.Pipeline(config | settings)


def replace(path, compression):
    os.replace(write(f"{path}.new", 500, compression), path)


CHANGES = {
    "deleted": lambda path, _: os.remove(path),
    "replaced": replace,
    "cut": lambda path, _: os.truncate(path, 900),
}
READS = {"plain": (None, "random"), "stream": (None, "stream"), "gzip": ("GZIP", "auto")}


@pytest.mark.parametrize("change", ["replaced", *(pytest.param(c, marks=pytest.mark.slow) for c in ("deleted", "cut"))])
@pytest.mark.parametrize("read", READS)
def test_a_change_ends_the_run_and_names_the_file(tmp_path, read, change):
    compression, read = READS[read]
    pipe = numbers(path := write(tmp_path / "a.tfrecord", compression=compression), read)
    waiting, running = pipe.dataset(), pipe.dataset().as_numpy_iterator()
    next(running)
    CHANGES[change](path, compression)
    for batches in running, waiting.as_numpy_iterator():
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"a\.tfrecord (has changed|is gone)"):
            for _ in range(250):
                assert next(batches)[1]["number"].max() < 1500
    with pytest.raises(feedline.DataError, match=r"a\.tfrecord (has changed|is gone)"):
        pipe.dataset()


@pytest.mark.slow
@pytest.mark.parametrize("read", READS)
def test_without_python_a_lost_file_ends_the_run_too(tmp_path, read):
    compression, read = READS[read]
    dataset = numbers(
        path := write(tmp_path / "a.tfrecord", compression=compression),
        read,
        renderer="graph",
        limits={"bad_records": 2},
    ).dataset()
    os.remove(path)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"records are bad, the latest .*a\.tfrecord"):
        list(dataset.take(250))


@pytest.mark.parametrize("read", ["plain", *(pytest.param(r, marks=pytest.mark.slow) for r in ("stream", "gzip"))])
def test_without_python_records_of_the_same_lengths_are_noticed(tmp_path, read):
    compression, read = READS[read]
    path = write(tmp_path / "a.tfrecord", compression=compression)
    dataset = numbers(path, read, renderer="graph", on_bad_record="error", mode="eval").dataset()
    assert [number for _, labels in dataset for number in labels["number"].numpy()] == list(range(1000, 1400))
    changed = [{"number": 1000 + n + (n == 201)} for n in range(400)]
    os.replace(write_records(f"{path}.new", changed, compression), path)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"a\.tfrecord, record 201 .* has changed"):
        list(dataset)


@pytest.mark.usefixtures("own_cache")
def test_checksums_pass_over_damage_and_are_made_once_for_each_file(tmp_path, monkeypatch):
    sound, path = write(tmp_path / "a.tfrecord", 500), tmp_path / "b.tfrecord"
    records = [record for file in (sound, write(path)) for record in tf.data.TFRecordDataset(file)]
    data = bytearray(path.read_bytes())
    data[index_of(path).source.offsets()[7] + 14] ^= 1
    path.write_bytes(data)
    with_checksums(index_of(sound))
    for _ in range(2):
        assert np.flatnonzero(with_checksums(index_of(tmp_path)).checksums != checksum_of(records)).tolist() == [407]
        monkeypatch.setattr("feedline.data.storage.checksums.scanner", None)
        path.touch()


def test_a_config_that_names_the_former_limit_of_checksums_gets_them_all_the_same(tmp_path):
    data = {"files": write(tmp_path / "a.tfrecord"), "checksums_gb": 0}
    pipe = feedline.Pipeline({"data": data, "format": NUMBER_FORMAT, "renderer": "graph"})
    assert len(set(plan_of(pipe).datasets[0].index.checksums)) == 400 and not pipe.settings.data.earlier_rules


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="there are no named pipes")
def test_a_pipe_is_refused(tmp_path):
    os.mkfifo(tmp_path / "a.tfrecord")
    with pytest.raises(feedline.DataError, match="no ordinary file"):
        numbers(str(tmp_path), "auto")


# A source whose disk has stalled, so that TensorFlow waits for it for ever.
STALLED = """
import signal, sys, time, feedline.cli
from feedline_plugins.sources.containers.tfrecord import TfRecord
import tensorflow as tf

def stall():
    print("stalled", flush=True)
    time.sleep(1000)

TfRecord.read_op = lambda self, path, offset, read=TfRecord.read_op: (
    read(self, path, offset) if tf.executing_eagerly() else tf.reshape(tf.numpy_function(stall, [], tf.string), [])
)
signal.signal(signal.SIGINT, signal.default_int_handler)  # as at a terminal; a background job starts out ignoring it
sys.exit(feedline.cli.main())
"""


@pytest.mark.slow
def test_ctrl_c_ends_a_command_that_waits_inside_tensorflow(tmp_path):
    arguments = [sys.executable, "-c", STALLED, "bench", "data.demo_records=4", "image_size=[32,32]"]
    with subprocess.Popen(arguments, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline().startswith("stalled")
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()


def test_an_image_that_is_replaced_in_place_is_a_bad_record_until_the_next_start(tmp_path):
    (tmp_path / "a.png").write_bytes(encoded(smooth_image()))
    index = index_of(tmp_path)
    (tmp_path / "a.png").write_bytes(new := encoded(smooth_image(seed=1)))
    with pytest.raises(feedline.RecordError, match=r"a\.png, record 0: it has changed"):
        index.read(0)
    assert new in index_of(tmp_path).read(0)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["array_record", "parquet", "tfds", "webdataset"])
@pytest.mark.parametrize("change", ["deleted", "cut", "replaced"])
def test_no_container_changes_its_rows_silently(tmp_path, name, change):
    def written(folder, label):
        folder.mkdir()
        rows = [{"image": encoded(smooth_image(4, 6)), "label": label}] * 200
        return feedline.build_plugin(feedline.Source, {"name": name}).write_samples(folder, rows)

    path, other = written(tmp_path / "a", 1), written(tmp_path / "b", 2)
    format = {
        "name": "example",
        "fields": {"number": {"key": "cls" if name == "webdataset" else "label", "type": "int64"}},
    }
    pipe = numbers(str(path), "auto", format=format)
    batches, file = pipe.dataset().as_numpy_iterator(), pipe.locate(0).file
    next(batches)
    if change == "replaced":
        os.replace(index_of(other).files[0].name, file)
    else:
        CHANGES[change](file, None)
    try:
        assert {number for _ in range(60) for number in next(batches)[1]["number"]} == {1}  # from a local copy
    except tf.errors.InvalidArgumentError as error:
        assert re.search(rf"{re.escape(file)} (has changed|is gone)", error.message)
