"""What a release promises, as values that can be stored and compared.

Run this file under a release's own code, with a new folder below `tests/release` as its argument, to pin that release.
It uses public names only, apart from the lists of options. Never run it again for a folder that exists.
"""

import contextlib
import dataclasses
import functools
import inspect
import io
import json
import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import PIL.Image

import feedline
import feedline.keras
import feedline.testing
from feedline.app.main import COMMANDS, main
from feedline.config.reference import options
from feedline.config.settings import COMMAND_KEYS, Settings
from feedline.plugin.hooks import Hooks
from feedline.plugin.registry import registry
from support import batches, detection, encoded, smooth_image, write_records

SMALL = ["image_size=[32,48]", "batch_size=4", "keep_transform=true", "seed=3"]
FILES = "data.files=records/part-*.tfrecord"
PHOTOS, PETS = "data.files=records/photos.tfrecord", ["experiment=classification", "data.files=pets"]
MIX = ["data.mix.a={files:records/part-0.tfrecord,weight:3}", "data.mix.b={files:records/part-2.tfrecord}"]

CONFIGS = {
    "plain": [FILES, "format.label_map=records/label_map.pbtxt", "augment.brightness={factor:[0.5,1.5]}"],
    "split": [FILES, "data.split=train", "data.validation_fraction=0.3", "shard.count=2", "shard.index=1"],
    "validation": [FILES, "data.split=validation", "data.validation_fraction=0.3", "mode=eval"],
    "mix": MIX,
    "stream": ["data.files=records/packed-*", "data.stream_buffer_mb=0.004"],
    "buckets": [FILES, "padding=buckets", "padding.by=instances", "padding.lengths=[1,3]"],
    "buckets_of_7_and_14": [FILES, "padding=buckets", "padding.shapes=[[24,48],[32,32]]"],
    "skip": ["data.files=[records/part-0.tfrecord,records/damaged.tfrecord]", "on_bad_record=skip"],
    "photos": [PHOTOS, "padding=buckets", "padding.shapes=[[32,48],[48,32]]", "augment.hue={degrees:20}"],
    "mosaic": [FILES, "augment=mosaic", "augment.mosaic.p=0.7"],
    "mosaic_and_mixup": [PHOTOS, "augment=mosaic", "augment.mixup={p:0.6,alpha:32,after:resize}"],
    "mosaic_in_a_mix": [MIX[0], "data.mix.b={files:records/photos.tfrecord}", "augment=mosaic"],
    "mixup_or_cutmix": [
        *PETS,
        "augment.randaugment={}",
        "augment.erase={p:0.5}",
        "augment.one_of={steps:{mixup:{alpha:0.8},cutmix:{}}}",
    ],
    "copy_paste": [PHOTOS, "format=od_api_masks", "padding.max_instances=6", "augment.copy_paste={}"],
}
MIXING_STEPS = {  # of the configs whose rows have partners
    "mosaic": ["augment.mosaic"],
    "mosaic_and_mixup": ["augment.mosaic", "augment.mixup"],
    "mosaic_in_a_mix": ["augment.mosaic"],
    "mixup_or_cutmix": ["augment.one_of.steps.mixup", "augment.one_of.steps.cutmix"],
    "copy_paste": ["augment.copy_paste"],
}
PICTURED = ["plain", "photos", *MIXING_STEPS]  # whose pixels at `SAVED_STEP` are stored
STEPS, SAVED_STEP = 12, 2
RUN = ["data.files=converted", "image_size=[32,32]", "batch_size=2", "model=pinned"]
CLASSIFIER = [*PETS, "image_size=[32,32]", "batch_size=2", "model=pinned_classifier", "train.learning_rate=0.1"]
CLASSIFIER += ["train.metrics.accuracy={}", "train.monitor=val_loss", "train.monitor_mode=max"]  # best is not last


@dataclasses.dataclass(frozen=True)
class Pinned(feedline.Model):
    """A network small enough for its checkpoint to be stored."""

    def build(self, pipe):
        import keras

        image = keras.Input((32, 32, 3), name="image")
        return keras.Model({"image": image}, {"n": keras.layers.Dense(1)(keras.layers.GlobalAvgPool2D()(image))})

    def loss(self, labels, predictions):
        return (predictions["n"][:, 0] - labels["boxes"][:, 0, 0] / 32) ** 2


