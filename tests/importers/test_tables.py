"""Labels in a table beside the files, as Hugging Face, Kaggle, Roboflow and others lay them out."""

import io
import json

import numpy as np
import pytest
import soundfile

import feedline
from importer_support import all_of, grey, index_under, objects_of, read, tree

PNG = grey(20)


def photos(*names):
    return dict.fromkeys(names, PNG)


def lines(*entries):
    return "".join(f"{json.dumps(each)}\n" for each in entries)


def sound(samples, rate=16000):
    soundfile.write(file := io.BytesIO(), np.sin(np.arange(samples) / 9) / 2, rate, format="WAV")
    return file.getvalue()


def classes_of(root, *overrides):
    """Each file's classes, by the names that the data states for the stored ids."""
    found, index = read(root, *overrides)
    key = index.schema.stated["classes"]["key"]
    names = index.schema.class_names(key)
    return {name.rpartition("/")[2]: [names.get(id, id) for id in each[key]] for name, each in found.items()}


CAT_AND_DOG = {"a": ["cat"], "b": ["dog"]}
CLASSES = {
    "hub_json_lines": (
        photos("train/a.png", "train/b.png")
        | {
            "train/metadata.jsonl": lines(
                {"file_name": "b.png", "label": "dog"}, {"file_name": "a.png", "label": "cat"}
            )
        },
        CAT_AND_DOG,
    ),
    "hub_csv_beats_folders": (
        photos("day1/a.png", "day2/b.png", "day2/a.png")
        | {"metadata.csv": 'file_name,label\nday1/a.png,cat\nday2/b.png,"dog, small"\n'},
        {"a": ["cat"], "b": ["dog, small"]},
    ),
    "kaggle_ids_like_numbers": (
        photos("train/007.png", "train/12e4.png", "test/007.png", "test/c.png")
        | {
            "train.csv": "id,label\n007,cat\n12e4,dog\n",
            "sample_submission.csv": "id,label\nc,cat\n",
            "test.csv": "id\nc\n",
        },
        {"007": ["cat"], "12e4": ["dog"]},
    ),
    "roboflow_flags": (
        photos("train/a.png", "train/b.png")
        | {
            "train/_classes.csv": "filename, bus, car, van\na.png, 0, 1, 0\nb.png, 1, 0, 1\n",
            "README.roboflow.txt": ".",
        },
        {"a": ["car"], "b": ["bus", "van"]},
    ),
    "tiny_imagenet": (
        photos("train/n01/images/x.JPEG", "train/n02/images/y.JPEG", "val/images/a.JPEG", "val/images/b.JPEG")
        | {"train/n01/n01_boxes.txt": "x.JPEG\t0\t10\t63\t58\n", "wnids.txt": "n02\nn01\n"}
        | {"val/val_annotations.txt": "a.JPEG\tn02\t0\t32\t44\t62\nb.JPEG\tn01\t5\t2\t44\t62\n"},
        {"a": ["n02"], "b": ["n01"]},
    ),
    "urbansound": (
        {"audio/fold1/a.wav": sound(200), "audio/fold2/b.wav": sound(300)}
        | {
            "metadata/U.csv": "slice_file_name,fsID,start,fold,classID,class\n"
            "a.wav,7,0.5,1,8,siren\nb.wav,9,0,2,3,bark\n"
        },
        {"a": ["siren"], "b": ["bark"]},
    ),
    "esc50": (
        {"audio/a.wav": sound(200), "audio/b.wav": sound(300)}
        | {
            "meta/esc50.csv": "filename,fold,target,category,esc10,src_file,take\n"
            "a.wav,1,0,dog,True,1,A\nb.wav,2,14,birds,False,2,A\n"
        },
        {"a": ["dog"], "b": ["birds"]},
    ),
    "caffe_list": (photos("im/a.png", "im/b.png") | {"train.txt": "im/a.png 3\nim/b.png 0\n"}, {"a": [3], "b": [0]}),
    "planet_tags": (
        photos("train-jpg/a.png", "train-jpg/b.png", "train-jpg/c.png")
        | {"train_v2.csv": "image_name,tags\na,primary water\nb,clear primary water\nc,clear primary\n"},
        {"a": ["primary", "water"], "b": ["clear", "primary", "water"], "c": ["clear", "primary"]},
    ),
    "chest_x_rays": (
        photos("images/a.png", "images/b.png")
        | {
            "Data_Entry.csv": "Image Index,Finding Labels,Follow-up #,Patient ID\n"
            "a.png,Mass|Edema,0,1\nb.png,No Finding,1,1\n"
        },
        {"a": ["Edema", "Mass"], "b": ["No Finding"]},
    ),
    "isic_floats": (
        photos("in/a.png", "in/b.png") | {"truth.csv": "image,MEL,NV\na,0.0,1.0\nb,1.0,0.0\n"},
        {"a": ["NV"], "b": ["MEL"]},
    ),
    "pandas_index_and_numbered_files": (
        photos("0.png", "1.png", "2.png") | {"labels.csv": ",path,label\n0,/content/x/2.png,cat\n1,C:\\x\\0.png,dog\n"},
        {"2": ["cat"], "0": ["dog"]},
    ),
    "fastai_is_valid": (
        photos("t/a.png", "t/b.png", "t/c.png")
        | {"l.csv": "fname,labels,is_valid\na.png,cat,True\nb.png,dog,True\nc.png,cat,False\n"},
        CAT_AND_DOG,
    ),
    "camel_case_splits": (
        photos("train/1.png", "test/1.png")
        | {"trainLabels.csv": "id,label\n1,cat\n", "testLabels.csv": "id,label\n1,dog\n"},
        {"1": ["dog"]},
    ),
    "lists_of_names": (
        photos("a.png", "b.png") | {"l.csv": "id,label\na,cat\nb,dog\n", "val.txt": "b\n"},
        {"b": ["dog"]},
    ),
    "is_train": (photos("a.png", "b.png") | {"l.csv": "id,label,is_train\na,cat,1\nb,dog,0\n"}, {"b": ["dog"]}),
    "flags_named_like_other_columns": (
        photos("a.png", "b.png")
        | {"l.csv": "filename,A,text,left,top,right,bottom\na.png,1,1,0,0,0,0\nb.png,0,0,1,0,0,0\n"},
        {"a": ["A", "text"], "b": ["left"]},
    ),
    "vectors": (
        photos("a.png", "b.png")
        | {"l.jsonl": lines({"f": "a.png", "labels": [1, 0, 0]}, {"f": "b.png", "labels": [0, 1, 1]})},
        {"a": [0], "b": [1, 2]},
    ),
    "title_total_and_excel": (
        photos("a.PNG", "b.png")
        | {"l.csv": "\ufeffMy pets;\r\n;\r\nFile;Class\r\na.png;cat\r\n;\r\nb.png;dog\r\nTotal;2\r\n"},
        CAT_AND_DOG,
    ),
}


