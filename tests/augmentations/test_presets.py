"""The experiments `deit` and `yolo`, and the steps that they bring, against Pillow and NumPy."""

import json

import numpy as np
import PIL.Image
import pytest
from PIL import ImageEnhance, ImageOps

import feedline
from support import RENDERERS, changed, encoded, example, rows, smooth_image

PIXELS = (smooth_image(40, 56) * 0.8 + np.random.default_rng(0).integers(0, 40, (40, 56, 3))).astype(np.uint8)
PHOTO = PIL.Image.fromarray(PIXELS)
PLAIN = np.ones((40, 60, 3), np.uint8)
both = pytest.mark.parametrize("renderer", RENDERERS)


def enhanced(kind):
    return [kind(PHOTO).enhance(factor) for factor in (0.19, 1.81)]


def slanted(matrix):
    return [PHOTO.transform(PHOTO.size, PIL.Image.AFFINE, matrix(sign), PIL.Image.BILINEAR) for sign in (-1, 1)]


AT_MAGNITUDE_9 = {
    "rotate": [PHOTO.rotate(degrees, PIL.Image.BILINEAR) for degrees in (-27, 27)],
    "shear_x": slanted(lambda sign: (1, 0.27 * sign, 0, 0, 1, 0)),
    "shear_y": slanted(lambda sign: (1, 0, 0, 0.27 * sign, 1, 0)),
    "shift_x": slanted(lambda sign: (1, 0, 0.405 * 56 * sign, 0, 1, 0)),
    "shift_y": slanted(lambda sign: (1, 0, 0, 0, 1, 0.405 * 40 * sign)),
    "brightness": enhanced(ImageEnhance.Brightness),
    "saturation": enhanced(ImageEnhance.Color),
    "contrast": enhanced(ImageEnhance.Contrast),
    "sharpness": enhanced(ImageEnhance.Sharpness),
    "invert": [ImageOps.invert(PHOTO)],
    "posterize": [ImageOps.posterize(PHOTO, 1)],
    "solarize": [ImageOps.solarize(PHOTO, 26)],
    "solarize_add": [PHOTO.point(lambda level: level + 99 * (level < 128))],
    "autocontrast": [ImageOps.autocontrast(PHOTO)],
    "equalize": [ImageOps.equalize(PHOTO)],
}


def timm(renderer, operation, seed=0, **options):
    step = {"count": 1, "chance": 1, "stddev": 0, "operations": [operation], **options}
    start = example(renderer, image=feedline.Image(PIXELS))
    return changed(start, {"timm_randaugment": step}, seed)["image"].numpy().astype(int)


@both
@pytest.mark.parametrize("operation", AT_MAGNITUDE_9)
def test_an_operation_of_timms_is_pillows_in_both_directions(renderer, operation):
    references, met = np.array(AT_MAGNITUDE_9[operation]), set()
    for seed in range(3):
        # Pillow's `Sharpness` leaves the border alone.
        errors = np.abs(timm(renderer, operation, seed) - references)[:, 1:-1, 1:-1].max((1, 2, 3))
        assert errors.min() <= 1
        met.add(errors.argmin())
    assert len(met) == len(references)


@both
def test_timms_posterize_keeps_no_bit_at_full_strength(renderer):
    assert not timm(renderer, "posterize", magnitude=10).any()


def test_timms_operations_run_by_chance_and_draw_their_own_magnitude():
    added = np.array([(timm("opencv", "solarize_add", n, chance=0.5, stddev=0.5) - PIXELS).max() for n in range(60)])
    assert 20 <= np.count_nonzero(added) <= 40
    assert added[added > 0].mean() == pytest.approx(98.5, abs=3) and added[added > 0].std() == pytest.approx(5.5, abs=2)


