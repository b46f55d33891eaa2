import numpy as np
import pytest
import tensorflow as tf

import feedline
from feedline.plugin.build import build_plugin
from feedline_plugins.augmentations.geometry.flip import Flip
from feedline_plugins.formats.skeleton import SKELETONS, Skeleton, pairs_by_name
from support import detection, example, proto, rows, small, smooth_image, write_records

KEY = "image/object/keypoint/"


def od_api(count, **options):
    format = build_plugin(feedline.Format, {"name": "od_api", "keypoints": True, **options})
    object.__setattr__(format, "body", format.skeleton_of(count))
    return format


def read(format, boxes=((9, 6, 45, 30),), **lists):
    features = detection(boxes, **{KEY + name.replace("_", "/"): values for name, values in lists.items()})
    return format(feedline.Record(tf.constant(proto(features))))


def flipped(skeleton, points):
    image, keypoints = feedline.Image(smooth_image(25, 25)), skeleton.keypoints(np.float32([points]))
    return Flip()(example(image=image, keypoints=keypoints), feedline.Rng())["keypoints"][0].numpy()


def order_after_flip(skeleton):
    return flipped(skeleton, [(3, part, 2) for part in range(skeleton.count)])[:, 1].tolist()


def test_a_point_in_the_last_pixel_survives_a_flip():
    assert flipped(Skeleton(1, ()), [(24.5, 24.5, 2)]).tolist() == [[0.5, 24.5, 2]]


def test_a_flip_without_pairs_is_refused():
    with pytest.raises(feedline.ConfigError, match=r"format.pairs=\[\]"):
        flipped(od_api(1).body, [(1, 1, 2)])
    assert od_api(1, pairs=[]).body.pairs == ()


def test_face_landmarks_swap_with_their_visibility():
    points = np.c_[np.linspace(1, 20, 68), np.linspace(2, 9, 68), np.arange(68) % 3]
    order = [*range(16, -1, -1), *range(26, 16, -1), 27, 28, 29, 30, 35, 34, 33, 32, 31, 45, 44, 43, 42, 47, 46]
    order += [39, 38, 37, 36, 41, 40, *range(54, 47, -1), 59, 58, 57, 56, 55, 64, 63, 62, 61, 60, 67, 66, 65]
    np.testing.assert_allclose(flipped(SKELETONS["face68"], points), points[order] * [-1, 1, 1] + [25, 0, 0], atol=1e-5)


RIGHT = [0, 1, 2, 3, 4, 7, 8, 5, 6, 10, 9, 12, 11]


