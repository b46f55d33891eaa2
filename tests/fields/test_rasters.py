"""Pixels that are not RGB bytes keep their values, or are refused."""

import io

import cv2
import numpy as np
import PIL.Image
import pytest
import tensorflow as tf
from matplotlib.figure import Figure

import feedline
from feedline.app.commands.preview import _crop_to_picture, draw_example
from field_support import flipped, read
from support import RENDERERS, changed, encoded, example, smooth_image, write_records

both = pytest.mark.parametrize("renderer", RENDERERS)
RANDOM = np.random.default_rng(0)
PICTURE, IMAGE = smooth_image(12, 20), {"image": {"kind": "image"}}
IDS = np.repeat(np.repeat(np.uint8([[0, 7], [3, 19]]), 6, 0), 10, 1)
COLORS = {0: (0, 0, 0), 3: (128, 64, 128), 7: (0, 0, 142), 19: (128, 64, 0)}
IN_COLORS = np.uint8([[COLORS[id] for id in row] for row in IDS])
DEPTH = RANDOM.integers(51240, 52180, (12, 20)).astype(np.uint16)


def png(values):
    return cv2.imencode(".png", values[..., ::-1] if values.ndim == 3 else values)[1].tobytes()


def with_palette(ids, **options):
    picture, file = PIL.Image.fromarray(ids), io.BytesIO()
    picture.putpalette(RANDOM.integers(0, 256, 768).tolist())
    picture.save(file, "PNG", **options)
    return file.getvalue()


def on_picture(stored, declared, renderer="opencv"):
    return read({"image": encoded(PICTURE), "x": stored}, IMAGE | {"x": declared}, renderer)


@both
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int32", "float32"])
@pytest.mark.parametrize("shape", [(12, 20), (12, 20, 5), (2, 12, 20, 3)])
def test_a_flip_keeps_every_value(renderer, dtype, shape):
    values = RANDOM.uniform(0, 1e6 if dtype == "float32" else np.iinfo(dtype).max, shape).astype(dtype)
    start = example(renderer, x=feedline.Raster(values, ("time",) * (len(shape) == 4)))
    np.testing.assert_array_equal(flipped(start)["x"], np.flip(values, 1 + (len(shape) == 4)), strict=True)


@both
def test_images_and_masks_of_other_types_never_give_leftover_memory(renderer):
    bands = RANDOM.integers(0, 256, (12, 20, 5), np.uint8)
    np.testing.assert_array_equal(flipped(example(renderer, x=feedline.Image(bands, channels=5)))["x"], bands[:, ::-1])
    wrong = [feedline.Image(PICTURE.astype(dtype)) for dtype in ("uint16", "float32")]
    for field in *wrong, feedline.Image(bands), feedline.Masks(IDS[None].astype("int32")):
        with pytest.raises(feedline.PluginError, match="takes uint8"):
            flipped(example(renderer, x=field))["x"]


@both
def test_a_raster_is_resized_as_opencv_does_but_no_data_is_never_blended(renderer):
    depth, enlarge = (
        RANDOM.uniform(1000, 2000, (12, 20)).astype(np.float32),
        {"resize": {"size": [24, 80], "mode": "stretch"}},
    )
    linear = cv2.resize(depth, (80, 24))
    np.testing.assert_allclose(changed(example(renderer, x=feedline.Raster(depth)), enlarge)["x"], linear, rtol=1e-5)
    for hole in 0, np.nan:
        depth[4:6, 5:9] = hole
        nearest = cv2.resize(depth, (80, 24), interpolation=cv2.INTER_NEAREST_EXACT)
        touched = cv2.resize(np.float32(~(depth > 0)), (80, 24)) > 0
        made = changed(example(renderer, x=feedline.Raster(depth)), enlarge)["x"]
        np.testing.assert_allclose(made, np.where(touched, nearest, linear), rtol=1e-5)


