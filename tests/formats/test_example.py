import numpy as np
import pytest
import tensorflow as tf

import feedline
import support
from feedline.plugin.build import build_plugin


def declared(**fields):
    return build_plugin(feedline.Format, {"name": "example", "fields": fields})


def read(record, **fields):
    serialized = record if isinstance(record, bytes) else support.proto(record)
    return declared(**fields)(feedline.Record(tf.constant(serialized)))


def sequence(context, lists):
    steps = {key: tf.train.FeatureList(feature=map(support.feature, values)) for key, values in lists.items()}
    message = tf.train.SequenceExample.FromString(support.proto(context))
    message.feature_lists.CopyFrom(tf.train.FeatureLists(feature_list=steps))
    return message.SerializeToString()


def pipeline(files, fields, **more):
    config = {"data": {"files": files}, "format": {"name": "example", "fields": fields}, "mode": "eval"}
    return feedline.Pipeline({**config, "batch_size": 4, **more})


GRID = np.arange(6).reshape(2, 3)


@pytest.mark.parametrize(
    ("stored", "field", "expected"),
    [
        (1.5, {}, 1.5),
        (GRID, {"type": "int64", "shape": [2, 3]}, GRID),
        (GRID, {"type": "int64", "shape": [3], "axis": "rows"}, GRID),
        ([], {"shape": [3], "axis": "rows"}, np.zeros((0, 3))),
        ([], {"shape": [2], "default": 7}, [7, 7]),
        ([1.0, 2.0], {"shape": [2], "default": 7}, [1, 2]),
        (["a", "b"], {"type": "bytes", "axis": "words"}, [b"a", b"b"]),
        (GRID.astype("int16").tobytes(), {"type": "raw", "dtype": "int16", "shape": [2, 3]}, GRID),
        (tf.io.serialize_tensor(GRID).numpy(), {"type": "serialized", "dtype": "int64", "shape": [2, 3]}, GRID),
        (np.int16([16384, -32768]).tobytes(), {"kind": "waveform", "type": "raw", "dtype": "int16"}, [0.5, -1]),
    ],
)
def test_values(stored, field, expected):
    value = read({"x": stored}, x=field)["x"].numpy()
    assert np.shape(value) == np.shape(expected)
    np.testing.assert_array_equal(value, expected)


@pytest.mark.parametrize(
    ("stored", "field", "problem"),
    [
        (GRID * 800, {"kind": "image", "type": "int64", "shape": [2, 3, 1]}, "800, which uint8 cannot hold"),
        (GRID / 5, {"kind": "image", "type": "float", "shape": [2, 3, 1]}, "from 0 to 1"),
        (-1, {"type": "int64", "dtype": "uint16"}, "-1, which uint16 cannot hold"),
    ],
)
def test_a_cast_that_would_spoil_values_is_a_fault(stored, field, problem):
    with pytest.raises(feedline.RecordError, match=problem):
        read({"x": stored}, x=field)


def test_ids_and_sizes_are_bookkeeping_unless_declared_otherwise():
    whole = {"type": "int64"}
    fields = {"image_id": whole, "age": whole, "width": whole | {"bookkeeping": False}}
    example = read(dict.fromkeys(fields, 1), **fields)
    assert [name for name, field in example.fields.items() if field.bookkeeping] == ["image_id"]


def test_a_default_is_as_long_as_its_axis():
    example = read(
        {"area": [1.0, 2.0]}, crowd={"type": "int64", "axis": "things", "default": 3}, area={"axis": "things"}
    )
    assert example["crowd"].numpy().tolist() == [3, 3]
    assert example["num_things"] == 2


