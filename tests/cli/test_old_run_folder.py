"""A run folder of version 2 becomes one that needs no data."""

import json
import shutil
from pathlib import Path

import pytest

import feedline
from release_support import PinnedClassifier


@pytest.mark.slow
def test_it_is_resumed_only_on_request_and_then_keeps_its_classes(command, own_registry, tmp_path):
    feedline.register(PinnedClassifier)
    shutil.copytree(Path(__file__).parents[1] / "release/34e8267", tmp_path, dirs_exist_ok=True)
    status, output = command("train", "hydra.run.dir=classifier")
    assert status == 1 and "`train.resume=" in output
    before = json.loads(Path("classifier/metrics.json").read_text())
    epochs, rows = len(before["loss"]), before["counts"]["rows"]
    shutil.copy("classifier/best.weights.h5", "then.weights.h5")
    status, output = command("train", "train.resume=classifier", f"train.epochs={epochs + 1}")
    assert status == 0, output
    after = json.loads(Path("classifier/metrics.json").read_text())
    assert (after["version"], after["counts"]["rows"]) == (3, rows // epochs * (epochs + 1))

    shutil.move("pets/val", "photos"), shutil.rmtree("pets")
    status, output = command("predict", "classifier", "photos", "--no-pictures", "--weights", "then.weights.h5")
    assert status == 0, output
    found, pinned = (
        json.loads(Path(each, "results.json").read_text()) for each in ("predictions", "classifier_predictions")
    )
    assert [each["class_name"] for each in found] == [each["class_name"] for each in pinned]
