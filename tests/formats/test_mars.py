import numpy as np
import PIL.Image
import pytest
import tensorflow as tf

import feedline
from feedline.render.decode import cache, reader
from feedline_plugins.formats.mars import Mars
from feedline_plugins.formats.skeleton import SKELETONS
from support import encoded, proto, rows, smooth_image, write_records

H, W, S, M = 120, 170, 64, 64
SIGMAS, SWAPPED = np.array([1.5, 2, 2, 3, 3, 3, 3]), [0, 2, 1, 3, 5, 4, 6]
SIDES = ("xmin", "ymin", "xmax", "ymax")


class Frame:
    def __init__(self, number, boxes):
        random = np.random.default_rng(number)
        self.id, self.boxes = f"{number:06d}", np.array(boxes, np.float32).reshape(-1, 4)
        grain = random.integers(-25, 25, (H, W, 3))
        self.file = encoded((smooth_image(H, W, number) + grain).astype(np.uint8), "JPEG", quality=95)
        self.pixels = tf.io.decode_jpeg(self.file, dct_method="INTEGER_ACCURATE").numpy()
        low, high = self.boxes[:, None, :2], self.boxes[:, None, 2:]
        self.parts = (low + (high - low) * random.uniform(0.05, 0.95, (len(boxes), 7, 2))).astype(np.float32)
        self.visibility = random.integers(0, 3, (len(boxes), 7))
        self.area = random.uniform(200, 900, len(boxes)).astype(np.float32)

    def features(self):
        return {
            "image/id": self.id,
            "image/encoded": self.file,
            "image/height": H,
            "image/width": W,
            **{f"image/object/bbox/{side}": self.boxes[:, n] for n, side in enumerate(SIDES)},
            "image/object/bbox/count": len(self.boxes),
            "image/object/parts/x": self.parts[..., 0],
            "image/object/parts/y": self.parts[..., 1],
            "image/object/parts/v": self.visibility,
            "image/object/area": self.area,
        }


FRAMES = [
    Frame(0, [(0.1, 0.31, 0.5, 0.62), (0.33, 0.2, 0.58, 0.81), (0.0, 0.55, 0.27, 1.0)]),
    Frame(1, []),
    Frame(2, [(0.62, 0.12, 0.93, 0.44)]),
]
OBJECTS = [(frame, n) for frame in FRAMES for n in range(len(frame.boxes))]


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    files = write_records(tmp_path_factory.mktemp("mars") / "mice.tfrecord", [frame.features() for frame in FRAMES])
    common = [f"data.files={files}", f"image_size=[{S},{S}]", "batch_size=3"]
    return lambda experiment, *overrides: feedline.load(experiment, [*common, *overrides])


def loose(box, limits):
    low, high = np.reshape(box, (2, 2)).astype(float)
    pad = np.minimum.reduce([0.65 * (high - low) / 2, low, limits - high])
    return np.r_[low - pad, high + pad]


def grey_levels(image):
    return (image / 2 + 0.5) * 255


@pytest.mark.parametrize("accurate", [True, False])  # on the `opencv` renderer, and on `graph`
def test_loose_evaluation_equals_the_original(load, accurate):
    pipe = load("mars_eval", "keep_strings=true", f"pixels.accurate_jpeg={accurate}")
    batch = rows(pipe)
    assert set(pipe.element_spec[1]) == {"boxes", "parts", "part_visibilities", "image_size", "crop_boxes"}
    assert batch["record"].tolist() == [0, 0, 0, 2, -1, -1]
    assert np.isfinite(batch["parts"]).all()
    for row, (frame, n) in enumerate(OBJECTS):
        box = loose(frame.boxes[n], 1.0)
        pixels = frame.pixels if accurate else tf.io.decode_jpeg(frame.file)  # as MARS decodes
        crop = tf.image.crop_and_resize(pixels[None], [box[[1, 0, 3, 2]].tolist()], [0], [S, S])[0]
        np.testing.assert_allclose(grey_levels(batch["image"][row]), crop, atol=2 if accurate else 0.6)
        np.testing.assert_allclose(batch["crop_boxes"][row], box, atol=1e-5)
        np.testing.assert_allclose(batch["boxes"][row], frame.boxes[n], atol=1e-5)
        np.testing.assert_allclose(batch["parts"][row], frame.parts[n].ravel(), atol=1e-5)
        np.testing.assert_array_equal(batch["part_visibilities"][row], frame.visibility[n])
        assert (batch["source_id"][row].decode(), *batch["image_size"][row]) == (frame.id, H, W)


