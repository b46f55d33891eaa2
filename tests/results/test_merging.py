"""Pictures that evaluation makes several rows of: tiles, and flips."""

import json

import cv2
import numpy as np
import PIL.Image
import pytest
import tensorflow as tf

import feedline
from feedline.geometry.convex import shared_area, sides_around
from importer_support import tree
from support import detection, encoded, rows, small, smooth_image, write_records

TILES = "augment=tiles", "augment.tiles.overlap=0.5"


def truth(features, labels):
    return {**labels, "scores": np.ones(labels["classes"].shape, np.float32)}


def test_a_grid_covers_the_picture_and_training_takes_windows_of_it(tmp_path):
    photo = smooth_image(70, 100)
    files = write_records(tmp_path / "a.tfrecord", [detection(pixels=photo), detection([], pixels=photo[:20, :48])])
    found = rows(small(files, "augment=tiles", "target=null", "mode=eval"))
    corners = -found["transform"][found["record"] == 0, 1::-1, 2].astype(int)
    assert corners.tolist() == [[y, x] for y in (0, 19, 38) for x in (0, 26, 52)]
    assert found["picture_size"][found["record"] == 1].tolist() == [[20, 48]]
    drawn = rows(small(files, "augment=tiles", "augment.flip=null", "target=null", "keep_transform=true"), 10)
    for each in found, drawn:
        for image, transform in zip(*(each[name][each["record"] == 0] for name in ("image", "transform")), strict=True):
            x, y = -transform[:2, 2].astype(int)
            np.testing.assert_array_equal(image, photo[y : y + 32, x : x + 48])
    assert len({each.tobytes() for each in drawn["transform"]}) > 25


def test_true_boxes_of_tiles_score_as_the_truth_on_real_photos(samples, tmp_path):
    content = json.loads((samples / "coco_tiny/annotations/instances_train2017.json").read_text())
    content["annotations"] = [
        each for each in content["annotations"] if max(each["bbox"][2:]) < 128 and not each["iscrowd"]
    ]
    content["images"] = content["images"][:20]
    content["annotations"] = [
        a for a in content["annotations"] if a["image_id"] in {i["id"] for i in content["images"]}
    ]
    (tmp_path / "a.json").write_text(json.dumps(content))
    source = f"data.source={{name:coco,images:'{samples}/coco_tiny/train2017'}}"
    options = f"data.files={tmp_path}/a.json", source, "mode=eval", "image_size=[256,256]", "target=null"
    pipe = feedline.load("detection", [*options, *TILES])
    assert pipe.rows > 150 and pipe.score(truth, {"coco": {}})["AP"] >= 0.98


@pytest.mark.slow
@pytest.mark.parametrize("step", ["tiles.overlap=0.4", "flip_test={}"])
def test_ships_that_lie_side_by_side_stay_apart(tmp_path, step):
    ship = np.array([[0, 0], [35, 35], [31, 39], [-4, 4]])
    ships = [ship + np.array([x, y]) for x in range(10, 260, 9) for y in (20, 120, 170)]
    lines = "\n".join(" ".join(map(str, each.ravel())) + " ship 0" for each in ships)
    tree(tmp_path, {"images/a.png": encoded(smooth_image(230, 300)), "labelTxt/a.txt": lines})
    size = "image_size=[192,192]" if "tiles" in step else "augment.resize={size:[230,300]}"
    options = f"data.files={tmp_path}", "mode=eval", "augment=null", "target=null", size, f"augment.{step}"
    random = np.random.default_rng(0)

    def found(features, labels):
        return {**labels, "scores": random.uniform(0.8, 1, labels["classes"].shape).astype(np.float32)}

    assert feedline.load("oriented_detection", options).score(found, {"oriented_ap": {}})["oriented_AP"] >= 0.98


