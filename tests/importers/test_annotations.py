"""Small datasets with one oddity each."""

import io
import re
import shlex

import numpy as np
import PIL.Image
import pytest

import feedline
from feedline_plugins.sources.boxes.coco import Coco
from feedline_plugins.sources.boxes.voc import Voc
from feedline_plugins.sources.boxes.yolo import Yolo
from importer_support import PHOTO, coco, first, records, short, tree, xml
from support import RENDERERS, encoded, rows


@pytest.mark.parametrize("line", ["1 0.5 0.5 0.2 0.4", "\ufeff1.0\t.5  5e-1 0.2 0.4 \r\n\r\n"])
def test_yolo_boxes_scale_by_their_own_side(tmp_path, line):
    files = {"images/train/a.JPG": PHOTO, "images/train/b.png": PHOTO, "labels/train/a.txt": line}
    found, background = map(short, records(Yolo(), tree(tmp_path, files | {"data.yaml": "names: {0: yes, 1: no}"}))[0])
    assert (found["boxes"], found["label"], found["text"]) == ([[80, 30, 120, 70]], [2], [b"no"])
    assert background["boxes"] == []


def test_boxes_are_repaired_only_on_request(tmp_path):
    boxes = [139, 54, 102, 87], ["nan", 1, 2, 3], [150, 0, 230, 50], [0, 0, 200.4, 100]
    source = tree(tmp_path, {"a.jpg": PHOTO, "a.xml": xml(*boxes)})
    with pytest.raises(feedline.DataError, match=r"a\.xml, object 1: .* 139, 54, 102, 87 has a minimum above"):
        first(Voc(), source)
    (record,), conversion = records(Voc(repair_boxes=True), source)
    found = short(record)
    assert found["boxes"] == [[102, 54, 139, 87], [150, 0, 200, 50], [0, 0, 200, 100]] and len(found["difficult"]) == 3
    assert list(conversion.notes.values()) == [2, 1, 1]


def test_voc_pixels_may_count_from_one(tmp_path):
    source = tree(tmp_path, {"JPEGImages/a.jpg": PHOTO, "Annotations/a.xml": xml([1, 1, 200, 100])})
    assert first(Voc(one_based=True), source)["boxes"] == [[0, 0, 200, 100]]


def test_names_that_look_alike_are_one_class(tmp_path):
    files = {"a.xml": xml([1, 1, 9, 9], name="sofá cama"), "b.xml": xml([1, 1, 9, 9], name=" sofa\u0301\xa0cama")}
    conversion = Voc()(tree(tmp_path, files | {"a.jpg": PHOTO, "b.jpg": PHOTO}))
    assert conversion.files["label_map.pbtxt"] == 'item {\n  id: 1\n  name: "sofá cama"\n}\n'


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_both_forms_of_rle_give_the_mask(tmp_path):
    rle = pytest.importorskip("pycocotools.mask")
    mask = np.zeros((100, 200), np.uint8, order="F")
    mask[10:30, 2] = 1
    forms = [210, 20, 19770], rle.encode(mask)["counts"].decode()
    annotations = [{"segmentation": {"size": [100, 200], "counts": counts}} for counts in forms]
    found = first(Coco(), tree(tmp_path, {"a.jpg": PHOTO, "a.json": coco(*annotations, {}, category=0)}))
    assert np.array_equal([PIL.Image.open(io.BytesIO(png)) for png in found["mask"]], [mask, mask, mask * 0])
    assert (found["weight"], found["label"]) == ([1, 1, 0], [1, 1, 1])


