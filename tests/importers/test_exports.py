"""What labelling tools really export."""

import io
import os
import signal

import matplotlib.figure
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest

import feedline
from feedline_plugins.formats.skeleton import SKELETONS, SkeletonOptions
from feedline_plugins.sources.boxes.coco import Coco
from feedline_plugins.sources.boxes.voc import Voc
from feedline_plugins.sources.boxes.yolo import Yolo
from feedline_plugins.sources.folders.photos import Folders
from feedline_plugins.sources.lidar.kitti import Kitti
from importer_support import BOX, PHOTO, coco, first, kitti, records, short, tree, xml
from support import encoded, example, rows, smooth_image

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # of pycocotools
pytest.importorskip("pycocotools")


def yolo(root, text, settings=""):
    return tree(root, {"images/a.jpg": PHOTO, "labels/a.txt": text, "config.yaml": f"names: [cat]\n{settings}"})


def pixels(file):
    return np.asarray(PIL.Image.open(io.BytesIO(file)))


@pytest.mark.parametrize(
    ("importer", "labels", "images", "suffix", "text"),
    [
        (Yolo(), "labels/train", "images/train", "txt", BOX),
        (Voc(), "Annotations", "JPEGImages", "xml", xml([1, 2, 3, 4])),
    ],
)
def test_nested_folders_special_names_and_lone_labels(tmp_path, importer, labels, images, suffix, text):
    stems = ["a", "a.webp", "day2/a", "license", "test", "test/b", "train.2"]
    files = {f"{labels}/{stem}.{suffix}": text for stem in [*stems, "gone"]}
    tree(tmp_path, files | {f"{images}/{stem}.jpg": PHOTO for stem in stems} | {"classes.txt": "cat"})
    written, conversion = records(importer, tmp_path / labels)
    assert sorted((each["source_id"][0].decode(), len(each["boxes"])) for each in map(short, written)) == [
        (stem, 1) for stem in stems
    ]
    assert conversion.notes == {f"files left out (label file without an image), such as gone.{suffix}": 1}
    used = 14 + (suffix == "txt")  # with the names
    assert conversion.totals == {
        "files found": used + 1,
        "files used": used,
        "annotations found": 7,
        "annotations used": 7,
    }


ROTATION = "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>"


@pytest.mark.parametrize(
    ("importer", "files"),
    [
        (Coco(), {"a.json": coco({"bbox": [30, 35, 40, 10], "attributes": {"occluded": False, "rotation": 90}})}),
        (Voc(), {"a.xml": xml([30, 35, 70, 45], extra=ROTATION)}),
        (Yolo(), {"a.txt": "0 .275 .2 .275 .6 .225 .6 .225 .2", "classes.txt": "cat"}),
    ],
)
def test_a_turned_box_gives_the_upright_one_and_keeps_its_corners(tmp_path, importer, files):
    found = first(importer, tree(tmp_path, files | {"a.jpg": PHOTO}))
    assert found["boxes"] == [[45, 20, 55, 60]]
    corners = np.transpose([found[f"image/object/corners/{axis}"] for axis in "xy"]) * [200, 100]
    np.testing.assert_allclose(corners, [[55, 20], [55, 60], [45, 60], [45, 20]], atol=1e-4)
    assert importer(tmp_path).overrides[0] == "experiment=oriented_detection"


def test_inspect_suggests_oriented_detection_though_a_split_has_no_turned_box(command, tmp_path):
    files = {f"train/{n}.txt": "0 .275 .2 .275 .6 .225 .6 .225 .2" for n in "ab"} | {"test/c.txt": BOX}
    files |= {name.replace(".txt", ".jpg"): PHOTO for name in files}
    status, printed = command("inspect", tree(tmp_path / "in", files | {"classes.txt": "cat"}))
    assert status == 0 and "feedline check experiment=oriented_detection " in printed


@pytest.mark.parametrize("name", ["in/obj.NAMES", "in/Classes.TXT", "in/DATA.YAML", "in/_Darknet.labels", "In.YAML"])
def test_yolo_names_in_any_letter_case(tmp_path, name):
    names = "names: [cat]" if name.endswith("YAML") else "cat"
    tree(tmp_path, {"in/a.jpg": PHOTO, "in/a.txt": BOX, name: names})
    assert first(Yolo(), tmp_path / "in")["text"] == [b"cat"]


def test_yolo_polygons_give_masks_among_boxes(tmp_path):
    found = first(Yolo(), yolo(tmp_path, BOX + "0 .1 .1 .4 .1 .4 .3 .4 .5 .1 .5"))
    wanted = np.zeros((2, 100, 200))
    wanted[1, 10:50, 20:80] = 1
    assert found["boxes"] == [[80, 30, 120, 70], [20, 10, 80, 50]] and found["weight"] == [0, 1]
    np.testing.assert_array_equal(list(map(pixels, found["mask"])), wanted)


