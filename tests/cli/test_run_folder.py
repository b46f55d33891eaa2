"""A run folder holds all that it needs, and no command replaces results unasked."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import tensorflow as tf

from feedline.adapters.runs.folder import open_run
from support import detection, smooth_image, write_records

pytestmark = pytest.mark.slow

PLUGINS = """
import dataclasses, pathlib, typing, feedline, keras, numpy as np, tensorflow as tf

@dataclasses.dataclass(frozen=True)
class Colors(feedline.Model):
    def build(self, pipe):
        image = keras.Input((None, None, 3), name="image")
        dense = keras.layers.Dense(pipe.survey.field("classes").first + pipe.survey.class_count())
        return keras.Model({"image": image}, {"classes": dense(keras.layers.GlobalAvgPool2D()(image))})

    def loss(self, labels, predictions):
        return keras.losses.sparse_categorical_crossentropy(labels["classes"], predictions["classes"], from_logits=True)

class Extent(typing.NamedTuple):
    corner: np.ndarray

@dataclasses.dataclass(frozen=True)
class Farthest(feedline.Target):
    'Its decoder gives one box, from the origin to the farthest corner in the data.'
    extent: Extent = feedline.derived()

    def prepare(self, data):
        corners = data.measure(lambda example: tf.reduce_max(example["boxes"][:, 2:], 0))
        return dataclasses.replace(self, extent=Extent(corners.max(0)))

    def decode(self, predictions):
        return {"boxes": predictions["zero"][..., None] + np.float32([0, 0, *self.extent.corner])}

@dataclasses.dataclass(frozen=True)
class FromFile(feedline.Target):
    'Its decoder gives the class that a file names.'
    file: str = ""
    id: int = feedline.derived()

    def prepare(self, data):
        return dataclasses.replace(self, id=int(pathlib.Path(self.file).read_text()))

    def decode(self, predictions):
        return {"classes": tf.cast(predictions["zero"], tf.int32) + self.id, "scores": predictions["zero"] + 1}

@dataclasses.dataclass(frozen=True)
class Zero(feedline.Model):
    def build(self, pipe):
        image = keras.Input((None, None, 3), name="image")
        made = keras.layers.Dense(1, kernel_initializer="zeros")(keras.layers.GlobalAvgPool2D()(image))
        return keras.Model({"image": image}, {"zero": made})

    def loss(self, labels, predictions):
        return predictions["zero"][:, 0] * 0