def test_sequence_example():
    record = sequence({"id": 4}, {"xy": [[1.0, 2.0], [3.0, 4.0]], "tags": [[5], [6, 7]]})
    example = read(
        record,
        id={"type": "int64"},
        xy={"sequence": True, "axis": "steps", "shape": [2]},
        tags={"sequence": True, "axis": ["steps", "tags"], "type": "int64", "pad_value": -1},
    )
    assert example["id"] == 4
    assert example["xy"].numpy().tolist() == [[1, 2], [3, 4]]
    assert example["tags"].numpy().tolist() == [[5, -1], [6, 7]]


@pytest.mark.parametrize(
    ("stored", "options"),
    [
        ([0.1, 0.2, 0.5, 0.6], {}),
        ([0.2, 0.1, 0.6, 0.5], {"order": "yxyx"}),
        ([9.0, 12.0, 36.0, 24.0], {"order": "xywh", "units": "pixels"}),
    ],
)
def test_boxes_and_keypoints_follow_the_picture(stored, options):
    example = read(
        {"image": support.encoded(support.smooth_image()), "boxes": stored, "x": [0.1, np.nan], "y": [0.5, 0.5]},
        boxes={"kind": "boxes", **options},
        joints={"kind": "keypoints", "key": ["x", "y"], "shape": [2], "axis": "instances", "pairs": [[0, 1]]},
        image={"kind": "image"},
    )
    flipped = example.warp([[-1, 0, 90], [0, 1, 0]])
    np.testing.assert_allclose(flipped["boxes"], [[45, 12, 81, 36]], atol=1e-4)
    np.testing.assert_allclose(flipped["joints"][0, 1], [81, 30, 2], atol=1e-4)
    assert flipped["joints"][0, 0, 2] == 0


def test_3d_kinds_follow_the_world():
    record = {"cloud": [1.0, 2.0, 3.0], "cuboids": [1.0, 2.0, 3.0, 4.0, 2.0, 1.0, 0.5]}
    example = read(record, cloud={"kind": "points_3d"}, cuboids={"kind": "boxes_3d"}).move(np.diag([1, -1, 1, 1]))
    np.testing.assert_allclose(example["cloud"], [[1, -2, 3]])
    np.testing.assert_allclose(example["cuboids"], [[1, -2, 3, 4, 2, 1, -0.5]], atol=1e-6)


@pytest.mark.parametrize(
    ("record", "field", "message"),
    [
        ({"y": 1.0}, {}, "field 'x': it is missing or empty"),
        ({"x": [1.0, 2.0]}, {"shape": [3]}, "it has 2 values, but the shape .3. takes 3"),
        ({"x": [1.0] * 4}, {"shape": [3], "axis": "a"}, "4 values, which is no multiple"),
        ({"a": [1.0], "b": [1.0, 2.0]}, {"key": ["a", "b"], "axis": "n"}, "field 'b': it has 2 values, but 'a' has 1"),
        ({"x": 5}, {"kind": "classes", "num_classes": 5}, "the id 5 is above 4"),
        ({"x": -1}, {"kind": "classes"}, "the id -1 is below 0"),
        (sequence({}, {"x": [[1.0], [1.0, 2.0]]}), {"sequence": True, "axis": "a"}, "a step has 2 values, not 1"),
    ],
)
def test_bad_records(record, field, message):
    with pytest.raises(feedline.RecordError, match=message):
        read(record, x=field)


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ({"kind": "imag"}, "fields.x.kind: .*Did you mean 'image'"),
        ({"hop": 4}, "fields.x.hop: needs the `kind` frames"),
        ({"kind": "frames"}, "fields.x.hop: must be set"),
        ({"type": "raw"}, "fields.x.dtype: must be set"),
        ({"sequence": True}, "fields.x.axis: must name the steps"),
        ({"kind": "boxes", "key": ["a", "b"]}, "fields.x.shape: .*four keys"),
        ({"kind": "boxes"}, "fields.x: needs an image"),
        ({"kind": "keypoints", "shape": [5, 3], "skeleton": "coco"}, "fields.x.shape: has 5 parts, but .* 17"),
        ({"kind": "keypoints", "shape": [5, 3], "pairs": [[0, 5]]}, "fields.x.pairs: names keypoint 5"),
        ({"default": "none"}, "fields.x.default: must be a number"),
        ({"kind": "classes", "type": "bytes"}, "fields.x.type: cannot be bytes"),
    ],
)
def test_bad_declarations(field, message):
    with pytest.raises(feedline.ConfigError, match=message):
        declared(x=field)


