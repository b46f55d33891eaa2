#!/usr/bin/env python3
"""Whether it hurts learning that partners are siblings: validation scores under both rules, for several seeds.

A classifier learns MNIST's digits with MixUp or CutMix, and a detector learns the demo shapes with mosaic.
"""

import argparse
import contextlib
import io
import json
import statistics
import tempfile
from pathlib import Path

from feedline.cli import main as feedline

_COMMON = ["data.split=train", "data.validation_fraction=0.2", "train.schedule=CosineDecay"]


def classifier(mnist: Path, partners: str) -> tuple[str, list[str]]:
    mixes = f"mixup:{{alpha:0.8,partners:{partners}}},cutmix:{{partners:{partners}}}"
    steps = [
        "augment.flip=null",
        "augment.random_resized_crop.scale=[0.7,1]",
        f"augment.one_of={{steps:{{{mixes}}}}}",
    ]
    sizes = ["image_size=[32,32]", "batch_size=32", "train.epochs=1"]
    return "val_accuracy", ["experiment=classification", f"data.files='{mnist}'", *steps, *sizes]


def detector(_: Path, partners: str) -> tuple[str, list[str]]:
    sizes = ["image_size=[64,64]", "batch_size=16", "data.demo_records=1000", "train.epochs=6"]
    return "val_AP", ["experiment=centernet", "augment=mosaic", f"augment.mosaic.partners={partners}", *sizes]


def score(figure: str, overrides: list[str], seed: int) -> float:
    """The figure after the last epoch."""
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        if feedline(["train", *overrides, *_COMMON, f"seed={seed}", f"hydra.run.dir={folder}"]):
            raise SystemExit(1)
        return json.loads(Path(folder, "metrics.json").read_text())[figure][-1]


def main() -> None:
    tasks = {"classifier": classifier, "detector": detector}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mnist", type=Path, help="a TFRecord file of MNIST, as TensorFlow Datasets writes it")
    parser.add_argument("--only", choices=tasks)
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    for name in [options.only] if options.only else tasks:
        for partners in "siblings", "dataset":
            figure, overrides = tasks[name](options.mnist.resolve(), partners)
            scores = [score(figure, overrides, seed) for seed in range(options.seeds)]
            spread = f"{statistics.mean(scores):.3f} ± {statistics.stdev(scores):.3f}"
            print(f"{name}, {partners}: {figure} {spread} ({', '.join(f'{each:.3f}' for each in scores)})", flush=True)


if __name__ == "__main__":
    main()
