"""The names that datasets give to their class labels and boxes. The last part of a nested key is its name."""

from __future__ import annotations

from collections.abc import Iterable

LABELS = ("label", "labels", "class", "classes", "cls", "category", "categories", "category_id", "class_id", "target")
BOX_ORDERS = {"boxes": "xyxy", "bbox": "xywh"}
"""In pixels: `boxes` as torchvision has them, and `bbox` as COCO and Hugging Face do."""


def name_of(key: str) -> str:
    return key.rpartition("/")[2].lower()


def parent_of(key: str) -> str:
    return key.rpartition("/")[0]


def named(keys: Iterable[str], names: Iterable[str]) -> list[str]:
    return sorted(key for key in keys if name_of(key) in names)