@pytest.mark.parametrize("shape", [".5 .5 .2 .4", ".4 .3 .6 .3 .5 .7"])
@pytest.mark.parametrize(("rest", "score", "track"), [("7", 1, 7), ("0.25", 0.25, -1), ("0.25 7", 0.25, 7)])
def test_yolo_scores_and_track_ids(tmp_path, shape, rest, score, track):
    found = first(Yolo(), yolo(tmp_path, f"0 {shape} {rest}"))
    assert (found["boxes"], found["score"], found["image/object/track/label"]) == (
        [[80, 30, 120, 70]],
        [score],
        [track],
    )


@pytest.mark.parametrize(
    ("points", "settings", "visibility", "needs"),
    [
        (".25 .5 2 .75 .5 1", "kpt_shape: [2, 3]\nflip_idx: [1, 0]", [2, 1], ["format.pairs=[1,0]"]),
        (".25 .5 -1 -1", "kpt_shape: [2, 2]", [2, 0], ["augment.flip=null"]),
        (".25 .5 .9 .75 .5 .1 0.8", "kpt_shape: [2, 3]\nkpt_names: {0: [left_eye, right_eye]}", [2, 0], []),
    ],
)
def test_yolo_poses(tmp_path, points, settings, visibility, needs):
    (record,), conversion = records(Yolo(), yolo(tmp_path, f"{BOX.strip()} {points}", settings))
    found = short(record)
    assert (found["boxes"], found["x"][0], found["visibility"]) == ([[80, 30, 120, 70]], 0.25, visibility)
    assert conversion.overrides[:-1] == ["experiment=pose", *needs]


@pytest.mark.parametrize(
    ("content", "boxes"),
    [
        (coco({"bbox": None, "segmentation": [[10, 8, 40, 8, 40, 40]]}), [[10, 8, 40, 40]]),
        (coco({"bbox": [], "segmentation": {"size": [100, 200], "counts": [210, 20, 19770]}}), [[2, 10, 3, 30]]),
        (coco({"bbox": None, "keypoints": [5, 6, 2, 0, 0, 0, 9, 8, 1]}), [[5, 6, 9, 8]]),
        (coco({}, {"bbox": None, "segmentation": None, "attributes": None}), [[80, 30, 120, 70]]),
        (coco({}, image={"width": None, "height": None}), [[80, 30, 120, 70]]),
        (coco({}, image={"file_name": None, "coco_url": "http://host/images/a.jpg"}), [[80, 30, 120, 70]]),
        (coco({}, image={"file_name": "..\\..\\studio\\upload\\4\\a.jpg"}), [[80, 30, 120, 70]]),
        (coco(annotations=None), []),
        ('{"images": [{"id": 1, "file_name": "a.jpg"}]}', []),
    ],
)
def test_coco_with_optional_and_null_keys(tmp_path, content, boxes):
    assert first(Coco(), tree(tmp_path, {"images/a.jpg": PHOTO, "result.json": content}))["boxes"] == boxes


def test_voc_lists_for_one_class_and_parts(tmp_path):
    files = {"a b.xml": xml([1, 2, 3, 4], size=("None", ""), extra="<part><name>head</name></part>"), "c.xml": xml()}
    tree(tmp_path, files | {"a b.jpg": PHOTO, "c.jpg": PHOTO, "cat_val.txt": "c -1\na b  1\n"})
    written, conversion = records(Voc(subset=tmp_path / "cat_val.txt"), tmp_path)
    assert [short(each)["boxes"] for each in written] == [[], [[1, 2, 3, 4]]]
    assert conversion.notes["annotations left out (part of an object)"] == 1
    assert (conversion.totals["annotations found"], conversion.totals["annotations used"]) == (2, 1)


def test_empty_classes_keep_their_ids(tmp_path):
    tree(tmp_path / "f", {"cat/.gitkeep": "", "dog/a.jpg": PHOTO, "notes/a.md": ""})
    assert first(Folders(), tmp_path / "f")["label"] == [2]
    tree(yolo(tmp_path / "y", "1" + BOX[1:]), {"config.yaml": "names: {0: '', 1: dog}"})
    assert first(Yolo(), tmp_path / "y")["label"] == [2]
    note = "empty names in config.yaml, which are called by their ids, such as class_0"
    assert Yolo()(tmp_path / "y").notes == {note: 1}
    with pytest.raises(feedline.DataError, match="empty class name"):
        Voc(names=tmp_path / "y/config.yaml")(tree(tmp_path / "v", {"a.xml": xml(), "a.jpg": PHOTO}))


