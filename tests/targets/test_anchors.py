import itertools
from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

import feedline
import support
from detection_support import CANVAS, made, prepared, random_boxes
from feedline_plugins.targets.boxes.anchors import Anchors


def all_anchors(target):
    """Rows of xmin, ymin, xmax, ymax, level and shape, in the order of the labels."""
    found = []
    for level in range(target.levels[0], target.levels[1] + 1):
        stride = 2**level
        shapes = list(itertools.product(range(target.scales), target.aspect_ratios))
        counts = [len(range(0, side, stride)) for side in CANVAS]
        down, across = np.divide(CANVAS, counts) if target.spacing == "even" else (stride, stride)
        for row, column in np.ndindex(*counts):
            center = np.array([(column + 0.5) * across, (row + 0.5) * down])
            for number, (scale, ratio) in enumerate(shapes):
                side = target.size * stride * 2 ** (scale / target.scales)
                half = np.array([side * ratio**0.5, side / ratio**0.5]) / 2
                found.append([*(center - half), *(center + half), level, number])
    return np.array(found)


def brute_force(target, boxes, classes, crowds=()):
    anchors = all_anchors(target)
    low, high = anchors[:, :2], anchors[:, 2:4]
    overlaps = np.clip(np.minimum(high, boxes[:, None, 2:]) - np.maximum(low, boxes[:, None, :2]), 0, None).prod(-1)
    ious = overlaps / ((high - low).prod(1) + (boxes[:, None, 2:] - boxes[:, None, :2]).prod(-1) - overlaps)
    single = [n for n in range(len(boxes)) if n not in crowds]
    owners = np.where((ious >= target.negative_iou).any(0), -2, -1)
    for anchor in np.flatnonzero((ious[single] >= target.positive_iou).any(0)):
        owners[anchor] = single[ious[single, anchor].argmax()]
    for n in sorted(single, key=lambda n: (ious[n].max(), -n)) if target.force_match else ():
        distances = np.abs(low + high - boxes[n, :2] - boxes[n, 2:]).sum(1)
        tied = np.flatnonzero(ious[n] > ious[n].max() - 1e-9)
        owners[min(tied, key=lambda anchor: (*anchors[anchor, 4:], distances[anchor]))] = n
    labels, codes = owners.copy(), np.zeros((len(anchors), 4))
    for anchor in np.flatnonzero(owners >= 0):
        box, size = boxes[owners[anchor]], high[anchor] - low[anchor]
        labels[anchor] = classes[owners[anchor]] - 1
        codes[anchor] = (
            *(box[:2] + box[2:] - low[anchor] - high[anchor]) / 2 / size,
            *np.log((box[2:] - box[:2]) / size),
        )
    below = sum(ious[n].max() < target.positive_iou for n in single)
    return labels, codes * target.box_weights, {"below_iou": below, "without_anchor": len({*single} - {*owners})}


def flat(labels, target):
    classes = np.concatenate([labels[f"anchor_classes_{level}"].reshape(-1) for level in target.all_levels])
    return classes, np.concatenate([labels[f"anchor_boxes_{level}"].reshape(-1, 4) for level in target.all_levels])


def anchors(**options):
    return replace(prepared(Anchors(**{"levels": (2, 5), **options})), match_dtype="int16")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"force_match": False, "negative_iou": 0.5, "spacing": "even"},
        {"spacing": "even"},
        {"positive_iou": 0.7, "negative_iou": 0.05, "box_weights": (10, 10, 5, 5)},
        {"levels": (3, 3), "scales": 2, "aspect_ratios": (0.3, 1.5), "size": 2.5},
    ],
)
@pytest.mark.parametrize("count", [0, 1, 5, 30])
def test_targets_equal_a_brute_force_reference(options, count):
    target, (boxes, classes) = anchors(**options), random_boxes(count, seed=count + len(options))
    crowds = [n for n in (2, 7) if n < count]
    labels, counts = made(target, boxes, classes, is_crowd=np.isin(np.arange(count), crowds))
    wanted_classes, wanted_codes, wanted_counts = brute_force(target, boxes.astype(float), classes, crowds)
    got_classes, got_codes = flat(labels, target)
    np.testing.assert_array_equal(got_classes, wanted_classes)
    np.testing.assert_allclose(got_codes, wanted_codes, atol=1e-4)
    assert counts == {f"boxes_{name}": amount for name, amount in wanted_counts.items()}


