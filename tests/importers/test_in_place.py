"""Every importer as a source: recognition, splits, edits and bad files."""

import io
import os
import re
import wave
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

import feedline
from feedline.config.options import build_options, with_defaults
from feedline.config.overrides import to_plain
from feedline.config.settings import Data, Settings, pipeline_keys
from feedline.data.opening import find_splits, open_index
from feedline.data.protos import serialize_row
from feedline.plugin.configs import compose
from importer_support import BOX, KITTI_LABEL, PHOTO, all_of, coco, index_under, kitti, records, tree, xml
from support import encoded, index_of, parsed, rows, smooth_image

pytest.importorskip("soundfile")


def sound(rate=8000):
    with wave.open(file := io.BytesIO(), "wb") as out:
        out.setparams((1, 2, rate, 0, "NONE", ""))
        out.writeframes((np.sin(np.arange(rate // 4) / 9) * 9000).astype("<i2").tobytes())
    return file.getvalue()


def photos(*names):
    return dict.fromkeys(names, PHOTO)


SQUARE = [10, 10, 50, 50]
YAML = "path: /content/pets\ntrain: images/train\nval: images/val\ntest:\nnames: [cat, dog]\n"
# In each, the validation split lacks the first class and has one record.
SPLIT = {
    "coco": photos("train2017/a.jpg", "val2017/a.jpg")
    | {
        "annotations/instances_train2017.json": coco(
            {}, categories=[{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}]
        ),
        "annotations/instances_val2017.json": coco({}, categories=[{"id": 1, "name": "dog"}]),
        "annotations/captions_val2017.json": coco({"bbox": None}),
    },
    "coco by roboflow": photos("train/a.jpg", "valid/a.jpg")
    | {
        "train/_annotations.coco.json": coco({}, categories=[{"id": 0, "name": "pets"}, {"id": 1, "name": "dog"}]),
        "valid/_annotations.coco.json": coco({}, categories=[{"id": 1, "name": "dog"}]),
        "README.roboflow.txt": "",
    },
    "voc": photos("V/JPEGImages/a.jpg", "V/JPEGImages/b.jpg")
    | {"V/Annotations/a.xml": xml(SQUARE, name="cat"), "V/Annotations/b.xml": xml(SQUARE, name="dog")}
    | {f"V/ImageSets/Main/{name}.txt": text for name, text in [("train", "a"), ("val", "b"), ("test", "c")]},
    "voc by roboflow": photos("train/a.jpg", "valid/a.jpg")
    | {"train/a.xml": xml(SQUARE, name="cat"), "valid/a.xml": xml(SQUARE, name="dog")},
    "yolo": photos("images/train/a.jpg", "images/val/a.jpg")
    | {"labels/train/a.txt": BOX, "labels/val/a.txt": "1" + BOX[1:], "pets.yml": YAML},
    "yolo by roboflow": photos("train/images/a.jpg", "valid/images/a.jpg")
    | {"train/labels/a.txt": BOX, "valid/labels/a.txt": "1" + BOX[1:]}
    | {"data.yaml": "train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnames: [cat, dog]"},
    "yolo by lists": photos("images/a.jpg", "images/b.jpg")
    | {
        "labels/a.txt": BOX,
        "labels/b.txt": "1" + BOX[1:],
        "t.txt": "./images/a.jpg\r\n",
        "v.txt": "C:\\d\\images\\b.jpg",
    }
    | {"data.yaml": "train: [t.txt]\nvalidation: v.txt\nnames: {0: cat, 1: dog}"},
    "yolo without yaml": photos("images/a.jpg", "images/b.jpg")
    | {"labels/train/a.txt": BOX, "labels/val/b.txt": "1" + BOX[1:], "classes.txt": "cat\ndog"},
    "folders": photos("train/cat/a.jpg", "train/dog/a.jpg", "val/dog/a.jpg", "test/a.jpg"),
    "wav": {"train/cat/a.wav": sound(), "train/dog/a.wav": sound(), "valid/dog/a.wav": sound(16000)},
    "kitti": kitti("0", "training/") | kitti("1", "training/") | {"ImageSets/train.txt": "0", "ImageSets/val.txt": "1"},
    "images": photos("train/a.jpg", "val/a.jpg"),
}


@pytest.mark.parametrize("layout", SPLIT)
def test_splits_are_found_and_agree(tmp_path, layout):
    root = tree(tmp_path, SPLIT[layout])
    train, held_out, both = (index_of(root, split=name) for name in ("train", "validation", "all"))
    assert train.source.name == layout.split()[0]
    assert len(held_out) == 1 and len(both) == len(train) + 1 and train.overrides == held_out.overrides
    (found,) = all_of(held_out)
    assert found.get("sample_rate", [8000]) == [8000]
    if layout not in ("kitti", "images"):
        assert found["label"] == [2]
    # Each file is accounted for, and in place gives what `convert` writes.
    written, conversion = records(held_out.source.importer, type(root)(held_out.source.path))
    assert list(map(parsed, written)) == [parsed(held_out.read(0))]
    left_out = sum(count for note, count in conversion.notes.items() if note.startswith("files left out"))
    totals = conversion.totals
    assert totals["files used"] + totals["files of other splits"] + left_out == totals["files found"]
    assert totals["files found"] == len(SPLIT[layout]) - (layout == "kitti")


@pytest.mark.parametrize("layout", ["coco", "voc by roboflow", "yolo", "folders", "wav"])
def test_convert_needs_a_choice_of_split(command, tmp_path, layout):
    kind, root = layout.split()[0], tree(tmp_path / "in", SPLIT[layout])
    status, printed = command("convert", kind, root, "all")
    assert status and "train, val. Choose one with --split" in printed
    assert "Wrote 1 records" in command("convert", kind, root, "val", "--split", "valid")[1]


@pytest.mark.parametrize("layout", ["voc", "kitti", "yolo by lists"])
def test_convert_takes_all_listed_splits_only_on_request(command, tmp_path, layout):
    kind = layout.split()[0]
    assert "Choose one with --split" in command("convert", kind, tree(tmp_path / "in", SPLIT[layout]), "all")[1]
    printed = command("convert", kind, "in", "all", "--split", "all")[1]
    assert "Wrote 2 records" in printed and "states the splits train, val" in printed
    assert "Wrote 1 records" in command("convert", kind, "in", "val", "--split", "val")[1]


def test_a_yaml_file_beside_its_folder_as_coco128_has_it(tmp_path):
    config = "path: ../datasets/mini\ntrain: images/train2017\nval: images/train2017\ntest:\nnames:\n  0: cat\n"
    files = photos("mini/images/train2017/a.jpg", "mini/images/train2017/b.jpg") | {"mini.yaml": config}
    with pytest.raises(feedline.DataError, match=r"no image of the split 'train' has a label file, such as .*a\.txt"):
        index_of(tree(tmp_path, files) / "mini.yaml")
    tree(tmp_path, {"mini/labels/train2017/a.txt": BOX, "mini/labels/train2017/c.txt": BOX, "mini/README.txt": "Hi"})
    for source in "mini.yaml", "mini":
        index = index_of(tmp_path / source)
        assert [len(found["boxes"]) for found in all_of(index)] == [1, 0] and "c.txt" in str(index.source.notes())


def test_a_split_may_be_absent_or_repeat_another(tmp_path):
    root = tree(tmp_path / "a", SPLIT["yolo by roboflow"])
    with pytest.raises(feedline.DataError, match=r"split 'test' are missing, first .*a/test/images"):
        index_of(root / "data.yaml", split="test")
    root = tree(tmp_path / "b", SPLIT["yolo"] | {"pets.yml": YAML.replace("images/val", "images/train")})
    assert [len(index_of(root, split=name)) for name in ("auto", "val", "all")] == [1, 1, 1]
    assert index_of(root, split="auto").opposite is None  # so nothing is validated on what it was trained on


LISTS = {"train": "a\nb\nc", "val": "a"}
TWICE = {  # `a` is in both splits
    "yolo": photos("images/val/a.jpg", "images/b.jpg", "images/c.jpg")
    | {f"labels/{name}.txt": BOX for name in ("val/a", "b", "c")}
    | {"data.yaml": "train: images\nval: images/val\nnames: [cat]"},
    "voc": photos(*(f"JPEGImages/{name}.jpg" for name in "abc"))
    | {f"Annotations/{name}.xml": xml(SQUARE) for name in "abc"}
    | {f"ImageSets/Main/{name}.txt": text for name, text in LISTS.items()},
    "coco": photos(*(f"images/{name}.jpg" for name in "abc"))
    | {
        f"annotations/instances_{name}.json": coco(images=[{"id": n, "file_name": f"{n}.jpg"} for n in text.split()])
        for name, text in LISTS.items()
    },
    "kitti": {path: file for name in "abc" for path, file in kitti(name, "training/").items()}
    | {f"ImageSets/{name}.txt": text for name, text in LISTS.items()},
}


@pytest.mark.parametrize("kind", TWICE)
def test_held_out_files_are_left_out_of_training_and_counted(command, tmp_path, kind):
    root = tree(tmp_path / "in", TWICE[kind])
    train, note = index_of(root, split="auto"), "records left out, since the split 'val' has their files too"
    assert [Path(train.locate(number)[0]).stem for number in range(len(train))] == ["b", "c"]
    assert train.source.notes()[note] == 1 and len(train.opposite()) == 1
    assert len(index_of(root, split="auto", earlier_rules=True)) == 3
    assert f"{note}: 1" in command("convert", kind, root, "out", "--split", "train")[1]
    assert all_of(index_of(tmp_path / "out")) == all_of(train)


def test_a_held_out_file_is_left_out_however_often_training_lists_it(tmp_path):
    images = [{"id": number, "file_name": f"{name}.jpg"} for number, name in enumerate("aab")]
    root = tree(tmp_path, TWICE["coco"] | {"annotations/instances_train.json": coco(images=images)})
    assert len(index_of(root, split="auto")) == 1


@pytest.mark.slow
def test_check_names_the_images_that_are_in_two_splits(command, tmp_path):
    other = encoded(smooth_image(), "JPEG")
    tree(tmp_path / "in", photos("train/cat/a.jpg", "val/cat/copy.jpg") | {"train/dog/a.jpg": other})
    printed = command("check", "experiment=classification", "data.files=in", "image_size=[32,32]")[1]
    assert re.search(r"two splits: 1\..*\n.*cat/a\.jpg, record . \(train\) and .*copy\.jpg, record 0", printed)


def test_an_option_that_is_set_to_its_default_holds(tmp_path):
    files = f"data.files={tree(tmp_path / 'a', photos('a.jpg') | {'a.json': coco({'bbox': [160, 20, 90, 30]})})}"
    assert not index_under(files, "data.repair_boxes=true", "data.source=coco").faults
    assert index_under(files, "data.repair_boxes=true", "data.source={name:coco,repair_boxes:false}").faults
    with pytest.raises(feedline.ConfigError, match=r"^pixels\.exif: .*Set only one"):
        index_under(files, "pixels.exif=ignore", "data.source={name:coco,exif:apply}")
    for given, wanted in ([], ("apply", False)), (["pixels.exif=error", "format.image=true"], ("error", True)):
        config = to_plain(compose("kitti", ["format=kitti", *given]))
        needs = ["pixels.exif=apply", "format.camera=2", "format.image=false"]
        settings = with_defaults(build_options(Settings, pipeline_keys(config)), needs)
        format = with_defaults(feedline.build_plugin(feedline.Format, config["format"]), needs, "format.")
        assert (settings.pixels.exif, format.image) == wanted


def test_an_oversized_file_is_refused_before_it_is_read(tmp_path, monkeypatch):
    os.truncate(tree(tmp_path, photos("a.jpg", "b.jpg")) / "a.jpg", 700 * 10**6)
    monkeypatch.setattr(Path, "read_bytes", lambda path, read=Path.read_bytes: path.name == "a.jpg" or read(path))
    assert re.search(r"700000\d+ bytes, above `limits\.record_bytes`", index_of(tmp_path).faults[0])
    with pytest.raises(feedline.RecordError, match=r"700000000 bytes, above `limits\.record_bytes`"):
        serialize_row({"image": tmp_path / "a.jpg"})


@pytest.mark.parametrize("large", ["velodyne/0.bin", "masks/a.png", "a.webp"])
def test_an_importer_does_not_look_into_an_oversized_file(tmp_path, large):
    mask = encoded(np.ones((100, 200), np.uint8))
    maps = photos("images/a.jpg", "images/b.jpg") | {"masks/a.png": mask, "masks/b.png": mask}
    files = {"velodyne/0.bin": kitti("0"), "masks/a.png": maps, "a.webp": photos("a.webp")}[large]
    (tree(tmp_path, files) / large).write_bytes(bytes(100_001))  # which would be another fault if it were read
    fault = index_under(f"data.files={tmp_path}", "limits.record_bytes=100000").faults[0]
    assert f"{large} has 100001 bytes, above `limits.record_bytes`" in fault


@pytest.mark.parametrize(("kind", "checksum"), [("PNG", "2c57057b272c0014"), ("WEBP", "3b3c27bda2447fe5")])
def test_labels_on_a_sideways_file_as_stored_need_a_decision_but_not_in_a_stored_run(tmp_path, kind, checksum):
    exif = PIL.Image.Exif()
    exif[0x112] = 6
    file = encoded(np.zeros((100, 200, 3), np.uint8), kind, exif=exif, lossless=True).ljust(2000, b"\0")
    files = f"data.files={tree(tmp_path, {'a.png': file, 'a.json': coco({}, image={'file_name': 'a.png'})})}"
    assert "exif: ignore" in index_under(files).faults[0]
    assert "pixels.exif=ignore" in index_under(files, "data.source={name:coco,exif:ignore}").overrides  # for `predict`
    for more in [], ["pixels.exif=ignore"]:  # the checksum is the one that 34e8267 computes
        assert index_under(files, "data.earlier_rules=true", *more).files[0].fingerprint == checksum


def test_the_default_padding_is_sized_without_reading_the_images(tmp_path, monkeypatch):
    labels = {f"{n}.xml": xml(SQUARE) for n in range(70)} | {"last.xml": xml(*[SQUARE] * 150)}
    files, read = tree(tmp_path, labels | photos(*(name.replace("xml", "jpg") for name in labels))), []
    monkeypatch.setattr(Path, "read_bytes", lambda path, own=Path.read_bytes: read.append(path.name) or own(path))
    assert feedline.load("detection", [f"data.files={files}"]).survey.sizes["instances"] == 150
    assert "0.jpg" in read and "last.jpg" not in read  # the format looks at the first records


def test_a_raised_limit_of_pixels_holds_for_pillow_too(tmp_path, monkeypatch):
    monkeypatch.setattr(PIL.Image, "MAX_IMAGE_PIXELS", 1000)
    files = f"data.files={tree(tmp_path, photos('a.jpg'))}"
    assert "raise `limits.pixels`" in index_under(files).faults[0]
    assert not index_under(files, "limits.pixels=200000000").faults


@pytest.mark.parametrize(
    "files",
    [
        photos("images/a.jpg", "trimaps/a.png"),
        photos("train/img/a.jpg", "train/depth/a.png", "val/img/a.jpg", "val/depth/a.png"),
        photos("leftImg8bit/train/x/a.png", "gtFine/train/x/a.png"),
        photos("images/a.jpg") | {"labels/a.json": '{"regions": []}'},
        photos("cat/a.jpg", "dog/a.jpg") | {"boxes.xlsx": "a,1"},
        {"audio/a.wav": sound(), "meta/classes.mat": "a,dog"},
    ],
)
def test_unknown_labels_do_not_pass_for_none(tmp_path, files):
    with pytest.raises(feedline.DataError, match="no data that an installed source recognises"):
        index_of(tree(tmp_path, files))


def test_ordinary_names_and_no_labels(tmp_path):
    index = index_of(
        tree(tmp_path / "a", photos("with_mask/a.jpg", "no_mask/a.jpg", "train/a.jpg") | {"README.txt": ""})
    )
    assert sorted(found["text"] for found in all_of(index)) == [[b"no_mask"], [b"train"], [b"with_mask"]]
    index = index_of(tree(tmp_path / "b", photos("a.jpg", "more/b.jpg")))
    assert [found["boxes"] for found in all_of(index)] == [[], []] and "no labels" in str(index.source.notes())


@pytest.mark.parametrize(
    ("files", "edit", "addition", "key", "counts"),
    [
        (photos("a.jpg") | {"a.json": coco({})}, {"a.json": coco({}, {})}, None, "label", [1, 2]),
        (
            photos("a.jpg", "b.jpg") | {"x/a.xml": xml(SQUARE)},
            {"x/a.xml": xml()},
            {"x/b.xml": xml(SQUARE)},
            "label",
            [1, 0, 1, 0],
        ),
        (
            photos("images/a.jpg", "images/new/b.jpg") | {"labels/a.txt": BOX, "data.yaml": "train: images\nnc: 1"},
            {"labels/a.txt": BOX * 2},
            {"labels/new/b.txt": BOX},
            "label",
            [1, 2, 3, 2],
        ),
        (
            photos("images/a.jpg", "images/b.jpg") | {"labels/a.txt": BOX, "classes.txt": "cat"},
            {"labels/a.txt": BOX * 2},
            {"labels/b.txt": BOX},
            "label",
            [1, 2, 3, 2],
        ),
        (kitti("a"), {"label_2/a.txt": KITTI_LABEL * 2}, kitti("b"), "object/label", [2, 4, 6, 4]),
        (photos("cat/a.jpg", "dog/a.jpg"), {}, photos("eel/a.jpg"), "label", [2, 2, 3, 2]),
        ({"cat/a.wav": sound(), "dog/a.wav": sound()}, {}, {"dog/b.wav": sound()}, "label", [2, 2, 3, 2]),
    ],
)
def test_edited_added_and_removed_labels_show_in_the_next_run(tmp_path, files, edit, addition, key, counts):
    def labels():
        source = tmp_path / "data.yaml" if "data.yaml" in files else tmp_path
        return sum(len(found[key]) for found in all_of(index_of(source)))

    seen = []
    for change in files, edit, *([addition] if addition else []):
        tree(tmp_path, change)
        seen.append(labels())
    if addition:
        for name in addition:
            (tmp_path / name).unlink()
        seen.append(labels())
    assert seen == counts


def test_a_remedy_names_the_flag_and_the_option_and_the_config_can_repair(tmp_path):
    root = tree(tmp_path, {"a.jpg": PHOTO, "a.xml": xml([50, 10, 10, 50])})
    assert "--repair-boxes (in `data.source`: `repair_boxes: true`)" in index_of(root).faults[0]
    for options in {"repair_boxes": True}, {"source": {"name": "voc", "repair_boxes": True}}:
        assert all_of(index_of(root, **options))[0]["boxes"] == [SQUARE]


@pytest.mark.parametrize(("load", "stored"), [((), False), (("masks",), True)])
def test_masks_are_made_only_for_a_format_that_loads_them(tmp_path, load, stored):
    pytest.importorskip("pycocotools")
    tree(tmp_path, {"a.jpg": PHOTO, "a.json": coco({"segmentation": [[1, 1, 9, 1, 9, 9]]})})
    format = feedline.build_plugin(feedline.Format, {"name": "od_api", "load": load})
    index = open_index(find_splits(str(tmp_path), None, format), Settings(Data()))
    assert ("mask" in all_of(index)[0]) == stored and len(index.source.index["entries"]) < len(PHOTO)


@pytest.mark.slow
def test_missing_and_cut_images_are_named_by_their_own_paths(tmp_path, capfd):
    images = [{"id": number, "file_name": f"{name}.jpg"} for number, name in enumerate(["a", "gone", "cut", "b"], 7)]
    tree(tmp_path, photos("a.jpg", "b.jpg") | {"cut.jpg": PHOTO[:-300], "a.json": coco({}, images=images)})
    config = [f"data.files={tmp_path}", "mode=eval", "image_size=[16,24]", "batch_size=4"]
    with pytest.raises(feedline.RecordError, match=r"gone\.jpg, record 1: .* is missing"):
        feedline.load("detection", config)
    assert rows(feedline.load("detection", [*config, "on_bad_record=skip"]))["count_skipped"].tolist() == [0, 1, 1, 0]
    printed = capfd.readouterr().err
    assert f"{tmp_path}/gone.jpg, record 1" in printed and f"{tmp_path}/cut.jpg, record 2" in printed
    tree(tmp_path, photos("gone.jpg"))
    with pytest.raises(Exception, match=r"cut\.jpg, record 2"):
        rows(feedline.load("detection", config))


def test_folders_that_look_like_splits_are_no_classes(tmp_path):
    tree(tmp_path, photos("seg_train/cat/a.jpg", "seg_test/cat/a.jpg"))
    with pytest.raises(feedline.DataError, match=r"seg_test, seg_train in .* look like splits"):
        index_of(tmp_path)
    assert len(index_of(tmp_path, source="folders")) == 2


def test_a_glob_of_many_label_files_is_refused_for_their_folder(tmp_path):
    tree(tmp_path, photos(*(f"{n}.jpg" for n in range(101))) | {f"{n}.xml": xml(SQUARE) for n in range(101)})
    with pytest.raises(feedline.DataError, match=r"100 at most\. Name their folder"):
        index_of(tmp_path / "*.xml")


def test_a_relative_option_follows_the_working_folder(tmp_path, monkeypatch):
    other = PHOTO + b"another"
    tree(tmp_path, {"labels.json": coco({}), "one/photos/a.jpg": PHOTO, "two/photos/a.jpg": other})
    for folder, photo in ("one", PHOTO), ("two", other):
        monkeypatch.chdir(tmp_path / folder)
        index = index_of(tmp_path / "labels.json", source={"name": "coco", "images": "photos"})
        assert all_of(index)[0]["encoded"] == [photo]


def test_the_fullest_record_counts_only_with_the_objects_that_it_keeps(tmp_path):
    """Its last box has no area. Another record has as many sound ones."""
    files = photos("a.jpg", "b.jpg") | {"classes.txt": "cat", "a.txt": BOX * 119 + "0 0.5 0.5 0 0", "b.txt": BOX * 120}
    assert feedline.load("detection", [f"data.files={tree(tmp_path, files)}"]).survey.sizes["instances"] == 120


def test_after_one_edit_the_index_equals_a_fresh_one_and_other_records_are_not_made(tmp_path, monkeypatch):
    from feedline_plugins.sources.boxes.yolo_lines import Grammar

    (images := tmp_path / "set/images").mkdir(parents=True), (labels := tmp_path / "set/labels").mkdir()
    (tmp_path / "set/classes.txt").write_text("a\nb\n")
    for name, lines in {"0": 3, "1": 2, "2": 1, "3": 0, "4": 1}.items():
        PIL.Image.new("RGB", (30, 20)).save(images / f"{name}.jpg")
        (labels / f"{name}.txt").write_text("1 .5 .5 .2 .4\n" * lines)
    made, inner = [], Grammar.labels
    monkeypatch.setattr(
        Grammar, "labels", lambda self, file, *rest: made.append(file.path.stem) or inner(self, file, *rest)
    )

    def opened(cache):
        made.clear(), monkeypatch.setenv("FEEDLINE_CACHE", str(tmp_path / cache))
        index = open_index(find_splits(str(tmp_path / "set")), Settings())
        source = index.source
        return [index.read(n) for n in range(5)], source.fingerprint(), source.notes(), source.layout()

    opened("kept")
    (labels / "0.txt").write_text("0 .5 .5 .1 .1\n")  # it was the fullest
    after_edit = opened("kept")
    assert made == ["0", "1", "3"]  # the edited one, the new fullest, and one that adds a note
    assert after_edit == opened("fresh") and after_edit[3]["fullest"]["record"] == 1
    PIL.Image.new("RGB", (40, 10)).save(images / "2.jpg")
    assert opened("kept") == opened("second")
    (tmp_path / "set/classes.txt").write_text("a\nc\n")
    assert opened("kept") == opened("third")
