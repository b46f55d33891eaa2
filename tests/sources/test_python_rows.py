"""Lists, arrays and other people's datasets, given as `source=`."""

import datetime
import io
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import tensorflow as tf

import feedline
from feedline.data.memory import memory_splits
from feedline.data.protos import serialize_row
from support import (
    assert_same_bytes,
    detection,
    encoded,
    numbered,
    parsed,
    proto,
    rows,
    small,
    smooth_image,
    write_records,
)

SMALL = ["image_size=[32,48]", "batch_size=4", "padding.max_instances=3"]


def stored(row):
    return parsed(serialize_row(row))


def test_values_become_the_records_keys(tmp_path):
    (tmp_path / "a").write_bytes(b"file\0")
    row = {
        "id": "é",
        "file": tmp_path / "a",
        "struct": {"bytes": b"held", "path": "a.jpg"},
        "objects": [
            {"box": [1, 2.5], "seen": True, "name": "a"},
            {"box": np.array([3.0, 4.0]), "seen": False, "name": "b"},
        ],
        "meta": {"ragged": [[1], [], [2, 3]], "none": None, "empty": []},
        "uneven": {"masks": [[[1, 2]], {"counts": "a"}], "areas": [1, None], "names": ["a", None]},
        "day": datetime.date(2020, 1, 31),
        "words": np.array(["x", "yz"]),
        "tensor": tf.constant([[0.5], [1.5]]),
    }
    assert stored(row) == {
        "id": ["é".encode()],
        "file": [b"file\0"],
        "struct": [b"held"],
        "objects/box": [1, 2.5, 3, 4],
        "objects/seen": [1, 0],
        "objects/name": [b"a", b"b"],
        "meta/ragged": [1, 2, 3],
        "meta/empty": [],
        "uneven/masks": [b'[[[1, 2]], {"counts": "a"}]'],
        "uneven/areas": [b"[1, null]"],
        "uneven/names": [b"a", b""],
        "day": [b"2020-01-31"],
        "words": [b"x", b"yz"],
        "tensor": [0.5, 1.5],
    }


@pytest.mark.parametrize("shape", [(5, 7), (5, 7, 1), (5, 7, 3), (5, 7, 4)])
def test_pixels_become_an_image_file_without_loss(shape):
    pixels = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    for value in pixels, PIL.Image.fromarray(pixels.squeeze()):
        assert np.array_equal(PIL.Image.open(io.BytesIO(stored({"image": value})["image"][0])), pixels.squeeze())


@pytest.mark.slow
def test_rows_give_the_batches_of_the_same_records_in_a_file(tmp_path):
    records = [*numbered(6), detection([])]
    overrides = ["augment=null", "augment.mosaic={}", "augment.resize={}"]
    pipe = feedline.load("detection", [*SMALL, *overrides], source=records)
    found, expected = rows(pipe, 4), rows(small(write_records(tmp_path / "a.rec", records), *overrides), 4)
    assert_same_bytes(found, expected)
    assert pipe.locate(2) == ("source", 2, "id2")
    with pytest.raises(feedline.ConfigError, match=r"data\.files was 7 records"):
        feedline.load("detection", [*SMALL, *overrides], source=records[::-1]).resume(pipe.state(1))


class Pairs:
    """As a PyTorch dataset is."""

    def __len__(self):
        return 3

    def __getitem__(self, number):
        if number == 1:
            raise OSError("the disk is away")
        return PIL.Image.fromarray(smooth_image(seed=number)), number + 5


def test_pairs_are_image_and_label_and_a_row_that_raises_is_a_bad_record():
    pipe = feedline.load("classification", ["image_size=[8,8]", "mode=eval", "batch_size=1"], source=Pairs())
    batches = pipe.dataset().as_numpy_iterator()
    assert next(batches)[1]["classes"] == 5
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"source, record 1: .*OSError: the disk is away"):
        next(batches)


@pytest.mark.parametrize(
    ("source", "overrides", "message"),
    [
        (iter([]), [], "must be a sequence"),
        ("data.tfrecord", [], "a path into `data.files`"),
        ([], [], "no records in source"),
        ([3], [], "it is a int, but a record must be a dict"),
        ({"a": [1, 2], "b": [1]}, [], "equally long"),
        ([proto({"a": 1})], ["data.files=x"], "cannot be given beside `data.files`"),
        ([proto({"a": 1})], ["service.address=grpc://localhost:1"], "its source needs Python"),
        (range(10**12), [], r"1000000000000 records, above `limits\.records`"),
    ],
)
def test_what_is_no_sequence_of_rows_is_refused(source, overrides, message):
    with pytest.raises(feedline.Error, match=message):
        feedline.load("detection", overrides, source=source)


@pytest.mark.slow
def test_the_manuals_source_passes_the_kit_and_trains(own_registry, command, monkeypatch, tmp_path):
    page = (Path(__file__).parents[2] / "docs/sources.md").read_text("utf-8")
    (tmp_path / "json_lines.py").write_text(page.partition('title="json_lines.py"')[2].partition("```")[0])
    monkeypatch.syspath_prepend(tmp_path)
    from json_lines import JsonLines

    assert len(feedline.testing.check_plugin(feedline.register(JsonLines))) == 7
    path = JsonLines().write_samples(tmp_path, [{"image": encoded(smooth_image(seed=n)), "label": n} for n in range(3)])
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n\r\n") + b"\n{")
    small = [f"data.files={path}", "experiment=classification", "image_size=[32,32]"]
    status, printed = command("check", *small)
    assert status == 1 and "samples.jsonl, record 3: it cannot be read (JSONDecodeError" in printed
    assert command("train", *small, "on_bad_record=skip", "train.steps=1", "batch_size=2")[0] == 0


def test_a_shuffled_data_frame_is_read_by_position():
    frame = pytest.importorskip("pandas").DataFrame({"n": [5, 6, 7]}).iloc[[2, 0]]
    for given in frame, {"n": frame["n"]}:
        (source,) = memory_splits(given)[""]
        assert [source.rows[number]["n"] for number in range(len(source))] == [7, 5]


def test_serialize_takes_arrays_of_text_and_of_objects():
    arrays = {"ids": np.array(["01", "2"]), "areas": np.array([1.5, 2], object), "file": tf.constant(b"a\0")}
    assert stored(feedline.serialize(arrays)) == {"ids": [b"01", b"2"], "areas": [1.5, 2], "file": [b"a\0"]}
