"""Pictures that have several classes each, from their table to their score."""

import json

import numpy as np
import pytest
from matplotlib.figure import Figure

import feedline
from feedline_plugins.metrics.mean_ap import MeanAp
from importer_support import each_row, tree
from support import encoded

FLAGS = np.array([[1, 0, 0], [1, 1, 0], [0, 0, 0], [0, 1, 1], [1, 0, 1], [0, 0, 1], [0, 1, 0], [1, 1, 1]])


@pytest.fixture
def table(tmp_path):
    """A picture's colour shows its classes."""
    files = {}
    for split, own in ("train", np.tile(FLAGS, (25, 1))), ("valid", FLAGS):
        lines = [f"{n}.png,{','.join(map(str, flags))}" for n, flags in enumerate(own)]
        files |= {f"{split}/{n}.png": encoded(np.full((20, 30, 3), 255 * each, np.uint8)) for n, each in enumerate(own)}
        files[f"{split}/_classes.csv"] = "\n".join(["filename,red,green,blue", *lines])
    return tree(tmp_path / "d", files)


def test_mean_ap_by_hand():
    """The first class is right at the ranks 1 and 3. The second has two rows of one score, and the third no row."""
    scores, right = [[0.9, 0.5, 0], [0.8, 0.5, 0], [0.7, 0.1, 0]], [[1, 1, 0], [0, 0, 0], [1, 0, 0]]
    each = [
        MeanAp()({"classes_scores": np.array(s)}, {"classes": np.array(r)}) for s, r in zip(scores, right, strict=True)
    ]
    assert MeanAp().result(each) == pytest.approx({"mAP": ((1 + 2 / 3) / 2 + 1 / 2) / 2, "classes_without_rows": 1})


def test_mean_ap_is_that_of_scikit_learn():
    reference = pytest.importorskip("sklearn.metrics")
    random = np.random.default_rng(0)
    right, scores = random.integers(0, 2, (60, 5)), random.random((60, 5)).round(1)  # with many ties
    each = [MeanAp()({"classes_scores": s}, {"classes": r}) for s, r in zip(scores, right, strict=True)]
    assert MeanAp().result(each)["mAP"] == pytest.approx(reference.average_precision_score(right, scores))
    own = MeanAp(per_class=True, names={3: "d"}).result(each)["AP_d"]
    assert own == pytest.approx(reference.average_precision_score(right[:, 3], scores[:, 3]))


@pytest.mark.parametrize(("several", "caption"), [(True, "a, 25% c"), (False, "100% a, 25% c")])
def test_a_preview_names_the_shares(several, caption):
    panels = feedline.Panels(Figure())
    shares = feedline.Classes(np.float32([1, 0, 0.25]), names={0: "a", 1: "b", 2: "c"}, first=0, several=several)
    shares.draw("classes", feedline.Example({"classes": shares}), panels)
    assert panels.notes == [caption]


def test_a_mix_blends_the_classes_as_the_pixels(table):
    steps = "augment={resize:{},mixup:{}}", "target={one_hot:{smoothing:0.3}}", "image_size=[20,30]", "batch_size=8"
    pipe = feedline.load("classification", [f"data.files={table}", "augment=null", "target=null", *steps])
    found = each_row(pipe, 1)
    assert any(0 < share < 1 for row in found for share in row["classes"])
    for row in found:
        np.testing.assert_allclose(row["classes"], row["image"][5, 5] / 255, atol=0.01)
        np.testing.assert_allclose(row["one_hot"], 0.7 * row["classes"] + 0.1, atol=1e-6)


@pytest.mark.slow
def test_every_command_takes_the_table(table, tmp_path, command):
    given = "experiment=classification", "data.files=d"
    assert "experiment=classification" in command("inspect", "d")[1]
    status, text = command("check", *given, "--json")
    assert status == 0, text
    small = "image_size=[16,16]", "batch_size=8", "train.steps=150", "hydra.run.dir=run"
    for arguments in (
        ("preview", *given),
        ("train", *given, *small),
        ("predict", "run", "d/valid"),
        ("evaluate", "run", "--json"),
    ):
        status, text = command(*arguments)
        assert status == 0, text
    assert '"mAP": 1.0' in text
    results = {each["file_name"]: each for each in json.loads((tmp_path / "predictions/results.json").read_text())}
    assert [results[f"{n}.png"]["class_names"] for n in (1, 2)] == [["red", "green"], []]
    assert command("export", "run", "served")[0] == 0