@pytest.mark.parametrize(
    ("options", "order"),
    [
        ({"pairs": [[5, 7], [6, 8], [9, 10], [11, 12]]}, RIGHT),
        ({"pairs": RIGHT}, RIGHT),
        ({"skeleton": "coco"}, [0, 2, 1, 4, 3, 6, 5, 8, 7, 10, 9, 12, 11, 14, 13, 16, 15]),
        ({"skeleton": "mpii"}, [5, 4, 3, 2, 1, 0, 6, 7, 8, 9, 15, 14, 13, 12, 11, 10]),
        ({"skeleton": "mars"}, [0, 2, 1, 3, 5, 4, 6]),
        ({"skeleton": "mars", "pairs": []}, list(range(7))),
    ],
)
def test_flip_order(options, order):
    assert order_after_flip(od_api(len(order), **options).body) == order


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pairs": [0, 1, 2, 3, 4, 7, 5, 8, 6, 10, 9, 12, 11]}, "pairs: .*two flips would not restore the order"),
        ({"pairs": [[1, 2], [2, 3]]}, "pairs: names keypoint 2 twice"),
        ({"pairs": [[4, 4]]}, "pairs: names keypoint 4 twice"),
        ({"pairs": [[1, 17]]}, "pairs: names keypoint 17, but there are 17"),
        ({"pairs": [1, 0]}, "pairs: is for 2 keypoints"),
        ({"skeleton": "COCO"}, "skeleton: .*Did you mean 'coco'"),
        ({"skeleton": "coco", "num_keypoints": 5}, "num_keypoints: is for 5 keypoints, but the skeleton 'coco' has 17"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(feedline.ConfigError, match=message):
        od_api(17, **options)


def test_visibility_weights_and_depths_follow_a_flip():
    format = od_api(3, pairs=[[0, 1]], keypoint_weights=[1, 2, 3], keypoint_depths=True)
    stored = read(format, x=[0.1, 0.0, 0.5], y=[0.5, 0.0, 1.0], visibility=[1, 0, 2], z=[4.0, 5.0, 6.0])
    mirrored = Flip()(stored, feedline.Rng())
    outputs = mirrored.field("keypoints").outputs("keypoints")
    np.testing.assert_allclose(outputs["keypoints"][0, 1:], [(81, 30), (45, 60)], atol=1e-4)
    assert outputs["keypoints_visibility"].numpy().tolist() == [[0, 1, 2]]
    assert outputs["keypoints_weights"].numpy().tolist() == [[0, 2, 3]]
    assert mirrored["keypoint_depths"].numpy().tolist() == [[5, 4, 6]]
    assert mirrored["keypoint_depth_weights"].numpy().tolist() == [[0, 0, 0]]


def test_without_visibility_nan_means_unlabelled():
    assert read(od_api(2), x=[np.nan, 0.5], y=[np.nan, 0.5])["keypoints"].numpy().tolist() == [[[0, 0, 0], [45, 30, 2]]]


def test_records_without_keypoints_or_without_objects():
    np.testing.assert_array_equal(read(od_api(2))["keypoints"], np.zeros((1, 2, 3)))
    assert read(od_api(17, skeleton="coco"), boxes=[])["keypoints"].shape == (0, 17, 3)


@pytest.mark.parametrize(
    ("lists", "message"),
    [
        ({"x": [0.5] * 3, "y": [0.5] * 3}, "x': it has 3 values for 1 objects of 2 keypoints"),
        ({"x": [0.5] * 2, "y": [0.5] * 2, "visibility": [2]}, "visibility': it has 1 values"),
        ({"x": [0.5] * 2, "y": [0.5, 31.0]}, "y': the value 31.0"),
        ({"x": [0.5] * 2, "y": [0.5] * 2, "text": ["c", "d"]}, "text': no name, such as 'c'"),
        ({"x": [0.5] * 2, "y": [0.5] * 2, "text": ["a"]}, "text': it has 1 names"),
    ],
)
def test_bad_keypoints(lists, message):
    with pytest.raises(feedline.RecordError, match=message):
        read(od_api(2, keypoint_names=["a", "b"]), **lists)


def test_the_label_map_places_keypoints_by_name(tmp_path):
    labels = tmp_path / "labels.pbtxt"
    labels.write_text("item { id: 1 name: 'bird' keypoints { id: 0 label: 'beak' } keypoints { id: 2 label: 'tail' } }")
    lists = {"x": [0.25, 0.5, 0.75, 1.0], "y": [0.5] * 4, "text": ["tail", "wing", "tail", "beak"]}
    record = detection([(9, 6, 45, 30)] * 2, **{KEY + name: values for name, values in lists.items()})
    files = write_records(tmp_path / "birds.tfrecord", [record])
    batch = rows(small(files, "mode=eval", f"format.label_map={labels}", "format.keypoints=true"))
    np.testing.assert_allclose(batch["keypoints"][0, :2, :, 0], [[0, 0, 12], [48, 0, 36]], atol=1e-4)
    assert batch["keypoints_visibility"][0].tolist() == [[0, 0, 2], [2, 0, 2], [0, 0, 0]]
    assert batch["count_dropped_keypoints"][0] == 1


def test_the_count_is_learnt_past_records_without_keypoints(tmp_path):
    last = detection(**{KEY + "x": [0.5] * 4, KEY + "y": [0.5] * 4})
    files = write_records(tmp_path / "late.tfrecord", [detection()] * 9 + [last])
    assert small(files, "format.pairs=[]").element_spec[1]["keypoints"].shape == (4, 3, 4, 2)


@pytest.mark.parametrize(
    ("names", "pairs"),
    [
        ("nose RShoulder LShoulder", ((2, 1),)),
        ("eye.l eye.r leftear rightear", ((0, 1), (2, 3))),
        ("L1 R1 tail", ((0, 1),)),
        ("left_eye right_eye left_ear", None),
        ("head upright tail", None),
    ],
)
def test_pairs_follow_names(names, pairs):
    assert pairs_by_name(names.split()) == pairs
