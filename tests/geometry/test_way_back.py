"""The public functions that map a batch's coordinates back, against matrices applied by hand."""

import numpy as np

import feedline

TRANSFORMS = np.float32([[[-2, 0, 80], [0, 0.5, 3], [0, 0, 1]], [[0, 1, 0], [-1, 0, 40], [0, 0, 1]], np.zeros((3, 3))])


def test_points_come_back_with_their_sides_and_a_filler_row_stays():
    source = np.float32([[[5, 4], [30, 8], [-900, 2000]]] * 3)
    moved = source @ TRANSFORMS[:, :2, :2].transpose(0, 2, 1) + TRANSFORMS[:, None, :2, 2]
    source[2] = 0
    np.testing.assert_allclose(feedline.points_to_source(moved, TRANSFORMS), source, atol=1e-3)
    np.testing.assert_allclose(feedline.points_to_source(moved[:, 0], TRANSFORMS), source[:, 0], atol=1e-3)
    source[0] = source[0, [1, 0, 2]]
    np.testing.assert_allclose(feedline.points_to_source(moved, TRANSFORMS, [(0, 1)]), source, atol=1e-3)


def test_boxes_come_back_uncut_and_there_may_be_none():
    found = feedline.boxes_to_source([[[20, 5, 100, 7]], [[4, 10, 8, 35]], [[0, 0, 0, 0]]], TRANSFORMS)
    np.testing.assert_allclose(found[:, 0], [[-10, 4, 30, 8], [5, 4, 30, 8], [0, 0, 0, 0]], atol=1e-4)
    assert feedline.boxes_to_source(np.zeros((3, 0, 4)), TRANSFORMS).shape == (3, 0, 4)