def test_the_anchors_are_a_constant_of_the_target():
    target = anchors()
    boxes = np.concatenate([target.anchor_boxes(level).reshape(-1, 4) for level in target.all_levels])
    np.testing.assert_allclose(boxes, all_anchors(target)[:, :4], atol=1e-4)
    full = replace(Anchors(), canvas=(640, 640))
    assert sum(full.anchor_boxes(level).size for level in full.all_levels) == 76_725 * 4


def test_even_spacing_gives_model_gardens_centres_and_refuses_the_grid_of_another_image():
    target = replace(Anchors(spacing="even"), canvas=(800, 1344))
    last = target.anchor_boxes(7)[-1, -1, 0]
    np.testing.assert_allclose((last[:2] + last[2:]) / 2, [1282.909, 742.857], atol=1e-3)
    with pytest.raises(feedline.ConfigError, match=r"spacing.*buckets"):
        target.anchor_boxes(7, (6, 11))


@pytest.mark.parametrize("spacing", ["stride", "even"])
def test_labels_decode_to_their_boxes(spacing):
    target = anchors(box_weights=(10, 10, 5, 5), nms_iou=0.95, spacing=spacing)
    boxes, classes = random_boxes(9, seed=3)
    found = target.decode(made(target, boxes, classes)[0])
    assert found["num_instances"].tolist() == [9]
    got, wanted = np.argsort(found["boxes"][0, :9, 0]), np.argsort(boxes[:, 0])
    np.testing.assert_allclose(found["boxes"][0, got], boxes[wanted], atol=0.01)
    np.testing.assert_array_equal(found["classes"][0, got], classes[wanted])
    assert not found["boxes"][0, 9:].any() and not found["classes"][0, 9:].any()


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_of_two_boxes_with_one_best_anchor_the_better_fit_wins_and_the_other_is_counted(order):
    target = anchors()
    boxes, classes = np.array([[20, 20, 23, 23], [20, 20, 24, 24]])[order], np.array([1, 2])[order]
    labels, counts = made(target, boxes, classes)
    assert [column for column in flat(labels, target)[0] if column >= 0] == [1]
    assert counts == {"boxes_below_iou": 2, "boxes_without_anchor": 1}


def test_of_equal_boxes_the_first_wins_and_an_empty_box_gets_nothing():
    target = anchors()
    labels, counts = made(target, [[10, 10, 42, 40], [10, 10, 42, 40], [5, 5, 5, 30]], [3, 1, 2])
    classes, codes = flat(labels, target)
    assert set(classes) == {-2, -1, 2} and np.isfinite(codes).all()
    assert counts["boxes_without_anchor"] == 2


@pytest.mark.parametrize("options", [{"levels": (5, 3)}, {"negative_iou": 0.6}])
def test_options_that_contradict_each_other_are_refused(options):
    with pytest.raises(feedline.ConfigError, match=next(iter(options))):
        Anchors(**options)


@pytest.mark.slow
def test_a_pipeline_gives_the_same_targets_and_background_for_empty_and_filler_rows(tmp_path):
    boxes, classes = random_boxes(101, seed=1)
    pixels = support.smooth_image(*CANVAS)
    records = [support.detection(boxes[:count], classes[:count], pixels) for count in (6, 0, 101)]
    overrides = [f"data.files={support.write_records(tmp_path / 'a', records)}", "mode=eval", "batch_size=4"]
    overrides += [f"image_size={list(CANVAS)}", "finish=device", "padding.max_instances=100"]
    pipe = feedline.load("retinanet", overrides)
    ((features, compact),) = pipe.dataset()
    assert compact["anchor_matches"].dtype == tf.int16
    labels = tf.nest.map_structure(np.asarray, pipe.finish(features, compact)[1])
    target = pipe.targets["anchors"]
    for row, count in enumerate([6, 0, 100, 0]):
        got_classes, got_codes = flat({name: value[row] for name, value in labels.items()}, target)
        wanted_classes, wanted_codes, counts = brute_force(target, boxes[:count].astype(float), classes)
        np.testing.assert_array_equal(got_classes, wanted_classes)
        np.testing.assert_allclose(got_codes, wanted_codes, atol=1e-4)
        assert features["count_boxes_without_anchor"][row] == counts["without_anchor"]
    assert features["count_clipped_instances"].numpy().tolist() == [0, 0, 1, 0]