"""
MINE = ["--plugins", "mine.py"]
TRAIN = ["train", *MINE, "experiment=classification", "model=colors", "data.files=pets", "image_size=[8,12]"]
TRAIN += ["batch_size=4", "train.epochs=3", "train.learning_rate=0.2", "train.monitor=loss", "hydra.run.dir=run"]


def photo(path, color):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    PIL.Image.new("RGB", (18, 12), color).save(path)


def stored(path):
    return json.loads(Path(path).read_text())


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return tmp_path_factory.mktemp("trained") / "once"


@pytest.fixture
def trained(command, own_registry, original, tmp_path):
    """A run on red cats and blue dogs, without validation. It is trained once, and each test gets a copy."""
    if not original.exists():
        Path("mine.py").write_text(PLUGINS)
        for n in range(8):
            photo(f"pets/{['cat', 'dog'][n % 2]}/{n}.png", (250 - n, n, 0) if n % 2 == 0 else (0, n, 250 - n))
        photo("red.png", "red"), photo("blue.png", "blue")
        status, output = command(*TRAIN)
        assert status == 0, output
        shutil.copytree(tmp_path, original)
    shutil.copytree(original, tmp_path, dirs_exist_ok=True)


def test_predict_and_export_need_neither_the_data_nor_the_cache(trained, command, tmp_path):
    shutil.move("run", "classifier")
    Path("id.txt").write_text("2")
    Path("names.pbtxt").write_text("item { id: 1 name: 'ant' } item { id: 2 name: 'bee' }")
    pixels = smooth_image(32, 48)
    write_records("own", [detection([(2, 3, 20, 25)], [1], pixels), detection([(5, 1, 40, 9)], [2], pixels)])
    write_records("other", [detection([(1, 1, 6, 6)], [1], pixels)])
    data = ["data.files=own", "train.validation_files=other", "format.label_map=names.pbtxt", "padding=fit"]
    plugins = ["model=zero", "target.farthest={}", "target.from_file.file=id.txt", "augment=null", "augment.resize={}"]
    small = ["image_size=[32,48]", "batch_size=2", "train.steps=1", "hydra.run.dir=run"]
    status, output = command("train", *MINE, *data, *plugins, *small)
    assert status == 0, output
    for name in "own", "id.txt", "names.pbtxt":
        os.remove(name)
    shutil.rmtree("pets"), shutil.move("run", "detector")
    scored = open_run("detector", scoring=True).pipe
    assert scored.rows == 1 and scored.targets["farthest"].extent.corner.tolist() == [40, 25]
    os.remove("other")

    PIL.Image.fromarray(smooth_image(64, 96)).save("twice.png")
    commands = [
        ["predict", "classifier", "red.png", "blue.png", "--out", "pets", "--no-pictures"],
        ["predict", "detector", "twice.png", "--out", "insects", "--no-pictures"],
        ["export", "classifier", "served"],
        ["export", "detector", "served_too"],
    ]
    script = f"from feedline.cli import main\nfor each in {commands}: assert main([*each, *{MINE}]) == 0"
    subprocess.run([sys.executable, "-c", script], check=True, env=os.environ | {"FEEDLINE_CACHE": "empty"})
    red, blue = stored("pets/results.json")
    assert (red["class_name"], blue["class_name"]) == ("cat", "dog")
    (found,) = stored("insects/results.json")
    assert found["class_name"] == "bee" and found["bbox"] == pytest.approx([0, 0, 80, 50])

    def serve(folder, image):
        return tf.saved_model.load(folder).signatures["serving_default"](images=tf.io.read_file(image)[None])

    assert serve("served", "blue.png")["classes"] == [blue["classes"]]
    np.testing.assert_allclose(serve("served_too", "twice.png")["boxes"], [[[0, 0, 80, 50]]], atol=1e-4)
    status, output = command("predict", "detector", "twice.png", "padding.multiple=4")
    assert status == 1 and "`padding` must learn from the training data" in output


def test_renamed_classes_are_neither_predicted_nor_scored_nor_resumed(trained, command):
    Path("pets/cat").rename("pets/kitten")  # which sorts after `dog`
    assert command("predict", *MINE, "run", "red.png")[0] == 0
    assert stored("predictions/results.json")[0]["class_name"] == "cat"
    for arguments in ["evaluate", "run", "data.split=all"], ["train", "train.resume=run", "train.epochs=4"]:
        status, output = command(*arguments)
        assert status == 1 and "'dog', but the training data calls it 'cat'" in output
    Path("pets/kitten").rename("pets/cat"), photo("pets/emu/0.png", "green")
    assert "has the class 'emu', which the training data lacks" in command("evaluate", "run", "data.split=all")[1]


def test_the_training_data_is_scored_only_by_name(trained, command):
    for overrides in [], ["data.source=folders"]:
        status, output = command("evaluate", *MINE, "run", *overrides)
        assert status == 1 and "has no validation data" in output and "data.split=all" in output
    status, output = command("evaluate", "run", "data.split=all", "train.metrics.accuracy={}", "--json")
    assert status == 0 and json.JSONDecoder().raw_decode(output)[0]["accuracy"] == 1


def test_train_goes_on_in_a_used_folder_only_with_its_config_or_on_request(trained, command):
    before = contents("run")
    for arguments in (
        [*TRAIN, "train.learning_rate=0.5"],
        [*TRAIN, "seed=1", "-m", "hydra.sweep.dir=.", "hydra.sweep.subdir=run"],
    ):
        status, output = command(*arguments)
        assert status == 1 and "`train.resume=" in output
        assert contents("run") == before
    status, output = command(*TRAIN)
    assert status == 0 and "Resuming" in output
    assert stored("run/metrics.json")["counts"]["rows"] == 24

    assert command("train", "train.resume=run", "train.epochs=4", "train.monitor=null")[0] == 0
    assert stored("run/metrics.json")["counts"]["rows"] == 32
    assert Path("run/earlier-1-best.weights.h5").read_bytes() == before["best.weights.h5"]


def test_weights_without_a_checkpoint_are_not_trained_over(trained, command):
    os.remove("run/checkpoint.npz")
    before = contents("run")
    status, output = command(*TRAIN)
    assert status == 1 and "no checkpoint" in output and contents("run") == before


def test_predict_replaces_only_its_own_results_and_only_on_request(trained, command):
    assert command("predict", *MINE, "run", "red.png")[0] == 0
    Path("predictions/pictures/mine.txt").write_text("notes")
    before = contents("predictions")
    status, output = command("predict", "run", "blue.png")
    assert status == 1 and "--overwrite" in output
    assert command("predict", "run", "blue.png", "mine.py", "--overwrite")[0] == 1  # which is no image
    shutil.copy("blue.png", latin := os.fsdecode(b"caf\xe9.png"))
    assert "not UTF-8" in command("predict", "run", latin, "--overwrite")[1]
    assert contents("predictions") == before
    assert command("predict", "run", "blue.png", "--overwrite")[0] == 0
    assert sorted(os.listdir("predictions/pictures")) == ["blue.png.png", "mine.txt"]
    assert [each["file_name"] for each in stored("predictions/results.json")] == ["blue.png"]


def test_export_replaces_only_its_own_model_and_only_on_request(trained, command):
    Path("other").mkdir(), Path("other/saved_model.pb").write_text("another model")
    status, output = command("export", *MINE, "run", "other", "--overwrite")
    assert status == 1 and "never replaced" in output and contents("other") == {"saved_model.pb": b"another model"}
    for folder in "served", "ram://served":
        assert command("export", "run", folder)[0] == 0
        assert "--overwrite" in command("export", "run", folder)[1]
        assert command("export", "run", folder, "--overwrite")[0] == 0
        assert "serving_default" in tf.saved_model.load(folder).signatures


def test_a_path_with_a_dollar_brace_is_read_by_every_command(trained, command):
    Path("pets").rename("d${x}")
    files = 'data.files="d\\${x}"'  # as `inspect` prints it
    train = [*TRAIN, files, "train.epochs=1", "data.split=train", "data.validation_fraction=0.5", "hydra.run.dir=new"]
    preview = ["preview", "experiment=classification", "image_size=[8,12]", "preview.rows=1", files]
    for arguments in train, train, ["train", "train.resume=new", "train.epochs=2"], ["evaluate", "new"], preview:
        status, output = command(*arguments)
        assert status == 0, output
