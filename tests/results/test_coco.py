"""COCO AP, against pycocotools on the original annotation files."""

import contextlib
import io
import json
from dataclasses import dataclass

import numpy as np
import pytest
import tensorflow as tf
from pycocotools import mask as rle
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import feedline
from support import detection, small, write_records

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")

FIGURES = ["AP", "AP50", "AP75", "AP_small", "AP_medium", "AP_large", "AR1", "AR10", "AR100"]


def reference(path, results, kind):
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(str(path))
        judge = COCOeval(truth, truth.loadRes(results), kind)
        judge.evaluate()
        judge.accumulate()
        judge.summarize()
    return judge.stats


def image_ids(pipe, features):
    return [int(pipe.locate(record).source_id) if record >= 0 else None for record in features["record"].numpy()]


def on_canvas(points, transform):
    return points @ transform[:2, :2].T + transform[:2, 2]


@pytest.fixture(scope="module")
def instances(samples):
    return samples / "coco_tiny/annotations/instances_train2017.json"


@pytest.mark.slow
def test_boxes_score_as_the_original_file_does(instances):
    # 50 rows leave fillers in the last batch, and no padded row may clip the truth.
    pipe = feedline.load("detection", [f"data.files={instances}", "mode=eval", "image_size=[48,64]", "batch_size=16"])
    assert pipe.score(lambda features, labels: labels, {"coco": {}})["AP"] == pytest.approx(1)

    file, random, results = json.loads(instances.read_text()), np.random.default_rng(0), []
    sizes = {image["id"]: np.array([image["width"], image["height"]] * 2) for image in file["images"]}
    assert any(each["iscrowd"] for each in file["annotations"])
    for each in file["annotations"] * 2:
        x, y, width, height = each["bbox"]
        box = np.array([x, y, x + width, y + height]) + random.normal(0, 0.08, 4) * [width, height, width, height]
        left, top, right, bottom = box.clip(0, sizes[each["image_id"]])
        found = {"bbox": [left, top, right - left, bottom - top], "score": random.random()}
        results.append(
            found | {"image_id": each["image_id"], "category_id": each["category_id"] if random.random() < 0.8 else 1}
        )

    def predict(features, labels):
        boxes, classes, scores = np.zeros((16, 99, 4)), np.zeros((16, 99), int), np.ones((16, 99))
        counts = np.zeros(16, int)
        for row, image in enumerate(image_ids(pipe, features)):
            for n, each in enumerate(each for each in results if each["image_id"] == image):
                corners = np.reshape(each["bbox"], (2, 2)).cumsum(0)
                boxes[row, n] = on_canvas(corners, features["transform"][row].numpy()).ravel()
                classes[row, n], scores[row, n], counts[row] = each["category_id"], each["score"], n + 1
        return {"boxes": boxes, "classes": classes, "scores": scores, "num_instances": counts}

    figures = pipe.score(predict, {"coco": {}})
    assert 0.2 < figures["AP"] < 0.7
    np.testing.assert_allclose(
        [figures[name] for name in FIGURES], reference(instances, results, "bbox")[:9], atol=1e-3
    )


@pytest.mark.slow
def test_masks_score_as_the_original_file_does(instances):
    # No photo is larger than the canvas, so a mask loses nothing on its way there and back.
    overrides = [
        "mode=eval",
        "augment=null",
        "augment.keep_aspect={min_size:1,shrink:false}",
        "target=null",
        "batch_size=4",
    ]
    pipe = feedline.load("instance_masks", [f"data.files={instances}", *overrides, "padding.max_instances=40"])
    assert pipe.score(lambda features, labels: labels, {"coco": {"kinds": ["masks"]}})["mask_AP"] == pytest.approx(1)

    random, results = np.random.default_rng(0), []
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(str(instances))

    def predict(features, labels):
        found = {"masks": np.zeros((4, 40, 640, 640), np.uint8), "scores": random.random((4, 40), np.float32)}
        for row, image in enumerate(image_ids(pipe, features)):
            for n, each in enumerate(truth.imgToAnns[image]):
                mask = np.roll(truth.annToMask(each), random.integers(-3, 4, 2), (0, 1))
                found["masks"][row, n, : mask.shape[0], : mask.shape[1]] = mask
                shape = {"segmentation": rle.encode(np.asfortranarray(mask)), "score": found["scores"][row, n]}
                results.append(shape | {"image_id": image, "category_id": each["category_id"]})
        return found | {name: labels[name] for name in ("classes", "num_instances")}

    figures = pipe.score(predict, {"coco": {}})
    assert 0.2 < figures["mask_AP"] < 0.8
    wanted = reference(instances, results, "segm")[:9]
    np.testing.assert_allclose([figures[f"mask_{name}"] for name in FIGURES], wanted, atol=1e-3)


@pytest.mark.slow
def test_keypoints_score_as_the_original_file_does(samples):
    path = samples / "coco_tiny/annotations/person_keypoints_train2017.json"
    # Each row is mirrored, so left and right must be swapped back.
    overrides = ["mode=eval", "image_size=[32,24]", "target=null", "augment.flip.p=1"]
    pipe = feedline.load("coco_pose", [f"data.files={path}", *overrides])
    assert pipe.score(lambda features, labels: labels, {"coco": {}})["keypoint_AP"] == pytest.approx(1)

    random, results = np.random.default_rng(0), []

    def predict(features, labels):
        points = labels["keypoints"].numpy() + random.normal(0, 0.8, labels["keypoints"].shape)
        scores = random.random(points.shape[:2])
        source = feedline.points_to_source(points, features["transform"], pipe.fields["keypoints"].pairs)
        for row, image in enumerate(image_ids(pipe, features)):
            if image is not None:
                flat = np.column_stack([source[row], np.ones(17)]).ravel().tolist()
                results.append({"image_id": image, "category_id": 1, "keypoints": flat, "score": scores[row].mean()})
        return {"keypoints": points, "scores": scores}

    figures = pipe.score(predict, {"coco": {}})
    assert 0.2 < figures["keypoint_AP"] < 0.9
    np.testing.assert_allclose(list(figures.values()), reference(path, results, "keypoints")[:6], atol=1e-3)


