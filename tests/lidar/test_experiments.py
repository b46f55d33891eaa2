import json

import numpy as np
import pytest
import tensorflow as tf

import feedline
import lidar_support
import support
from importer_support import kitti, tree

FEW = ["data.demo_records=8", "padding.max_points=4000"]


@pytest.mark.slow
def test_all_steps_run_in_one_graph_and_pasting_needs_no_database():
    steps = [
        "paste_objects={before:rotate_world}",
        *(f"{name}={{}}" for name in ("translate_world", "shuffle_points", "keep_in_camera", "keep_in_range")),
        *(f"{name}={{p:0.5}}" for name in ("drop_points", "drop_frustum")),
        "filter_objects={min_points:3,difficulties:[1,2,3]}",
        "count_points={}",
    ]
    pipe = feedline.load("kitti_pillars", [*FEW, "target.pillars.max_pillars=900", *(f"augment.{s}" for s in steps)])
    rows = support.rows(pipe, 2)
    assert rows["count_pasted_objects"].sum() > 0
    for points, boxes, count, stated in zip(
        *(rows[name] for name in ("points_xyz", "bboxes_3d", "bboxes_count", "bboxes_3d_num_points")), strict=True
    ):
        np.testing.assert_array_equal(lidar_support.inside(points, boxes[:count]).sum(1), stated[:count])
        assert (stated[:count] >= 3).all()


@pytest.mark.slow
@pytest.mark.parametrize("experiment", ["kitti", "kitti_pillars", "waymo"])
def test_the_experiment_previews_and_learns(experiment, command, tmp_path):
    canvas = [] if experiment == "kitti_pillars" else ["padding.canvas=[256,832]"]
    overrides = [f"experiment={experiment}", "data.demo_records=32", "padding.max_points=4000", *canvas]
    assert not command("preview", *overrides, "preview.rows=2")[0]
    assert (tmp_path / "preview.png").stat().st_size > 10_000
    pillars = ["target.pillars.max_pillars=2000"] if experiment == "kitti_pillars" else []
    status, printed = command("train", *overrides, *pillars, "train.epochs=5", "hydra.run.dir=run")
    assert not status, printed
    losses = json.loads((tmp_path / "run/epochs.json").read_text())["loss"]
    assert losses[-1] < 0.7 * losses[0], losses


def test_a_pillar_detector_gets_only_the_points_that_the_camera_sees(tmp_path):
    points = np.float32([[10, 0, 0, 0.5], [10, 30, 0, 0.5], [-10, 0, 0, 0.5]])  # ahead, beside and behind
    files = kitti("0") | {
        "velodyne/0.bin": points.tobytes(),
        "image_2/0.png": support.encoded(support.smooth_image(375, 1242)),
    }
    options = ["mode=eval", "batch_size=1", "target=null", "padding.max_points=4"]
    rows = support.rows(feedline.load("kitti_pillars", [f"data.files={tree(tmp_path / 'a', files)}", *options]))
    assert rows["num_points"].tolist() == [1] and rows["points_xyz"][0, 0].tolist() == [10, 0, 0]
    del files["image_2/0.png"]
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"size is unknown.*`augment\.keep_in_camera=null`"):
        support.rows(feedline.load("kitti_pillars", [f"data.files={tree(tmp_path / 'b', files)}", *options]))
