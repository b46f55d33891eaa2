"""LabelMe, DOTA, roLabelImg, COCO panoptic, and YOLO with ids of its own."""

import base64
import io
import json
import math

import numpy as np
import PIL.Image
import pytest

import feedline
from importer_support import each_row, grey, halves, index_under, objects_of, read, tree
from support import encoded

PHOTO = grey(20, "JPEG")


def pixels(png):
    return np.array(PIL.Image.open(io.BytesIO(png)))


def corners(record):
    return np.c_[record["x"], record["y"]] * [100, 80]


def labelme(*shapes, **more):
    listed = [
        {"label": name, "shape_type": kind, "points": points, **dict(*rest)} for name, kind, points, *rest in shapes
    ]
    return json.dumps(
        {"version": "5.4.1", "shapes": listed, "imagePath": "a.jpg", "imageHeight": 80, "imageWidth": 100} | more
    )


def test_labelme_rectangles_and_polygons(tmp_path):
    shapes = ("dog", "rectangle", [[15.5, 26], [5, 6]]), ("cat", "polygon", [[10, 10], [70, 10], [70, 70]])
    root = tree(tmp_path, {"a.jpg": PHOTO, "a.json": labelme(*shapes)})
    assert objects_of(root) == {"a": [("dog", [5, 6, 15.5, 26]), ("cat", [10, 10, 70, 70])]}
    mask = pixels(read(root)[0]["a"]["mask"][1])
    assert (mask[20, 60], mask[60, 20]) == (1, 0)


def test_labelme_groups_circles_masks_and_shapes_without_area(tmp_path):
    patch = base64.b64encode(encoded(np.uint8([[255, 0, 0], [0, 0, 255]]))).decode()
    shapes = [
        ("sofa", None, [[0, 0], [10, 0], [10, 10]], {"group_id": 0}),
        ("ball", "circle", [[50, 40], [53, 44]], {"group_id": 0}),
        ("sofa", "rectangle", [[80, 60], [90, 70]], {"group_id": 0}),
        ("dust", "mask", [[20, 30], [22, 31]], {"mask": patch}),
        ("nose", "point", [[1, 2]]),
        ("__ignore__", "polygon", [[0, 0], [9, 0], [9, 9]]),
    ]
    root = tree(tmp_path, {"images/b.jpg": PHOTO, "labels/x.json": labelme(*shapes, imagePath="..\\images\\b.jpg")})
    assert objects_of(root) == {"b": [("sofa", [0, 0, 90, 70]), ("ball", [45, 35, 55, 45]), ("dust", [20, 30, 23, 32])]}
    found, index = read(root)
    sofa, ball, dust = map(pixels, found["b"]["mask"])
    assert (sofa[65, 85], sofa[2, 8], sofa[40, 40], np.argwhere(dust).tolist()) == (1, 1, 0, [[30, 20], [31, 22]])
    assert ball.sum() == pytest.approx(math.pi * 25, rel=0.1)
    assert sum(count for note, count in index.source.notes().items() if "annotations left out" in note) == 2


def test_dota(tmp_path):
    first = "imagesource:GoogleEarth\r\ngsd:0.25\r\n30.0 10.0 70.0 40.0 64.0 48.0 24.0 18.0 small-vehicle 1\r\n"
    files = {"train/labelTxt/a.txt": first, "val/labelTxt/b.txt": "1 2 9 2 9 8 1 8 ship\n", "val/labelTxt/c.txt": ""}
    root = tree(tmp_path, files | dict.fromkeys(["train/images/a.jpg", "val/images/b.jpg", "val/images/c.jpg"], PHOTO))
    found, index = read(root, "data.split=train")
    np.testing.assert_allclose(corners(found["a"]), [[30, 10], [70, 40], [64, 48], [24, 18]], atol=1e-4)
    assert (found["a"]["label"], found["a"]["difficult"], index.suggested) == ([2], [1], "oriented_detection")
    assert objects_of(root) == {"b": [("ship", [1, 2, 9, 8])], "c": []}


def test_dota_without_a_header_and_with_a_bad_line(tmp_path):
    files = {"annfiles/a.txt": "1 2 9 2 9 8 1 8 A220 0\n", "annfiles/b.txt": "1 2 9 2 9 8 1 ship 0\n"}
    index = index_under(f"data.files={tree(tmp_path, files | {'images/a.jpg': PHOTO, 'images/b.jpg': PHOTO})}")
    assert (index.source.name, list(index.faults)) == ("dota", [1]) and "b.txt, line 1" in index.faults[1]


