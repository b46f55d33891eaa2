import json

import matplotlib.figure
import numpy as np
import pytest

import feedline
from detection_support import CANVAS, made, prepared
from feedline_plugins.targets.boxes.anchors import Anchors

SMALL = ["image_size=[48,64]", "data.demo_records=32", "batch_size=8"]


def test_the_preview_outlines_exactly_the_positive_anchors():
    target = prepared(Anchors(levels=(3, 3), match_dtype="int16"))
    labels = {name: value[0] for name, value in made(target, [[20, 20, 60, 50]], [1])[0].items()}
    panels = feedline.Panels(matplotlib.figure.Figure())
    panels.picture("image", np.zeros((*CANVAS, 3)))
    target.draw({}, labels, panels)
    drawn = [line.get_xydata()[[0, 2]].ravel() for line in panels["positive anchors"].lines]
    np.testing.assert_array_equal(drawn, target.anchor_boxes(3)[labels["anchor_classes_3"] >= 0])
    assert len(drawn) > 1 and len(panels["positive anchors"].images) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("experiment", "options"),
    [
        ("retinanet", ["target.anchors.levels=[2,3]", "padding=buckets"]),
        ("centernet", ["finish=device", "train.jit_compile=true", "padding=fit"]),
        ("instance_masks", ["padding=fit"]),
    ],
)
def test_the_heads_learn(command, tmp_path, experiment, options):
    status, output = command(
        "train", f"experiment={experiment}", *SMALL, *options, "train.epochs=6", f"hydra.run.dir={tmp_path}"
    )
    assert status == 0, output
    losses = json.loads((tmp_path / "metrics.json").read_text())["loss"]
    assert losses[-1] < 0.9 * losses[0]
    assert "instances: 0 clipped" in output
