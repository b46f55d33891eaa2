"""Record files that are cut, altered, empty or of another kind."""

import contextlib
import gzip
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import feedline
from importer_support import index_under
from support import NUMBER_FORMAT, index_of, numbered, proto, rows, write_records

RECORDS = [proto({"number": n, "noise": np.random.default_rng(n).random(20)}) for n in range(6)]


def numbers(files, **settings):
    data = {"files": files, **settings.pop("data", {})}
    return feedline.Pipeline({"data": data, "format": NUMBER_FORMAT, "mode": "eval", "batch_size": 32, **settings})


def damaged(path, compression, seed):
    random = np.random.default_rng(seed)
    data = bytearray(Path(write_records(path, RECORDS, compression)).read_bytes())
    if random.random() < 0.4:
        del data[random.integers(1, len(data)) :]
    else:
        for place in random.integers(0, len(data), random.integers(1, 4)):
            data[place] ^= int(random.integers(1, 256))
    path.write_bytes(data)
    return str(path)


@pytest.mark.parametrize("compression", [None, "GZIP", "ZLIB"])
def test_each_record_is_read_right_or_its_file_is_named(tmp_path, compression):
    errors = 0
    for seed in range(100 if compression is None else 15):
        path = damaged(tmp_path / f"{seed}.tfrecord", compression, seed)
        try:
            index = index_of(path)
            for number in range(len(index)):
                assert index.read(number) == RECORDS[number]
            # Only a cut exactly between two records passes for a shorter file.
            assert len(index) == len(RECORDS) or Path(path).stat().st_size == sum(index.source.sizes() + 16)
        except feedline.DataError as error:
            assert path in str(error)
            errors += 1
    assert errors >= 14


@pytest.mark.parametrize(("compression", "read"), [(None, "random"), (None, "stream"), ("GZIP", "stream")])
def test_skipping_ends_with_right_data_and_counts_the_rest(tmp_path, compression, read):
    files = []
    for seed in range(12):
        with contextlib.suppress(feedline.DataError):  # its very first bytes are hit
            files.append(index_of(damaged(tmp_path / f"{seed}.tfrecord", compression, seed)).files[0].name)
    pipe = numbers(files, on_bad_record="skip", data={"read": read})
    index, found = index_of(files), rows(pipe)
    real = found["record"] >= 0
    assert found["number"][real].tolist() == [index.locate(record)[1] for record in found["record"][real]]
    assert real.sum() + found["count_skipped"].sum() == len(index) and found["count_skipped"].sum() >= len(files) - 1
    for record in set(range(len(index))) - set(found["record"]) if compression is None else ():
        with pytest.raises(feedline.RecordError):  # no sound record is lost
            index.read(record)


def test_an_altered_record_is_named_when_it_is_reached(tmp_path):
    path = Path(write_records(tmp_path / "a.tfrecord", RECORDS[:3]))
    data = bytearray(path.read_bytes())
    data[len(RECORDS[0]) + 40] ^= 1
    path.write_bytes(data)
    with pytest.raises(tf.errors.InvalidArgumentError) as raised:
        rows(numbers(str(path)))
    assert f"{path}, record 1: it is damaged on disk (corrupted record at " in raised.value.message


@pytest.mark.parametrize(
    ("contents", "problem"),
    [
        (b"", "there are no records in"),
        (b"image,label\n1.jpg,cat\n", "no installed source recognises"),
        (gzip.compress(b"image,label\n1.jpg,cat\n", mtime=0), "gzip-compressed, but no installed source recognises"),
    ],
)
def test_a_file_without_records_is_refused_at_build_time(tmp_path, contents, problem):
    (path := tmp_path / "a.tfrecord").write_bytes(contents)
    with pytest.raises(feedline.DataError, match=problem) as raised:
        numbers(str(path), mode="train")
    assert str(path) in str(raised.value)


def test_missing_files_are_named(tmp_path):
    write_records(tmp_path / "a-00000-of-00002.tfrecord", RECORDS)
    with pytest.raises(feedline.DataError, match=r"no file matches .*b\*"):
        index_of(f"{tmp_path}/b*")
    with pytest.raises(feedline.DataError, match=r"1 of the 2 shards .*a-00001-of-00002\.tfrecord"):
        index_of(f"{tmp_path}/a@2")
    with pytest.raises(feedline.DataError, match=r"1 of 2 shards .*a-00001-of-00002\.tfrecord.*listing the files"):
        index_of(tmp_path)
    assert len(index_under(f"data.files={tmp_path}/a-00000-of-00002.tfrecord").files) == 1
    write_records(tmp_path / "a-00002-of-00002.tfrecord", RECORDS)
    (tmp_path / "a-00000-of-00002.tfrecord").rename(tmp_path / "a-00001-of-00002.tfrecord")
    assert len(index_of(tmp_path).files) == 2  # counted from 1


def test_one_file_of_another_layout_is_refused_at_build_time(tmp_path):
    for name, records in ("a", RECORDS * 2), ("b", numbered(2)), ("c", RECORDS):
        write_records(tmp_path / f"{name}.tfrecord", records)
    with pytest.raises(feedline.DataError, match=r"b\.tfrecord, record 0, field 'number'"):
        numbers(str(tmp_path))


@pytest.mark.parametrize("compression", [None, "GZIP"])
def test_an_oversized_record_is_refused_by_its_header(tmp_path, compression):
    path = write_records(tmp_path / "a.tfrecord", [RECORDS[0], bytes(10**7), RECORDS[1]], compression)
    with pytest.raises(feedline.DataError, match=r"record 1: it has 10000000 bytes, above `limits\.record_bytes`"):
        numbers(path, limits={"record_bytes": 10**6})


def test_the_last_suffix_of_a_name_decides(tmp_path):
    write_records(tmp_path / "labels.json.tfrecord", [{"n": 1}, {"n": 2}])
    (tmp_path / "dataset_info.json").write_text('{"name": "mine", "splits": ["train"]}')  # which is not TFDS's
    assert len(index_of(tmp_path)) == 2
