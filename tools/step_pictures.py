"""Draws the picture on each step's page in docs/reference: `python tools/step_pictures.py [NAME ...]`."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import PIL.Image
from matplotlib.figure import Figure
from reference import FOLDER, STEPS, built_in

import feedline
from feedline.app.commands.preview import draw_example, preview
from feedline.app.sheet import save_sheet
from feedline.example.row import Row
from feedline.plugin.build import build_plugin
from feedline.testing.kit.fixture import PluginFixture
from feedline_plugins.demo.shapes import CLASS_NAMES, shapes

SEEDS = [seed for seed in range(200) if len(shapes(np.random.default_rng(seed)).boxes) >= 3]
CHAIN = {"steps": {"rotate": {"degrees": [20, 20]}, "hue": {"degrees": [90, 90]}, "blur": {"sigma": [4, 4]}}}
# Options that show plainly on a demo picture. Other steps are drawn in the config that the test kit finds for them.
SHOWN = {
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
    "one_of": CHAIN,
    "some_of": CHAIN,
    "sequence": CHAIN,
    "randaugment": {"count": 3, "magnitude": 18},
    "trivial_augment": {"operations": ["shear_x", "rotate", "solarize"]},
    "jitter_boxes": {"amount": 0.25},
    "filter_boxes": {"min_area": 7000},
    "filter_classes": {"drop": ["ball"]},
    "remap_classes": {"mapping": {2: 1, 3: 1}},
    "drop_crowds": {},
    "hsv": {"degrees": [40, 40]},
    "elastic": {"amount": 0.045},
    "lens": {"amount": [0.25, 0.25]},
    "timm_randaugment": {"count": 3, "chance": 1},
    "tiles": {"size": [160, 160]},
    "mosaic": {"scale": [0.6, 0.6]},
    "mixup": {"alpha": 32},
    "cutmix": {"alpha": 32},
    "copy_paste": {},
    "views": {"crops": {"any": {"count": 2, "steps": {"random_resized_crop": {"size": [160, 160]}, "hue": {}}}}},
}
STRONGER = {"drop_points": {"rate": 0.8}, "drop_frustum": {"azimuth": 60}, "audio_crop": {"seconds": 0.3}}


def demo(number: int) -> feedline.Example:
    scene = shapes(np.random.default_rng(SEEDS[number]))
    fields = {
        "image": feedline.Image(scene.pixels),
        "boxes": feedline.Boxes(scene.boxes),
        "masks": feedline.Masks(scene.masks),
        "classes": feedline.Classes(scene.classes, ("instances",), names=CLASS_NAMES),
        "is_crowd": feedline.Field(np.arange(len(scene.boxes)) == 0, ("instances",)),
    }
    return feedline.Example(fields, Row(image_size=(240, 320), partner=lambda rng, *_: demo(int(rng.integer(1, 20)))))


def draw_augmentation(name: str, cls: type, path: Path) -> None:
    if name in SHOWN:
        step = build_plugin(feedline.Augmentation, {"p": 1, **SHOWN[name]}, name)
        pair = demo(0), step.apply(demo(0), feedline.Rng(1).fork(name))
        if "color" in cls.__module__:  # the labels' own colours would hide the change
            pair = tuple(each.without(*(each.fields.keys() - {"image"})) for each in pair)
    else:
        from_above = "lidar" in cls.__module__ and name != "keep_in_camera"
        fixture = PluginFixture(cls, STRONGER.get(name), *("kitti", ["format.image=false"]) * from_above)
        pair = fixture.before(fixture.rows[1]), fixture.after(fixture.rows[1])
    figure = Figure()
    rows = [feedline.Panels(figure) for _ in pair]
    for panels, example, caption in zip(rows, pair, ("before", "after"), strict=True):
        panels.note(caption)
        draw_example(example.settle().render(), panels)
    save_sheet(figure, rows, path)


def draw_target(name: str, cls: type, path: Path) -> None:
    preview({**PluginFixture(cls).pipeline.config, "preview": {"rows": 1, "out": str(path)}})


if __name__ == "__main__":
    for kind, draw in zip(STEPS, (draw_augmentation, draw_target), strict=True):
        for name, cls in built_in(kind).items():
            if name in (sys.argv[1:] or [name]):
                with tempfile.TemporaryDirectory() as folder:
                    draw(name, cls, path := Path(folder, "preview.png"))
                    picture = PIL.Image.open(path).convert("RGB")
                picture.thumbnail((900, 450 if picture.height > 600 else 280))
                picture.save(FOLDER / kind / f"{name}.jpg", quality=75)
