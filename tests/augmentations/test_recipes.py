"""The presets, the table of the Object Detection API's options, and a long chain that touches pixels once."""

import functools
import re
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import pytest
import tensorflow as tf
import yaml
from omegaconf import OmegaConf

import feedline
from feedline.engine.plan.rows import row_key
from feedline.engine.run.row.graph import RowGraph
from feedline.engine.run.row.program import RowProgram
from feedline.pipeline import plan_of
from support import changed, example, numbered, rows, small, smooth_image, write_records

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "od-api.md").read_text(encoding="utf-8")
TABLE = dict(re.findall(r"^\| `(\w+)` \| (.*?) \|", PAGE.partition("## Augmentations")[2], re.M))
CONFIGS = {option: yaml.safe_load(f"{{{cell.strip('`')}}}") for option, cell in TABLE.items() if cell.startswith("`")}
LONG_CHAIN = [
    "augment.rotate={before:scale_jitter,degrees:28}",
    "augment.affine={before:scale_jitter,shear_x:0.1,shift_y:0.05}",
    "augment.flip_down={before:scale_jitter,name:flip,direction:vertical}",
    *(f"augment.{name}={{}}" for name in ("brightness", "contrast", "saturation", "hue")),
]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return write_records(tmp_path_factory.mktemp("recipes") / "records", numbered(4))


def counted(calls, name, function, *given):
    calls[name] += 1
    return function(*given)


def test_five_geometric_and_four_colour_steps_decode_warp_and_recolour_once(files, monkeypatch):
    pipe, calls = small(files, *LONG_CHAIN, "threads=1"), Counter()
    for name in "imdecode", "warpAffine", "transform":
        monkeypatch.setattr(cv2, name, functools.partial(counted, calls, name, getattr(cv2, name)))
    (dataset,) = plan_of(pipe).datasets
    assert len(dataset.steps) == 9
    for row in range(4):
        RowProgram(dataset).outputs(row_key(row))
    assert calls == {"imdecode": 4, "warpAffine": 4, "transform": 4}


@pytest.mark.parametrize(("renderer", "pixel_ops"), [("opencv", {"PyFuncStateless": 1}), ("graph", {"DecodeJpeg": 1})])
def test_the_long_chain_is_traced_with_one_render(files, renderer, pixel_ops):
    (dataset,) = plan_of(small(files, *LONG_CHAIN, f"renderer={renderer}")).datasets
    graph = RowGraph(
        dataset, lambda program, key: program.outputs(key)[1], defer=False
    ).function.concrete.graph.as_graph_def()
    ops = Counter(node.op for body in (graph.node, *(f.node_def for f in graph.library.function)) for node in body)
    assert {name: ops[name] for name in pixel_ops} == pixel_ops


def test_the_table_has_every_option():
    assert len(TABLE) == 39 and len(CONFIGS) >= 35


def test_the_row_for_distorted_colours_and_the_override_for_ssd_keep_a_dark_picture_visible():
    dark = smooth_image() // 8
    start, strongest = example(image=feedline.Image(dark)), {"p": 1, "factor": [1.5, 1.5]}
    found = changed(start, {"contrast": CONFIGS["random_distort_color"]["contrast"] | strongest})["image"]
    np.testing.assert_allclose(found, np.maximum(tf.image.adjust_contrast(np.float32(dark), 1.5), 0), atol=0.51)
    ssd = OmegaConf.to_container(feedline.compose("detection", ["augment=ssd", "augment.contrast.center=0"]).augment)
    np.testing.assert_allclose(
        changed(start, {"contrast": ssd["contrast"] | strongest})["image"], dark * 1.5, atol=0.51
    )


def test_the_row_for_jitter_moves_an_edge_by_half_of_the_apis_ratio():
    boxes = np.float32([[20, 10, 60, 50]] * 200)
    start = example(image=feedline.Image(smooth_image()), boxes=feedline.Boxes(boxes))
    moved = changed(start, CONFIGS["random_jitter_boxes"])["boxes"] - boxes
    assert np.abs(moved).max() == pytest.approx(40 * 0.05 / 2, rel=0.02)


