"""From a user's model file and a `data.yaml` to a score."""

import json
import re
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from omegaconf import OmegaConf

import feedline
from feedline.adapters.runs.folder import open_run
from feedline.adapters.runs.validation import held_out
from support import detection, rows, smooth_image, write_records

MODEL = """
import dataclasses, feedline, keras

@dataclasses.dataclass(frozen=True)
class Mine(feedline.Model):
    penalty: float = 0.0

    def build(self, pipe):
        image = keras.Input((None, None, 3), name="image")
        pooled = keras.layers.Dropout(0.3)(keras.layers.GlobalAvgPool2D()(image))
        dense = keras.layers.Dense(3, kernel_regularizer=keras.regularizers.L2(self.penalty))
        return keras.Model({"image": image}, {"classes": dense(pooled)})

    def loss(self, labels, predictions):
        return keras.losses.sparse_categorical_crossentropy(labels["classes"], predictions["classes"], from_logits=True)
"""
MINE = ["--plugins", "mine.py"]
TRAIN = [
    "train",
    *MINE,
    "experiment=classification",
    "model=mine",
    "data.files=pets",
    "image_size=[8,8]",
    "batch_size=4",
]


@pytest.fixture
def launch(command, own_registry, tmp_path):
    """Runs a command that must succeed, beside a model file and folders of dark cats and bright dogs."""
    (tmp_path / "mine.py").write_text(MODEL)
    for split, count in ("train", 6), ("val", 3):
        for n, name in enumerate(["cat", "dog"] * count):
            (folder := tmp_path / "pets" / split / name).mkdir(parents=True, exist_ok=True)
            pixels = smooth_image(12, 16, seed=n + count) // 2 + 120 * (n % 2)
            PIL.Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{n}.png")

    def run(*arguments):
        status, output = command(*arguments)
        assert status == 0, output
        return output

    return run


def stored(path):
    return json.loads(Path(path).read_text())


@pytest.mark.slow
def test_a_run_keeps_its_best_epoch_evaluates_and_resumes_under_its_own_config(launch, command):
    options = ["model.penalty=0.5", "train.metrics.accuracy={}", "train.monitor=val_loss", "train.monitor_mode=max"]
    launch(*TRAIN, *options, "~augment.flip", "train.steps=6", "train.learning_rate=0.05", "hydra.run.dir=run")
    metrics = stored("run/metrics.json")
    assert metrics["best"]["epoch"] == 1 and metrics["val_loss"][1] < metrics["val_loss"][0]

    printed = launch("evaluate", "run", "--json", "batch_size=5", *MINE)
    figures = json.JSONDecoder().raw_decode(printed)[0]
    run = open_run("run", scoring=True)
    data, (kernel, bias) = rows(run.pipe), run.model.network.get_weights()
    logits, classes = data["image"][:6].mean((1, 2)) @ kernel + bias, data["classes"][:6]
    loss = np.mean(np.log(np.exp(logits).sum(1)) - logits[range(6), classes]) + 0.5 * np.square(kernel).sum()
    assert figures["loss"] == pytest.approx(loss, rel=1e-5) == metrics["val_loss"][0]
    assert figures["accuracy"] == pytest.approx(np.mean(logits.argmax(1) == classes))

    resume = ["train", "train.resume=run", "image_size=[10,10]", "~augment.flip", "train.learning_rate=0.0001"]
    assert "train.accept_changes=true" in command(*resume)[1]
    assert "12 rows; 0 skipped" in launch(*resume, "train.accept_changes=true", "train.epochs=3")
    with np.load("run/checkpoint.npz") as saved:
        assert json.loads(str(saved["state"]))["position"] == 36
        assert [float(saved[name]) for name in saved if saved[name].dtype == "float32" and not saved[name].ndim] == [
            pytest.approx(0.0001)
        ]
    config = OmegaConf.load("run/config.yaml")
    assert config.image_size == [10, 10] and not {"resume", "accept_changes"} & set(config.train)
    assert not Path("outputs").exists()

    start = ["train.initial_weights=run", "train.learning_rate=1e-9", "train.steps=1", "train.mixed_precision=float16"]
    launch(*TRAIN, *options, *start, "hydra.run.dir=tuned")
    assert 1e-6 < abs(stored("tuned/metrics.json")["val_loss"][0] - loss) < 0.02  # as float16 rounds


@pytest.mark.slow
def test_optuna_sweeps_an_augmentations_strength_and_names_the_best_trial(launch, command):
    pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
    sweep = [
        *TRAIN,
        "hydra.mode=MULTIRUN",
        "hydra/sweeper=optuna",
        "hydra.sweeper.n_trials=2",
        "hydra.sweeper.n_jobs=1",
    ]
    sweep += ["augment.brightness.p=interval(0,1)", "train.steps=2", "hydra.sweep.dir=sweep"]
    assert "Set it to `minimize`" in command(*sweep, "hydra.sweeper.direction=maximize")[1]
    output = launch(*sweep)
    losses = [stored(f"sweep/{trial}/metrics.json")["val_loss"][-1] for trial in range(2)]
    best = OmegaConf.load("sweep/optimization_results.yaml")
    strength = OmegaConf.load(f"sweep/{np.argmin(losses)}/config.yaml").augment.brightness.p
    assert (best.best_value, *best.best_params.values()) == (min(losses), strength)
    assert re.search(r"Best parameters: .*augment.brightness.p", output)


@pytest.mark.slow
def test_a_launcher_in_another_process_gets_the_plugins_and_hands_back_the_status(command, own_registry, tmp_path):
    pytest.importorskip("hydra_plugins.hydra_joblib_launcher")
    (tmp_path / "mine.py").write_text("import feedline\nclass Nothing(feedline.Target): ...\n")
    path = write_records(tmp_path / "a.tfrecord", [detection(), detection() | {"image/encoded": b"no image"}])
    sweep = ["-m", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2", "target.nothing={}", f"data.files={path}"]
    status, output = command("check", *MINE, *sweep)
    assert status == 1 and "1 of 2 records are bad" in output, output


def test_a_sweep_may_choose_no_config_of_a_group(command):
    from feedline.app.hydra_app import run

    seen = []
    assert run("check", ["-m", "target=null,normalize"], lambda config: seen.append(config["target"])) == 0
    assert seen == [None, {"normalize": {}}]


def test_a_fault_in_a_plugin_file_names_its_line(command, own_registry, tmp_path):
    (tmp_path / "mine.py").write_text("import feedline\n\nclass A(feedline.Modle): ...\n")
    assert command("plugins", *MINE)[1].startswith("feedline: --plugins: mine.py, line 3: AttributeError")
    assert "absent.py is no Python file" in command("plugins", "--plugins=absent.py")[1]
    assert "add `--plugins FILE`" in command("train", "model={name:mine}")[1]


def test_validation_files_with_other_class_ids_are_refused(launch):
    Path("pets/val/cat").rename("pets/val/emu")
    pipe = feedline.load("classification", ["data.files=pets/train", "augment=null", "augment.resize={size:[8,8]}"])
    with pytest.raises(
        feedline.ConfigError, match=r"train.validation_files: calls the class . '(dog|emu)', but the training"
    ):
        held_out(pipe, "pets/val")
