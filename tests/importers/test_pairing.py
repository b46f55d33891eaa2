"""Masks that are paired with their images by other rules than `images/` beside `masks/`."""

import io

import numpy as np
import PIL.Image
import pytest

import feedline
from importer_support import grey, halves, read, tree, xml
from support import encoded

PHOTO, MASK, BLACK_AND_WHITE = grey(20), halves(3, 8), halves(0, 255)
NOISE = encoded(np.random.default_rng(0).integers(0, 256, (80, 100, 3), np.uint8), "JPEG")


def sides(root, *overrides):
    """The ids in the left and the right half of each image's class map, and their names."""
    found, index = read(root, *overrides)
    key = "image/segmentation/class/encoded"
    maps = {name: np.array(PIL.Image.open(io.BytesIO(each[key][0]))) for name, each in found.items()}
    return {name: ids[40, [10, 90]].tolist() for name, ids in maps.items()}, index.schema.class_names(key)


LAYOUTS = {
    "camvid": (["train/a.png", "val/b.png"], ["trainannot/a.png", "valannot/b.png"], ["val/b"]),
    "camvid_on_kaggle": (["train/a.png", "val/b.png"], ["train_labels/a_L.png", "val_labels/b_L.png"], ["val/b"]),
    "cases": (["x/x_1.png", "y/y_1.png"], ["x/x_1_mask.png", "y/y_1_mask.png"], ["x/x_1", "y/y_1"]),
    "prefix": (["d/1.png", "d/2.png"], ["d/mask_1.png", "d/mask_2.png"], ["d/1", "d/2"]),
    "isic": (
        ["ISIC2018_Task1-2_Training_Input/a.jpg", "ISIC2018_Task1-2_Validation_Input/b.jpg"],
        [
            "ISIC2018_Task1_Training_GroundTruth/a_segmentation.png",
            "ISIC2018_Task1_Validation_GroundTruth/b_segmentation.png",
        ],
        ["ISIC2018_Task1-2_Validation_Input/b"],
    ),
    "polyps": (
        ["TrainDataset/images/a.png", "TestDataset/K/images/b.png"],
        ["TrainDataset/masks/a.png", "TestDataset/K/masks/b.png"],
        ["TestDataset/K/images/b"],
    ),
    "duts": (
        ["D-TR/D-TR-Image/a.jpg", "D-TE/D-TE-Image/b.jpg"],
        ["D-TR/D-TR-Mask/a.png", "D-TE/D-TE-Mask/b.png"],
        ["D-TE/D-TE-Image/b"],
    ),
    "stereo": (["1_L.png", "1_R.png"], ["1_L_mask.png", "1_R_mask.png"], ["1_L", "1_R"]),
    "carvana": (["train/a_01.jpg", "test/b_01.jpg"], ["train_masks/a_01_mask.png"], ["train/a_01"]),
    "cvc": (
        ["Original/1.png", "Original/2.png"],
        ["Ground Truth/1.png", "Ground Truth/2.png"],
        ["Original/1", "Original/2"],
    ),
    "equal_names_in_two_splits": (
        ["train/rgb/a.png", "val/rgb/a.png"],
        ["train/seg/a.png", "val/seg/a.png"],
        ["val/rgb/a"],
    ),
}


@pytest.mark.parametrize(("images", "masks", "expected"), LAYOUTS.values(), ids=LAYOUTS)
def test_layouts(tmp_path, images, masks, expected):
    root = tree(tmp_path, dict.fromkeys(images, PHOTO) | dict.fromkeys(masks, MASK))
    assert sides(root)[0] == {name: [3, 8] for name in expected}


def test_lists_hold_out_whole_folders_except_in_earlier_runs(tmp_path):
    files = {f"{kind}/{name}/0.png": MASK for kind in ("JPEGImages", "Annotations") for name in ("bear", "goat")}
    root = tree(tmp_path, files | {"ImageSets/2017/val.txt": "goat\n"})
    assert list(sides(root)[0]) == ["JPEGImages/goat/0"]
    assert len(feedline.load("segmentation", [f"data.files={root}", "data.earlier_rules=true"]).survey.records(9)) == 2


def test_oxford_pet(tmp_path):
    files = {"images/a.jpg": PHOTO, "annotations/trimaps/a.png": halves(1, 2), "annotations/xmls/a.xml": xml()}
    assert sides(tree(tmp_path, files), "data.source=class_maps")[0] == {"images/a": [1, 2]}


def test_masks_under_a_name_of_their_own_are_no_class(tmp_path):
    files = {
        f"{folder}{n}.{end}": file
        for n in (1, 2)
        for folder, end, file in [("scans/", "jpg", NOISE), ("outlines/", "png", MASK)]
    }
    with pytest.raises(feedline.DataError, match="marker: outlines"):
        read(tree(tmp_path, files))
    assert sides(tmp_path, "data.source={name:class_maps,marker:outlines}")[0] == {"scans/1": [3, 8], "scans/2": [3, 8]}


def test_photos_of_masks_are_a_class(tmp_path):
    assert read(tree(tmp_path, {"mask/1.jpg": NOISE, "face/1.jpg": NOISE}))[1].source.name == "folders"


def test_roboflow_names_its_grey_levels(tmp_path):
    table = "Pixel Value, Class\n0, background\n1, door\n2, stair"
    files = {"train/a_jpg.rf.0a.jpg": PHOTO, "train/a_jpg.rf.0a_mask.png": halves(0, 2), "train/_classes.csv": table}
    assert sides(tree(tmp_path, files)) == ({"train/a_jpg.rf.0a": [0, 2]}, {0: "background", 1: "door", 2: "stair"})


def test_ade20k_ignores_zero(tmp_path):
    table = "Idx\tRatio\tTrain\tVal\tName\n" + "".join(f"{n}\t0.0066\t10\t1\tkind{n}, sort\n" for n in range(1, 151))
    files = {
        "images/validation/a.jpg": PHOTO,
        "annotations/validation/a.png": halves(0, 150),
        "objectInfo150.txt": table,
    }
    found, names = sides(tree(tmp_path, files))
    assert (found, names[149], len(names)) == ({"images/validation/a": [255, 149]}, "kind150, sort", 150)


def test_smoothed_edges_are_no_classes(tmp_path):
    mask = PIL.Image.open(io.BytesIO(BLACK_AND_WHITE)).resize((37, 30)).resize((100, 80))
    root = tree(tmp_path, {"images/a.png": PHOTO, "masks/a.png": encoded(np.array(mask))})
    with pytest.raises(feedline.DataError, match="threshold"):
        read(root)
    assert sides(root, "data.source={name:class_maps,threshold:128}")[0] == {"images/a": [0, 1]}


def test_an_unknown_layout_is_described(tmp_path):
    with pytest.raises(feedline.DataError, match=r"2 × \.mha \(scans/1\.mha\), 1 × \.rtf") as refusal:
        read(tree(tmp_path, {"scans/1.mha": "x", "scans/2.mha": "x", "notes/1.rtf": "x"}))
    assert "data.source" not in str(refusal.value)
