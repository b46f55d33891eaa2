"""Class maps as tools save them. The wanted ids are written down here, or come from Pillow and pycocotools."""

import io

import numpy as np
import PIL.Image
import pytest

import feedline
from feedline_plugins.sources.class_maps.colors import ClassTable, read_classes
from feedline_plugins.sources.class_maps.pairs import ClassMaps
from importer_support import all_of, printed_overrides, records, tree, xml
from support import encoded, index_of, rows, smooth_image

IDS = np.kron([[0, 2, 2], [1, 0, 0]], np.ones((8, 8))).astype(np.uint8)
COLORS = np.uint8([[0, 0, 0], [250, 50, 83], [51, 221, 255]])
PHOTO = encoded(smooth_image(16, 24), "JPEG")
CVAT = "# label:color_rgb:parts:actions\nbackground:0,0,0::\ncat:250,50,83::\ndog:51,221,255::\n"
AS_STORED = ["mode=eval", "augment=null", "target=null", "padding=fit"]


def palette(ids, colors):
    image = PIL.Image.fromarray(ids)
    image.putpalette(np.uint8(colors).tobytes())
    image.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def maps_of(index):
    return [
        np.asarray(PIL.Image.open(io.BytesIO(each["image/segmentation/class/encoded"][0]))) for each in all_of(index)
    ]


def pair(mask, name="a"):
    return {f"images/{name}.jpg": PHOTO, f"masks/{name}.png": mask}


@pytest.mark.parametrize(
    ("files", "wanted"),
    [
        (pair(encoded(IDS)), IDS),
        (pair(encoded(IDS.astype(np.uint16))), IDS),
        (pair(encoded(np.dstack([IDS] * 3))), IDS),
        (pair(palette(IDS, COLORS)), IDS),
        (pair(palette(IDS, [[0] * 3, [7] * 3, [3] * 3])), np.choose(IDS, [0, 7, 3])),
        (pair(palette(2 - IDS, COLORS[::-1])) | {"labelmap.txt": CVAT}, IDS),
        (pair(encoded(COLORS[IDS])) | {"labelmap.txt": CVAT}, IDS),
        (pair(encoded(IDS)) | {"labelmap.txt": CVAT}, IDS),
        (
            pair(encoded(np.dstack([COLORS[IDS] | (IDS == 0)[..., None], np.sign(IDS) * 255])))
            | {"labelmap.txt": CVAT},
            IDS,
        ),
        (pair(encoded(COLORS[IDS])) | {"class_dict.csv": "name,r,g,b\na,51,221,255\nb,250, 50, 83\nc,0,0,0"}, 2 - IDS),
        (pair(encoded(COLORS[IDS])), np.choose(IDS, [0, 2, 1])),
        (pair(encoded(np.sign(IDS) * 255)), np.sign(IDS)),
        (pair(encoded(IDS > 0)), np.sign(IDS)),
        (pair(encoded(np.uint8([0, 1, 255])[IDS])), np.choose(IDS, [0, 1, 255])),
        ({"train/img/a.jpg": PHOTO, "train/gt/a_mask.tif": encoded(IDS, "TIFF")}, IDS),
        ({"train_images/a.jpg": PHOTO, "train_masks/a.jpg.png": encoded(IDS)}, IDS),
    ],
)
def test_each_coding_gives_the_ids(tmp_path, files, wanted):
    np.testing.assert_array_equal(maps_of(index_of(tree(tmp_path, files))), [wanted])


