"""Files that other tools wrote."""

import io
import json

import numpy as np
import PIL.Image
import pytest
import tensorflow as tf

from feedline_plugins.importers.coco import Coco
from feedline_plugins.importers.voc import Voc
from feedline_plugins.importers.yolo import Yolo
from importer_support import parsed, records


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
