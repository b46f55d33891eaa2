"""The same labelled pictures give the same batches and scores, however they are stored."""

import contextlib
import io
import json
from dataclasses import dataclass

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import feedline
from container_support import HEIGHT, WIDTH, picture
from support import index_of, rows, smooth_image, write_records

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")

NAMES = ["other", "cat", "dog"]
OBJECTS = {  # by image id
    901: [
        {"bbox": [3, 2, 12, 8], "category_id": 1, "area": 2000, "iscrowd": 0},  # medium by its area, small by its box
        {"bbox": [24, 8, 18, 16], "category_id": 1, "area": 200, "iscrowd": 1},
    ],
    17: [],
    5: [{"bbox": [6, 16, 24, 12], "category_id": 2, "area": 90, "iscrowd": 0}],
}
FOUND = {
    901: [([3, 2, 12, 8], 1, 0.5), ([30, 10, 6, 8], 1, 0.9)],
    17: [([1, 1, 9, 9], 2, 0.8)],
    5: [([6, 16, 21, 12], 2, 0.7)],
}
FIGURES = ["AP", "AP50", "AP75", "AP_small", "AP_medium", "AP_large", "AR1", "AR10", "AR100"]
FILE = {
    "info": {},
    "images": [{"id": id, "file_name": f"{n}.png"} for n, id in enumerate(OBJECTS)],
    "categories": [{"id": id, "name": NAMES[id]} for id in (1, 2)],
    "annotations": [{**each, "image_id": id, "id": 2 * id + n} for id in OBJECTS for n, each in enumerate(OBJECTS[id])],
}
ROWS = [{"image": picture(n), "image_id": id, "objects": objects} for n, (id, objects) in enumerate(OBJECTS.items())]


def shares(objects):
    """xmin, ymin, xmax, ymax."""
    return np.reshape([each["bbox"] for each in objects], (-1, 2, 2)).cumsum(1).reshape(-1, 4) / ([WIDTH, HEIGHT] * 2)


def as_coco(folder):
    for n in range(len(OBJECTS)):
        (folder / f"{n}.png").write_bytes(picture(n))
    (folder / "a.json").write_text(json.dumps(FILE))
    return folder / "a.json"


def as_tfrecord(folder):
    def record(row):
        boxes = dict(zip(["xmin", "ymin", "xmax", "ymax"], shares(objects := row["objects"]).T, strict=True))
        columns = {"class/label": "category_id", "is_crowd": "iscrowd"}
        return {
            "image/encoded": row["image"],
            "image/source_id": str(row["image_id"]),
            "image/object/area": [float(each["area"]) for each in objects],
            **{f"image/object/bbox/{side}": values for side, values in boxes.items()},
            **{f"image/object/{key}": [each[name] for each in objects] for key, name in columns.items()},
        }

    return write_records(folder / "a.tfrecord", map(record, ROWS))