def test_a_misspelt_list_key_is_not_read_as_empty(tmp_path):
    files = support.write_records(tmp_path / "a.tfrecord", [{"tokens": [1, 2]}])
    with pytest.raises(feedline.ConfigError, match=r"format.fields.ids.key: .*Did you mean 'tokens'.*a.tfrecord"):
        pipeline(files, {"ids": {"key": "token", "type": "int64", "axis": "tokens"}})


def test_demo_records_of_every_kind_give_static_batches():
    fields = {
        "image": {"kind": "image"},
        "masks": {"kind": "masks"},
        "boxes": {"kind": "boxes", "key": ["top", "left", "bottom", "right"], "order": "yxyx"},
        "classes": {"kind": "classes", "axis": "instances", "default": 0},
        "joints": {"kind": "keypoints", "shape": [5, 3], "axis": "instances"},
        "cloud": {"kind": "points_3d"},
        "cuboids": {"kind": "boxes_3d"},
        "sound": {"kind": "waveform", "type": "raw", "dtype": "int16"},
        "pitch": {"kind": "frames", "hop": 100},
        "codes": {"type": "serialized", "dtype": "int32", "shape": [2], "sequence": True, "axis": "steps"},
        "tags": {"type": "int64", "sequence": True, "axis": ["steps", "tags"]},
    }
    padding = {"name": "fixed", "max_instances": 4, "sizes": {"time": 8000, "steps": 9, "tags": 9, "points": 9}}
    pipe = pipeline(None, fields, data={"demo_records": 4}, padding=padding, augment={"resize": {"size": [60, 80]}})
    rows = support.rows(pipe)
    shapes = {"masks": (4, 60, 80), "joints": (4, 5, 2), "sound": (8000,), "pitch": (80,), "codes": (9, 2)}
    assert {name: rows[name].shape[1:] for name in shapes} == shapes
    assert ((rows["pitch"] > 0).sum(1) == np.ceil(rows["num_time"] / 100)).all()
    for mask, box in zip(rows["masks"][:, 0], rows["boxes"][:, 0], strict=True):
        y, x = np.nonzero(mask)
        np.testing.assert_allclose([x.min(), y.min(), x.max() + 1, y.max() + 1], box, atol=1.5)


def test_lingvo_id_lists_give_static_batches(samples):
    path = str(samples / "lingvo" / "wmt14_ende_wpm_32k_test.tfrecord")
    fields = {
        "source_id": {"type": "int64", "axis": "source", "role": "feature"},
        "source_padding": {"axis": "source", "role": "feature", "pad_value": 1},
        "target_label": {"type": "int64", "axis": "target"},
        "target_weight": {"axis": "target"},
    }
    rows = support.rows(pipeline(path, fields, padding={"name": "fixed", "sizes": {"source": 40, "target": 200}}))
    stored = [
        tf.train.Example.FromString(r).features.feature for r in tf.data.TFRecordDataset(path).as_numpy_iterator()
    ]
    assert rows["source_id"].shape == (100, 40)
    for row, features in enumerate(stored):
        ids, labels = (list(features[key].int64_list.value) for key in ("source_id", "target_label"))
        assert rows["source_id"][row].tolist() == (ids + [0] * 40)[:40]
        assert rows["source_padding"][row, len(ids) :].all()
        assert rows["target_label"][row, : rows["num_target"][row]].tolist() == labels
        assert rows["count_clipped_source"][row] == max(len(ids) - 40, 0)
