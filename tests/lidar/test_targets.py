import numpy as np
import pytest
import tensorflow as tf

import feedline
import lidar_support
from feedline_plugins.targets.lidar.bev_centers import BevCenters
from feedline_plugins.targets.lidar.pillars import Pillars
from lidar_support import NO_3D, cloud

RANGE = (0, -4, -1, 12, 4, 1)


def finished(target, example, axis, size):
    """The counts, and a batch of the example and a filler row after `finish` under XLA."""
    example = target(example.fit(axis, size))
    batch = {name: tf.stack([example[name], tf.zeros_like(example[name])]) for name in example.fields}
    features, labels = tf.function(target.finish, jit_compile=True, autograph=False)(batch, batch)
    made = features if isinstance(target, Pillars) else labels
    return example.counts, {name: value.numpy() for name, value in made.items()}


@pytest.mark.parametrize(("count", "most", "depth"), [(900, 400, 16), (900, 50, 2), (1, 4, 2), (0, 4, 2)])
def test_pillars_equal_a_plain_loop(count, most, depth):
    points = np.random.default_rng(count).uniform([-1, -5, -1.2], [13, 5, 1.2], (count, 3)).astype(np.float32).round(1)
    counts, batch = finished(Pillars(RANGE, 0.5, most, depth), cloud(points), "points", 1000)
    wanted = lidar_support.pillars(np.float32(np.c_[points, np.arange(count)]), RANGE, 0.5, most, depth)
    for name, value in wanted.items():
        np.testing.assert_array_equal(batch[name][0], value, name)
        assert not batch[name][1].any()
    assert counts["points_out_of_range"] + counts["surplus_points"] + wanted["pillar_sizes"].sum() == count
    assert (counts["surplus_pillars"] > 0) == (most == 50)


def test_a_cell_must_divide_the_range():
    with pytest.raises(feedline.ConfigError, match="whole numbers"):
        Pillars(RANGE, 0.7)


def test_centres_follow_the_formula_and_decode_to_their_boxes():
    learned = np.float32([[3.3, 1.2, 0.2, 6, 2, 1.5, 2.5], [11.9, -3.9, 0, 0.6, 0.5, 1.8, -1], [5, 1, 0, 1, 1, 1, 0]])
    others = [[3.4, 1.1, 0, 1, 1, 1, 0], [20, 0, 0, 1, 1, 1, 0], [8, 0, 0, 1, 1, 1, 0], NO_3D]
    target = BevCenters(RANGE, 0.5, ids=(3, 1), max_detections=5)
    counts, batch = finished(target, cloud([], [*learned, *others], [1, 3, 1, 3, 1, 2, 1]), "instances", 9)
    assert (counts["centers_in_a_taken_cell"], counts["centers_out_of_range"]) == (1, 1)

    wanted, (rows, columns) = np.zeros((16, 24, 2)), np.mgrid[:16, :24]
    for row, column, channel, radius in (10, 6, 1, 3), (0, 23, 0, 2), (10, 10, 1, 2):
        peak = np.exp(-((rows - row) ** 2 + (columns - column) ** 2) / (2 * ((2 * radius + 1) / 6) ** 2))
        peak[np.maximum(abs(rows - row), abs(columns - column)) > radius] = 0
        wanted[..., channel] = np.maximum(wanted[..., channel], peak)
    np.testing.assert_allclose(batch["center_heatmap"], [wanted, 0 * wanted], atol=1e-6)
    assert batch["center_mask"].sum((1, 2)).tolist() == [3, 0]

    decoded = {name: np.asarray(value)[0] for name, value in target.decode(batch).items()}
    assert decoded["scores"].tolist() == [1, 1, 1, 0, 0]
    order = np.argsort(decoded["bboxes_3d"][:3, 0])
    np.testing.assert_allclose(decoded["bboxes_3d"][order], learned[[0, 2, 1]], atol=1e-5)
    assert decoded["labels"][order].tolist() == [1, 1, 3]


def test_a_frame_without_objects_has_empty_maps():
    _, batch = finished(BevCenters(RANGE, 0.5, ids=(1,)), cloud([]), "instances", 2)
    assert not any(batch[f"center_{name}"].any() for name in ("heatmap", "boxes", "mask"))
