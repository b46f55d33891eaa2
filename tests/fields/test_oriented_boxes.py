"""Oriented boxes, against OpenCV's rotated rectangles and against painted pixels."""

import cv2
import numpy as np
import pytest

import feedline
from feedline_plugins.fields.oriented_boxes import BoxesAround, OrientedBoxes
from feedline_plugins.metrics.oriented_ap import OrientedAp, oriented_iou
from feedline_plugins.oriented import around_corners
from importer_support import PHOTO, coco, tree
from support import changed, detection, example, rows, write_records

AS_STORED = ["mode=eval", "data.split=all", "augment=null", "target=null", "padding=fit", "batch_size=1"]


def outline(box):
    return cv2.boxPoints((box[:2].tolist(), box[2:4].tolist(), float(np.degrees(box[4]))))


def scene(*boxes):
    """Each box is painted into one channel."""
    boxes, pixels = np.float32(boxes).reshape(-1, 5), np.zeros((3, 90, 140), np.uint8)
    y, x = np.mgrid[:90, :140] + 0.5
    for channel, (left, top, width, height, angle) in zip(pixels, boxes, strict=False):
        along = (x - left + 1j * (y - top)) * np.exp(-1j * angle)
        channel[(abs(along.real) < width / 2) & (abs(along.imag) < height / 2)] = 255
    upright = np.float32([np.r_[outline(box).min(0), outline(box).max(0)] for box in boxes]).reshape(-1, 4)
    return example(
        image=feedline.Image(pixels.transpose(1, 2, 0)),
        boxes=BoxesAround(upright),
        oriented_boxes=OrientedBoxes(boxes),
        number=feedline.Field(np.arange(len(boxes)), ("instances",)),
    )


def test_a_flip_and_a_turn_change_the_angle_alone():
    start = scene([50, 40, 40, 10, 0.3])
    np.testing.assert_allclose(
        changed(start, {"flip": {"p": 1}})["oriented_boxes"], [[90, 40, 40, 10, -0.3]], atol=1e-3
    )
    turned = changed(start, {"rotate": {"degrees": [30, 30]}})["oriented_boxes"]
    np.testing.assert_allclose(turned[0, 2:], [40, 10, 0.3 - np.pi / 6], atol=1e-3)


@pytest.mark.parametrize(
    "steps",
    [
        {"rotate": {"degrees": 180}, "random_crop": {"size": [50, 70]}},
        {"random_crop": {"size": [60, 80]}, "affine": {"degrees": 40, "shear_x": 0.3}, "flip": {}},
        {"resize": {"size": [120, 100]}, "perspective": {}},
        {"lens": {"amount": [0.25, 0.25]}, "elastic": {}},
    ],
)
def test_boxes_are_tight_around_what_is_left_of_their_paint(steps):
    for seed in range(3):
        made = changed(scene([40, 40, 50, 20, 0.5], [100, 50, 24, 44, -1.1]), steps, seed).settle()
        for number, box, upright in zip(*(made[name].numpy() for name in ("number", "oriented_boxes", "boxes"))):  # noqa: B905
            y, x = np.argwhere(made["image"].numpy()[..., number] > 127).T + 0.5
            if len(x) > 20:
                along = (x - box[0] + 1j * (y - box[1])) * np.exp(-1j * box[4])
                reach = [-along.real.min(), -along.imag.min(), along.real.max(), along.imag.max()]
                room = np.tile(box[2:4] / 2, 2) - reach
                assert room.min() > -1 and np.median(room) < 1 and room.max() < 4  # a sharp tip paints no pixel
                if "lens" not in steps:
                    np.testing.assert_allclose([x.min(), y.min(), x.max(), y.max()], upright, atol=4)


def test_the_box_around_any_corners_is_the_smallest():
    random = np.random.default_rng(0)
    corners = np.float32([outline(np.r_[50, 50, 60, 30, angle]) for angle in random.uniform(-4, 4, 20)])
    corners += random.uniform(-4, 4, corners.shape).astype(np.float32)
    areas = [np.prod(cv2.minAreaRect(each)[1]) for each in corners]
    np.testing.assert_allclose(around_corners(corners)[:, 2:4].numpy().prod(1), areas, 1e-4)


def test_filters_and_crops_judge_the_box_itself():
    field = "oriented_boxes"
    # The upright boxes around all three are large. The last has just its left quarter on the cut canvas.
    start = scene([30, 30, 50, 3, 0.8], [50, 60, 30, 20, 0.8], [110, 20, 40, 10, 0])
    cut = start.warp(np.eye(3), (90, 100))
    for options, kept in ({"min_side": 4}, [1, 2]), ({"min_area": 200}, [1]), ({"min_visible": 0.3}, [0, 1]):
        assert changed(cut, {"filter_boxes": {"field": field, **options}})["number"].numpy().tolist() == kept
    for seed in range(3):
        made = changed(start, {"iou_crop": {"field": field, "keep": 1.0}}, seed).settle()
        np.testing.assert_allclose(
            made["oriented_boxes"][:, 2:], start["oriented_boxes"].numpy()[made["number"], 2:], atol=1e-2
        )
    assert start.warp(np.eye(3), (10, 8)).settle()["oriented_boxes"].shape == (0, 5)
    assert changed(scene(), {"flip": {"p": 1}, "filter_boxes": {"field": field}})["oriented_boxes"].shape == (0, 5)