def test_shared_areas_are_those_of_opencv():
    random = np.random.default_rng(0)
    boxes = [(random.uniform(40, 60, 2), random.uniform(5, 40, 2), random.choice([0, 30, 90, 77])) for _ in range(60)]
    first = np.array([cv2.boxPoints((tuple(centre), tuple(sides), float(angle))) for centre, sides, angle in boxes])
    second = np.concatenate([first[:10, ::-1], first[:-10]])  # the first ten are equal, but go the other way round
    wanted = [cv2.contourArea(each) for each in first[:10]]
    wanted += [cv2.intersectConvexConvex(a, b)[0] for a, b in zip(first[10:], second[10:], strict=True)]
    np.testing.assert_allclose(shared_area(sides_around(first), sides_around(second)), wanted, atol=0.01)
    assert shared_area(sides_around(first[:1]), sides_around(first[:1, [0, 1, 1, 0]])).numpy().tolist() == [0]


@pytest.mark.slow
def test_maps_and_scores_are_averaged(tmp_path):
    ids = np.random.default_rng(0).integers(0, 3, (50, 70), np.uint8)
    tree(tmp_path, {"images/a.png": encoded(smooth_image(50, 70)), "masks/a.png": encoded(ids)})
    pipe = feedline.load(
        "segmentation", [f"data.files={tmp_path}", "mode=eval", "image_size=[32,32]", *TILES, "augment.flip_test={}"]
    )
    for predict in (lambda _, labels: labels, lambda _, labels: {"class_map": tf.one_hot(labels["class_map"], 3)}):
        assert set(pipe.score(predict, {"mean_iou": {}}).values()) == {1.0}
    source = [{"image": smooth_image(), "label": label} for label in (0, 1, 2)]
    pipe = feedline.load("classification", ["mode=eval", "image_size=[8,8]", "augment.flip_test={}"], source=source)
    answers = np.tile(np.float32([[0.5, 0.1, 0.4], [0, 0.55, 0.45]]), (8, 1))  # only their mean says 2
    figures = pipe.score(
        lambda features, _: {"classes": answers * (np.asarray(features["record"]) == 2)[:, None]},
        {"accuracy": {"top_k": [1]}},
    )
    assert figures == {"accuracy": pytest.approx(2 / 3)}


@pytest.mark.slow
@pytest.mark.parametrize(("experiment", "steps"), [("centernet", 80), ("segmentation", 30)])
def test_evaluate_predict_and_the_exported_model_agree(experiment, steps, command, tmp_path):
    options = f"experiment={experiment}", "image_size=[96,128]", "data.demo_records=6", "batch_size=8"
    options += (f"train.steps={steps}",)
    assert command("train", *options, *TILES, "hydra.run.dir=run")[0] == command("export", "run", "model")[0] == 0
    from feedline.adapters.runs.folder import open_run
    from feedline.pipeline import plan_of, scoring
    from support import parsed

    run, seen = open_run("run", ["data.split=all"], scoring=True), []
    metric = type(
        "Seen", (feedline.Metric,), {"__call__": lambda _, found, __: seen.append(found), "result": lambda *_: {}}
    )
    scoring(run.pipe, {"seen": metric()}, model=run.plugin)(lambda features, _: run.model.call(features))
    files = [parsed(plan_of(run.pipe).datasets[0].index.read(number))["image/encoded"][0] for number in range(3)]
    tree(tmp_path, {f"new/{number}.jpg": file for number, file in enumerate(files)})
    assert command("predict", "run", "new")[0] == 0
    written = json.loads((tmp_path / "predictions/results.json").read_text())
    served = tf.saved_model.load("model").signatures["serving_default"](images=tf.constant(files))
    for number, scored in enumerate(seen[:3]):
        own = [each for each in written if each["image_id"] == number]
        width, height = PIL.Image.open(f"new/{number}.jpg").size
        if experiment == "segmentation":
            assert scored["class_map"].shape == (height, width)
            for ids in np.load(f"predictions/{own[0]['class_map']}"), served["class_map"][number, :height, :width]:
                assert np.mean(ids == scored["class_map"]) > 0.999
        else:
            assert len(own) == served["num_instances"][number] == len(scored["boxes"]) > 0
            np.testing.assert_allclose([each["bbox"][:2] for each in own[:3]], scored["boxes"][:3, :2], atol=0.01)
            np.testing.assert_allclose(served["boxes"][number, : min(3, len(own))], scored["boxes"][:3], atol=0.01)