@both
@pytest.mark.parametrize(
    ("stored", "declared", "expected"),
    [
        (png(DEPTH), {"kind": "raster", "dtype": "uint16"}, DEPTH[..., None]),
        (png(np.full_like(DEPTH, 1234)), {"kind": "raster"}, np.full((12, 20, 1), 1234, "float32")),
        (
            png(np.dstack([DEPTH, DEPTH + 1, DEPTH + 2])),
            {"kind": "raster", "channels": 3},
            DEPTH[..., None] + np.arange(3, dtype="f"),
        ),
        (DEPTH.tobytes(), {"kind": "raster", "type": "raw", "dtype": "uint16"}, DEPTH[..., None]),
        (DEPTH, {"kind": "raster", "type": "int64", "shape": [12, 20]}, DEPTH.astype("float32")),
        (png(IDS), {"kind": "class_map"}, IDS),
        (png(np.dstack([IDS] * 3)), {"kind": "class_map"}, IDS),
        (with_palette(IDS, transparency=0), {"kind": "class_map"}, IDS),
        (with_palette(IDS % 4, bits=2), {"kind": "class_map"}, IDS % 4),
        (encoded(IDS > 3), {"kind": "class_map"}, np.uint8(IDS > 3)),
        (png(IN_COLORS), {"kind": "class_map", "options": {"colors": COLORS}}, IDS),
        (png(DEPTH), {"kind": "class_map", "dtype": "int32"}, DEPTH.astype("int32")),
        (IDS.astype("int64").tobytes(), {"kind": "class_map", "type": "raw", "dtype": "int64"}, IDS),
    ],
    ids=lambda value: "-".join(map(str, value.values()))[:40] if isinstance(value, dict) else "",
)
def test_stored_values_are_kept(renderer, stored, declared, expected):
    np.testing.assert_array_equal(flipped(on_picture(stored, declared, renderer))["x"], expected[:, ::-1], strict=True)


def test_tiff_files_of_other_writers():
    tifffile = pytest.importorskip("tifffile")
    depth, bands = RANDOM.normal(size=(12, 20)).astype("float32"), RANDOM.integers(0, 2**16, (12, 20, 6), "uint16")
    files = [(encoded(depth, "TIFF", compression="tiff_lzw"), depth[..., None])]
    files.append((cv2.imencode(".tif", DEPTH)[1].tobytes(), DEPTH[..., None]))
    for layout, array in ("contig", bands), ("separate", bands.transpose(2, 0, 1)), (None, bands.transpose(2, 0, 1)):
        tifffile.imwrite(file := io.BytesIO(), array, photometric="minisblack", planarconfig=layout, byteorder=">")
        files.append((file.getvalue(), bands))
    for file, expected in files:
        fields = {"x": {"kind": "raster", "channels": expected.shape[-1]}}  # it alone defines the canvas
        np.testing.assert_array_equal(flipped(read({"x": file}, fields))["x"], expected[:, ::-1])
    with pytest.raises(feedline.RecordError, match="renderer=opencv"):
        read({"x": file}, fields, "graph")["x"]
    with pytest.raises(feedline.RecordError, match="cannot be decoded"):
        read({"x": files[2][0][:400]}, fields)["x"]


