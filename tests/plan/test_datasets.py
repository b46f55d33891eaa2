"""Streams, mixes, splits and saved states."""

import json
import os
import shutil

import numpy as np
import pytest
import tensorflow as tf

import feedline
from support import assert_same_bytes, detection, numbered, rows, small, write_records


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    records = numbered(20)
    write_records(folder / "plain.rec", records)
    write_records(folder / "a.packed", records[:12], "GZIP")
    write_records(folder / "b.packed", records[12:], "ZLIB")
    write_records(folder / "other.rec", [detection(classes=[99])] * 3)
    return folder


@pytest.mark.slow
def test_compressed_files_need_no_flag_and_give_the_same_rows(folder):
    packed, plain = (rows(small(folder / name, "mode=eval", "batch_size=8")) for name in ("*.packed", "plain.rec"))
    assert_same_bytes(packed, plain)


@pytest.mark.slow
def test_a_stream_is_reshuffled_sharded_and_resumable(folder):
    pipe = small(folder / "*.packed", "data.stream_buffer_mb=0.05")
    unbroken = rows(pipe, 10)
    epochs = unbroken["record"].reshape(2, 20)
    assert (np.sort(epochs) == np.arange(20)).all() and (epochs[0] != epochs[1]).any()
    tf.random.set_seed(5)
    assert rows(pipe, 3, 7)["image"].tobytes() == unbroken["image"][28:].tobytes()
    assert rows(pipe.shard(1, 2), 5)["record"].tolist() == unbroken["record"][np.arange(40) % 8 >= 4].tolist()


def test_paths_go_through_gfile(folder):
    tf.io.gfile.copy(folder / "plain.rec", "ram://feedline/plain.rec", overwrite=True)
    for path in "ram://feedline/*.rec", f"file://{folder}/plain.rec":
        assert rows(small(path, "mode=eval"))["classes"][:, 0].tolist() == list(range(1, 21))


@pytest.mark.slow
def test_a_mix_draws_by_weight_and_resumes(folder):
    mix = [
        f"data.mix.main.files={folder}/plain.rec",
        "data.mix.main.weight=3",
        f"data.mix.rare.files={folder}/other.rec",
    ]
    pipe = small("null", *mix, "data.mix.rare.format={name:od_api,first_class:0}")
    records = rows(pipe, 20)["record"]
    assert (records.reshape(20, 4) >= 20).sum(1).tolist() == [1] * 20
    assert (np.sort(records[records < 20].reshape(3, 20)) == np.arange(20)).all()
    assert rows(pipe.resume(pipe.state(13)), 7)["record"].tolist() == records[52:].tolist()
    assert pipe.locate(21)[:2] == (f"{folder}/other.rec", 1)
    assert rows(small("null", *mix, "mode=eval"))["record"].tolist() == [*range(23), -1]


@pytest.mark.slow
def test_a_split_follows_the_record_not_its_place(folder, tmp_path):
    def ids(path, side):
        pipe = small(path, "mode=eval", f"data.split={side}", "data.validation_fraction=0.3")
        return set(rows(pipe)["classes"][:, 0]) - {0}

    train, validation = ids(folder / "plain.rec", "train"), ids(folder / "plain.rec", "validation")
    assert train | validation == set(range(1, 21)) and not train & validation and 2 <= len(validation) <= 10
    grown = write_records(tmp_path / "grown.rec", numbered(30)[::-1])
    assert ids(grown, "validation") & set(range(1, 21)) == validation


@pytest.mark.slow
def test_a_state_resumes_under_another_batch_size_and_shards_and_path(folder, tmp_path):
    pipe = small(folder / "plain.rec")
    state = json.loads(json.dumps(pipe.state(3)))
    moved = shutil.copy(folder / "plain.rec", tmp_path / "moved.rec")
    resumed = small(moved, "batch_size=3", "shard.count=2", "shard.index=1", "threads=1").resume(state)
    assert rows(resumed, 2)["image"].tobytes() == rows(pipe, 6)["image"][[15, 16, 17, 21, 22, 23]].tobytes()
    with pytest.raises(feedline.ConfigError, match=r"augment\.flip\.p was at its default and is 0\.2"):
        small(moved, "augment.flip.p=0.2").resume(state)
    write_records(moved, numbered(20)[::-1])
    with pytest.raises(feedline.ConfigError, match=r"data\.files was 20 records"):
        small(moved).resume(state)
    with pytest.raises(feedline.DataError, match="newer Feedline"):
        pipe.resume({**state, "version": 99})


def test_a_changed_file_is_indexed_again_and_nothing_is_written_beside_it(tmp_path):
    path = write_records(tmp_path / "a.rec", numbered(3))
    assert small(path).rows == 3
    write_records(path, numbered(5))
    assert small(path).rows == 5
    assert os.listdir(tmp_path) == ["a.rec"]


def test_an_unwritable_cache_is_done_without(folder, monkeypatch):
    monkeypatch.setenv("FEEDLINE_CACHE", str(folder / "plain.rec"))
    assert small(folder / "other.rec").rows == 3


@pytest.mark.slow
def test_the_decoded_cache_changes_no_result_and_keeps_its_budget(folder, monkeypatch):
    from feedline.render.decode import cache

    monkeypatch.setattr(cache, "DECODED", kept := cache.DecodedImages())
    expected = rows(small(folder / "plain.rec"), 10)["image"]
    budget = 5.5 * 60 * 90 * 3
    assert (
        rows(small(folder / "plain.rec", f"pixels.cache_gb={budget / 2**30}"), 10)["image"].tobytes()
        == expected.tobytes()
    )
    assert kept.bytes == 5 * 60 * 90 * 3
