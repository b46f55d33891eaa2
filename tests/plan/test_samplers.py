"""The built-in samplers, against their formulas in NumPy."""

import json
from dataclasses import dataclass

import numpy as np
import pytest

import feedline
from feedline.engine.plan.epoch import Visits
from feedline.engine.plan.order import Order
from feedline.pipeline import plan_of
from support import detection, rows, small, write_records

CLASSES = np.repeat([0, 1, 2, 5], [16, 8, 4, 2])
WEIGHTS = np.arange(30) % 4 + 0.5
COUNTS = np.bincount(CLASSES)[CLASSES]
FIELDS = {"classes": {"kind": "classes"}, "weight": {}}
EPOCHS = 200


def pipeline(sampler, weights=WEIGHTS, **keys):
    config = {"format": {"name": "example", "fields": FIELDS}, "sampler": sampler, "batch_size": 6, **keys}
    return feedline.Pipeline(config, source={"classes": CLASSES, "weight": weights})


def order(pipe, steps):
    """[steps, batch]: the rows, without making them."""
    return np.array([keys["row"] for keys in Order(plan_of(pipe)).steps(0, 0).take(steps).as_numpy_iterator()])


def visits(pipe, count=30):
    """[epochs, rows]."""
    taken = order(pipe, -(-EPOCHS * pipe.rows // pipe.settings.batch_size)).ravel()[: EPOCHS * pipe.rows]
    return np.array([np.bincount(epoch, minlength=count) for epoch in taken.reshape(EPOCHS, -1)])


EXPECTED = {
    "shuffle": ({}, np.ones(30)),
    "balanced": ({}, 30 / 4 / COUNTS),
    "balanced by roots": ({"power": 0.5}, 30 * COUNTS**-0.5 / np.sum(COUNTS**-0.5)),
    "repeat_factor": ({"threshold": 0.5}, np.maximum(1, np.sqrt(0.5 / (COUNTS / 30)))),
    "weighted": ({}, 30 * WEIGHTS / WEIGHTS.sum()),
}


@pytest.mark.parametrize("name", EXPECTED)
def test_each_epoch_rounds_the_expected_visits_up_or_down(name):
    options, expected = EXPECTED[name]
    found = visits(pipe := pipeline({"name": name.split()[0], **options}))
    assert pipe.rows == round(expected.sum())
    assert (found >= np.floor(expected + 1e-6)).all() and (found <= np.ceil(expected - 1e-6)).all()
    np.testing.assert_allclose(found.mean(0), expected, atol=0.15)


def test_sequential_and_repeated():
    assert order(pipeline({"name": "sequential"}), 10).ravel().tolist() == [*range(30)] * 2
    for epoch in (found := order(pipeline({"name": "repeated"}), 10).reshape(2, 30)):
        assert not np.ptp(epoch[:24].reshape(3, 8), axis=0).any() and len(set(epoch)) == 8 + 6
    assert set(found[0].ravel()) != set(found[1].ravel())


def test_classes_per_batch():
    batches = order(pipe := pipeline({"name": "classes_per_batch", "classes": 2}, batch_size=8), 800).reshape(-1, 2, 4)
    assert pipe.rows == 32 and not np.ptp(CLASSES[batches], axis=2).any() and np.ptp(CLASSES[batches], axis=1).all()
    assert all(len(set(own)) == min(4, COUNTS[own[0]]) for own in batches.reshape(-1, 4))
    np.testing.assert_allclose(np.bincount(batches.ravel()), batches.size / 4 / COUNTS, rtol=0.3)


@pytest.mark.parametrize(
    "name", sorted(set(EXPECTED) - {"balanced by roots"} | {"sequential", "repeated", "classes_per_batch"})
)
def test_the_same_rows_on_three_shards_and_after_a_resume(name):
    options = {"repeat_factor": {"threshold": 0.5}, "classes_per_batch": {"classes": 2}}.get(name, {})
    whole = order(pipe := pipeline({"name": name, **options}), 14)
    np.testing.assert_array_equal(np.hstack([order(pipe.shard(index, 3, 2), 14) for index in range(3)]), whole)
    resumed = pipe.shard(1, 3, 2).resume(json.loads(json.dumps(pipe.state(9))))
    assert rows(resumed, 5)["record"].tolist() == whole[9:, 2:4].ravel().tolist()


def test_lvis_rule_on_real_annotations(samples):
    path = samples / "coco_tiny/annotations/instances_train2017.json"
    content = json.loads(path.read_text())
    own = [{a["category_id"] for a in content["annotations"] if a["image_id"] == i["id"]} for i in content["images"]]
    expected = np.array(
        [max([1, *(np.sqrt(0.07 * len(own) / sum(c in o for o in own)) for c in each)]) for each in own]
    )
    pipe = small(path, "sampler=repeat_factor", "sampler.threshold=0.07")
    assert pipe.rows == 67 == round(expected.sum())
    np.testing.assert_allclose(visits(pipe, len(own)).mean(0), expected, atol=0.15)


def test_a_row_that_comes_twice_has_other_draws_and_example_shows_its_first(tmp_path):
    pipe = small(write_records(tmp_path / "a.tfrecord", [detection()] * 32), "sampler=repeated", "sampler.times=4")
    found = {name: values[::8] for name, values in rows(pipe, 8).items()}
    assert len(set(found["record"])) == 1 and len({boxes.tobytes() for boxes in found["boxes"]}) == 4
    np.testing.assert_allclose(pipe.example(found["record"][0])["boxes"], found["boxes"][0], atol=1e-3)


def test_each_dataset_of_a_mix_is_sampled_by_itself(tmp_path):
    stored = {"a": [0, 0, 0, 1], "b": [2, 3, 3, 3, 3, 3]}
    mix = {
        k: {"files": write_records(tmp_path / f"{k}.tfrecord", [{"classes": id} for id in ids])}
        for k, ids in stored.items()
    }
    format = {"name": "example", "fields": {"classes": {"kind": "classes"}}}
    pipe = feedline.Pipeline(
        {"data": {"mix": mix}, "format": format, "sampler": {"name": "balanced"}, "batch_size": 24}
    )
    assert np.bincount(rows(pipe, 2)["classes"]).tolist() == [12] * 4


def test_a_table_takes_eight_bytes_for_each_row():
    assert Visits.of(np.full(1000, 1.5), 2000).ends.nbytes == 8000


def test_refusals(own_registry):
    @feedline.register
    @dataclass(frozen=True)
    class Beyond(feedline.Sampler):
        def rows_at(self, places, epoch):
            return places + 1

    for sampler, keys, message in [
        ({"name": "weighted"}, {"weights": 1.0 * (CLASSES != 2)}, "sampler.field: is 0 in every row of the class 2"),
        ({"name": "weighted"}, {"weights": -WEIGHTS}, "record 0.*no weight"),
        ({"name": "classes_per_batch", "classes": 5}, {}, "only 4 classes"),
        ({"name": "classes_per_batch", "classes": 4}, {}, "must divide the 6 rows"),
        ({"name": "balanced"}, {"data": {"read": "stream"}}, "random access"),
        ({"name": "beyond"}, {}, "from 0 to 29"),
    ]:
        with pytest.raises(feedline.Error, match=message):
            pipeline(sampler, **keys)
    with pytest.raises(feedline.ConfigError, match=r"sampler\.name was balanced"):
        pipeline(None).resume(pipeline({"name": "balanced"}).state(1))
    assert pipeline({"name": "repeat_factor", "threshold": 1}, mode="eval").rows == 30