def as_tfds(folder):
    tfds = pytest.importorskip("tensorflow_datasets")
    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    label, box = tfds.features.ClassLabel(names=NAMES), tfds.features.BBoxFeature()
    each = tfds.features.Sequence({"bbox": box, "label": label, "area": np.int64, "is_crowd": np.bool_})

    def example(n, row):
        objects = [
            {"bbox": box[[1, 0, 3, 2]], "label": own["category_id"], "area": own["area"], "is_crowd": own["iscrowd"]}
            for own, box in zip(row["objects"], shares(row["objects"]), strict=True)
        ]
        return n, {"image": smooth_image(HEIGHT, WIDTH, n), "image/id": row["image_id"], "objects": objects}

    class Things(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            features = tfds.features.FeaturesDict(
                {"image": tfds.features.Image(), "image/id": np.int64, "objects": each}
            )
            return tfds.core.DatasetInfo(builder=self, features=features, disable_shuffling=True)

        def _split_generators(self, dl_manager):
            return {"validation": self._generate_examples()}

        def _generate_examples(self):
            return (example(*pair) for pair in enumerate(ROWS))

    builder = Things(data_dir=folder)
    builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
    return builder.data_dir


def as_parquet(folder):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    parquet.write_table(arrow.Table.from_pylist(ROWS), folder / "a.parquet")
    return folder / "a.parquet"


def as_webdataset(folder):
    with pytest.importorskip("webdataset").TarWriter(str(folder / "a.tar")) as writer:
        for n, row in enumerate(ROWS):
            labels = {"image_id": row["image_id"], "annotations": row["objects"]}
            writer.write({"__key__": str(n), "png": row["image"], "json": labels})
    return folder / "a.tar"


def evaluation(files, *overrides):
    config = ["mode=eval", "batch_size=3", f"image_size=[{HEIGHT},{WIDTH}]", "padding.max_instances=2", *overrides]
    return feedline.load("detection", [*config, *[f"data.files={files}"] * bool(files)], source=None if files else ROWS)


@pytest.fixture(scope="module")
def figures():
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO()
        truth.dataset = json.loads(json.dumps(FILE))
        truth.createIndex()
        keys = "image_id", "bbox", "category_id", "score"
        results = [dict(zip(keys, (id, *each), strict=True)) for id, own in FOUND.items() for each in own]
        judge = COCOeval(truth, truth.loadRes(results), "bbox")
        judge.evaluate(), judge.accumulate(), judge.summarize()
    return dict(zip(FIGURES, judge.stats, strict=False))


def predictions(features, labels):
    table = np.float32([[[*box, id, score] for box, id, score in (own * 2)[:2]] for own in FOUND.values()])
    boxes = table[..., :4].reshape(3, 2, 2, 2).cumsum(2).reshape(3, 2, 4)
    counts = np.array(list(map(len, FOUND.values())))
    return {"boxes": boxes, "classes": table[..., 4].astype(int), "scores": table[..., 5], "num_instances": counts}


@pytest.mark.parametrize(
    "stored",
    [
        lambda folder: None,
        *(
            pytest.param(each, marks=pytest.mark.slow)
            for each in (as_coco, as_tfrecord, as_tfds, as_parquet, as_webdataset)
        ),
    ],
    ids=["rows", "coco", "tfrecord", "tfds", "parquet", "webdataset"],
)
def test_every_container_gives_the_same_batch_and_the_figures_of_pycocotools(tmp_path, figures, stored):
    files = stored(tmp_path)
    found = rows(evaluation(files, "target=null", "format.load=[is_crowd,area]"))
    np.testing.assert_array_equal(found["image"], [smooth_image(HEIGHT, WIDTH, n) for n in range(3)])
    for n, objects in enumerate(OBJECTS.values()):
        count = found["num_instances"][n]
        np.testing.assert_allclose(found["boxes"][n, :count], shares(objects) * ([WIDTH, HEIGHT] * 2), atol=1e-4)
        for name, key in ("classes", "category_id"), ("is_crowd", "iscrowd"), ("area", "area"):
            assert found[name][n, :count].tolist() == [each[key] for each in objects]
    assert figures["AP_medium"] == pytest.approx(1) and 0 < figures["AP"] < 1
    assert evaluation(files).score(predictions, {"coco": {}}) == pytest.approx(figures)


def test_a_subclass_of_a_target_gets_the_labels_that_its_parent_asks_for(own_registry):
    @feedline.register
    @dataclass(frozen=True)
    class Own(type(feedline.build_plugin(feedline.Target, {"name": "centernet"}))):
        """Nothing is changed."""

    found = rows(evaluation(None, "target=null", "target.own={}"))
    assert found["center_weights"].sum((1, 2)).tolist() == [1, 0, 1] and "is_crowd" not in found


def test_a_source_states_what_no_name_would_tell(tmp_path, own_registry):
    @feedline.register
    @dataclass(frozen=True)
    class Herds(feedline.Source):
        suffixes = (".herds",)

        def scan(self):
            yield {"photo": picture(0), "where": [3.0, 2.0, 15.0, 10.0], "what": [7], "many": [1]}

        def layout(self):
            return {
                "boxes": {"key": "where", "kind": "boxes", "units": "pixels"},
                "classes": {"key": "what", "kind": "classes", "axis": "instances", "ids": [7], "names": ["goat"]},
                "is_crowd": {"key": "many", "type": "int64", "axis": "instances"},
            }

    (tmp_path / "a.herds").write_text("x")
    pipe = evaluation(tmp_path / "a.herds", "format.load=[is_crowd]")
    assert pipe.example(0)["is_crowd"][0] == 1 and pipe.fields["classes"].names == {7: "goat"}


def test_inspect_prints_the_schema(command, tmp_path):
    assert index_of(as_coco(tmp_path)).schema.class_names("image/object/class/label") == {1: "cat", 2: "dog"}
    printed = " ".join(command("inspect", as_parquet(tmp_path))[1].split())
    assert "boxes objects/bbox order: xywh, units: pixels inferred" in printed
    assert "is_crowd objects/iscrowd axis: instances inferred" in printed and "experiment=detection" in printed


@pytest.mark.slow
def test_predict_takes_any_dataset_and_gives_its_own_ids(command, tmp_path):
    file = json.loads(as_coco(tmp_path).read_text())
    for each, key in (
        (each, key) for name, key in [("categories", "id"), ("annotations", "category_id")] for each in file[name]
    ):
        each[key] -= 1  # from 0, which the records store from 1
    (tmp_path / "a.json").write_text(json.dumps(file))
    small = ["image_size=[32,32]", "batch_size=3", "train.steps=1", "target.centernet.min_score=0", "hydra.run.dir=run"]
    assert command("train", "experiment=centernet", "data.files=a.json", *small)[0] == 0
    for given, ids in ("a.json", OBJECTS), (as_parquet(tmp_path), OBJECTS), ("0.png", [0]):
        status, printed = command("predict", "run", given, "--overwrite")
        assert status == 0, printed
        results = json.loads((tmp_path / "predictions/results.json").read_text())
        assert {each["image_id"] for each in results} == set(ids)
        assert {(each["category_id"], each["class_name"]) for each in results} <= {(0, "cat"), (1, "dog")}
        assert len(list((tmp_path / "predictions/pictures").iterdir())) == len(ids)