@pytest.mark.parametrize("kind", ["PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("tag", range(1, 9))
def test_orientation_tags_outside_jpeg(tmp_path, kind, tag):
    stored, exif = smooth_image(20, 40), PIL.Image.Exif()
    exif[0x112] = tag
    shown = np.asarray(PIL.ImageOps.exif_transpose(PIL.Image.open(io.BytesIO(encoded(stored, exif=exif)))))
    file = encoded(stored, kind, exif=exif, lossless=True)
    tree(tmp_path, {f"cat/a.{kind}": file, "cat/a.txt": BOX, "classes.txt": "cat"})
    for importer, wanted in (Yolo(), shown), (Yolo(exif="ignore"), stored), (Folders(), shown):
        found = first(importer, tmp_path)
        np.testing.assert_array_equal(pixels(found["encoded"][0]), wanted)
        assert (*found["height"], *found["width"]) == wanted.shape[:2] and found["format"] != [b"tiff"]


def test_what_rgb_loses_is_counted(tmp_path):
    deep, ink = np.full((4, 6), 51240, np.uint16), np.zeros((4, 6, 4), np.uint8)
    files = {"a/deep.png": encoded(deep), "a/deep.tif": encoded(deep, "TIFF"), "a/ink.png": encoded(ink)}
    written, conversion = records(Folders(), tree(tmp_path, files))
    assert [count for note, count in sorted(conversion.notes.items())] == [1, 2, 1]
    assert sorted(pixels(short(each)["encoded"][0]).max() for each in written) == [0, 51240, 51240]


def test_scans_of_five_floats(tmp_path):
    scan = np.c_[np.random.default_rng(0).uniform(-40, 40, (32, 3)), np.ones(32), range(32)].astype("<f4")
    tree(tmp_path, kitti("a") | {"velodyne/a.bin": scan.tobytes()})
    with pytest.raises(feedline.DataError, match=r"a\.bin has a negative reflectance.*--point-values"):
        first(Kitti(), tmp_path)
    np.testing.assert_array_equal(first(Kitti(point_values=5), tmp_path)["pointcloud/xyz"], scan[:, :3].ravel())


@pytest.mark.slow
def test_a_skeleton_that_contradicts_the_names_is_refused(tmp_path):
    person = SKELETONS["coco"]
    spelt = tuple(name.title().replace("_", "") for name in person.names)
    assert SkeletonOptions(skeleton="coco", keypoint_names=spelt).skeleton_of(17).pairs == person.pairs
    animal = [*person.names[1:], "nose"]
    categories = [{"id": 1, "name": "cat", "keypoints": animal}]
    points = [value for n in range(17) for value in (90, 32 + 2 * n, 2)]  # y tells which point it is
    tree(tmp_path, {"a.jpg": PHOTO, "a.json": coco({"keypoints": points}, categories=categories)})
    config = [f"data.files={tmp_path}", "image_size=[32,32]", "batch_size=1"]
    with pytest.raises(feedline.ConfigError, match=r"^format\.skeleton: .* keypoint 0 is 'left_eye'.*experiment=pose"):
        feedline.load("coco_pose", config)
    pipe = feedline.load("pose", [*config, "augment.flip.p=1", "augment.frame_instance.rotate_p=0"])
    assert rows(pipe, 1)["keypoints"][0, :, 1].argsort().tolist() == [*(n ^ 1 for n in range(16)), 16]


@pytest.mark.parametrize("place", ["link", "."])
def test_convert_fills_a_folder_that_exists(command, tmp_path, monkeypatch, place):
    source = yolo(tmp_path / "in", BOX)
    (out := tmp_path / "out").mkdir()
    (tmp_path / "link").symlink_to(out)
    monkeypatch.chdir(out if place == "." else tmp_path)
    assert command("convert", "yolo", source, place)[0] == 0
    assert sorted(os.listdir(place)) == sorted(os.listdir(out)) == ["data-00000-of-00001.tfrecord", "label_map.pbtxt"]


def test_a_terminated_conversion_leaves_nothing(command, tmp_path, monkeypatch):
    monkeypatch.setattr(Yolo, "load_file", lambda *_: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(SystemExit, match="143"):
        command("convert", "yolo", yolo(tmp_path / "in", BOX), "out")
    assert os.listdir(tmp_path) == ["in"]


@pytest.mark.slow
def test_crowds_are_no_positive_anchors_unasked(tmp_path):
    tree(tmp_path, {"a.jpg": PHOTO, "a.json": coco({"iscrowd": 1})})
    found = rows(
        feedline.load("retinanet", [f"data.files={tmp_path}", "mode=eval", "image_size=[64,128]", "batch_size=1"])
    )
    classes = np.concatenate([found[f"anchor_classes_{level}"].ravel() for level in range(3, 8)])
    assert set(classes) == {-1, -2} and "is_crowd" not in found


def test_a_class_that_no_font_draws_is_shown_by_its_id():
    panels = feedline.Panels(matplotlib.figure.Figure())
    classes = feedline.Classes([1, 2], ("instances",), names={1: "猫", 2: "café"})
    row = example(
        image=feedline.Image(smooth_image()), boxes=feedline.Boxes(np.float32([[1, 1, 9, 9]] * 2)), classes=classes
    )
    row.fields["boxes"].draw("boxes", row, panels)
    assert [text.get_text() for text in panels["image"].texts] == ["1", "café"]
