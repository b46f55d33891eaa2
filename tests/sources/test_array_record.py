"""ArrayRecord files, as their own library writes them."""

import sys

import numpy as np
import pytest

import feedline
from container_support import all_values, fingerprint, picture, to_ram, write_array_record, write_parquet
from support import index_of

library = pytest.importorskip("array_record.python.array_record_module")


@pytest.mark.parametrize("options", ["group_size:1", "group_size:4"])
def test_records_are_read_however_they_are_grouped(tmp_path, options):
    path = write_array_record(tmp_path / "no-suffix", range(9), options=options)
    for index in index_of(path), index_of(to_ram(path)):
        assert all_values(index) == [{"image": [picture(n)], "label": [n % 3], "number": [n]} for n in range(9)]
        assert list(index.files[0].scan()) == list(map(index.read, range(9)))
        assert bool(index.files[0].packed) == (options != "group_size:1")


@pytest.mark.parametrize("options", ["group_size:1,uncompressed", "group_size:5000"])
def test_the_fingerprint_sees_a_change_to_any_record(tmp_path, options):
    """Short records put chunk headers across block borders, and records that compress well get padding."""

    def written(name, changed):
        writer = library.ArrayRecordWriter(str(tmp_path / name), options)
        for number, size in enumerate(np.random.default_rng(0).integers(1, 9, 12_000)):
            writer.write(bytes([number == changed]) * size)
        writer.close()
        return fingerprint(index_of(tmp_path / name, read="stream"))[0]

    assert written("same", None) == written("moved", None)
    assert len({written(f"{changed}", changed) for changed in (None, 0, 7_000, 11_999)}) == 4


def test_cut_and_foreign_files_are_named(tmp_path):
    path = write_array_record(tmp_path / "a.array_record", range(9))
    whole = path.read_bytes()
    for size in 64, 5000, len(whole) - 2**16:
        path.write_bytes(whole[:size])
        with pytest.raises(feedline.DataError, match=r"a\.array_record is cut off"):
            index_of(path)
    path.write_bytes(whole)
    write_parquet(tmp_path / "b.array_record", range(3))
    with pytest.raises(feedline.DataError, match=r"b\.array_record is cut off, damaged or not an ArrayRecord"):
        index_of(tmp_path)


def test_a_damaged_record_is_named_and_costs_no_other(tmp_path):
    path = write_array_record(tmp_path / "a.array_record", range(4), options="group_size:1,uncompressed")
    data = bytearray(path.read_bytes())
    data[data.index(picture(2)) + 50] ^= 1
    path.write_bytes(data)
    index = index_of(path)
    with pytest.raises(feedline.RecordError, match=r"a\.array_record, record 2: it is damaged on disk"):
        index.read(2)
    assert picture(3) in index.read(3) and picture(1) in index.read(1)


def test_the_missing_extra_is_named(tmp_path, monkeypatch):
    path = write_array_record(tmp_path / "a.array_record", range(2))
    monkeypatch.setitem(sys.modules, "array_record.python", None)
    with pytest.raises(feedline.DataError, match=r"pip install 'feedline\[array-record\]'"):
        index_of(path)
