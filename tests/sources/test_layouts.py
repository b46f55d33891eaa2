"""How `classification` and `detection` find their keys in data that states none."""

import re
import shlex
from types import SimpleNamespace

import numpy as np
import PIL.Image
import pytest

import feedline
from container_support import HEIGHT, WIDTH, boxes_of, classes_of, picture, xywh
from feedline.config.settings import Settings
from feedline.data.protos import serialize_row
from support import detection, rows, smooth_image, write_records

IMAGE, BOX = picture(0), [[3.0, 2.0, 20.0, 25.0]]
CONFIGS = {name: dict(feedline.compose(name).format) for name in ("classification", "detection")}


def prepared(experiment, records, stated=None, **options):
    """The format alone, without a pipeline."""
    serialized = list(map(serialize_row, records))
    data = SimpleNamespace(files=["a.data"], settings=Settings(), records=lambda count: serialized[:count])
    data.schema = feedline.Schema(stated or {}, data.records)
    config = {key: value for key, value in CONFIGS[experiment].items() if key != "fields"}
    if experiment == "classification":
        declared = CONFIGS[experiment]["fields"].items()
        options = {"fields": {name: {**field, **options.get(name, {})} for name, field in declared}}
    format = feedline.build_plugin(feedline.Format, config | options).prepare(data)
    return getattr(format, "declared", None) or format


def test_python_rows_are_classified_untold():
    pixels = [smooth_image(HEIGHT, WIDTH, n) for n in range(3)]
    images = [pixels[0], PIL.Image.fromarray(pixels[1]), picture(2)]
    source = [{"photo": image, "label": 2 - n, "year": 2020} for n, image in enumerate(images)]
    pipe = feedline.load(
        "classification",
        [
            "mode=eval",
            "batch_size=3",
            "augment=null",
            "target=null",
            "augment.resize={}",
            f"image_size=[{HEIGHT},{WIDTH}]",
        ],
        source=source,
    )
    found = rows(pipe)
    np.testing.assert_array_equal(found["image"], pixels)
    assert found["classes"].tolist() == [2, 1, 0]


def test_boxes_may_be_integers_in_some_records(caplog):
    caplog.set_level("INFO", "feedline")
    source = [{"image": picture(n), "objects": {"bbox": xywh(n), "category": classes_of(n)}} for n in range(6)]
    overrides = ["mode=eval", "batch_size=6", f"image_size=[{HEIGHT},{WIDTH}]", "padding.max_instances=2"]
    found = rows(feedline.load("detection", overrides, source=source))
    for n, count in enumerate(found["num_instances"]):
        np.testing.assert_allclose(found["boxes"][n, :count], np.reshape(boxes_of(n), (-1, 4)), atol=1e-4)
        assert found["classes"][n, :count].tolist() == classes_of(n)
    assert "'objects/bbox' are read as xywh, in pixels" in caplog.text


@pytest.mark.slow
def test_a_crowd_is_no_positive():
    source = [{"image": IMAGE, "objects": [{"bbox": BOX[0], "label": 0, "iscrowd": flag}]} for flag in (0, 1)]
    found = rows(feedline.load("centernet", ["mode=eval", "batch_size=2", "image_size=[32,48]"], source=source))
    assert found["center_heatmaps"].max((1, 2, 3)).tolist() == [1, 0] and "is_crowd" not in found


def test_conventional_and_chosen_keys_stay():
    both = {"image/encoded": IMAGE, "image/class/label": 1, "image": IMAGE, "label": 2}
    fields = prepared("classification", [b"\xff", both]).fields
    assert (fields["image"].key, fields["classes"].key) == ("image/encoded", "image/class/label")
    assert (
        prepared("classification", [{"image": IMAGE, "label": 1}], classes={"key": "lable"}).fields["classes"].key
        == "lable"
    )
    assert prepared("detection", [detection(boxes_too=BOX, bbox=BOX)]).name == "od_api"


def test_bad_first_records_do_not_decide():
    good = [{"image": IMAGE, "label": 1}] * 3
    fields = prepared("classification", [{"image": b"junk", "label": "cat"}, b"\xff", *good]).fields
    assert (fields["image"].key, fields["classes"].key) == ("image", "label")


