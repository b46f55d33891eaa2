"""Draws the pictures of docs/augmentations.md from the demo shapes."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

import feedline
from feedline.example.row import Row
from feedline.plugin.build import build_plugin
from feedline_plugins.demo.shapes import CLASS_NAMES, shapes

FOLDER = Path(__file__).parents[1] / "docs" / "images"
COLUMNS = 6
SEEDS = [seed for seed in range(200) if len(shapes(np.random.default_rng(seed)).boxes) >= 3]
STEPS = {"steps": {"rotate": {"degrees": [20, 20]}, "hue": {"degrees": [90, 90]}, "blur": {"sigma": [4, 4]}}}
SHEETS = {
    "geometry": {
        "flip": {},
        "quarter_turn": {"turns": [1]},
        "rotate": {"degrees": [25, 25]},
        "affine": {"shear_x": [0.4, 0.4], "scale": [0.8, 0.8]},
        "perspective": {"amount": 0.25},
        "resize": {"size": [160, 320]},
        "keep_aspect": {"min_size": 160, "size": [320, 320]},
        "rescale": {"scale": [0.2, 0.2]},
        "scale_jitter": {"scale": [0.6, 0.6]},
        "random_crop": {"size": [150, 200]},
        "center_crop": {"fraction": 0.7},
        "random_resized_crop": {"scale": [0.4, 0.4]},
        "iou_crop": {"area": [0.3, 0.5], "min_overlap": [0.1]},
        "zoom_out": {"scale": [2, 2]},
        "self_concat": {},
    },
    "color": {
        "brightness": {"factor": [1.5, 1.5]},
        "contrast": {"factor": [2, 2]},
        "saturation": {"factor": [0.4, 0.4]},
        "hue": {"degrees": [60, 60]},
        "grey": {},
        "channel_order": {"order": "bgr"},
        "gamma": {"power": [2, 2]},
        "posterize": {"bits": [3, 3]},
        "solarize": {"threshold": [128, 128]},
        "equalize": {},
        "autocontrast": {},
        "sharpness": {"factor": [12, 12]},
        "blur": {"sigma": [5, 5]},
        "noise": {"stddev": [50, 50]},
        "jpeg_quality": {"quality": [4, 4]},
        "erase": {"count": [3, 3], "area": [0.02, 0.06]},
    },
    "mix": {"mosaic": {"scale": [0.6, 0.6]}, "mixup": {"alpha": 32}, "cutmix": {"alpha": 32}},
    "choice": {
        "one_of": STEPS,
        "some_of": STEPS,
        "sequence": STEPS,
        "randaugment": {"count": 3, "magnitude": 18},
        "trivial_augment": {"operations": ["shear_x", "rotate", "solarize"]},
    },
    "labels": {
        "jitter_boxes": {"amount": 0.25},
        "filter_boxes": {"min_area": 7000},
        "filter_classes": {"drop": ["ball"]},
        "remap_classes": {"mapping": {2: 1, 3: 1}},
        "drop_crowds": {},
    },
}


def demo(number: int) -> feedline.Example:
    scene = shapes(np.random.default_rng(SEEDS[number]))
    fields = {
        "image": feedline.Image(scene.pixels),
        "boxes": feedline.Boxes(scene.boxes),
        "masks": feedline.Masks(scene.masks),
        "classes": feedline.Classes(scene.classes, ("instances",), names=CLASS_NAMES),
        "is_crowd": feedline.Field(np.arange(len(scene.boxes)) == 0, ("instances",)),
    }
    return feedline.Example(fields, Row(image_size=(240, 320), partner=lambda rng, _: demo(int(rng.integer(1, 20)))))


def sheet(steps: dict[str, dict], labelled: bool) -> Figure:
    examples = {"(original)": demo(0)}
    for name, options in steps.items():
        step = build_plugin(feedline.Augmentation, {"p": 1, **options}, name)
        examples[name] = step.apply(demo(0), feedline.Rng(1).fork(name)).settle()
    columns = min(COLUMNS, len(examples))
    rows = -(-len(examples) // columns)
    figure = Figure((1.9 * columns, 1.7 * rows), layout="constrained")
    for place, (name, example) in enumerate(examples.items(), 1):
        axes = figure.add_subplot(rows, columns, place)
        pixels = example["image"].numpy()
        axes.imshow(pixels, extent=(0, pixels.shape[1], pixels.shape[0], 0), interpolation="nearest")
        axes.set_title(name, fontsize=10)
        axes.axis("off")
        for box, id in zip(example["boxes"].numpy(), example["classes"].numpy(), strict=True):
            if labelled:
                axes.add_patch(Rectangle(box[:2], *box[2:] - box[:2], fill=False, color="white", linewidth=1))
                axes.text(box[0] + 2, box[1] + 2, str(id), color="white", fontsize=7, va="top")
    return figure


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for group, steps in SHEETS.items():
        figure = sheet(steps, labelled=group != "color")
        figure.savefig(FOLDER / f"augment-{group}.jpg", dpi=100, pil_kwargs={"quality": 85})
