import numpy as np
import pytest
import tensorflow as tf

import feedline
import support
from feedline_plugins.augmentations.geometry.resize import Resize
from feedline_plugins.augmentations.geometry.rotate import Rotate
from feedline_plugins.augmentations.lidar.world import RotateWorld
from feedline_plugins.formats.waymo.format import Waymo
from feedline_plugins.lidar.fields import Motion
from lidar_support import project, turn

CAMERAS = {"FRONT": 40, "FRONT_LEFT": 40, "FRONT_RIGHT": 40, "SIDE_LEFT": 28, "SIDE_RIGHT": 28}
LASERS = [f"laser_{name}_ri{n}" for name in ("TOP", "SIDE_LEFT", "SIDE_RIGHT", "FRONT", "REAR") for n in (1, 2)]
TIMES = ["pose_timestamp", "shutter", "camera_trigger_time", "camera_readout_done_time"]
WHOLES = [
    "bboxes_3d_num_points",
    "detection_difficulties",
    "tracking_difficulties",
    "single_frame_detection_difficulties",
]


def rigid(random):
    return np.r_[np.c_[turn(random.normal()), random.normal(size=3)], [[0, 0, 0, 1]]]


def frame(**changes):
    random = np.random.default_rng(0)
    features = {
        "pose": rigid(random),
        "run_segment": "segment",
        "run_start_offset": 1553735853462203,
        "time_of_day": "Day",
        "location": "location_sf",
        "weather": "sunny",
        **{key: random.normal(size=(n % 4, 6)) for n, key in enumerate(LASERS, 1)},
        "labels": [1, 4, 2],
        "label_ids": ["a", "b", "c"],
        "bboxes_3d": random.uniform(1, 5, (3, 7)),
        "label_metadata": random.normal(size=(3, 4)),
        **{key: random.integers(1, 999, 3) for key in WHOLES},
    }
    for number, (name, height) in enumerate(CAMERAS.items()):
        features |= {
            f"image_{name}": support.encoded(support.smooth_image(height, 60, number), "JPEG", quality=98),
            f"image_{name}_shape": [height, 60, 3],
            f"image_{name}_pose": rigid(random),
            f"image_{name}_velocity": random.normal(size=6),
            **{f"image_{name}_{time}": random.random() for time in TIMES},
            f"camera_{name}_intrinsics": np.r_[50, 52, 30, height / 2, random.normal(size=5)],
            f"camera_{name}_extrinsics": rigid(random),
            f"camera_{name}_rolling_shutter_direction": number + 1,
        }
    return features | changes


def read(features, **options):
    return Waymo(**options)(feedline.Record(tf.constant(support.proto(features))))


def padded(values, size):
    return np.pad(values, [(0, size - len(values))] + [(0, 0)] * (np.ndim(values) - 1))


@pytest.mark.slow
def test_plain_protos_give_every_output_of_lingvo(tmp_path):
    stored, empty = (
        frame(),
        {key: [] for key in ("labels", "label_ids", "bboxes_3d", "label_metadata", *WHOLES, *LASERS)},
    )
    frames = [frame(time_of_day="Night"), stored, frame(weather="rain"), frame(time_of_day="Dawn/Dusk", **empty)]
    overrides = [
        f"data.files={support.write_records(tmp_path / 'waymo.tfrecord', frames)}",
        f"format.cameras=[{','.join(CAMERAS)}]",
        "format.filters={time_of_day:[Day,Dawn/Dusk],weather:sunny}",
        "format.label_filter=[Vehicle,2]",
        *["mode=eval", "batch_size=2", "keep_strings=true", "padding.max_points=20", "padding.canvas=[40,60]"],
    ]
    pipe = feedline.load("waymo", overrides)
    rows, points = support.rows(pipe), np.concatenate([stored[key] for key in LASERS])
    assert rows["record"].tolist() == [1, 3]
    wanted = {
        "pose": stored["pose"],
        "points_xyz": padded(points[:, :3], 20),
        "points_feature": padded(points[:, 3:], 20),
        "points_padding": np.arange(20) >= len(points),
        **{key: padded(stored[key], 512) for key in ("labels", "bboxes_3d", *WHOLES)},
        "speed": padded(stored["label_metadata"][:, :2], 512),
        "acceleration": padded(stored["label_metadata"][:, 2:], 512),
        "bboxes_3d_mask": padded([1, 0, 1], 512),
        "unfiltered_bboxes_3d_mask": padded([1, 1, 1], 512),
    }
    for number, (name, height) in enumerate(CAMERAS.items()):
        wanted[f"{name}_image_shape"] = [height, 60, 3]
        wanted |= {f"{name}_{key}": stored[f"image_{name}_{key}"] for key in ("pose", "velocity", *TIMES)}
        for key in "intrinsics", "extrinsics", "rolling_shutter_direction":
            wanted[f"{name}_{key}"] = stored[f"camera_{name}_{key}"]
        image = rows[f"{name}_image"][0]
        assert image.dtype == np.uint8
        np.testing.assert_allclose(np.int32(image), padded(support.smooth_image(height, 60, number), 40), atol=8)
    for name, value in wanted.items():
        assert rows[name][0].shape == np.shape(value), name
        np.testing.assert_allclose(rows[name][0], value, atol=1e-5, err_msg=name)
    assert {rows[key].dtype for key in ("labels", *WHOLES)} == {np.dtype("int32")}
    assert rows["run_start_offset"][0] == stored["run_start_offset"]
    assert all(rows[key][0].decode() == stored[key] for key in ("run_segment", "time_of_day", "location", "weather"))
    assert rows["label_ids"][0, :4].tolist() == [b"a", b"b", b"c", b""]
    assert rows["points_padding"][1].all()
    assert not rows["unfiltered_bboxes_3d_mask"][1].any()
    assert pipe.locate(1).source_id == "segment/1553735853462203"


