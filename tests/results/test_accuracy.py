"""Top-k accuracy, against NumPy."""

import numpy as np
import pytest

import feedline
from support import smooth_image

IDS = np.array([1, 2, 3, 4, 5, 6, 2, 4, 6, 3])
SCORES = np.random.default_rng(0).random((10, 7), np.float32) * [0, 1, 1, 1, 1, 1, 1]


@pytest.mark.parametrize(
    ("overrides", "name", "first"),
    [
        (["batch_size=3"], "classes", 0),
        (["batch_size=16", "target.one_hot={}"], "one_hot", 1),
        (["batch_size=4", "augment.mixup={}", "finish=device"], "classes", 1),
    ],
)
def test_fillers_do_not_count(overrides, name, first):
    rows = [{"image": smooth_image(), "label": id} for id in IDS]
    fields = "format.fields.classes.first_class=1"
    pipe = feedline.load("classification", ["mode=eval", "image_size=[8,12]", fields, *overrides], source=rows)
    figures = pipe.score(
        lambda features, _: {name: SCORES[features["record"], first:]}, {"accuracy": {"top_k": [1, 3]}}
    )
    right = np.argsort(-SCORES) == IDS[:, None]
    assert figures == pytest.approx({"accuracy": right[:, :1].sum() / 10, "top_3_accuracy": right[:, :3].sum() / 10})
    assert 0 < figures["accuracy"] < figures["top_3_accuracy"] < 1
