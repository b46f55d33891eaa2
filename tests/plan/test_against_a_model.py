"""The engine against a short NumPy model of which record stands at each position."""

import hashlib

import numpy as np
import pytest
import tensorflow as tf

import feedline
from support import rows, write_records

SOURCES = ["plain", "stream", "gzip", "gzip copy", "remote", "python"]
FRACTION = 0.4


def scramble(values):
    for multiplier in 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB:
        values = (values ^ (values >> 31)) * np.int64(multiplier - 2**64)
    return values


def shuffled(size, seed, epoch, dataset):
    """Forty rounds of swap-or-not."""
    base = int.from_bytes(hashlib.sha256(repr((seed, "order")).encode()).digest()[:8], "little") >> 2
    secret, places = scramble(scramble(np.array([base + epoch])) + dataset), np.arange(size)
    for turn in range(40):
        partners = (scramble(secret + turn) % size - places) % size
        places = np.where(scramble(scramble(secret + turn) + np.maximum(places, partners)) < 0, partners, places)
    return places


def training_order(datasets, weights, seed, count):
    """Each dataset runs through its own epochs, and takes its turns evenly spaced."""
    turns = sorted(((n + 0.5) / weight, dataset) for dataset, weight in enumerate(weights) for n in range(count))
    runs = [
        iter(np.concatenate([numbers[shuffled(len(numbers), seed, epoch, dataset)] for epoch in range(count)]))
        for dataset, numbers in enumerate(datasets)
    ]
    return np.array([next(runs[dataset]) for _, dataset in turns[:count]])


def side_of(numbers, split):
    held_out = tf.strings.to_hash_bucket_fast([f"id{n}" for n in numbers], 10**6).numpy() < FRACTION * 10**6
    return numbers if split == "all" else numbers[held_out == (split == "validation")]


def stored(folder, source, name, records):
    compression = "GZIP" if "gzip" in source else None
    root = f"ram://{folder.name}" if source == "remote" else folder
    parts = records[: len(records) // 3], records[len(records) // 3 :]
    return [write_records(f"{root}/{name}-{n}.tfrecord", part, compression) for n, part in enumerate(parts)]


@pytest.mark.parametrize("case", [*range(3), *(pytest.param(n, marks=pytest.mark.slow) for n in range(3, 9))])
def test_each_position_holds_the_models_record(tmp_path, case):
    random = np.random.default_rng(case)
    source, split = SOURCES[case % len(SOURCES)], str(random.choice(["all", "train", "validation"]))
    streams, training = source in ("stream", "gzip"), bool(random.random() < 0.7)
    seed, size, shards = (int(random.integers(1, end)) for end in (99, 6, 4))
    weights = [3, 1] if source not in ("stream", "gzip", "python") and random.random() < 0.6 else [1]
    ends = np.cumsum([0, *random.integers(14, 24, len(weights))])
    datasets = [np.arange(*ends[n : n + 2]) for n in range(len(weights))]
    bad = random.choice(ends[-1], random.integers(3), replace=False)
    records = [[{"id": f"id{n}", "number": [n, n] if n in bad else n} for n in map(int, each)] for each in datasets]

    data = {"split": split, "validation_fraction": FRACTION, "stream_buffer_mb": 0.001}
    data["read"] = {"stream": "stream", "gzip copy": "random"}.get(source, "auto")
    if len(weights) > 1:
        entries = zip("ab", records, weights, strict=True)
        data["mix"] = {name: {"files": stored(tmp_path, source, name, each), "weight": w} for name, each, w in entries}
    elif source != "python":
        data["files"] = stored(tmp_path, source, "a", records[0])
    format = {"name": "example", "id_key": "id", "fields": {"number": {"type": "int64"}}}
    config = {"data": data, "format": format, "seed": seed, "on_bad_record": "skip"}
    config |= {"mode": "train" if training else "eval", "batch_size": size, "shard": {"count": shards}}
    pipe = feedline.Pipeline(config, source=records[0] if source == "python" else None)

    chosen = [side_of(numbers, split) for numbers in datasets]
    total, batch = sum(map(len, chosen)), size * shards
    steps = -(-(2 * total if training else total) // batch)
    by_shard = [rows(pipe.shard(index, shards), steps + (not training)) for index in range(shards)]
    found = {
        name: np.stack([each[name].reshape(steps, size) for each in by_shard], 1).ravel()
        for name in ("record", "number", "count_skipped")
    }
    record, skipped = found["record"], found["count_skipped"] == 1
    if not training:
        expected = np.pad(np.concatenate(chosen), (0, steps * batch - total), constant_values=-1)
        assert record.tolist() == np.where(np.isin(expected, bad), -1, expected).tolist()
        assert skipped.tolist() == np.isin(expected, bad).tolist()
    elif streams:  # whose buffer is TensorFlow's own
        for epoch in np.s_[:total], np.s_[total : 2 * total]:
            assert sorted(record[epoch][~skipped[epoch]]) == sorted(set(chosen[0]) - set(bad))
    else:
        expected = training_order(chosen, weights, seed, steps * batch)
        assert skipped.tolist() == np.isin(expected, bad).tolist()
        assert record[~skipped].tolist() == expected[~skipped].tolist()
    assert not training or set(record) <= set(np.concatenate(chosen)) - set(bad)
    assert found["number"].tolist() == np.maximum(record, 0).tolist()

    saved = int(random.integers(steps))
    resumed = rows(pipe.shard(0, 1, batch).resume(pipe.state(saved)), steps - saved)["record"]
    kept = ~skipped[saved * batch :] | (not streams)  # in a stream, a substitute comes from its shard's batch
    assert resumed[kept].tolist() == record[saved * batch :][kept].tolist()