def test_each_camera_follows_its_own_steps_and_the_world():
    stored, rng = frame(), feedline.Rng()
    example = read(stored, cameras=("FRONT", "SIDE_LEFT"))
    moved = Resize((14, 120), view="SIDE_LEFT").apply(RotateWorld((70, 70)).apply(example, rng), rng)
    for name, factors in ("FRONT", [1, 1]), ("SIDE_LEFT", [2, 0.5]):
        lens = stored[f"camera_{name}_intrinsics"]
        np.testing.assert_allclose(moved[f"{name}_intrinsics"], lens * [*factors, *factors, 1, 1, 1, 1, 1], atol=1e-5)
        point = (moved[f"{name}_extrinsics"].numpy() @ [10, 2, 1, 1])[:3]  # ahead, to the left and above
        pixel = (lens[2:4] - lens[:2] * [0.2, 0.1]) * factors
        np.testing.assert_allclose(project(moved[f"{name}_projection"], point), pixel, atol=1e-3)
    in_world = [np.c_[each["points_xyz"], np.ones(15)] @ each["pose"].numpy().T for each in (example, moved)]
    np.testing.assert_allclose(*in_world, rtol=1e-3, atol=1e-3)
    with pytest.raises(feedline.ConfigError, match=r"format\.intrinsics=false"):
        Rotate(view="FRONT").apply(example, rng).render()


def test_a_config_picks_the_parts():
    stored = frame(image_FRONT=3, laser_TOP_ri1="text", labels="text", laser_REAR_ri2_flow=np.arange(8.0))
    example = read(stored, images=False, labels=False, lidars=("REAR",), returns=("ri2",), flow=True)
    np.testing.assert_allclose(
        example["points_feature"], np.c_[stored["laser_REAR_ri2"][:, 3:], [range(4), range(4, 8)]], 1e-6
    )
    assert not {"FRONT_image", "labels"} & set(example.fields)


def test_speeds_and_flow_turn_with_the_world():
    stored = frame(laser_REAR_ri2_flow=[1.0, 2, 3, 1, -1, -1, -1, -1])
    example = read(stored, images=False, lidars=("REAR",), returns=("ri2",), flow=True)
    turned = example.move([[0, -2, 0, 7], [2, 0, 0, 8], [0, 0, 2, 9], [0, 0, 0, 1]])
    for name in "speed", "acceleration":
        x, y = example[name].numpy().T
        np.testing.assert_allclose(turned[name], np.c_[-2 * y, 2 * x], 1e-6)
    np.testing.assert_array_equal(turned["points_feature"][:, :3], example["points_feature"][:, :3])
    assert turned["points_feature"][:, 3:].numpy().tolist() == [[-4, 2, 6, 1], [-1, -1, -1, -1]]


def test_lists_that_older_records_lack_are_zeros():
    assert read(frame(single_frame_detection_difficulties=[]))[WHOLES[-1]].numpy().tolist() == [0, 0, 0]


def test_native_frames_are_told_apart(samples):
    with pytest.raises(
        feedline.DataError, match=r"val\.tfrecord holds Waymo's own `Frame` messages.*Lingvo's converter"
    ):
        feedline.load("waymo", [f"data.files={samples / 'waymo/val.tfrecord'}"])


def test_the_pose_is_read_only_where_the_first_records_have_one(tmp_path):
    stored = {key: value for key, value in frame().items() if key != "pose"}
    files = support.write_records(tmp_path / "a", [stored])
    found = feedline.load("waymo", [f"data.files={files}", "mode=eval", "padding.max_points=20"]).example(0)
    assert "pose" not in found
    np.testing.assert_allclose(found["bboxes_3d"][:3], stored["bboxes_3d"], atol=1e-5)
    with pytest.raises(tf.errors.InvalidArgumentError, match="pose"):
        read(stored)


def test_the_speed_of_a_single_instance_turns_too():
    turned = Motion(tf.constant([3.0, 5.0])).move(
        tf.constant([[0.0, -2, 0, 7], [2, 0, 0, 8], [0, 0, 2, 9], [0, 0, 0, 1]])
    )
    assert turned.value.numpy().tolist() == [-10, 6]