@dataclasses.dataclass(frozen=True)
class PinnedClassifier(feedline.Model):
    """Likewise, with an output for each class."""

    def build(self, pipe):
        import keras

        image = keras.Input((32, 32, 3), name="image")
        head = keras.layers.Dense(1 + pipe.survey.class_count(), "softmax")  # ids start at 1
        return keras.Model({"image": image}, {"classes": head(keras.layers.GlobalAvgPool2D()(image))})

    def loss(self, labels, predictions):
        import keras

        return keras.losses.sparse_categorical_crossentropy(labels["classes"], predictions["classes"])


def pipeline(name, *overrides):
    experiment, *rest = CONFIGS[name] if CONFIGS[name][0].startswith("experiment=") else ["detection", *CONFIGS[name]]
    return feedline.load(experiment.removeprefix("experiment="), [*SMALL, *rest, *overrides])


def observed(steps):
    """For each step: its records, and values that show every draw."""
    return [
        {
            "record": features["record"].tolist(),
            "transform": features["transform"][:, :2].astype(float).round(3).tolist(),
            "brightness": features["image"].mean((1, 2, 3)).astype(float).round(3).tolist(),
            **{name: _summary(name, labels[name]) for name in ("boxes", "classes", "masks") if name in labels},
        }
        for features, labels in steps
    ]


def _summary(name, values):
    """Sums over a row's instances, which the size of the padding does not change. Soft labels stay whole."""
    if name == "classes":
        return (values.astype(float).round(3) if values.dtype.kind == "f" else values.clip(0).sum(1)).tolist()
    return values.sum(1 if name == "boxes" else (1, 2, 3)).astype(float).round(2).tolist()


def picture(features):
    """A batch's images side by side, as they were before `normalize`."""
    levels = np.hstack(features["image"]) * [58.395, 57.12, 57.375] + [123.675, 116.28, 103.53]
    return levels.round().astype(np.uint8)


@functools.cache
def promised():
    """Every public callable with its parameters, and every config key, hook and flag, each with its default."""
    found = {f"hook {name}": None for name in dir(Hooks) if name.startswith("feedline_")}
    for module in feedline, feedline.keras, feedline.testing:
        for name in module.__all__:
            thing = getattr(module, name)
            found[f"{module.__name__}.{name}"] = _parameters(thing)
            if inspect.isclass(thing) and thing.__module__.startswith("feedline"):
                own = (base for base in thing.__mro__ if base.__module__.startswith("feedline"))
                for member in {each for base in own for each in (*vars(base), *inspect.get_annotations(base))}:
                    if not member.startswith("_") or member == "__call__":
                        found[f"{module.__name__}.{name}.{member}"] = _parameters(getattr(thing, member, None))
    del found["feedline.Survey"]  # only the engine makes one
    classes = {"": Settings}
    for name in set(COMMANDS) & set(COMMAND_KEYS):
        classes[f"{name}."] = getattr(
            __import__(f"feedline.app.commands.{name}", fromlist=[""]), f"{name.title()}Options"
        )
    for kind, plugins in registry().plugins.items():
        found |= {f"{kind} {name}": None for name, cls in plugins.items() if registry().packages[cls] == "feedline"}
        classes |= {f"{kind} {name}.": cls for name, cls in plugins.items() if f"{kind} {name}" in found}
    found |= {f"key {each.key}": each.default for prefix, cls in classes.items() for each in options(cls, prefix)}
    configs = Path(__import__("feedline_conf").__file__).parent
    found |= {f"config {path.parent.name}={path.stem}": None for path in configs.glob("*/*.yaml")}
    found |= {f"command {name}": None for name in COMMANDS}
    importers = [f"convert {name}" for name in registry().plugins["importer"] if f"importer {name}" in found]
    for command in "inspect", "new-plugin", "evaluate", "predict", "export", "cache", "plugins", *importers:
        with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
            main([*command.split(), "--help"])
        found |= {f"flag {command} {flag}": None for flag in re.findall(r"\[(--[\w-]+)", text.getvalue())}
    return dict(sorted(found.items()))


def _parameters(thing):
    """`name` is required and `name=` optional. What follows `*` is passed by keyword."""
    if not (inspect.isroutine(thing) or inspect.isclass(thing)) or not thing.__module__.startswith("feedline"):
        return None
    try:
        parameters = inspect.signature(thing).parameters.values()
    except ValueError:
        return None
    words = []
    for each in parameters:
        words += ["*"] * (each.kind in (each.KEYWORD_ONLY, each.VAR_KEYWORD) and "*" not in words)
        optional = each.default is not each.empty or each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        words.append(each.name + "=" * optional)
    return " ".join(words)