@pytest.mark.parametrize(
    ("files", "problem"),
    [
        (pair(encoded(IDS[:8])), "24 wide and 8 high, but its image 24 and 16"),
        (pair(encoded(COLORS[IDS] // 2)) | {"labelmap.txt": CVAT}, "the colour 25,110,127, which no class has"),
        (pair(encoded(IDS)) | {"classes.txt": "a\nb"}, "the id 2, but the classes are 0 to 1"),
        (pair(encoded(IDS * np.uint16(200))), "the id 400"),
        (pair(encoded(IDS, "JPEG")), "is a JPEG.*threshold: 128"),
        (pair(b"\x89PNG"), "is cut off"),
        (pair(encoded(IDS)) | {"masks/a_mask.png": encoded(IDS)}, "needs one mask"),
    ],
)
def test_a_faulty_mask_is_a_bad_record(tmp_path, files, problem):
    index = index_of(tree(tmp_path, files))
    with pytest.raises(feedline.RecordError, match=problem):
        index.read(0)


def test_a_threshold_reads_jpeg_masks(tmp_path):
    root = tree(tmp_path, pair(encoded(np.sign(IDS) * 255, "JPEG")))
    np.testing.assert_array_equal(maps_of(index_of(root, source={"name": "class_maps", "threshold": 128})), [IDS > 0])


def test_splits_agree_on_ids_and_every_file_is_counted(tmp_path):
    files = pair(palette(IDS, COLORS), "train/a") | pair(palette(IDS * 0, COLORS[1:2]), "val/a")
    root = tree(tmp_path, files | {"images/train/b.jpg": PHOTO, "masks/train/c.png": encoded(IDS), "notes.md": ""})
    np.testing.assert_array_equal(maps_of(index_of(root, split="validation")), [IDS * 0 + 2])
    conversion = records(ClassMaps(split="train"), root)[1]
    assert dict(conversion.totals) == {"files found": 7, "files used": 2, "files of other splits": 2}
    assert {note for note in conversion.notes if note.startswith("files")} == {
        "files left out (image without a mask), such as b.jpg",
        "files left out (mask without an image), such as c.png",
        "files left out (.md), such as notes.md",
    }


def test_voc_gives_class_maps_beside_its_boxes(tmp_path):
    ids, files = (
        np.uint8([0, 15, 255])[IDS],
        {"ImageSets/Segmentation/train.txt": "a\n", "ImageSets/Segmentation/val.txt": "b\n"},
    )
    for name in "abc":
        files |= {f"JPEGImages/{name}.jpg": PHOTO, f"Annotations/{name}.xml": xml(size=(24, 16))}
        files[f"SegmentationClass/{name}.png"] = palette(ids, np.random.default_rng(0).integers(0, 255, (256, 3)))
        files[f"SegmentationObject/{name}.png"] = encoded(IDS)
    tree(tmp_path / "VOC2012", files)
    assert index_of(tmp_path).experiment == "detection"
    pipe = feedline.load("segmentation", [f"data.files={tmp_path}", *AS_STORED])
    made = pipe.example(0)
    assert (pipe.rows, made["filename"], made.field("class_map").names[15]) == (
        1,
        b"VOC2012/JPEGImages/b.jpg",
        "person",
    )
    np.testing.assert_array_equal(made["class_map"], ids)


def test_cityscapes_label_ids_become_the_scored_classes(tmp_path):
    files = {"leftImg8bit/val/ulm/ulm_0_1_leftImg8bit.png": encoded(smooth_image(16, 24))}
    for kind, ids in {"labelIds": [7, 33, 4], "color": [9, 9, 9], "instanceIds": [9, 9, 9]}.items():
        files[f"gtFine/val/ulm/ulm_0_1_gtFine_{kind}.png"] = encoded(np.uint8(ids)[IDS])
    index = index_of(tree(tmp_path, files | {"gtFine/val/ulm/ulm_0_1_gtFine_polygons.json": '{"objects": []}'}))
    np.testing.assert_array_equal(maps_of(index), [np.choose(IDS, [0, 18, 255])])


def test_datumaros_layouts(samples):
    found = maps_of(index_of(samples / "datumaro/colour_masks"))
    assert np.ravel(found).tolist() == [3, 3, 5, 3, 3, 1, 1, 1, 4, 4]
    found = maps_of(index_of(samples / "datumaro/cityscapes", split="train"))
    assert np.ravel(found).tolist() == [255, 255, 11, 255, 255]


def test_converted_records_give_the_rows_of_the_folder(tmp_path, command):
    root = tree(tmp_path / "pets", pair(encoded(COLORS[IDS])) | {"labelmap.txt": CVAT})
    status, text = command("convert", "class_maps", root, "out")
    experiment, *overrides = sorted(printed_overrides(text), key=lambda each: not each.startswith("experiment="))
    assert (status, experiment) == (0, "experiment=segmentation")
    made = feedline.load("segmentation", [*overrides, *AS_STORED]).example(0)
    assert made.field("class_map").names == {0: "background", 1: "cat", 2: "dog"}
    np.testing.assert_array_equal(made["class_map"], IDS)


@pytest.mark.slow
def test_class_maps_of_real_coco_masks(samples, tmp_path):
    from pycocotools.coco import COCO

    coco, wanted = COCO(samples / "coco_tiny/annotations/instances_train2017.json"), []
    for image in sorted(coco.imgs.values(), key=lambda image: image["file_name"])[:8]:
        wanted.append(ids := np.zeros((image["height"], image["width"]), np.uint8))
        for each in coco.imgToAnns[image["id"]]:
            ids[coco.annToMask(each) > 0] = 255 if each["iscrowd"] else each["category_id"]
        photo = (samples / "coco_tiny/train2017" / image["file_name"]).read_bytes()
        tree(tmp_path, pair(encoded(ids), image["file_name"]) | {f"images/{image['file_name']}.jpg": photo})
    pipe = feedline.load(
        "segmentation", [f"data.files={tmp_path}", "batch_size=8", "keep_transform=true", "target=null"]
    )
    found = rows(pipe, 1)
    centers = np.dstack(np.mgrid[:512, :512][::-1])[None] + 0.5
    for record, transform, ids in zip(found["record"], found["transform"], found["class_map"], strict=True):
        x, y = np.floor(feedline.points_to_source(centers, transform[None])[0]).astype(int).clip(-1, 640).T
        source = np.pad(wanted[record], (0, 641), constant_values=255)
        assert (ids == source[y, x].T).mean() > 0.995


def test_lists_of_colours_as_spreadsheets_save_them(tmp_path):
    tree(tmp_path, {"class_dict.csv": "Name;R;G;B\r\nsky, blue;0;0;255\r\n", "labelmap.txt": "sky:0;0;255::\n"})
    assert read_classes(tmp_path / "class_dict.csv") == ClassTable(["sky, blue"], [255])
    with pytest.raises(feedline.DataError, match="is not `name:red,green,blue`"):
        read_classes(tmp_path / "labelmap.txt")


def test_a_line_break_in_a_quoted_name_reads_as_a_space(tmp_path):
    tree(tmp_path, {"class_dict.csv": 'name,r,g,b\r\n"traffic\nlight",0,0,1\r\n"road\r\n\r\nsign",0,0,2\r\n'})
    assert read_classes(tmp_path / "class_dict.csv") == ClassTable(["traffic light", "road sign"], [1, 2])


def test_colours_may_be_whole_numbers_with_a_point(tmp_path):
    def read(last):
        text = f"name,r,g,b\n1.0,0.0,10.0,2.55E+02\n{last}"
        return read_classes(tree(tmp_path, {"class_dict.csv": text}) / "class_dict.csv")

    assert read("") == ClassTable(["1.0"], [0x000AFF])
    for level in "10.5", "256.0", "-1.0", "nan", "inf":
        with pytest.raises(feedline.DataError, match="the colour of 'sky' is not three whole numbers"):
            read(f"sky,0,0,{level}")
    with pytest.raises(feedline.DataError, match="sums up the rows above"):
        read("Total,0.0,10.0,255.0")


def test_a_row_of_sums_is_no_class_but_a_class_may_be_called_total(tmp_path):
    def names(last):
        text = f"name,r,g,b\nshop,0,0,0\ndate,10,0,30\nitem,10,20,0\n{last}"
        return read_classes(tree(tmp_path, {"class_dict.csv": text}) / "class_dict.csv").names

    assert names("Total,0,0,255") == ["shop", "date", "item", "Total"]
    assert names("tax,20,20,30")[-1] == "tax"
    for last in "Total,20,20,30", "GRAND TOTAL,,,", "Sum:":
        with pytest.raises(feedline.DataError, match="sums up the rows above"):
            names(last)


def test_the_list_of_classes_in_any_letter_case(tmp_path):
    tree(tmp_path, pair(encoded(np.eye(4, 6, dtype=np.uint8))) | {"Class_Dict.CSV": "name,r,g,b\nsky,0,0,0\nsea,1,1,1"})
    assert ClassMaps()(tmp_path).files == {"classes.txt": "sky\nsea\n"}