@pytest.mark.parametrize("option", [name for name in CONFIGS if name.endswith("aspect_ratio")])
def test_the_rows_for_a_fixed_aspect_ratio_always_give_it(option):
    wide = feedline.Boxes(np.float32([[0, 0, 300, 30]]))  # no square holds 30% of it
    start = example(image=feedline.Image(smooth_image(30, 300)), boxes=wide)
    for seed in range(8):
        height, width = changed(start, CONFIGS[option], seed).size
        assert height == width


def test_the_row_for_ssds_crop_keeps_the_instances_that_reach_its_threshold():
    boxes = np.float32([[x, y, x + 20, y + 15] for x in range(0, 70, 10) for y in range(0, 45, 10)])
    start = example(image=feedline.Image(smooth_image()), boxes=feedline.Boxes(boxes))
    shares = []
    for seed in range(4):
        step = CONFIGS["ssd_random_crop"]["iou_crop"] | {"p": 1, "min_overlap": [0.3]}
        left = changed(start, {"iou_crop": step}, seed)["boxes"].numpy()
        shares += (np.prod(left[:, 2:] - left[:, :2], 1) / 300).tolist()
    assert 0.3 - 1e-5 <= min(shares) < 0.4


def test_the_page_gives_model_gardens_colour_operations_at_magnitude_9():
    (block,) = re.findall(r"```yaml\n(# Model Garden.*?)```", (DOCS / "augmentations.md").read_text("utf-8"), re.S)
    steps = yaml.safe_load(block)["augment"]["some_of"]["steps"]
    levels = np.arange(256, dtype=np.uint8).repeat(3).reshape(8, 32, 3)
    wanted = {
        "solarize": np.where(levels < int(0.9 * 256), levels, 255 - levels),
        "posterize": levels & 0b11100000,
        "brightness": np.minimum(levels * (0.9 * 1.8 + 0.1), 255),
    }
    for name, values in wanted.items():
        found = changed(example(image=feedline.Image(levels)), {name: steps[name]})["image"]
        np.testing.assert_allclose(found, values, atol=0.51)


@pytest.mark.slow
@pytest.mark.parametrize("option", CONFIGS)
def test_a_row_of_the_table_builds_and_gives_an_example(files, option):
    config = OmegaConf.to_container(feedline.compose("detection", [f"data.files={files}", "image_size=[32,48]"]))
    steps = dict(CONFIGS[option])
    config.update(target=steps.pop("target", None), augment={**steps, "last": {"name": "resize"}})
    found = feedline.Pipeline(config).example(0)  # the matrix runs each step in a dataset
    assert found["image"].shape == (32, 48, 3) and np.isfinite(found["boxes"]).all()


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["train", "eval"])
@pytest.mark.parametrize("preset", ["ssd", "large_scale_jitter", "mosaic", "randaugment"])
def test_a_preset_keeps_boxes_around_masks(preset, mode):
    overrides = [
        f"augment={preset}",
        f"mode={mode}",
        "image_size=[64,96]",
        "format.load=[masks]",
        "data.demo_records=16",
    ]
    found = rows(feedline.load("detection", [*overrides, "padding.max_instances=16"]), 1)
    assert found["masks"].any()
    for box, mask in zip(found["boxes"].reshape(-1, 4), found["masks"].reshape(-1, 64, 96), strict=True):
        y, x = np.nonzero(mask)
        assert (x >= box[0] - 1).all() and (x <= box[2]).all() and (y >= box[1] - 1).all() and (y <= box[3]).all()


@pytest.mark.parametrize("holder", ["sequence", "one_of"])
def test_a_held_step_that_is_only_for_training_is_off_in_evaluation(holder):
    node = {"p": 0.5, "steps": {"random_resized_crop": {"only": "train", "size": [8, 8]}}}
    start = example(row={"training": False}, image=feedline.Image(smooth_image()))
    step = feedline.build_plugin(feedline.Augmentation, {"name": holder, **node})
    assert step.apply(start, feedline.Rng(row=None))["image"].shape == (60, 90, 3)
