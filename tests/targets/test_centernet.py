import itertools

import numpy as np
import pytest
import tensorflow as tf

import feedline
import support
from detection_support import CANVAS, made, prepared, random_boxes
from feedline_plugins.targets.boxes.centernet import Centernet


def radius(target, width, height):
    iou, area = target.min_overlap, width * height
    if target.radius == "original":
        quadratics = [
            (1, width + height, area * (1 - iou) / (1 + iou)),
            (4, 2 * (width + height), (1 - iou) * area),
            (4 * iou, -2 * iou * (width + height), (iou - 1) * area),
        ]
        return int(min((b + np.sqrt(b * b - 4 * a * c)) / 2 for a, b, c in quadratics))

    def worst_iou(r):
        shifted, shrunk = (width - r) * (height - r), max(width - 2 * r, 0) * max(height - 2 * r, 0)
        return min(shifted / (2 * area - shifted), shrunk / area, area / ((width + 2 * r) * (height + 2 * r)))

    return next(r for r in itertools.count() if worst_iou(r + 1) < iou)


def brute_force(target, boxes, classes):
    rows, columns = (-(-side // target.stride) for side in CANVAS)
    heat, maps = np.zeros((rows, columns, 3)), np.zeros((rows, columns, 5))
    for box, id in zip(boxes.astype(float) / target.stride, classes, strict=False):
        center, size = (box[:2] + box[2:]) / 2, box[2:] - box[:2]
        (cx, cy), r = center.astype(int), radius(target, *size)
        for y, x in itertools.product(range(rows), range(columns)):
            if max(abs(x - cx), abs(y - cy)) <= r or not target.truncate:
                value = np.exp(-((x - cx) ** 2 + (y - cy) ** 2) / (2 * ((2 * r + 1) / 6) ** 2))
                heat[y, x, id - 1] = max(heat[y, x, id - 1], value)
        if not maps[cy, cx, 4]:
            maps[cy, cx] = *center % 1, *size, 1
    return {"heatmaps": heat, "offsets": maps[..., :2], "sizes": maps[..., 2:4], "weights": maps[..., 4]}


@pytest.mark.parametrize(
    "options", [{}, {"radius": "corrected", "stride": 2, "min_overlap": 0.4}, {"stride": 16}, {"truncate": False}]
)
@pytest.mark.parametrize("count", [0, 1, 20])
def test_targets_equal_a_brute_force_reference(options, count):
    target, (boxes, classes) = prepared(Centernet(**options)), random_boxes(count, seed=count)
    labels, counts = made(target, boxes, classes)
    for name, wanted in brute_force(target, boxes, classes).items():
        np.testing.assert_allclose(labels[f"center_{name}"][0], wanted, atol=1e-5)
    assert counts == {"boxes_sharing_a_cell": count - labels["center_weights"].sum()}


@pytest.mark.parametrize(("formula", "wanted"), [("original", 2.733), ("corrected", 0.817)])
def test_both_radius_formulas_on_a_box_of_ten_cells(formula, wanted):
    assert Centernet(radius=formula).radii(tf.constant([10.0, 10.0])).numpy() == pytest.approx(wanted, abs=1e-3)


def test_a_centre_between_cells_still_has_a_peak_of_exactly_one():
    labels, _ = made(prepared(Centernet()), [[10.3, 7.1, 50.9, 44.4]], [2])
    assert np.argwhere(labels["center_heatmaps"][0] == 1).tolist() == [[6, 7, 1]]


def test_crowds_and_empty_boxes_get_no_peak_and_take_no_cell():
    boxes = [[10, 10, 50, 50], [30, 10, 30, 50], [20, 20, 40, 40]]
    labels, counts = made(prepared(Centernet()), boxes, [1, 2, 3], is_crowd=[1, 0, 0])
    assert labels["center_heatmaps"][0].max((0, 1)).tolist() == [0, 0, 1]
    assert labels["center_sizes"][0, 7, 7].tolist() == [5, 5] and counts == {"boxes_sharing_a_cell": 0}


def test_labels_decode_to_their_boxes():
    target, (boxes, classes) = prepared(Centernet()), random_boxes(9, seed=3)
    found = target.decode(made(target, boxes, classes)[0])
    assert found["num_instances"].tolist() == [9]
    got, wanted = np.argsort(found["boxes"][0, :9, 0]), np.argsort(boxes[:, 0])
    np.testing.assert_allclose(found["boxes"][0, got], boxes[wanted], atol=0.01)
    np.testing.assert_array_equal(found["classes"][0, got], classes[wanted])


@pytest.mark.slow
def test_a_pipeline_gives_the_same_targets_and_zeros_where_a_step_removed_every_box(tmp_path):
    boxes, classes = random_boxes(12, seed=5)
    wide = support.smooth_image(CANVAS[0], 2 * CANVAS[1])
    records = [support.detection(boxes, classes, wide), support.detection([[150, 5, 190, 40]], [1], wide)]
    overrides = [f"data.files={support.write_records(tmp_path / 'a', records)}", "mode=eval", "batch_size=3"]
    cut = f"padding.sizes={{height:{CANVAS[0]},width:{CANVAS[1]}}}"
    pipe = feedline.load("centernet", [*overrides, "~augment.scale_jitter", cut])
    rows = support.rows(pipe)
    assert rows["count_dropped_instances"].tolist() == [0, 1, 0]
    for name, wanted in brute_force(pipe.targets["centernet"], boxes, classes).items():
        np.testing.assert_allclose(rows[f"center_{name}"][0], wanted, atol=1e-4)
        assert not rows[f"center_{name}"][1:].any()