@both
def test_a_shifted_mosaic_may_meet_outside_the_canvas(renderer):
    def tile(id, **row):
        fields = {"boxes": feedline.Boxes(np.float32([[0, 0, 60, 40]])), "masks": feedline.Masks(PLAIN[None, ..., 0])}
        image, classes = feedline.Image(encoded(PLAIN * id, "PNG")), feedline.Classes([id], ("instances",))
        return example(renderer, row=row, image=image, classes=classes, **fields)

    counts = set()
    for seed in range(12):
        partners = iter(map(tile, (2, 3, 4)))
        step = {"size": [40, 60], "scale": [2, 2], "center": [0, 1], "shift": 0.1, "min_visible": 0}
        end = changed(tile(1, partner=lambda *_: next(partners)), {"mosaic": step}, seed)  # noqa: B023
        wanted = np.zeros((40, 60), int)
        for id, box, mask in zip(*(end[name].numpy() for name in ("classes", "boxes", "masks")), strict=True):
            left, top, right, bottom = box.round().astype(int)
            wanted[top:bottom, left:right] += id
            np.testing.assert_array_equal(mask, wanted == id)
        assert wanted.all()
        np.testing.assert_array_equal(end["image"][..., 0], wanted)
        counts.add(len(end["classes"]))
    assert counts == {1, 2, 4}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """Eight pictures of two classes, as class folders and as a YOLO folder. The last has no object."""
    root = tmp_path_factory.mktemp("presets")
    for n in range(8):
        photo = encoded(smooth_image(45, 64, n))
        label = f"{n % 2} 0.5 0.4 0.25 0.4\n".encode() * (n < 7)
        files = {f"deit/{'ab'[n % 2]}/{n}.png": photo, f"yolo/images/{n}.png": photo, f"yolo/labels/{n}.txt": label}
        for name, content in (files | {"yolo/classes.txt": b"a\nb\n"}).items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content)
    return root


def load(folders, name, *overrides):
    size = {"deit": "[28,28]", "yolo": "[64,64]"}[name]
    return feedline.load(name, [f"data.files={folders / name}", f"image_size={size}", "batch_size=8", *overrides])


def numbers(pipe, found):
    return [int(pipe.locate(record).source_id.removesuffix(".png")[-1]) for record in found["record"]]


@pytest.mark.slow
def test_deit_evaluates_on_a_bicubic_crop_with_unsmoothed_labels_and_scores_them(folders):
    shares = rows(load(folders, "deit", "augment.one_of.p=0"), 1)["classes"]
    np.testing.assert_allclose(np.sort(shares), [[0.05, 0.95]] * 8, atol=1e-6)
    pipe = load(folders, "deit", "mode=eval")
    found = rows(pipe)
    np.testing.assert_array_equal(found["classes"], np.eye(2)[np.remainder(numbers(pipe, found), 2)])
    for image, n in zip(found["image"], numbers(pipe, found), strict=True):
        wanted = PIL.Image.fromarray(smooth_image(45, 64, n)).resize((45, 32), PIL.Image.BICUBIC).crop((8, 2, 36, 30))
        errors = np.abs(image * (58.395, 57.12, 57.375) + (123.675, 116.28, 103.53) - wanted)
        assert errors.max() < 1.01 and errors.mean() < 0.02
    for order, accuracy in ([0, 1], 1), ([1, 0], 0):
        scores = pipe.score(lambda _, labels: {"classes": labels["classes"].numpy()[:, order]}, {"accuracy": {}})  # noqa: B023
        assert scores["accuracy"] == accuracy


def test_yolo_evaluates_on_a_centred_letterbox_with_ids_from_0_and_scores_them(folders):
    pipe = load(folders, "yolo", "mode=eval")
    found = rows(pipe)
    for row, n in enumerate(numbers(pipe, found)):
        wanted = np.pad(smooth_image(45, 64, n), [(9, 10), (0, 0), (0, 0)], constant_values=114)
        np.testing.assert_allclose(found["image"][row], wanted / 255, atol=1e-6)
        assert found["classes"][row, :2].tolist() == [n % 2 if n < 7 else -1, -1]
        np.testing.assert_allclose(found["boxes"][row, 0], np.multiply([24, 18, 40, 36], n < 7), atol=1e-3)
    scores = pipe.score(lambda _, labels: {name: labels[name] for name in ("boxes", "classes")}, {"coco": {}})
    assert scores["AP"] == pytest.approx(1)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "metric"), [("deit", "accuracy"), ("yolo", "AP")])
def test_a_preset_trains_on_its_folder_and_is_scored(command, folders, tmp_path, name, metric):
    data = [f"{key}={folders / name}" for key in ("data.files", "train.validation_files")]
    options = ["image_size=[32,48]", "batch_size=8", "train.epochs=1", "hydra.run.dir=run"]
    status, printed = command("train", f"experiment={name}", *data, *options)
    assert status == 0, printed
    assert 0 <= json.loads((tmp_path / "run" / "epochs.json").read_text())[f"val_{metric}"][0] <= 1
