"""The experiment `od_api`, on records with every field set. Each value of an object derives from its number."""

import numpy as np
import pytest
import scipy.io
import tensorflow as tf

import feedline
import support
from feedline_plugins.formats.od_api.format import OdApi

HEIGHT, WIDTH, CLASSES, KEYPOINTS, CONTEXT = 40, 60, 5, 3, 4
COUNTS = [0, 3, 101]
EVERYTHING = (
    "format.load=[masks,track_ids,densepose,multiclass_scores,image_confidences,additional_channels,"
    "context_features,original_image]"
)
PIXELS = support.smooth_image(HEIGHT, WIDTH)
TABLES = np.random.default_rng(0).integers(0, 256, (2, 24, 256, 256), np.uint8)  # U and V


def box(n):
    left, top = 2 + n * 13 % 48, 1 + n * 7 % 30
    return np.array([left, top, left + 8, top + 6], float)


def mask(n):
    left, top, right, bottom = box(n).astype(int)
    pixels = np.zeros((HEIGHT, WIDTH), np.uint8)
    pixels[top:bottom, left:right] = 255
    return pixels


def keypoints(n):
    return box(n)[:2] + np.array([[1.25, 1.25], [6.25, 2.25], [4.25, 5.25]])


def densepose(n):
    """Lines of x, y, u, v and the part."""
    lines = [(*(box(n)[:2] + 0.3 + [2 * p, p]), p / 3, (n % 10 + 0.5) / 10, (n + p) % 24) for p in range(n % 5)]
    return np.reshape(lines, (-1, 5))


def scores(n):
    return (n + np.arange(CLASSES + 1)) / 200