@pytest.mark.parametrize(("files", "expected"), CLASSES.values(), ids=CLASSES)
def test_classes(tmp_path, files, expected):
    assert classes_of(tree(tmp_path, files)) == expected


def test_a_split_without_a_table_takes_its_classes_from_folders(tmp_path):
    root = tree(tmp_path, CLASSES["tiny_imagenet"][0])
    assert classes_of(root, "data.split=train") == {"x": ["n01"], "y": ["n02"]}
    with pytest.raises(feedline.DataError, match="images is no class"):
        read(root, "data.source=folders")


def test_a_fold_is_held_out_and_ids_follow_the_column_of_ids(tmp_path):
    root, source = tree(tmp_path, CLASSES["urbansound"][0]), "data.source={name:table,fold:2}"
    assert classes_of(root / "metadata/U.csv", source) == {"b": ["bark"]}
    found, index = read(root, source, "data.split=train")
    assert (list(found), found["audio/fold1/a"]["start"]) == (["audio/fold1/a"], [0.5])
    assert index.schema.class_names("label") == {1: "bark", 2: "siren"}


BOXES = {"a": [("cat", [30, 35, 70, 45]), ("dog", [5, 6, 15, 26])], "b": []}
ROBOFLOW = "filename,width,height,class,xmin,ymin,xmax,ymax\na.png,100,80,cat,30,35,70,45\nb.png,100,80,,,,,\n"
ROBOFLOW += "a.png,100,80,dog,5,6,15,26\n"
BOX_TABLES = {
    "_annotations.csv": ROBOFLOW,
    "excel.csv": "\ufeff" + ROBOFLOW.replace(",", ";").replace("\n", "\r\n;;;;;;;\r\n").replace("30;", "30,0;"),
    "metadata.jsonl": lines(
        {"file_name": "a.png", "objects": {"bbox": [[30.0, 35, 40, 10], [5, 6, 10, 20]], "categories": ["cat", "dog"]}},
        {"file_name": "b.png", "objects": {"bbox": [], "categories": []}},
    ),
    "open_images.csv": "ImageID,Source,LabelName,Confidence,XMin,XMax,YMin,YMax\n"
    "a,x,cat,1,0.3,0.7,0.4375,0.5625\na,x,dog,1,0.05,0.15,0.075,0.325\nb,,,,,,,\n",
    "wheat.tsv": "image_id\twidth\theight\tbbox\tsource\n"
    "a\t100\t80\t[30.0, 35.0, 40.0, 10.0]\tcat\na\t100\t80\t[5, 6, 10, 20]\tdog\nb\t100\t80\t[]\t\n",
}