@pytest.mark.parametrize(
    ("importer", "files", "problem"),
    [
        (Voc, {"a.xml": xml([1, 2, "3,5", 4])}, r"a\.xml, object 1: <bndbox/xmax> is '3,5'"),
        (Voc, {"a.xml": xml(size=(400, 200))}, r"a\.jpg is 200 wide and 100 high, but its annotation says 400"),
        (Voc, {"a.xml": xml()[:-3]}, r"a\.xml is not well-formed"),
        (Voc, {"a.xml": xml(), "a.png": PHOTO}, r"a\.xml needs one image"),
        (Voc, {"a.xml": ('<?xml version="1.0" encoding="gb2312"?>' + xml()).encode()}, "gb2312.*Save it as UTF-8"),
        (Voc, {"a.xml": xml(), "a.jpg": b"<html>"}, r"a\.jpg is no JPEG"),
        (Voc, {"train/a.xml": xml(), "val/a.xml": xml()}, "splits train, val. Choose one with --split"),
        (Yolo, {"a.txt": "0 100 50 20 20", "classes.txt": "cat"}, r"a\.txt, line 1: .* reaches out"),
        (Yolo, {"a.txt": "\n1 .5 .5 .1 .1", "classes.txt": "cat"}, r"a\.txt, line 2: the class is 1"),
        (Yolo, {"a.txt": "0 0,5 0,5 0,1 0,1", "classes.txt": "cat"}, "line 1: .* decimal points"),
        (Yolo, {"a.txt": "0 .5 .5 .1 .1 1.57", "classes.txt": "cat"}, r"\(1.57\) is no score"),
        (Yolo, {"a.txt": "0 .5 .5 .1 .1 .4 .4 2 .6 .6 2", "classes.txt": "cat"}, "State `kpt_shape`"),
        (Yolo, {"a.txt": "0 .5 .5 .1 .1 .4 .4 2", "d.yaml": "nc: 1\nkpt_shape: [2, 3]"}, "asks for 11"),
        (Yolo, {"a.txt": "", "d.yaml": "nc: 1\nkpt_shape: [3, 3]\nflip_idx: [1, 2, 0]"}, "`flip_idx` must"),
        (Yolo, {"a.txt": "", "a.png": PHOTO, "classes.txt": "cat"}, "needs exactly one image"),
        (Yolo, {"a.txt": "0 .5 .5 .1 .1".encode("utf-16"), "classes.txt": "cat"}, r"a\.txt is not UTF-8"),
        (Yolo, {"a.txt": "", "classes.txt": "cat\n\ndog"}, "empty class name"),
        (Coco, {"a.json": coco({"bbox": [1, 2, 3]})}, r"a\.json is not in the COCO layout: annotations\[0\]\.bbox"),
        (Coco, {"a.json": coco({"image_id": 8})}, r"annotations\[0\]: its image_id 8"),
        (Coco, {"a.json": coco({"category_id": 8})}, r"annotations\[0\]: its category_id 8"),
        (Coco, {"a.json": coco({"keypoints": [1, 2, 2, 1]})}, "4 keypoint values"),
        (Coco, {"a.json": coco({"bbox": None})}, "no annotation has a `bbox`"),
        (Coco, {"a.json": coco({}).replace('"annotations"', '"Annotations"')}, "has the key 'Annotations'"),
        (Coco, {"a.json": coco({"segmentation": [[0, 0, 1e12, 0, 5, 5]]})}, "far outside"),
        (Coco, {"a.json": coco({"segmentation": {"size": [100, 200], "counts": [5]}})}, "do not add up"),
        (Coco, {"a.json": coco()[:-1]}, r"a\.json is not valid JSON"),
    ],
)
def test_faults_are_named(tmp_path, importer, files, problem):
    with pytest.raises(feedline.DataError, match=problem):
        records(importer(), tree(tmp_path, {"a.jpg": PHOTO} | files))


def test_a_failed_conversion_leaves_nothing(command, tmp_path):
    tree(tmp_path / "in", {"a.jpg": PHOTO, "a.xml": xml(), "b.jpg": b"", "b.xml": xml()})
    assert command("convert", "voc", "in", "out")[0] == 1
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


@pytest.mark.parametrize("renderer", RENDERERS)
def test_the_printed_command_reads_turned_photos_from_an_awkward_folder(command, tmp_path, renderer):
    stored, exif = np.zeros((20, 40, 3), np.uint8), PIL.Image.Exif()
    stored[:8, :16], exif[0x112] = 255, 6  # shown 20 wide and 40 high, with the white part at the top right
    files = {"é 1.jpg": encoded(stored, "JPEG", exif=exif), "é 1.xml": xml([12, 0, 20, 16], size=(20, 40), name='"ñ"')}
    status, printed = command("convert", "voc", tree(tmp_path / "in [a], é", files), "[out], é's [1]")
    overrides = shlex.split(re.search("feedline train (.*)", printed)[1])
    assert status == 0 and "pixels.exif=apply" in overrides
    pipe = feedline.load("detection", [*overrides, "mode=eval", "image_size=[40,20]", f"renderer={renderer}"])
    found = rows(pipe)
    y, x = np.nonzero(found["image"][0].mean(-1) > found["image"][0].mean())
    assert [x.min(), y.min(), x.max() + 1, y.max() + 1] == found["boxes"][0, 0].round().tolist() == [12, 0, 20, 16]
    assert pipe.fields["classes"].names == {1: '"ñ"'}