@pytest.mark.parametrize(
    ("stored", "declared", "message"),
    [
        (png(IN_COLORS), {"kind": "class_map"}, "3 channels.*`colors`"),
        (png(IN_COLORS), {"kind": "class_map", "options": {"colors": [[0, 0, 0]]}}, r"colour \[0, 0, 142\]"),
        (png(DEPTH), {"kind": "class_map"}, "uint8 cannot hold"),
        (DEPTH, {"kind": "class_map", "type": "int64"}, "uint8 cannot hold"),
        (png(IDS), {"kind": "class_map", "num_classes": 19}, "the id 19, above 18"),
        (encoded(IDS, "JPEG"), {"kind": "class_map"}, "no PNG or TIFF"),
        (png(IDS[:5]), {"kind": "class_map"}, r"size \[5, 20\] differs"),
        (png(DEPTH)[:60], {"kind": "raster"}, "cannot be decoded"),
        (b"abcd", {"kind": "raster", "type": "raw", "dtype": "uint16"}, "2 values, but its image's size takes 240"),
        (png(IN_COLORS), {"kind": "flow"}, "not coded as KITTI's"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_does_not_fit_is_the_records_fault(stored, declared, message):
    with pytest.raises(feedline.RecordError, match=message):
        on_picture(stored, declared)["x"]


@both
@pytest.mark.parametrize(
    ("declared", "fill"),
    [
        ({"kind": "class_map"}, 255),
        ({"kind": "class_map", "pad_value": 0}, 0),
        ({"kind": "masks", "shape": [], "pad_value": 255}, 255),
    ],
)
def test_a_class_map_is_filled_with_its_ignore_id(renderer, declared, fill):
    made = on_picture(png(IDS), declared, renderer).warp([[1, 0, 3], [0, 1, 0]], (14, 23))
    np.testing.assert_array_equal(made["x"], np.pad(IDS, [(0, 2), (3, 0)], constant_values=fill))


def test_flow_is_read_as_kitti_codes_it_and_turns_with_the_picture():
    coded = np.full((12, 20, 3), (2**15 + 3 * 64, 2**15 - 32, 1), np.uint16)
    coded[0, 0, 2] = 0
    vectors = np.full((12, 20, 2), (3, -0.5), np.float32)
    vectors[0, 0] = 1e10
    for stored, declared in (png(coded), {}), (vectors.tobytes(), {"type": "raw", "dtype": "float32"}):
        turned = on_picture(stored, {"kind": "flow", **declared}).warp([[0, -1, 12], [1, 0, 0]], (20, 12))
        made = turned.field("x").outputs("x")
        assert np.argwhere(made["x_valid"] == 0).tolist() == [[0, 11]] and not made["x"][0, 11].numpy().any()
        np.testing.assert_allclose(made["x"][1:], np.full((19, 12, 2), (0.5, 3)), atol=1e-5)


@pytest.mark.parametrize(
    ("stored", "declared", "kind"),
    [
        (png(IDS), {"kind": "masks"}, "class_map"),
        (png(IDS), {"kind": "image", "channels": 1}, "class_map"),
        (png(IN_COLORS), {"kind": "masks", "shape": []}, "class_map"),
        (png(DEPTH), {"kind": "image"}, "raster"),
        (np.float32(DEPTH), {"shape": [12, 20]}, "raster"),
        (png(np.uint8(IDS > 3) * 255), {"kind": "masks"}, None),
        (encoded(PICTURE), {"kind": "image"}, None),
        (np.ones(4), {"shape": [4]}, None),
    ],
    ids=lambda value: value.get("kind", "tensor") if isinstance(value, dict) else "",
)
def test_a_field_of_the_wrong_kind_is_refused(stored, declared, kind, tmp_path):
    from feedline.testing.host import row_groups

    files = write_records(tmp_path / "a.tfrecord", [{"image": encoded(PICTURE), "x": stored}])
    config = {"data": {"files": files}, "padding": None}
    if kind:
        with pytest.raises(feedline.ConfigError, match=f"format.fields.x: .*`{kind}`"):
            row_groups(config | {"format": {"name": "example", "fields": IMAGE | {"x": declared}}})
    fields = IMAGE | {"x": declared | {"as_declared": bool(kind)}}
    assert row_groups(config | {"format": {"name": "example", "fields": fields}})


@both
def test_what_an_image_loses_is_counted_and_a_background_shows_through(renderer):
    ink = np.zeros((12, 20, 4), np.uint8)
    ink[2:5, :, 3], ink[5:7, :, 3] = 255, 128
    files = {
        "alpha": encoded(ink),
        "keyed": with_palette(IDS, transparency=0),
        "deep": png(DEPTH),
        "plain": encoded(PICTURE, "JPEG"),
    }
    made = {
        name: read({"image": file}, IMAGE, renderer, {"background": (250, 200, 100)}) for name, file in files.items()
    }
    counts = [
        [int(each.counts[f"images_{name}"]) for name in ("with_alpha", "cut_to_8_bits")] for each in made.values()
    ]
    assert counts == [[1, 0], [1, 0], [0, 1], [0, 0]]
    for name in "alpha", "keyed", "plain":
        picture = PIL.Image.open(io.BytesIO(files[name])).convert("RGBA")
        expected = PIL.Image.alpha_composite(PIL.Image.new("RGBA", (20, 12), (250, 200, 100)), picture)
        np.testing.assert_allclose(flipped(made[name])["image"], np.asarray(expected)[:, ::-1, :3], atol=1)


def test_the_preview_has_a_colour_for_each_id_and_shows_the_fill():
    made = on_picture(png(IDS), {"kind": "class_map", "names": list("abcdefghijklmnopqrst")})
    made, panels = made.warp([[1, 0, 0], [0, 1, 0]], (12, 40)).render(), feedline.Panels(Figure())
    draw_example(made, panels)
    _crop_to_picture(made, panels)
    overlay = panels["image"].images[1].get_array()
    assert len(np.unique(overlay[:, :20].reshape(-1, 4), axis=0)) == 4 and overlay[:, 20:, 3].any()
    assert panels["image"].get_xlim() == (0, 40)
    assert [text.get_text() for text in panels["image"].texts] == list("adht")


def test_normalize_takes_any_number_of_channels_and_zeroes_missing_data():
    values = RANDOM.uniform(1, 9, (2, 3, 4, 5)).astype("float32")
    values[0, 0, 0], values[1, 0, 0] = np.nan, -1
    options = {"name": "normalize", "field": "bands", "mean": [1, 2, 3, 4, 5], "std": 2, "no_data": -1}
    _, labels = feedline.build_plugin(feedline.Target, options).finish({}, {"bands": tf.constant(values)})
    np.testing.assert_allclose(labels["bands"], np.where(values > 0, (values - [1, 2, 3, 4, 5]) / 2, 0), atol=1e-6)
