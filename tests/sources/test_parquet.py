"""Parquet files, as pyarrow writes them."""

import datetime
import sys

import pytest

import feedline
from container_support import NAMES, all_values, fingerprint, picture, to_ram, write_parquet, write_webdataset
from support import index_of, parsed

arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")


@pytest.mark.parametrize("read", ["random", "stream"])
def test_rows_are_read_from_a_packed_copy_or_by_row_group(tmp_path, read):
    path = write_parquet(tmp_path / "no-suffix", range(45), row_group_size=40)
    for index in index_of(path, read=read), index_of(to_ram(path), read=read):
        assert all_values(index) == [{"image": [picture(n)], "label": [n % 3], "number": [n]} for n in range(45)]
        assert list(index.files[0].scan()) == list(map(index.read, range(45)))
        assert index.source.layout()["classes"] == {"key": "label", "kind": "classes", "names": NAMES}
        assert index.experiment == "classification" and bool(index.files[0].packed) == (read == "random")


def test_lists_of_structs_are_read_and_dates_are_counted(tmp_path, caplog):
    objects = [{"bbox": [1.0, 2.0, 3.0, 4.0], "label": 7}, {"bbox": [5.0, 6.0, 7.0, 8.5], "label": 8}]
    row = {"jpg": picture(0), "objects": objects, "taken": datetime.datetime(2020, 1, 1), "note": None}
    parquet.write_table(arrow.Table.from_pylist([row]), tmp_path / "a.parquet")
    index = index_of(tmp_path)
    wanted = {"jpg": [picture(0)], "objects/bbox": [1, 2, 3, 4, 5, 6, 7, 8.5], "objects/label": [7, 8]}
    assert all_values(index) == [wanted] and index.experiment == "detection"
    assert "column 'taken' left out for their type: 1" in caplog.text


def test_a_list_of_images_may_be_empty(tmp_path):
    rows = [{"images": images, "label": 1} for images in ([{"bytes": picture(0), "path": "a.jpg"}], [])]
    parquet.write_table(arrow.Table.from_pylist(rows), tmp_path / "a.parquet")
    assert len(index_of(tmp_path)) == 2


def test_the_fingerprint_sees_swapped_labels(tmp_path):
    def written(name, labels):
        parquet.write_table(arrow.table({"image": [picture(0)] * 3, "label": labels}), tmp_path / name)
        return fingerprint(index_of(tmp_path / name))

    assert written("a", [0, 1, 1]) == written("b", [0, 1, 1]) != written("c", [0, 0, 1])
    assert written("d", ["a", "b", "a"]) != written("e", ["a", "a", "b"])


@pytest.mark.parametrize(
    ("write", "problem"),
    [
        (lambda path: path.write_bytes(write_parquet(path, range(6)).read_bytes()[:-9]), "cut off"),
        (lambda path: write_webdataset(path, range(3)), "of another kind"),
        (lambda path: write_parquet(path, range(3), names=NAMES[::-1]), "not one dataset"),
        (lambda path: write_parquet(path, range(3), boxes=True), "not one dataset"),
    ],
)
def test_cut_and_foreign_files_are_named(tmp_path, write, problem):
    write_parquet(tmp_path / "a.parquet", range(3))
    write(tmp_path / "b.parquet")
    with pytest.raises(feedline.DataError, match=rf"b\.parquet.*{problem}"):
        index_of(tmp_path)


def test_splits_must_agree_on_their_classes(tmp_path):
    write_parquet(tmp_path / "train.parquet", range(3))
    write_parquet(tmp_path / "test.parquet", range(3), names=NAMES[::-1])
    with pytest.raises(feedline.DataError, match=r"test\.parquet and .*train\.parquet differ in their classes"):
        index_of(tmp_path, split="train")


def test_a_damaged_page_costs_only_its_row_group(tmp_path):
    path = write_parquet(tmp_path / "a.parquet", range(12), compression="none", write_page_checksum=True)
    data = bytearray(path.read_bytes())
    data[data.index(picture(5)) + 50] ^= 1
    path.write_bytes(data)
    index = index_of(path)
    with pytest.raises(feedline.RecordError, match=r"a\.parquet, record 5: "):
        index.read(5)
    assert picture(3) in index.read(3) and picture(8) in index.read(8)


def test_the_missing_extra_is_named(tmp_path, monkeypatch):
    path = write_parquet(tmp_path / "a.parquet", range(2))
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(feedline.DataError, match=r"pip install 'feedline\[parquet\]'"):
        index_of(path)


@pytest.mark.parametrize("first", [b"stored", None])
def test_a_replaced_file_that_a_row_names_is_read_anew(tmp_path, first):
    rows = [{"image": {"bytes": data, "path": str(tmp_path / "a.png")}} for data in (first, None)]
    kind = arrow.struct([("bytes", arrow.binary()), ("path", arrow.string())])
    parquet.write_table(arrow.Table.from_pylist(rows, arrow.schema([("image", kind)])), tmp_path / "a.parquet")
    for contents in b"old", b"new":
        (tmp_path / "a.png").write_bytes(contents)
        assert parsed(index_of(tmp_path / "a.parquet").read(1)) == {"image": [contents]}