@pytest.mark.parametrize("name", BOX_TABLES)
def test_boxes(tmp_path, name):
    found = objects_of(tree(tmp_path, photos("train/a.png", "train/b.png") | {f"train/{name}": BOX_TABLES[name]}))
    assert found == {f"train/{stem}": own for stem, own in BOXES.items()}


def test_boxes_without_a_header(tmp_path):
    root = tree(tmp_path, photos("data/train/a.png") | {"data/train/l.csv": "a.png,30,35,70,45,cat\n"})
    found = objects_of(root, "data.source={name:table,boxes:[2,3,4,5],order:xyxy}")
    assert found == {"data/train/a": BOXES["a"][:1]}


def test_numbered_classes_of_boxes_go_back_out_as_they_came(tmp_path):
    table = lines({"file_name": "a.png", "objects": [{"bbox": [1, 2, 3, 4], "category": 0, "area": 5, "iscrowd": 1}]})
    found, index = read(tree(tmp_path, photos("a.png") | {"metadata.jsonl": table}))
    assert [found["a"][key] for key in ("label", "area", "is_crowd")] == [[1], [5], [1]]
    assert index.schema.stated["categories"]["ids"] == [0]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("file,kind,colour\na.png,cat,red\nb.png,dog,red\n", "column 'kind' or 'colour'.*--label"),
        ("one,other,label\na.png,b.png,cat\n", "both the column 'one' and 'other' name files"),
        ("file,label\na.png,red\nb.png,red car\nc.png,blue car\n", "one class or several"),
        ("file,label\nx.png,cat\n", "no column of .*l.csv names images"),
        ("file,label,split\na.png,cat,train\nb.png,dog,tst\n", "line 3, column 'split': 'tst' is no split"),
        ("file,label\na.png,cat\nb.png,Cat\n", "both 'Cat' and 'cat'"),
        ("file,label\na.png,cat\nb.png,cat.\n", r"both 'cat' and 'cat\.'"),
        ("file,labels\na,ace of clubs\nb,ace of hearts\nc,two of clubs\n", "one class or several"),
        ("ImageId,EncodedPixels\na.png,264 17 300 33\n", "could be in the column 'EncodedPixels'"),
        ("a.png,10,10,30,40,cat\n", "may hold boxes"),
        ("file,label,split\na.png,cat,0\nb.png,dog,1\n", "'0' is no split"),
        ("file,label,label\na.png,cat,dog\n", "the column 'label' more than once"),
    ],
)
def test_doubt_is_refused(tmp_path, table, message):
    with pytest.raises(feedline.DataError, match=message):
        read(tree(tmp_path, photos("a.png", "b.png", "c.png") | {"l.csv": table}))