def test_ultralytics_lines(samples):
    root = samples / "datumaro/yolo/yolov8_oriented_boxes"
    pipe = feedline.load("oriented_detection", [f"data.files={root}", *AS_STORED])
    made, lines = pipe.example(0), np.loadtxt(root / "labels/train/1.txt", np.float32)
    assert made["classes"].numpy()[:2].tolist() == [3, 5]
    for box, corners in zip(made["oriented_boxes"].numpy(), lines[:, 1:].reshape(-1, 4, 2), strict=False):
        wanted = corners * cv2.imread(str(root / "images/train/1.jpg")).shape[1::-1]
        assert np.linalg.norm(outline(box)[:, None] - wanted, axis=2).min(0).max() < 0.01


@pytest.mark.slow
def test_cvat_rotation_and_records_without_corners(tmp_path):
    labels = coco({"bbox": [80, 40, 40, 20], "attributes": {"rotation": 30}}, {"bbox": [10, 20, 30, 40]})
    tree(tmp_path, {"a.jpg": PHOTO, "labels.json": labels})
    found = rows(
        feedline.load(
            "oriented_detection", [f"data.files={tmp_path}/labels.json", *AS_STORED, "augment.resize={size:[100,200]}"]
        )
    )
    np.testing.assert_allclose(
        found["oriented_boxes"][0, :2], [[100, 50, 40, 20, np.pi / 6], [25, 40, 30, 40, 0]], atol=1e-3
    )
    corners = {"image/object/corners/x": [0.1] * 3, "image/object/corners/y": [0.1] * 3}
    files = write_records(tmp_path / "a.tfrecord", [detection(), detection(**corners)])
    pipe = feedline.load("oriented_detection", [f"data.files={files}", *AS_STORED[:4], "augment.resize={size:[60,90]}"])
    np.testing.assert_allclose(pipe.example(0)["oriented_boxes"][0], [27, 18, 36, 24, 0], atol=1e-3)
    with pytest.raises(feedline.RecordError, match="3 corners for 1 objects"):
        pipe.example(1)


def test_iou_of_a_square_and_the_same_turned_by_45_degrees():
    square = np.float32([[5, 5, 4, 4, 0]])
    others = np.float32([[5, 5, 4, 4, np.pi / 4], [5, 5, 4, 4, np.pi / 2], [7, 5, 4, 4, 0], [50, 5, 4, 4, 0]])
    np.testing.assert_allclose(oriented_iou(square, others, True), [[0.5**0.5, 1, 1 / 3, 0]], atol=1e-5)


def test_the_score_is_cocos_when_all_is_turned_alike():
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    random, metric, kept, objects = np.random.default_rng(0), OrientedAp(), [], ([], [])
    for image in range(6):
        true = random.uniform([0, 0, 20, 20], [90, 90, 60, 60], (image, 4))
        found = np.r_[true, true, random.uniform(20, 60, (2, 4))] + random.normal(0, 2, (2 * image + 2, 4))
        classes, scores = np.resize(random.integers(1, 3, max(image, 1)), len(found)), random.random(len(found))
        sides = []
        for boxes, listed in zip((found, true), objects, strict=True):
            centers = (boxes[:, :2] + boxes[:, 2:] / 2) @ [1, 1j] * np.exp(0.7j)
            turned = np.c_[centers.real, centers.imag, boxes[:, 2:], np.full(len(boxes), 0.7)]
            sides.append({"oriented_boxes": turned, "classes": classes[: len(boxes)], "scores": scores})
            for box, id, score in zip(boxes, classes, scores, strict=False):
                plain = {"id": len(listed) + 1, "image_id": image, "area": 1, "iscrowd": 0}
                listed.append(plain | {"bbox": box.tolist(), "category_id": id, "score": score})
        kept.append(metric(*sides))
    sets = COCO(), COCO()
    for each, listed in zip(sets, objects, strict=True):
        each.dataset = {
            "images": [{"id": n} for n in range(6)],
            "categories": [{"id": 1}, {"id": 2}],
            "annotations": listed,
        }
        each.createIndex()
    reference = COCOeval(*sets[::-1], "bbox")
    reference.evaluate(), reference.accumulate(), reference.summarize()
    assert 0.1 < reference.stats[0] < 0.9
    np.testing.assert_allclose(list(metric.result(kept).values()), reference.stats[:3], atol=1e-6)
