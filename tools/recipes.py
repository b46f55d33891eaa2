"""The DeiT and YOLO recipes that `tools/benchmark` and `tools/parity` share: their folders, and each side's form.

The peers are imported late, since they are installed only in their own environment.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

PLAIN = {  # what a user would write in place of each experiment
    "deit": (
        "classification",
        "augment.randaugment={}",
        "augment.erase={p:0.25}",
        "augment.one_of={steps:{mixup:{alpha:0.8},cutmix:{}}}",
    ),
    "yolo": ("detection", "augment=mosaic"),
}


def write_class_folders(folder: Path, photos: Iterable[tuple[bytes, int]]) -> None:
    """Each JPEG file in the folder of its class."""
    for number, (jpeg, id) in enumerate(photos):
        (folder / f"class{id:04d}").mkdir(parents=True, exist_ok=True)
        (folder / f"class{id:04d}" / f"{number:05d}.jpg").write_bytes(jpeg)


def write_yolo_folder(folder: Path, photos: Iterable[tuple[bytes, Sequence[Sequence[float]], Sequence[int]]]) -> None:
    """Each JPEG file with its boxes, as xmin, ymin, xmax, ymax in shares of the photo, and their classes from 0."""
    for name in "images", "labels":
        (folder / name / "train").mkdir(parents=True)
    last = 0
    for number, (jpeg, boxes, ids) in enumerate(photos):
        lines = (
            f"{id} {(left + right) / 2:.6f} {(top + bottom) / 2:.6f} {right - left:.6f} {bottom - top:.6f}\n"
            for (left, top, right, bottom), id in zip(boxes, ids, strict=True)
        )
        (folder / "images" / "train" / f"{number:05d}.jpg").write_bytes(jpeg)
        (folder / "labels" / "train" / f"{number:05d}.txt").write_text("".join(lines))
        last = max([last, *ids])
    names = [f"class{id}" for id in range(last + 1)]
    (folder / "data.yaml").write_text(f"train: images/train\nnames: {json.dumps(names)}\n")


def timm_recipe(folder: Path) -> tuple[Any, Any]:
    """The dataset, and what mixes each of its batches."""
    from timm.data import Mixup, create_transform
    from torchvision.datasets import ImageFolder

    policy = "rand-m9-mstd0.5-inc1"
    transform = create_transform(224, is_training=True, auto_augment=policy, interpolation="bilinear", re_prob=0.25)
    dataset = ImageFolder(folder, transform)
    return dataset, Mixup(0.8, 1.0, num_classes=len(dataset.classes))


def ultralytics_recipe(folder: Path, batch_size: int) -> Any:
    """The training dataset under the default config."""
    # Otherwise the import reaches for the network, and writes settings into the user's home.
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=str(folder.parent))
    import yaml
    from ultralytics.cfg import get_cfg
    from ultralytics.data import build_yolo_dataset

    names = dict(enumerate(yaml.safe_load((folder / "data.yaml").read_text())["names"]))
    return build_yolo_dataset(get_cfg(), str(folder / "images" / "train"), batch_size, {"names": names})
