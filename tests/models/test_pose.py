import json

import numpy as np
import pytest

import feedline
from feedline_plugins.models.pose import Pose
from support import rows


@pytest.mark.slow
@pytest.mark.parametrize(
    ("experiment", "options"),
    [
        ("hourglass", ["format.side=32", "target.heatmaps.size=32"]),
        ("mars_train", ["image_size=[48,48]", "target.heatmaps.size=48"]),
        ("coco_pose", ["image_size=[64,48]"]),
    ],
)
def test_it_learns(command, tmp_path, experiment, options):
    run = ["batch_size=8", "data.demo_records=64", "train.epochs=8", f"hydra.run.dir={tmp_path}"]
    status, printed = command("train", f"experiment={experiment}", *options, *run)
    assert status == 0, printed
    losses = json.loads((tmp_path / "metrics.json").read_text())["loss"]
    assert losses[-1] < losses[0] / 2


@pytest.mark.slow
def test_predictions_suit_each_decoder_and_fillers_cost_nothing():
    options = ["mode=eval", "image_size=[32,24]", "data.demo_records=2", "target.simcc={}", "target.coordinates={}"]
    pipe = feedline.load("coco_pose", [*options, "batch_size=5"])
    features, labels = next(iter(pipe.dataset()))
    predictions = Pose().build(pipe)({"image": features["image"]})
    for key in ("heatmaps", "simcc", "coordinates"):
        assert pipe.targets[key].decode(predictions)["keypoints"].shape == (5, 17, 2)
    np.testing.assert_array_equal(np.sign(Pose().loss(labels, predictions)), features["record"] >= 0)


@pytest.mark.slow
def test_real_persons(command, samples, tmp_path):
    annotations = samples / "coco_tiny/annotations/person_keypoints_train2017.json"
    assert command("convert", "coco", annotations, tmp_path / "out")[0] == 0
    options = [f"data.files={tmp_path}/out/*.tfrecord", "mode=eval", "keep_strings=true"]
    pipe = feedline.load("coco_pose", options)
    batch = rows(pipe)
    found = pipe.targets["heatmaps"].to_source(batch, batch["transform"])["keypoints"]
    persons = [person for person in json.loads(annotations.read_text())["annotations"] if person["num_keypoints"]]
    assert pipe.rows == len(persons) == 57
    for row in range(57):
        shown, image = batch["keypoints_weights"][row] > 0, int(batch["source_id"][row])
        stored = [
            np.reshape(person["keypoints"], (17, 3))[shown, :2] for person in persons if person["image_id"] == image
        ]
        assert min(np.abs(found[row, shown] - points).max() for points in stored) < 0.1
