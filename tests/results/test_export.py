"""`predict` and `export`. One exported model runs in a process that cannot import Feedline."""

import json
import pickle
import subprocess
import sys

import keras
import numpy as np
import PIL.Image
import pytest
import tensorflow as tf
from pycocotools.coco import COCO

import feedline
from feedline.adapters.runs.folder import open_run
from support import batches

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")]

SERVE = """
import pickle, sys
sys.modules["feedline"] = sys.modules["feedline_plugins"] = sys.modules["keras"] = sys.modules["cv2"] = None
import tensorflow as tf
images = tf.stack([tf.io.read_file(path) for path in sys.argv[3:]])
results = tf.saved_model.load(sys.argv[1]).signatures["serving_default"](images=images)
with open(sys.argv[2], "wb") as file:
    pickle.dump({name: value.numpy() for name, value in results.items()}, file)
"""


def served(folder, paths):
    subprocess.run([sys.executable, "-c", SERVE, folder, folder.parent / "results", *paths], check=True)
    return pickle.loads((folder.parent / "results").read_bytes())


def test_the_inputs_are_those_of_evaluation_and_results_are_in_source_pixels(samples, tmp_path):
    path = samples / "coco_tiny/annotations/instances_train2017.json"
    options = [f"data.files={path}", "mode=eval", "image_size=[96,128]", "batch_size=6", "target.contiguous_classes={}"]
    pipe = feedline.load("instance_masks", options)
    given = {"boxes": [[[8.0, 4, 40, 30]]], "classes": [[11]], "box_masks": np.ones((1, 1, 28, 28), "f")}

    class Probe(keras.Model):
        def call(self, image):
            rows = keras.ops.shape(image)[0]
            return {"seen": image} | {name: keras.ops.repeat(np.array(each), rows, 0) for name, each in given.items()}

    feedline.keras.export(Probe(), pipe, tmp_path / "model", inputs="image")
    ((features, _),) = batches(pipe, 1)
    ids = [int(pipe.locate(record).source_id) for record in features["record"]]
    paths = [samples / f"coco_tiny/train2017/{id:012}.jpg" for id in ids]
    results = served(tmp_path / "model", paths)
    assert np.abs(results["seen"] - features["image"]).max() * 57.12 <= 2
    assert results["classes"].tolist() == [[13]] * 6  # COCO has no class 12

    sizes = np.array([PIL.Image.open(each).size for each in paths])
    np.testing.assert_array_equal(results["source_size"], sizes[:, ::-1])
    scales = sizes / np.round(sizes * ([128, 96] / sizes).min(1, keepdims=True))
    np.testing.assert_allclose(results["boxes"][:, 0], np.tile(scales, 2) * [8, 4, 40, 30], atol=0.01)
    assert results["masks"].shape == (6, 1, *sizes.max(0)[::-1])
    for mask, box in zip(results["masks"][:, 0], results["boxes"][:, 0], strict=True):
        y, x = np.nonzero(mask)
        np.testing.assert_allclose([x.min(), y.min(), x.max() + 1, y.max() + 1], box, atol=0.6)


@pytest.mark.parametrize(
    ("experiment", "options"),
    [
        ("retinanet", ["target.anchors.min_score=0", "target.anchors.max_detections=3", "target.anchors.levels=[3,4]"]),
        ("coco_pose", []),
    ],
)
def test_predict_and_export_agree_with_the_network(command, samples, tmp_path, experiment, options):
    small = ["image_size=[32,48]", "data.demo_records=4", "batch_size=2", "train.steps=1", "renderer=graph"]
    assert command("train", f"experiment={experiment}", *small, *options, "hydra.run.dir=run")[0] == 0
    paths = sorted((samples / "coco_tiny/train2017").iterdir())[:3]
    status, output = command("predict", "run", *paths)
    assert status == 0 and "for 3 images" in output, output
    for path in paths:
        assert PIL.Image.open(f"predictions/pictures/{path.name}.png").size == PIL.Image.open(path).size

    run = open_run("run")
    features = run.pipe.preprocess(paths)
    decoded = list(run.pipe.targets.values())[-1].decode(run.model.network({"image": features["image"]}))
    truth = COCO(samples / "coco_tiny/annotations/instances_train2017.json")
    entries = truth.loadRes(json.loads((tmp_path / "predictions/results.json").read_text())).dataset["annotations"]
    assert command("export", "run", "model")[0] == 0
    serve = tf.saved_model.load("model").signatures["serving_default"]
    results = {name: value.numpy() for name, value in serve(images=features["source_image"]).items()}
    if experiment == "retinanet":
        wanted = feedline.boxes_to_source(decoded["boxes"].clip(0, [48, 32] * 2), features["transform"])
        wanted = wanted.clip(0, np.tile(results["source_size"][:, None, ::-1], 2))
        written, exported = np.reshape([each["bbox"] for each in entries], (3, 3, 2, 2)).cumsum(2), results["boxes"]
        assert results.keys() == {"boxes", "classes", "scores", "num_instances", "source_size"}
    else:
        wanted = feedline.points_to_source(decoded["keypoints"], features["transform"])
        written, exported = (
            np.reshape([each["keypoints"] for each in entries], (3, 17, 3))[..., :2],
            results["keypoints"],
        )
    np.testing.assert_allclose(written.reshape(wanted.shape), wanted, atol=0.5)
    np.testing.assert_allclose(exported, wanted, atol=0.5)