def test_a_bad_row_is_one_bad_record(tmp_path):
    table = "file,label\na.png,cat\nx.png,dog\nb.png,\nc.png,dog, small\nd.png,cat\nd.png,dog\ne.png,cat\n"
    files = photos("a.png", "b.png", "c.png", "d.png", "1/e.png", "2/e.png", "unlisted.png")
    index = index_under(f"data.files={tree(tmp_path, files | {'l.csv': table})}")
    problems = sorted(each.removeprefix(f"{tmp_path}/l.csv, ") for each in index.faults.values())
    expected = ["line 3, column 'file': it names 'x.png', but there is no", "line 4, column 'label': it holds no class"]
    expected += [
        "line 5: it has more cells",
        "line 7, column 'label': it gives d.png another class",
        "line 8, column 'file'",
    ]
    assert [each[: len(start)] for each, start in zip(problems, expected, strict=True)] == expected
    assert len(index) == 6 and any("not in a table" in note for note in index.source.notes())


def test_stated_columns_and_further_numbers_and_text(tmp_path):
    table = "one,other,kind,kg,code,caption\na.png,b.png,cat,4.5,007,A cat.\na.png,b.png,dog,9,12,A dog.\n"
    root = tree(tmp_path, photos("a.png", "b.png") | {"l.csv": table})
    assert classes_of(root, "data.source={name:table,file:other,label:kind,several:true}") == {"b": ["cat", "dog"]}
    index = index_under(f"data.files={root}", "data.source={name:table,file:one,label:[]}")
    found = sorted([each[key] for key in ("kg", "code", "caption")] for each in all_of(index))
    assert found == [[[4.5], [b"007"], [b"A cat."]], [[9], [b"12"], [b"A dog."]]]


def test_a_column_of_no_usual_name_does_not_overrule_class_folders(tmp_path):
    files = photos("cat/a.png", "dog/b.png") | {"meta.csv": "file,photographer\na.png,Ann\nb.png,Bob\n"}
    with pytest.raises(feedline.DataError, match="could be in the column 'photographer'"):
        read(tree(tmp_path, files))


def test_a_missing_file_is_not_replaced_by_one_of_its_name(tmp_path):
    paths = {"train.csv": "path,label\ntrain/p1/study/i.png,well\ntrain/p2/study/i.png,sick\n"}
    index = index_under(f"data.files={tree(tmp_path / 'a', photos('train/p1/study/i.png') | paths)}")
    assert len(index) == 2 and "line 3" in "".join(index.faults.values())
    ids = {"train.csv": "id,label\n1,cat\n2,dog\n", "val.csv": "id,label\n1,cat\n2,dog\n"}
    root = tree(tmp_path / "b", photos("train/1.png", "train/2.png", "val/1.png") | ids)
    assert "val.csv, line 3" in "".join(index_under(f"data.files={root}", "mode=eval").faults.values())


@pytest.mark.parametrize("first", [0, 1])
def test_numbers_stand_for_a_list_of_names(tmp_path, first):
    files = photos("a.png", "b.png") | {"l.csv": f"id,label\na,{first}\nb,{first + 1}\n", "n.names": "cat\ndog"}
    assert classes_of(tree(tmp_path, files), f"data.source={{name:table,names:{tmp_path}/n.names}}") == CAT_AND_DOG
