"""What a saved state compares, and what belongs to a shard."""

import pytest

import feedline
from support import NUMBER_FORMAT, write_records


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return write_records(tmp_path_factory.mktemp("state") / "a.tfrecord", [{"number": n} for n in range(8)])


def numbers(files, data=(), **settings):
    config = {"data": {"files": files, **dict(data)}, "format": NUMBER_FORMAT, "batch_size": 2}
    return feedline.Pipeline(config | settings)


def test_a_file_with_the_name_of_a_setting_is_no_part_of_the_state(files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pipe = numbers(files)
    state = pipe.state(1)
    for name in "train", "random", "int64":
        (tmp_path / name).write_text("")
    assert pipe.state(1) == state
    old = {**state["fingerprint"], "mode": "a file with checksum e3b0c44298fc1c14"}  # as version 1 wrote it there
    del old["data.repair_boxes"]
    assert pipe.resume({**state, "version": 1, "fingerprint": old}).position(1) == 2


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"data": {"repair_boxes": True}}, "data.repair_boxes was False and is True"),
        ({"target": {"same": {}}}, "target.same"),
    ],
)
def test_a_change_to_what_rows_hold_is_refused_by_name(files, own_registry, change, named):
    feedline.register(type("Same", (feedline.Target,), {}))
    with pytest.raises(feedline.ConfigError, match=named):
        numbers(files, **change).resume(numbers(files).state(1))


def test_a_shard_stays_one_in_the_other_mode(files):
    batches = numbers(files).shard(1, 2).input_fn("eval").as_numpy_iterator()
    assert [labels["number"].tolist() for _, labels in batches] == [[2, 3], [6, 7]]