def _write_inputs():
    def record(n):
        pixels = smooth_image(12 + n % 3 * 4, 20, seed=n) // 32 * 32
        boxes = [[1 + k, 2, 9 + n % 7 + k, 8 + k] for k in range(n % 4)]
        return detection(boxes, [1 + (n + k) % 3 for k in range(len(boxes))], pixels, f"id{n}")

    def photo(n):
        size = (72, 104) if n % 3 else (90, 60)
        pixels = smooth_image(*size, seed=n)
        boxes = [[4 + 16 * k, 6 + 3 * n + 5 * k, 26 + 14 * k, 40 + n + 9 * k] for k in range(n % 4)]
        masks = np.zeros((len(boxes), *size), np.uint8)
        for k, (left, top, right, bottom) in enumerate(boxes):
            masks[k, top:bottom, left:right] = 1
            pixels[top:bottom, left:right, k] = 230
        files = {"image/encoded": encoded(pixels, "JPEG", optimize=True), "image/object/mask": [*map(encoded, masks)]}
        return detection(boxes, [1 + (n + k) % 3 for k in range(len(boxes))], pixels, f"photo{n}") | files

    for folder in "records", "yolo/images", "yolo/labels":
        os.makedirs(folder)
    for part, numbers in enumerate([range(7), range(7, 12), range(12, 21)]):
        write_records(f"records/part-{part}.tfrecord", map(record, numbers))
        write_records(f"records/packed-{part}", map(record, numbers), "ZLIB" if part else "GZIP")
    write_records("records/damaged.tfrecord", [record(30), record(31) | {"image/encoded": b"no image"}, record(32)])
    write_records("records/photos.tfrecord", map(photo, range(7)))
    Path("records/label_map.pbtxt").write_text("".join(f"item {{ id: {n} name: 'c{n}' }}\n" for n in (1, 2, 3)))
    Path("yolo/classes.txt").write_text("cat\ndog\n")
    for n in range(6):
        PIL.Image.fromarray(smooth_image(12, 20, seed=n) // 32 * 32).save(f"yolo/images/{n}.png")
        Path(f"yolo/labels/{n}.txt").write_text(f"{n % 2} 0.{n + 3} 0.5 0.2 0.4\n" * (n != 4))
    for n in range(12):
        os.makedirs(folder := f"pets/{'train' if n < 9 else 'val'}/{['cat', 'dog', 'fox'][n % 3]}", exist_ok=True)
        pixels = smooth_image(48 + n % 4 * 12, 80, seed=n) // 2
        pixels[8:40, 10 + n : 60, n % 3] += 120
        PIL.Image.fromarray(pixels).save(f"{folder}/{n}.jpg", optimize=True)


def _pin(folder):
    folder.mkdir(parents=True)
    os.chdir(folder)
    _write_inputs()
    Path("promised.json").write_text(json.dumps(promised(), indent=0) + "\n")
    for name in CONFIGS:
        pipe = pipeline(name)
        steps = batches(pipe, STEPS)
        Path(f"{name}.json").write_text(json.dumps({"state": pipe.state(SAVED_STEP), "steps": observed(steps)}) + "\n")
        if name in PICTURED:
            PIL.Image.fromarray(picture(steps[SAVED_STEP][0])).save(f"{name}.png", optimize=True)
    feedline.register(Pinned)
    feedline.register(PinnedClassifier)
    assert main(["convert", "yolo", "yolo", "converted"]) == 0
    assert main(["train", *RUN, "train.steps=4", "hydra.run.dir=run"]) == 0
    shutil.rmtree("run/.hydra")  # it holds this machine's paths
    shutil.copytree("run", "resumed")
    assert main(["train", *RUN, "train.steps=9", "train.resume=resumed", "hydra.run.dir=scratch"]) == 0
    assert main(["train", *CLASSIFIER, "train.epochs=3", "hydra.run.dir=classifier"]) == 0
    with open("classifier_figures.json", "w") as file, contextlib.redirect_stdout(file):
        assert main(["evaluate", "classifier", "--json"]) == 0
    assert main(["predict", "classifier", "pets/val", "--no-pictures", "--out", "classifier_predictions"]) == 0
    for unwanted in "scratch", "classifier/.hydra":
        shutil.rmtree(unwanted)


if __name__ == "__main__":
    _pin(Path(sys.argv[1]).resolve())