@pytest.mark.slow
def test_skipped_records_are_left_out_and_clipped_objects_are_missed(tmp_path):
    boxes = [(9 + 15 * n, 6, 20 + 15 * n, 30) for n in range(4)]
    records = [detection(boxes, [2] * 4), {**detection(), "image/encoded": b"no image"}, detection([])]
    steps = ["mode=eval", "on_bad_record=skip", "augment.remap_classes={mapping:{2:7}}"]
    pipe = small(write_records(tmp_path / "a", records), *steps)
    assert pipe.score(lambda features, labels: labels, {"coco": {}})["AR100"] == pytest.approx(3 / 4)

    nothing = pipe.score(lambda _, labels: labels | {"num_instances": np.zeros(4, int)}, {"mine": {"name": "coco"}})
    assert nothing["mine_AP"] == 0
    with pytest.raises(feedline.ConfigError, match=r"metrics.coco: needs the prediction 'boxes'.*only: cells"):
        pipe.score(lambda features, labels: {"cells": labels["boxes"]}, {"coco": {}})
    with pytest.raises(feedline.ConfigError, match=r"format.load=\[masks\]"):
        pipe.score(lambda features, labels: labels, {"coco": {"kinds": ["masks"]}})


@pytest.fixture(scope="module")
def two_objects(tmp_path_factory):
    """The canvas is the picture. The second box has the wrong class, and the false one has the lowest score."""
    record = detection([[10, 10, 40, 40], [50, 20, 80, 50]], [1, 2])
    files = write_records(tmp_path_factory.mktemp("two") / "a", [record])
    boxes = np.float32([[[0, 50, 9, 59], [10, 10, 40, 40], [50, 20, 80, 50]]])
    outputs = {"boxes": boxes, "classes": np.int32([[1, 1, 1]]), "scores": np.float32([[0.1, 0.9, 0.8]])}
    return files, small(files, "mode=eval", "batch_size=1", "image_size=[60,90]"), outputs


@pytest.mark.parametrize(("right", "wrong"), [("classes", "labels"), ("scores", "score"), ("scores", "p")])
def test_a_misnamed_prediction_is_named(two_objects, right, wrong):
    _, pipe, outputs = two_objects
    renamed = {wrong if name == right else name: value for name, value in outputs.items()}
    with pytest.raises(feedline.ConfigError, match=rf"metrics\.coco: needs the prediction '{right}'.*'{wrong}'"):
        pipe.score(lambda *_: renamed, {"coco": {}})


def test_classes_are_left_out_only_on_request(two_objects):
    _, pipe, outputs = two_objects
    figures = pipe.score(lambda *_: outputs, {"coco": {}, "any": {"name": "coco", "classes": False}})
    assert (figures["AP"], figures["any_AP"]) == pytest.approx((0.5, 1))
    bare = {"boxes": outputs["boxes"], "scores": outputs["scores"]}
    assert pipe.score(lambda *_: bare, {"coco": {"classes": False}})["AP"] == pytest.approx(1)
    with pytest.raises(feedline.ConfigError, match="`classes: false`"):
        pipe.score(lambda *_: bare, {"coco": {}})


def test_boxes_from_0_to_1_are_refused_but_an_untrained_networks_are_scored(two_objects):
    _, pipe, outputs = two_objects
    shares = outputs["boxes"] / [90, 60, 90, 60]
    with pytest.raises(feedline.ConfigError, match="predicts 'boxes' from 0 to 1"):
        pipe.score(lambda *_: outputs | {"boxes": shares}, {"coco": {}})
    assert pipe.score(lambda *_: outputs | {"boxes": shares - 0.5}, {"coco": {}})["AP"] == 0


def test_the_tiles_of_a_third_partys_step_are_merged(two_objects, own_registry):
    @feedline.register
    @dataclass(frozen=True)
    class Halves(feedline.Augmentation):
        def __call__(self, example, rng):
            return example.warp([[1, 0, -30 * tf.cast(example.row.part, tf.float32)], [0, 1, 0]], (60, 60))

        def rows(self, example):
            return tf.constant(2)

    pipe = small(two_objects[0], "mode=eval", "augment=null", "augment.halves={}")
    assert pipe.score(lambda features, labels: labels, {"coco": {}})["AP"] == pytest.approx(1)


def test_more_objects_than_the_limit_are_told_of_and_can_be_scored(tmp_path, caplog):
    boxes = [[n % 15 * 6, n // 15 * 6, n % 15 * 6 + 5, n // 15 * 6 + 5] for n in range(150)]
    path = write_records(tmp_path / "a.tfrecord", [detection(boxes, [1] * 150)])
    pipe = feedline.load("detection", [f"data.files={path}", "mode=eval", "batch_size=1", "image_size=[60,90]"])
    assert pipe.score(lambda features, labels: labels, {"coco": {}})["AP"] == pytest.approx(67 / 101)
    assert "150 objects of one class" in caplog.text
    figures = pipe.score(lambda features, labels: labels, {"coco": {"max_detections": 300}})
    assert (figures["AP"], figures["AR300"], figures["AR10"]) == pytest.approx((1, 1, 10 / 150))