def test_a_file_with_other_keys_is_named(tmp_path):
    for name, key in ("a", "image"), ("b", "img"):
        write_records(tmp_path / f"{name}.tfrecord", [{key: IMAGE, "label": 1}] * 2)
    with pytest.raises(feedline.DataError, match=r"b\.tfrecord, record 0, field 'image'"):
        feedline.load("classification", [f"data.files={tmp_path}"])


def test_stated_classes_yield_to_the_config():
    stated = {"classes": {"key": "kind", "kind": "classes", "names": ["a", "b"]}}
    records = [{"image": IMAGE, "kind": 1, "label": 0, "boxes": BOX}]
    for experiment in CONFIGS:
        ids = prepared(experiment, records, stated).classes["classes"]
        assert (ids.names, ids.first, ids.count) == ({0: "a", 1: "b"}, 0, 2)
    assert prepared("classification", records, stated, classes={"num_classes": 5}).classes["classes"].count == 5
    assert prepared("classification", records, stated, classes={"key": "kind"}).classes["classes"].names[1] == "b"
    assert not prepared("classification", records, stated, classes={"key": "label"}).classes["classes"].names
    assert prepared("detection", records, stated, num_classes=5).classes["classes"].count == 5


def test_boxes_alone_have_one_class(caplog):
    assert prepared("detection", [{"image": IMAGE, "boxes": BOX * 2, "year": 2020}]).classes["classes"].count == 1
    assert "all have the class 0" in caplog.text


@pytest.mark.parametrize(
    ("experiment", "record", "problem"),
    [
        ("classification", {"thumbnail": IMAGE, "label": 1}, "'image', 'thumbnail'.*`format.fields.image.key=image`"),
        ("classification", {"label": 1, "class": 2}, "'class', 'label'.*`format.fields.classes.key=class`"),
        ("classification", {"label": "cat"}, "no integer `label`.*'image', 'label'.*`format.fields.classes.key`"),
        ("classification", {"image": np.zeros((3, 4, 4)), "label": 1}, "no image file or uint8"),
        ("detection", {"label": 1}, "no boxes. Use `experiment=classification`"),
        ("detection", {"rectangles": BOX}, "no `boxes` or `bbox`.*'rectangles'.*format=example"),
        ("detection", {"boxes": BOX, "bbox": BOX}, "several keys for the boxes"),
        ("detection", {"boxes": BOX, "label": [1], "category": [1]}, "several keys for the classes"),
        ("detection", {"boxes": BOX, "labels": ["cat"]}, "text under 'labels'"),
        ("detection", {"boxes": BOX, "species": [4]}, "it has 'species'.*classes:{key:species"),
        ("detection", {"bbox": [[30, 20, 40, 30]], "label": [1]}, "as xyxy, but not as xywh.*order:xyxy"),
        ("detection", {"boxes": [[30, 20, 5, 5]], "label": [1]}, "as xywh, but not as xyxy.*order:xywh"),
    ],
)
def test_doubt_is_refused_with_the_remedy(experiment, record, problem):
    with pytest.raises(feedline.DataError, match=f"^a.data has .*{problem}"):
        prepared(experiment, [{"image": IMAGE, **record}])


@pytest.mark.parametrize("option", [{"load": ["masks"]}, {"keypoints": True}, {"name": "od_api_full"}])
def test_options_that_need_the_conventional_keys_are_refused(option):
    with pytest.raises(feedline.ConfigError, match=f"^{next(iter(option))}: needs the Object Detection API's keys"):
        prepared("detection", [{"image": IMAGE, "boxes": BOX, "labels": [1]}], **option)


def test_the_advised_overrides_work():
    source = [{"image": IMAGE, "my objects": {"boxes": [[0.25, 0.5, 0.5, 0.75]], "labels": [3]}}]
    with pytest.raises(feedline.DataError, match="too small to be in pixels") as raised:
        prepared("detection", source)
    advice = shlex.split(re.search("format=example.*", str(raised.value))[0])
    overrides = [*advice, "mode=eval", "batch_size=1", f"image_size=[{HEIGHT},{WIDTH}]"]
    assert rows(feedline.load("detection", overrides, source=source))["boxes"][0, 0].tolist() == [12, 16, 24, 24]
