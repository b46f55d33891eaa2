"""Files that other tools wrote."""

import io
import json

import matplotlib.path
import numpy as np
import PIL.Image
import pytest
import tensorflow as tf

import feedline
from feedline_plugins.sources.boxes.coco import Coco
from feedline_plugins.sources.boxes.voc import Voc
from feedline_plugins.sources.boxes.yolo import Yolo
from importer_support import all_of, printed_overrides, records
from support import index_of, parsed, rows


def pixel_boxes(record):
    columns = [record[f"image/object/bbox/{side}"] for side in ("xmin", "ymin", "xmax", "ymax")]
    return np.transpose(columns) * np.tile(record["image/width"] + record["image/height"], 2)


@pytest.mark.parametrize(
    ("importer", "folder"), [(Voc(), "pascalvoc_format"), (Yolo(), "yolo_format"), (Coco(), "coco_format_v1")]
)
def test_three_layouts_give_the_boxes_of_the_cvat_record(samples, importer, folder):
    stored = tf.data.TFRecordDataset(str(samples / "voc_cvat/tfrecord_format/default.tfrecord")).as_numpy_iterator()
    expected = {record["image/filename"][0]: record for record in map(parsed, stored)}
    matched = 0
    for record in map(parsed, records(importer, samples / "voc_cvat" / folder)[0]):
        name = record["image/filename"][0]
        reference = expected.pop(name)
        assert record["image/encoded"] == [(samples / "voc_cvat/images" / name.decode()).read_bytes()]
        near = np.abs(pixel_boxes(record)[:, None] - pixel_boxes(reference)).max(-1) <= 1
        same = near & np.equal.outer(record["image/object/class/text"], reference["image/object/class/text"])
        assert same.any(0).all() and same.any(1).all()
        matched += len(same)
    assert (matched, expected) == (273, {})


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_masks_equal_those_of_pycocotools(samples):
    reference = pytest.importorskip("pycocotools.coco").COCO(samples / "coco_tiny/annotations/instances_train2017.json")
    crowds = 0
    for record in map(parsed, records(Coco(), samples / "coco_tiny")[0]):
        annotations = reference.imgToAnns[int(record["image/source_id"][0])]
        for png, annotation in zip(record["image/object/mask"], annotations, strict=True):
            assert np.array_equal(PIL.Image.open(io.BytesIO(png)), reference.annToMask(annotation))
        assert record["image/object/is_crowd"] == [each["iscrowd"] for each in annotations]
        np.testing.assert_allclose(record["image/object/area"], [each["area"] for each in annotations], 1e-6)
        crowds += sum(record["image/object/is_crowd"])
    assert crowds > 0


def test_keypoints_keep_their_places(samples):
    path = samples / "coco_tiny/annotations/person_keypoints_train2017.json"
    annotations = json.loads(path.read_bytes())["annotations"]
    written, conversion = records(Coco(masks=False), path)
    for record in map(parsed, written):
        mine = [each["keypoints"] for each in annotations if each["image_id"] == int(record["image/source_id"][0])]
        points = np.transpose([record[f"image/object/keypoint/{key}"] for key in ("x", "y", "visibility")])
        scale = [*record["image/width"], *record["image/height"], 1]
        np.testing.assert_allclose(points * scale, np.reshape(mine, (-1, 3)), atol=1e-3)
    assert 'id: 16 label: "right_ankle"' in conversion.files["label_map.pbtxt"]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("task", ["detection", "detection_with_list_of_imgs", "oriented_boxes", "segmentation", "pose"])
def test_datumaros_ultralytics_exports(samples, task):
    root = samples / f"datumaro/yolo/yolov8_{task}"
    lines = [np.array(line.split(), float) for line in (root / "labels/train/1.txt").read_text().splitlines()]
    (found,) = all_of(index_of(root))
    size = PIL.Image.open(root / "images/train/1.jpg").size
    assert found["image/object/class/label"] == [line[0] + 1 for line in lines]
    for line, box in zip(lines, found["boxes"], strict=True):
        points = line[1:].reshape(-1, 2) if task[0] in "os" else line[1:3] + np.outer([-0.5, 0.5], line[3:5])
        np.testing.assert_allclose(box, (np.clip([points.min(0), points.max(0)], 0, 1) * size).ravel(), atol=0.01)
    if task == "oriented_boxes":
        np.testing.assert_allclose(found["image/object/corners/y"], np.ravel([line[2::2] for line in lines]), 1e-6)
    if task == "pose":
        np.testing.assert_allclose(np.ravel([found["x"], found["y"], found["visibility"]], "F"), lines[0][5:], 1e-6)
    if task == "segmentation":
        for line, png in zip(lines, found["mask"], strict=True):
            outline = matplotlib.path.Path(line[1:].reshape(-1, 2) * size)
            centers = np.argwhere(np.ones(size[::-1]))[:, ::-1] + 0.5
            mask = np.ravel(PIL.Image.open(io.BytesIO(png)))
            assert mask.any() and (mask != outline.contains_points(centers)).sum() <= 2


def test_ap10k_and_esc10_in_place(samples):
    annotations = json.loads((samples / "ap10k/test_ap10k.json").read_bytes())["annotations"]
    for found, wanted in zip(all_of(index_of(samples / "ap10k")), annotations, strict=True):
        points = np.transpose([found["x"], found["y"], found["visibility"]]) * [*found["width"], *found["height"], 1]
        np.testing.assert_allclose(points.ravel(), wanted["keypoints"], atol=1e-3)
        assert found["label"] == [wanted["category_id"]]
    for found in all_of(index_of(samples / "esc10")):
        name = found["source_id"][0].decode()
        sound, rate = pytest.importorskip("soundfile").read(samples / "esc10" / name, dtype="float32")
        assert (found["sample_rate"], found["label_text"]) == ([rate], [name.partition("/")[0].encode()])
        np.testing.assert_array_equal(found["audio"], sound)


@pytest.mark.slow
def test_batches_in_place_equal_those_of_converted_records(samples, command):
    path = samples / "coco_tiny/annotations/instances_train2017.json"
    converted = printed_overrides(command("convert", "coco", path, "out", "--no-masks")[1])
    small = ["mode=eval", "image_size=[48,64]"]
    wanted, found = (rows(feedline.load(None, [*data, *small])) for data in (converted, [f"data.files={path}"]))
    assert wanted["num_instances"].sum() == 470
    np.testing.assert_equal(found, wanted)
