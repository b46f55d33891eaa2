"""Comparing runs, and rehearsing a folder of configs."""

import json
from pathlib import Path

import pytest
import yaml

from importer_support import tree

SMALL = "image_size=[32,32]", "data.demo_records=32", "batch_size=4"
MODELS = """
from dataclasses import dataclass
import feedline, keras, tensorflow as tf

def network(pipe, name, layers):
    image = keras.Input(pipe.finished_specs[0][0]["image"].shape[1:], name="image")
    return keras.Model({"image": image}, {name: keras.Sequential(layers)(image)})

@dataclass(frozen=True)
class Coarse(feedline.Model):
    def build(self, pipe):
        return network(pipe, "center_heatmaps", [keras.layers.Conv2D(3, 8, 8)])
    def loss(self, labels, predictions):
        return tf.reduce_mean(tf.square(labels["center_heatmaps"] - predictions["center_heatmaps"]), [1, 2, 3])

@dataclass(frozen=True)
class Few(feedline.Model):
    def build(self, pipe):
        return network(pipe, "class_map", [keras.layers.Conv2D(2, 1)])
    def loss(self, labels, predictions):
        return tf.reduce_mean(tf.one_hot(labels["class_map"], 2) * predictions["class_map"], [1, 2, 3])

@dataclass(frozen=True)
class Narrow(feedline.Model):
    def build(self, pipe):
        return network(pipe, "classes", [keras.layers.Flatten(), keras.layers.Dense(2)])
    def loss(self, labels, predictions):
        return tf.nn.softmax_cross_entropy_with_logits(tf.one_hot(labels["classes"], 2), predictions["classes"])
"""


def test_runs_are_sorted_by_their_best_figure(command, tmp_path):
    for name, rate, scores in ("0", 0.1, [0.2, 0.5, 0.4]), ("1", 0.2, [0.7, float("nan")]), ("2", 0.3, None):
        config = {"data": {}, "seed": 1, "train": {"learning_rate": rate, "monitor": "val_AP"}}
        figures = {"epochs.json": json.dumps({"loss": [3, 2, 2.5], "val_AP": scores})} if scores else {}
        tree(tmp_path / "sweep" / name, {"config.yaml": yaml.safe_dump(config), **figures})
    lines = [line.split() for line in command("compare", "sweep")[1].splitlines()[1:]]
    assert lines[:2] == [
        ["run", "train.learning_rate", "best", "at", "val_AP", "loss"],
        ["1", "0.2", "1/3", "0.7000", "2.0000"],
    ]
    found = json.loads(command("compare", "sweep/2", "sweep/0", "--json")[1])
    assert [run["best"] for run in found["runs"]] == [{"loss": 2, "val_AP": 0.5}, {}]
    assert "holds no config.yaml" in command("compare", ".")[1]


@pytest.mark.slow
def test_a_sweep_ends_with_that_table_and_its_lines_fit_a_terminal(command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    options = "experiment=centernet", *SMALL, "data.split=train", "train.steps=2", "train.monitor=val_AP50"
    status, said = command("train", "-m", *options, "train.learning_rate=0.01,0.02")
    epochs = [line for line in said.splitlines() if "val_AP50:" in line and "loss" in line]
    assert not status and len(epochs) == 2 and max(map(len, epochs)) <= 80
    assert len({path.read_text() for path in Path("multirun").rglob("metrics.json")}) == 2
    assert ["run", "train.learning_rate", "best", "at", "val_AP50"] in [line.split()[:5] for line in said.splitlines()]


@pytest.mark.slow
def test_a_folder_of_configs_is_rehearsed(command, tmp_path, own_registry):
    experiments = {
        "sound": "defaults: [centernet, _self_]\ntrain: {monitor: val_AP}\ndata: {split: train}",
        "stride": "defaults: [centernet, {override /model: coarse}, _self_]",
        "classes": "defaults: [classification, {override /model: narrow}, _self_]",
        "pixels": "defaults: [segmentation, {override /model: few}, _self_]",
        "yolo": "batch_size: 2",
        "typo": "defaults: [detection, _self_]\naugment: {flipp: {}}",
    }
    tree(
        tmp_path, {f"conf/experiment/{name}.yaml": f"# @package _global_\n{text}" for name, text in experiments.items()}
    )
    status, said = command("rehearse", "conf", "--plugins", tree(tmp_path, {"models.py": MODELS}) / "models.py", *SMALL)
    assert status == 1 and "passed  sound" in said and "1 passed, 5 failed" in said, said
    assert "at the size (4, 4), but that label has (8, 8)" in said and "no output for the class id" in said
    assert "'flip'" in said and "has 2 outputs for 4 classes" in said and "yolo.yaml is not used" in said
    assert "yolo.yaml is not used" in command("check", "--config-dir", "conf", "experiment=yolo")[1]