@pytest.mark.parametrize("angle", [0.5, 2.8])
def test_rolabelimg_turns_clockwise_by_radians(tmp_path, angle):
    turned = (
        f"<type>robndbox</type><robndbox><cx>50</cx><cy>40</cy><w>40.0</w><h>10.0</h><angle>{angle}</angle></robndbox>"
    )
    plain = "<type>bndbox</type><bndbox><xmin>1</xmin><ymin>2</ymin><xmax>9</xmax><ymax>8</ymax></bndbox>"
    objects = "".join(f"<object><name>ship</name>{each}</object>" for each in (turned, plain))
    files = {"a.jpg": PHOTO, "a.xml": f'<annotation verified="no"><filename>a</filename>{objects}</annotation>'}
    expected = 50 + 40j + np.exp(1j * angle) * np.array([-20 - 5j, 20 - 5j, 20 + 5j, -20 + 5j])
    found = corners(read(tree(tmp_path, files))[0]["a"]) @ [1, 1j]
    np.testing.assert_allclose(found, [*expected, 1 + 2j, 9 + 2j, 9 + 8j, 1 + 8j], atol=1e-3)


def panoptic(root, split="val2017", listed=2, id=1):
    segments = pixels(halves((5, 1, 0), (9, 0, 2)))
    segments[:10] = 0
    info = [
        {"id": 261, "category_id": 7, "iscrowd": 0, "bbox": [0, 10, 50, 70], "area": 3500},
        {"id": 131081, "category_id": 200, "iscrowd": 0, "bbox": [50, 10, 50, 70], "area": 3500},
    ]
    content = {
        "images": [{"id": id, "file_name": "a.jpg", "width": 100, "height": 80}],
        "annotations": [{"image_id": id, "file_name": "a.png", "segments_info": info[:listed]}],
        "categories": [{"id": 200, "name": "grass", "isthing": 0}, {"id": 7, "name": "cat", "isthing": 1}],
    }
    files = {f"annotations/panoptic_{split}/a.png": encoded(segments), f"{split}/a.jpg": PHOTO}
    return tree(root, files | {f"annotations/panoptic_{split}.json": json.dumps(content)})


def test_panoptic_as_class_map_and_instances_at_once(tmp_path):
    both = "format.fields.class_map={key:image/segmentation/class/encoded,kind:class_map}", "format.load=[masks]"
    bare = "mode=eval", "batch_size=1", "augment=null", "target=null", "padding=fit"
    pipe = feedline.load("detection", [f"data.files={panoptic(tmp_path)}", *both, *bare])
    (row,) = each_row(pipe)
    assert row["class_map"][[40, 40, 2], [10, 90, 2]].tolist() == [0, 1, 255]
    assert (row["num_instances"], row["classes"][0], row["boxes"][0].tolist()) == (1, 7, [0, 10, 50, 80])
    assert (row["masks"][0] == (row["class_map"] == 0))[:80, :100].all()
    assert dict(feedline.load("segmentation", [f"data.files={tmp_path}"]).fields["class_map"].names) == {
        0: "cat",
        1: "grass",
    }


def test_panoptic_splits_text_ids_and_an_unlisted_segment(tmp_path):
    root = panoptic(panoptic(tmp_path, id="frankfurt_1"), "train2017", listed=1)
    assert read(root)[0]["a"]["source_id"] == [b"frankfurt_1"]
    with pytest.raises(feedline.RecordError, match="the segment 131081"):
        read(root, "data.split=train")


@pytest.mark.parametrize(("first", "second"), [(1, 2), (0, 5)])
def test_yolo_names_by_id(tmp_path, first, second):
    labels = f"{second} 0.5 0.5 0.2 0.4\n{first} 0.2 0.25 0.2 0.25\n"
    config = f"train: images/train\nnames:\n  {second}: dog\n  {first}: cat\n"
    root = tree(tmp_path, {"images/train/a.jpg": PHOTO, "labels/train/a.txt": labels, "data.yaml": config})
    assert objects_of(root) == {"a": [("dog", [40, 24, 60, 56]), ("cat", [10, 10, 30, 30])]}