def test_tight_evaluation_letterboxes_and_decodes_each_image_once(load, monkeypatch):
    pipe, decoded, decode = load("mars_eval", "augment=mars_tight"), [], reader.decode
    monkeypatch.setattr(cache, "DECODED", cache.DecodedImages())
    monkeypatch.setattr(reader, "decode", lambda file, *rest: decoded.append(file) or decode(file, *rest))
    batch = rows(pipe)
    assert sorted(decoded) == sorted([FRAMES[0].file, FRAMES[2].file])
    for row, (frame, n) in enumerate(OBJECTS):
        left, top, right, bottom = np.round(frame.boxes[n] * [W, H, W, H]).astype(int)
        sides = np.array([right - left, bottom - top])
        width, height = np.round(sides * S / sides.max()).astype(int)
        resized = PIL.Image.fromarray(frame.pixels[top:bottom, left:right]).resize((width, height), PIL.Image.BILINEAR)
        image = batch["image"][row]
        assert np.abs(grey_levels(image[:height, :width]) - resized).mean() < 1.5
        np.testing.assert_allclose(np.r_[image[height:].ravel(), image[:, width:].ravel()], -1, atol=1e-6)
        np.testing.assert_allclose(batch["crop_boxes"][row], frame.boxes[n], atol=1e-5)


def training_maps(frame, target, n, area_scaling, least=1):
    """The centres and maps of object `n` in the crop of object `target`."""
    box = np.floor(loose(np.round(frame.boxes[target] * [W, H, W, H]), np.array([W, H])) + 1e-9)
    points, sides = frame.parts[n].astype(float) * [W, H] - box[:2], box[2:] - box[:2]
    centers = np.round(points * M / sides)
    sigmas = SIGMAS * (2 * np.sqrt(frame.area[n]) * M / sides.max() if area_scaling else 1)
    row, column = np.mgrid[:M, :M][..., None]
    maps = np.exp(-((column - centers[:, 0]) ** 2 + (row - centers[:, 1]) ** 2) / (2 * sigmas**2))
    return centers, maps * (frame.visibility[n] >= least) * ((points >= 0) & (points <= sides)).all(1)


@pytest.mark.parametrize("extras", [False, True])
def test_training_labels_equal_the_original(load, extras):
    options = [f"target.heatmaps.{name}={extras}" for name in ("area_scaling", "background")]
    pipe = load("mars_train", "mode=eval", *options)
    batch = rows(pipe)
    assert set(pipe.element_spec[1]) - {"background_heatmaps"} == {"heatmaps", "parts", "part_visibilities"}
    assert not batch["heatmaps"][len(OBJECTS) :].any()
    for row, (frame, n) in enumerate(OBJECTS):
        centers, maps = training_maps(frame, n, n, extras)
        np.testing.assert_allclose(batch["heatmaps"][row], maps, atol=1e-5)
        np.testing.assert_allclose(batch["parts"][row], centers.ravel() / M, atol=1e-5)
        np.testing.assert_array_equal(batch["part_visibilities"][row], frame.visibility[n])
        if extras:
            rest = set(range(len(frame.boxes))) - {n}
            others = sum((training_maps(frame, n, other, True, least=2)[1] for other in rest), np.zeros_like(maps))
            assert others.any() or row > 0
            background = maps[..., SWAPPED] + others + others[..., SWAPPED]
            np.testing.assert_allclose(batch["background_heatmaps"][row], background, atol=1e-5)


@pytest.mark.slow
def test_training_has_a_known_epoch_and_resumes_exactly(load):
    pipe = load("mars_train", "augment.jitter_boxes.p=1", "batch_size=2")
    unbroken, resumed = rows(pipe, 4), rows(pipe.resume(pipe.state(3)), 1)
    assert (pipe.rows, pipe.steps_per_epoch) == (4, 2)
    assert sorted(unbroken["record"][:4]) == sorted(unbroken["record"][4:]) == [0, 0, 0, 2]
    for name in ("image", "heatmaps", "parts"):
        np.testing.assert_array_equal(resumed[name], unbroken[name][6:])


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("image/object/area", [1.0, 2.0], "it has 2 entries"),
        ("image/object/area", [-1.0], "no area"),
        ("image/object/bbox/count", 2, "it is 2, but the record has 1 boxes"),
        ("image/object/parts/y", [0.5] * 6, "it has 6 entries"),
        ("image/object/parts/x", [40.0] * 7, "stored in pixels"),
        ("image/object/parts/v", [3] * 7, "none of 0"),
    ],
)
def test_bad_records(key, value, message):
    record = feedline.Record(tf.constant(proto(FRAMES[2].features() | {key: value})))
    with pytest.raises(feedline.RecordError, match=f"{key}.*{message}"):
        Mars(body=SKELETONS["mars"])(record)


def test_a_wrong_stated_size_is_refused():
    record = feedline.Record(tf.constant(proto(FRAMES[2].features() | {"image/width": H})))
    with pytest.raises(feedline.RecordError, match=r"\[120, 120\], but the image has \[120, 170\]"):
        Mars(body=SKELETONS["mars"])(record)


def test_a_box_beyond_the_image_is_a_fault_or_is_cut_to_it(tmp_path):
    features = FRAMES[2].features() | {"image/object/bbox/xmax": [1.2]}
    with pytest.raises(feedline.RecordError, match=r"xmax.*data\.repair_boxes=true"):
        Mars(body=SKELETONS["mars"])(feedline.Record(tf.constant(proto(features))))
    files = write_records(tmp_path / "a", [features])
    found = feedline.load("mars_eval", [f"data.files={files}", "data.repair_boxes=true"]).example(0)
    np.testing.assert_allclose(found["source_boxes"], np.multiply([0.62, 0.12, 1, 0.44], [W, H, W, H]), atol=1e-3)