def full_record(count):
    n = np.arange(count)
    points = np.reshape([keypoints(i) for i in n], (-1, 2)) / [WIDTH, HEIGHT]
    dense = np.concatenate([np.zeros((0, 5)), *map(densepose, n)]) / [WIDTH, HEIGHT, 1, 1, 1]
    objects = {
        "area": n + 0.5,
        "is_crowd": n % 2,
        "group_of": n // 2 % 2,
        "difficult": n % 3,
        "weight": 1 + n / 4,
        "track/label": 1000 + n,
        "mask": [support.encoded(mask(i)) for i in n],
        "mask/weight": 2 + n / 8,
        "class/multiclass_scores": np.array([scores(i) for i in n]),
        "keypoint/x": points[:, 0],
        "keypoint/y": points[:, 1],
        "keypoint/visibility": np.tile([2, 1, 0], count),
        "keypoint/z": np.repeat(n, KEYPOINTS) + 0.25,
        "keypoint/z/weights": np.repeat(n, KEYPOINTS) + 0.75,
        "densepose/num": n % 5,
        "densepose/part_index": dense[:, 4].astype(int),
        **{f"densepose/{name}": dense[:, column] for column, name in enumerate("xyuv")},
    }
    image = {
        "key/sha256": "abc",
        "class/label": [4, 2] if count else [],
        "class/confidence": [0.25, 1.0] if count else [],
        "neg_category_ids": [1] if count else [],
        "not_exhaustive_category_ids": [3, 5] if count else [],
        "additional_channels/encoded": [support.encoded(PIXELS[..., 2]), support.encoded(PIXELS[..., 0])],
        "context_features": np.arange(2.0 * min(count, 6)),
        "context_feature_length": 2,
    }
    return support.detection(
        [box(i) for i in n],
        n % CLASSES + 1,
        PIXELS,
        {0: "", 3: "0", 101: "139"}[count],
        **{f"image/object/{key}": value for key, value in objects.items()},
        **{f"image/{key}": value for key, value in image.items()},
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("od_api")
    support.write_records(folder / "full.tfrecord", map(full_record, COUNTS))
    cells = np.empty((2, 1, 24), object)
    for side, part in np.ndindex(2, 24):
        cells[side, 0, part] = TABLES[side, part]
    scipy.io.savemat(folder / "table.mat", {"U_transforms": cells[0], "V_transforms": cells[1]})
    return folder


def load(folder, *overrides):
    keypoint_options = ["format.keypoint_depths=true", "format.pairs=[[0,1]]"]
    sizes = ["image_size=[64,80]", "batch_size=3", "padding.max_instances=100", f"padding.sizes.context={CONTEXT}"]
    return feedline.load(
        "od_api", [f"data.files={folder}/full.tfrecord", EVERYTHING, *keypoint_options, *sizes, *overrides]
    )


@pytest.fixture(scope="module")
def batch(folder):
    """With the picture at its own size on the canvas."""
    return support.batches(load(folder, "mode=eval", f"augment.keep_aspect.min_size={HEIGHT}", "keep_strings=true"))[0]


def test_names_shapes_and_types(batch):
    features, labels = ({name: (value.shape[1:], value.dtype.name) for name, value in side.items()} for side in batch)
    assert {name: spec for name, spec in features.items() if not name.startswith("count_")} == {
        "image": ((64, 80, 5), "float32"),
        "original_image": ((64, 80, 3), "uint8"),
        "image_additional_channels": ((64, 80, 2), "uint8"),
        "true_image_shape": ((3,), "int32"),
        "original_image_spatial_shape": ((2,), "int32"),
        "hash": ((), "int32"),
        "context_features": ((CONTEXT, 2), "float32"),
        "valid_context_size": ((), "int32"),
        "context_feature_length": ((), "int32"),
        "context_features_image_id_list": ((CONTEXT,), "object"),
        **dict.fromkeys(["source_id", "filename", "key"], ((), "object")),
        "record": ((), "int64"),
        "transform": ((3, 3), "float32"),
        "picture_size": ((2,), "int32"),
    }
    assert labels.pop("num_groundtruth_boxes") == ((), "int32")
    assert labels.pop("multiclass_scores") == ((100, CLASSES + 1), "float32")
    image_level = ["image_classes", "image_confidences", "verified_neg_classes", "not_exhaustive_classes"]
    expected = {
        "boxes": ((100, 4), "float32"),
        **dict.fromkeys(["classes", "confidences"], ((100, CLASSES), "float32")),
        **dict.fromkeys(["weights", "area", "instance_mask_weights"], ((100,), "float32")),
        **dict.fromkeys(["is_crowd", "group_of", "difficult", "track_ids", "dp_num_points"], ((100,), "int32")),
        **dict.fromkeys(image_level, ((CLASSES,), "float32")),
        "instance_masks": ((100, 64, 80), "float32"),
        "keypoints": ((100, KEYPOINTS, 2), "float32"),
        "keypoint_visibilities": ((100, KEYPOINTS), "int32"),
        **dict.fromkeys(["keypoint_weights", "keypoint_depths", "keypoint_depth_weights"], ((100, 3), "float32")),
        "dp_part_ids": ((100, 336), "int32"),
        "dp_surface_coords": ((100, 336, 4), "float32"),
    }
    assert labels == {f"groundtruth_{name}": spec for name, spec in expected.items()}


def test_image_level_values(batch):
    features, labels = batch
    canvas = np.zeros((3, 64, 80, 5))
    canvas[:, :HEIGHT, :WIDTH] = PIXELS[..., [0, 1, 2, 2, 0]]
    np.testing.assert_array_equal(features["image"], canvas)
    np.testing.assert_array_equal(features["original_image"], canvas[..., :3])
    np.testing.assert_array_equal(features["image_additional_channels"], canvas[..., 3:])
    assert features["true_image_shape"].tolist() == [[HEIGHT, WIDTH, 5]] * 3
    assert features["original_image_spatial_shape"].tolist() == [[HEIGHT, WIDTH]] * 3
    assert features["hash"][1:].tolist() == [998343231, 38692881]
    assert features["hash"][0] == tf.strings.to_hash_bucket_fast(support.encoded(PIXELS), 2**31)
    assert features["valid_context_size"].tolist() == [0, 3, CONTEXT]
    assert features["context_feature_length"].tolist() == [2, 2, 2]
    assert features["context_features"].reshape(3, -1).tolist() == [[0] * 8, [*range(6), 0, 0], [*range(8)]]
    assert labels["num_groundtruth_boxes"].tolist() == [0, 3, 100]
    assert features["count_clipped_instances"].tolist() == [0, 0, 1]
    assert features["count_clipped_context"].tolist() == [0, 0, 2]
    assert labels["groundtruth_image_classes"][:2].tolist() == [[1] * 5, [0, 1, 0, 1, 0]]
    assert labels["groundtruth_image_confidences"][:2].tolist() == [[0] * 5, [0, 1, 0, 0.25, 0]]
    assert labels["groundtruth_verified_neg_classes"][:2].tolist() == [[0] * 5, [1, 0, 0, 0, 0]]
    assert labels["groundtruth_not_exhaustive_classes"][:2].tolist() == [[0] * 5, [0, 0, 1, 0, 1]]


def expected_object(n, matrix):
    """All labels of object `n` after a transform that scales, shifts and perhaps mirrors."""
    mirrored, canvas = matrix[0, 0] < 0, np.array([80, 64])

    def moved(points):
        return points * np.diag(matrix)[:2] + matrix[:2, 2]

    def inside(points):
        return ((points >= 0) & (points <= canvas)).all(-1)

    corners = np.clip(np.sort(moved(box(n).reshape(2, 2)), 0), 0, canvas)
    points = moved(keypoints(n))[[1, 0, 2] if mirrored else [0, 1, 2]]
    visible = inside(points) & [True, True, False]
    dense = densepose(n)[inside(moved(densepose(n)[:, :2]))]
    parts, uv = dense[:, 4].astype(int), dense[:, 2:4]
    if mirrored:
        column, line = np.minimum(uv * 256, 255).astype(int).T
        uv, parts = TABLES[:, parts, line, column].T / 255, np.where(parts < 2, parts, parts + 1 - parts % 2 * 2)
    surface = np.concatenate([(moved(dense[:, :2]) / canvas)[:, ::-1], uv[:, ::-1]], 1)
    x, y = ((np.arange(canvas[axis]) + 0.5 - matrix[axis, 2]) / matrix[axis, axis] for axis in (0, 1))
    left, top, right, bottom = box(n)
    return {
        "boxes": (corners / canvas)[:, ::-1].ravel(),
        **dict.fromkeys(["classes", "confidences"], np.eye(CLASSES)[n % CLASSES]),
        **{"area": n + 0.5, "is_crowd": n % 2, "group_of": n // 2 % 2, "difficult": n % 3, "weights": 1 + n / 4},
        **{"track_ids": 1000 + n, "instance_mask_weights": 2 + n / 8, "multiclass_scores": scores(n)},
        "instance_masks": np.outer((top < y) & (y < bottom), (left < x) & (x < right)),
        "keypoints": np.where(visible[:, None], (points / canvas)[:, ::-1], np.nan),
        **dict.fromkeys(["keypoint_visibilities", "keypoint_weights"], visible),
        **{"keypoint_depths": [n + 0.25] * 3, "keypoint_depth_weights": [n + 0.75] * 3},
        "dp_num_points": len(dense),
        "dp_part_ids": np.pad(parts, (0, 336 - len(dense))),
        "dp_surface_coords": np.pad(surface, ((0, 336 - len(dense)), (0, 0))),
    }


def assert_objects(features, labels):
    """Returns how many objects the geometry has dropped."""
    dropped = 0
    for row, matrix in enumerate(features["transform"].astype(float)):
        objects = [expected_object(n, matrix) for n in range(COUNTS[features["record"][row]])]
        kept = [each for each in objects if (each["boxes"][2:] > each["boxes"][:2]).all()]
        dropped += len(objects) - len(kept)
        assert labels["num_groundtruth_boxes"][row] == len(kept[:100])
        for name in expected_object(0, matrix):
            actual = labels[name if name == "multiclass_scores" else f"groundtruth_{name}"][row]
            expected = np.zeros(actual.shape)
            for place, each in enumerate(kept[:100]):
                expected[place] = each[name]
            np.testing.assert_allclose(actual, expected, atol=1e-5, err_msg=name)
    return dropped


def test_values_of_0_3_and_101_objects(batch):
    assert assert_objects(*batch) == 0


@pytest.mark.parametrize("renderer", support.RENDERERS)
@pytest.mark.slow
def test_every_field_stays_aligned_under_a_flip_and_a_crop(folder, renderer):
    crop = ["~augment.keep_aspect", "augment.scale_jitter.scale=[1.5,1.5]", "pixels.sampling=half_pixel"]
    options = [f"format.densepose_table={folder}/table.mat", "keep_transform=true", f"renderer={renderer}"]
    batches = support.batches(load(folder, *crop, *options), 4)
    mirrored = set()
    for features, labels in batches:
        assert assert_objects(features, labels) == features["count_dropped_instances"].sum() > 0
        mirrored |= set(features["transform"][features["record"] == 2, 0, 0] < 0)
        np.testing.assert_allclose(features["image"][..., 3:], features["image"][..., [2, 0]], atol=1)
        stretched = tf.image.resize(PIXELS, [64, 80])
        np.testing.assert_allclose(features["original_image"], [stretched] * 3, atol=1.5)
    assert mirrored == {True, False}


def test_flipping_densepose_without_its_table_is_refused_at_build_time(folder):
    with pytest.raises(feedline.ConfigError, match=r"augment\.flip: .*format\.densepose_table"):
        load(folder)


def test_context_features_need_a_size(folder):
    with pytest.raises(feedline.ConfigError, match=r"padding\.sizes\.context"):
        feedline.load("od_api", [f"data.files={folder}/full.tfrecord", "format.load=[context_features]"])


@pytest.mark.slow
def test_the_fixed_resizer_samples_as_tensorflow_1_and_scores_can_be_the_classes(folder):
    options = ["format.load=[multiclass_scores,original_image]", "target.od_api.use_multiclass_scores=true"]
    common = [f"data.files={folder}/full.tfrecord", "mode=eval", "batch_size=3", "image_size=[30,34]"]
    pipe = feedline.load("od_api", [*common, "augment=od_api_fixed", *options])
    ((features, labels),) = support.batches(pipe)
    np.testing.assert_allclose(features["image"][1], tf.compat.v1.image.resize(PIXELS, [30, 34]), atol=1)
    np.testing.assert_array_equal(features["original_image"], features["image"])
    assert features["true_image_shape"][1].tolist() == [30, 34, 3]
    np.testing.assert_allclose(labels["groundtruth_classes"][1, 2], scores(2)[1:], atol=1e-6)
    boxes = feedline.boxes_to_source(pipe.targets["od_api"].decode(labels)["boxes"], features["transform"])
    np.testing.assert_allclose(boxes[1, :3], [box(n) for n in range(3)], atol=1e-3)


FURTHER = [
    "format.fields.label_types={key:my/type,type:int64,axis:instances}",
    "format.fields.label_weights={key:my/weight,axis:instances,default:1}",
    "format.fields.heads={key:my/head,kind:boxes,units:pixels}",
    "format.labeled_classes=my/labeled",
]


@pytest.fixture(scope="module")
def further(tmp_path_factory):
    """The first box has no width, so it leaves every field."""
    boxes = [[5, 5, 5, 9], [6, 8, 30, 20], [30, 20, 54, 36]]
    own = {"my/type": [7, 8, 9], "my/head": np.float32(boxes) / 2 + 1}
    records = [
        support.detection(boxes, [1, 2, 3], PIXELS, **own, **{"my/weight": [0.1, 0.2, 0.3], "my/labeled": [4, 2]}),
        support.detection(boxes, [1, 2, 3], PIXELS, **own),
        support.detection([], [], PIXELS),
    ]
    files = support.write_records(tmp_path_factory.mktemp("further") / "a", records)
    sizes = ["image_size=[128,128]", "augment.keep_aspect.min_size=80", "batch_size=3", "padding.max_instances=3"]
    return feedline.load("od_api", [f"data.files={files}", "mode=eval", *sizes, *FURTHER])


def test_further_keys_follow_their_objects_under_the_apis_names(further):
    ((_, labels),) = support.batches(further)
    assert labels["groundtruth_label_types"].tolist() == [[8, 9, 0], [8, 9, 0], [0, 0, 0]]
    np.testing.assert_allclose(labels["groundtruth_label_weights"], [[0.2, 0.3, 0], [1, 1, 0], [0, 0, 0]])
    assert labels["groundtruth_labeled_classes"].tolist() == [[0, 1, 0, 1], [1] * 4, [1] * 4]
    np.testing.assert_allclose(labels["heads"][0, :2], [[8, 10, 32, 22], [32, 22, 56, 38]], atol=1e-4)


def test_labels_and_the_apis_detections_are_drawn_alike_on_the_source(further):
    ((features, labels),) = support.batches(further)
    labels = {name: labels[name] for name in ("groundtruth_boxes", "groundtruth_classes", "num_groundtruth_boxes")}
    boxes = np.array([[8, 6, 20, 30], [20, 30, 36, 54], [0, 0, 30, 50]]) / [HEIGHT, WIDTH, HEIGHT, WIDTH]
    detections = {
        "detection_boxes": np.float32([boxes] * 3),
        "detection_classes": np.float32([[1, 2, 0]] * 3),
        "detection_scores": np.float32([[1, 1, 0.1]] * 3),
        "num_detections": np.float32([3, 3, 0]),
    }
    with pytest.raises(feedline.ConfigError, match="needs true_image_shape"):
        further.draw(features, detections)
    drawn = further.draw(features, detections | {"true_image_shape": features["true_image_shape"]}, min_score=0.2)
    np.testing.assert_array_equal(drawn, further.draw(features, labels))
    assert (drawn[0] != drawn[2]).any() and np.array_equal(drawn[2], PIXELS)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("format.fields.boxes={key:image/height,type:int64}", r"format\.fields\.boxes: is a field that the format"),
        ("format.fields.kinds={key:image/object/class/lable,axis:instances}", r"fields\.kinds\.key: .*class/label"),
    ],
)
def test_a_further_key_that_cannot_be_meant_is_refused(folder, override, message):
    with pytest.raises(feedline.ConfigError, match=message):
        feedline.load("od_api", [f"data.files={folder}/full.tfrecord", override])


def test_demo_records_have_the_further_keys_and_an_empty_box_can_stay():
    example = feedline.load("detection", [*FURTHER, "data.demo_records=2", "mode=eval"]).example(0)
    found = {name: example[name].numpy() for name in ("num_instances", "labeled_classes", "classes", "heads", "boxes")}
    count = found["num_instances"]
    assert count and found["labeled_classes"][found["classes"][:count] - 1].all()
    np.testing.assert_allclose(found["heads"], found["boxes"], atol=1e-3)
    record = feedline.Record(tf.constant(support.proto(support.detection([[5, 5, 5, 9]]))))
    kept = OdApi(keep_empty_boxes=True)(record).warp([[2, 0, 0], [0, 2, 0]], (120, 180)).settle()
    np.testing.assert_allclose(kept["boxes"], [[10, 10, 10, 18]], atol=1e-4)
