from dataclasses import replace

import cv2
import numpy as np
import pytest
import tensorflow as tf

import feedline
import support
from detection_support import CANVAS, made, random_boxes
from feedline_plugins.targets.boxes.box_masks import BoxMasks


@pytest.mark.parametrize("count", [0, 6])
def test_each_cell_is_the_pixel_under_its_centre(count):
    boxes, classes = random_boxes(count)
    masks = np.random.default_rng(0).integers(0, 2, (count, *CANVAS), np.uint8)
    labels, _ = made(replace(BoxMasks(size=(5, 7)), canvas=CANVAS), boxes, classes, masks=feedline.Masks(masks))
    wanted = np.zeros((count + 2, 5, 7), np.float32)
    for n, i, j in np.ndindex(count, 5, 7):
        left, top, right, bottom = boxes[n]
        wanted[n, i, j] = masks[
            n, int(top + (bottom - top) * (i + 0.5) / 5), int(left + (right - left) * (j + 0.5) / 7)
        ]
    np.testing.assert_array_equal(labels["box_masks"][0], wanted, strict=True)
    assert "masks" not in labels


def test_a_mask_of_the_targets_size_decodes_exactly_also_where_its_box_leaves_the_picture():
    target = replace(BoxMasks(size=(12, 20)), canvas=CANVAS)
    masks = np.zeros((1, *CANVAS), np.uint8)
    masks[0, 30:42, 50:70] = np.random.default_rng(0).integers(0, 2, (12, 20))
    labels, _ = made(target, [[50, 30, 70, 42]], [1], masks=feedline.Masks(masks))
    np.testing.assert_array_equal(target.decode(labels)["masks"][0], np.pad(masks, [(0, 2), (0, 0), (0, 0)]))
    np.testing.assert_array_equal(target.decode(labels, (35, 60))["masks"][0, 0], masks[0, :35, :60])


def test_the_experiments_masks_decode_to_the_full_ones_after_augmentation():
    options = ["image_size=[96,128]", "data.demo_records=8", "batch_size=8", "padding.max_instances=4"]
    pipe = feedline.load("instance_masks", [*options, "target.box_masks.keep_full=true"])
    rows = support.rows(pipe, 1)
    full, decoded = rows["masks"], pipe.targets["box_masks"].decode(rows)["masks"]
    assert (full & decoded).sum() / (full | decoded).sum() > 0.96


@pytest.mark.parametrize("renderer", support.RENDERERS)
@pytest.mark.parametrize("count", [0, 3])
@pytest.mark.parametrize("step", ["scale_jitter", "rotate", "perspective"])
def test_masks_that_are_files_are_sampled_as_if_they_were_drawn(renderer, count, step):
    random = np.random.default_rng(0)
    files = tf.constant(list(map(support.encoded, random.integers(0, 3, (count, 50, 70), np.uint8))), tf.string)
    start = support.example(renderer, row={"image_size": (60, 80)}, masks=feedline.Masks(files, size=(50, 70)))
    end = support.changed(start, {"flip": {"p": 1}, "resize": {"mode": "letterbox"}, step: {}})
    rows, columns = random.integers(0, 60, (count, 20), np.int32), random.integers(0, 80, (count, 30), np.int32)
    drawn = end["masks"].numpy()[np.arange(count)[:, None, None], rows[..., None], columns[:, None]]
    sampled = end.fields["masks"].at(end, tf.constant(rows), tf.constant(columns)).numpy()
    assert sampled.shape == drawn.shape and np.count_nonzero(sampled != drawn) <= (0 if cv2.__version__ >= "5" else 9)
