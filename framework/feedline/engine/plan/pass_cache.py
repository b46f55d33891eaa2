"""Keeps what a label pass measured, so that a later start need not read the labels again."""

from __future__ import annotations

import os
from collections.abc import Callable

from feedline.base.cache import Arrays, load_arrays, save_arrays
from feedline.data.finding.files import folder_state, is_local
from feedline.engine.plan.plan import DatasetPlan
from feedline.engine.plan.runner import LabelPass


def cached(dataset: DatasetPlan, label_pass: LabelPass, for_failed: Callable[[], LabelPass] | None = None) -> Arrays:
    key = _cache_key(dataset, label_pass)
    measured = None if key is None else load_arrays(key)
    if measured is None or not measured["made"].all():  # what made a row fail may have been mended since
        measured = label_pass.run(measured)
        if for_failed and not measured["made"].all():
            measured = for_failed().run(measured)
        measured = measured if key is None else save_arrays(key, measured)
    return measured


def _cache_key(dataset: DatasetPlan, label_pass: LabelPass) -> object:
    """None where a change to what the values depend on would go unnoticed."""
    folder = dataset.settings.data.image_dir
    if label_pass.calls_python or not dataset.index.lasting:
        return None
    if label_pass.reads_files and not (folder and is_local(folder)):
        return None
    images = folder_state(os.path.expanduser(folder)) if folder and label_pass.reads_files else None
    return dataset.rows.identity, label_pass.digest, dataset.index.streams, dataset.settings.pixels, images
