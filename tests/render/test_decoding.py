"""Every ordinary kind of image file, against Pillow."""

import io

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import tensorflow as tf

import feedline
from feedline.config.settings import Data, Limits, Pixels, Settings
from feedline.render.decode.header import is_plain
from support import RENDERERS, encoded, example, smooth_image

PIXELS = smooth_image(21, 35)
RGBA = PIL.Image.fromarray(np.dstack([PIXELS, PIXELS[..., 0]]))
pytestmark = pytest.mark.parametrize("renderer", RENDERERS)


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def in_mode(kind, mode, **options):
    return saved((RGBA if "A" in mode else RGBA.convert("RGB")).convert(mode), kind, **options)


MODES = {"JPEG": "RGB L CMYK", "PNG": "RGB RGBA L LA P 1", "BMP": "RGB RGBA L P", "GIF": "P L", "WEBP": "RGB RGBA"}
FILES = {
    **{f"{kind} {mode}": in_mode(kind, mode) for kind, modes in MODES.items() for mode in modes.split()},
    "JPEG progressive": in_mode("JPEG", "RGB", progressive=True),
    "JPEG with a tail": in_mode("JPEG", "RGB") + b"more",
    "PNG with a transparent colour": in_mode("PNG", "P", transparency=3),
    "PNG of 16 bits": cv2.imencode(".png", PIXELS[..., ::-1].astype(np.uint16) * 257)[1].tobytes(),
    "GIF animated": in_mode("GIF", "P", save_all=True, append_images=[RGBA.convert("RGB").rotate(40)]),
    "WEBP lossless": in_mode("WEBP", "RGB", lossless=True),
}


def read(data, renderer, channels=3, stated_size=None, limits=None, **pixels):
    record = feedline.Record(tf.constant(b""), Settings(pixels=Pixels(**pixels), limits=Limits(**limits or {})))
    image = record.image(tf.constant(data), "key", channels=channels, stated_size=stated_size)
    return example(renderer, pixels, image=image)


@pytest.mark.parametrize("name", FILES)
def test_files_are_decoded_by_content(renderer, name):
    if name.startswith("WEBP") and renderer == "graph" and not hasattr(tf.raw_ops, "DecodeWebP"):
        pytest.skip("this TensorFlow has no WebP decoder")
    reference = PIL.Image.open(io.BytesIO(FILES[name]))
    found = read(FILES[name], renderer)
    assert tuple(map(int, found.size)) == (21, 35)
    np.testing.assert_allclose(found["image"], np.array(reference.convert("RGB"), int), atol=int("CMYK" in name))
    if "CMYK" not in name:
        grey = read(FILES[name], renderer, channels=1)["image"]
        np.testing.assert_allclose(grey[..., 0], np.array(reference.convert("L"), int), atol=1)


@pytest.mark.parametrize("kind", MODES)
def test_a_cut_file_is_a_fault(renderer, kind):
    whole = encoded(smooth_image(200, 300), kind)
    with pytest.raises(feedline.RecordError, match="field 'image'"):
        read(whole[: len(whole) // 2], renderer)["image"]


@pytest.mark.parametrize("data", [b"", b"<html>", encoded(PIXELS, "TIFF"), FILES["JPEG RGB"][:30]])
def test_other_bytes_are_a_fault(renderer, data):
    with pytest.raises(feedline.RecordError, match=r"field 'key': .*(no JPEG, PNG|JPEG header)"):
        read(data, renderer)


def test_the_pixel_limit_is_checked_on_the_header_alone(renderer):
    huge = FILES["PNG RGB"][:16] + (60000).to_bytes(4) * 2 + FILES["PNG RGB"][24:]
    with pytest.raises(feedline.RecordError, match=r"60000 × 60000 pixels.*limits\.pixels"):
        read(huge, renderer)
    with pytest.raises(feedline.RecordError, match=r"limits\.pixels` \(700\)"):
        read(FILES["JPEG RGB"], renderer, limits={"pixels": 700})


def tags(tag, endian=">"):
    exif = PIL.Image.Exif()
    exif.endian = endian
    exif.update({0x10F: "maker", 0x112: tag})
    return exif.tobytes()


def tagged(tag, endian=">", kind="JPEG"):
    return in_mode(kind, "RGB", exif=tags(tag, endian), icc_profile=np.random.default_rng(0).bytes(9001))


@pytest.mark.parametrize("tag", range(10))
def test_exif_orientation_is_applied_on_request(renderer, tag):
    data = tagged(tag, "<>"[tag % 2])
    stored = PIL.Image.open(io.BytesIO(data))
    upright = np.array(PIL.ImageOps.exif_transpose(stored))
    assert np.array_equal(read(data, renderer, exif="apply", stated_size=upright.shape[:2])["image"], upright)
    assert np.array_equal(read(data, renderer, exif="ignore")["image"], stored)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_exif_orientation_needs_a_decision(renderer, kind):
    read(tagged(1, kind=kind), renderer)
    with pytest.raises(feedline.RecordError, match=r"EXIF orientation 6\. Set `pixels\.exif=apply`"):
        read(data := tagged(6, kind=kind), renderer)
    if kind != "WEBP" or renderer == "opencv" or hasattr(tf.raw_ops, "DecodeWebP"):
        upright = PIL.ImageOps.exif_transpose(PIL.Image.open(io.BytesIO(data)))
        assert np.array_equal(read(data, renderer, exif="apply")["image"], upright)


def test_a_sideways_png_needs_a_decision_whatever_size_its_record_states(renderer):
    for exif in "error", "apply":
        with pytest.raises(feedline.RecordError, match=r"`pixels\.exif"):
            read(tagged(6, kind="PNG"), renderer, stated_size=(21, 35), exif=exif)
    assert np.array_equal(read(tagged(6, kind="PNG"), renderer, stated_size=(21, 35), exif="ignore")["image"], PIXELS)


def test_a_stored_run_keeps_the_pictures_that_its_release_took(renderer):
    record = feedline.Record(tf.constant(b""), Settings(Data(earlier_rules=True)))
    for data, wanted in (tagged(6, kind="PNG"), PIXELS), (encoded(np.full((2, 3), 4095, np.uint16)), 15):
        assert (example(renderer, image=record.image(tf.constant(data), "key"))["image"].numpy() == wanted).all()


def test_a_picture_that_lies_only_in_its_transparency_needs_a_background(renderer):
    ink = np.zeros((21, 35, 4), np.uint8)
    assert not read(encoded(ink), renderer)["image"].numpy().any()
    ink[3:5, 1:9, 3] = 255
    with pytest.raises(feedline.RecordError, match=r"`pixels\.background`"):
        read(encoded(ink), renderer)["image"]
    assert np.array_equal(read(encoded(ink), renderer, background=(255,) * 3)["image"][..., 0], 255 - ink[..., 3])


def segment(marker, content):
    return bytes([0xFF, marker]) + (len(content) + 2).to_bytes(2) + content


def test_only_a_files_own_tags_count(renderer):
    plain, own, long = FILES["JPEG RGB"], segment(0xE1, tags(6)), segment(0xFE, b"x" * 60000)
    small = segment(0xED, b"Photoshop 3.0\0" + in_mode("JPEG", "RGB", exif=tags(3)))
    bare, scan = segment(0xFE, plain), plain.index(b"\xff\xda")
    files = [
        *(plain[:2] + inserted + plain[2:] for inserted in (segment(0xFE, tags(6)), small, small + own, own + small)),
        *(plain[:20] + before + own + plain[20:] for before in (long * 2, bare + long, b"\xff\xff")),
        plain[:scan] + own + plain[scan:],
        plain + tagged(6),
        plain[:2] + segment(0xE1, b"Exif\0\0") + plain[2:],
        in_mode("PNG", "RGB") + tagged(6, kind="PNG"),
    ]
    shown = [np.array(PIL.ImageOps.exif_transpose(PIL.Image.open(io.BytesIO(file)))) for file in files]
    assert [len(each) == 35 for each in shown] == [0, 0, 1, 1, 1, 1, 1, 1, 0, 0, 0]
    for file, upright in zip(files, shown, strict=True):
        assert np.array_equal(read(file, renderer, exif="apply")["image"], upright)
    assert all(is_plain(FILES[name]) for name in ("JPEG RGB", "JPEG L", "JPEG progressive", "PNG P", "WEBP RGB"))


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_twelve_bits_in_a_file_of_sixteen(renderer, channels):
    values = np.dstack([PIXELS, PIXELS[..., 0]])[..., :channels].astype(np.uint16) * 16
    values[0, 0], values[..., 3:] = 4095, 65535
    data = tf.io.encode_png(values).numpy()
    with pytest.raises(feedline.RecordError, match=r"brightest value is 4095.*Set `pixels\.bits`"):
        read(data, renderer)
    with pytest.raises(feedline.RecordError, match=r"value 4095, which is above `pixels\.bits=10`"):
        read(data, renderer, bits=10)
    colors = np.broadcast_to(values[..., :3], (21, 35, 3))
    assert np.array_equal(read(data, renderer, bits=12, background=(9, 9, 9))["image"], np.round(colors / 4095 * 255))
    assert np.array_equal(read(data, renderer, bits=16)["image"], colors >> 8)
    assert np.array_equal(read(FILES["PNG RGB"], renderer, bits=12)["image"], PIXELS)


def test_a_stated_size_must_be_true(renderer):
    with pytest.raises(feedline.RecordError, match=r"states the height and width \[35, 21\], but .* \[21, 35\]"):
        read(tagged(6), renderer, exif="ignore", stated_size=(35, 21))
    assert read(FILES["PNG L"], renderer, stated_size=(0, 0))["image"].shape == (21, 35, 3)
    assert read(FILES["PNG L"], renderer, stated_size=(7, 7), check_size=False)["image"].shape == (21, 35, 3)


def mask(data, renderer, size=(2, 3), binary=True):
    masks = feedline.Masks([data], size=size, binary=binary)
    return example(renderer, image=feedline.Image(np.zeros((*size, 3), np.uint8)), masks=masks)["masks"][0]


@pytest.mark.parametrize(("ids", "bits"), [([[0, 1, 15], [255, 1, 0]], 8), ([[0, 1, 3], [2, 1, 0]], 2)])
def test_a_palette_mask_gives_its_indices(renderer, ids, bits):
    image = PIL.Image.fromarray(np.array(ids, np.uint8))
    image.putpalette([200, 10, 10, 0, 0, 1, *np.random.default_rng(0).integers(0, 256, 762).tolist()])
    data = saved(image, "PNG", bits=bits, transparency=0)
    assert mask(data, renderer, binary=False).numpy().tolist() == ids
    assert np.array_equal(mask(data, renderer), np.minimum(ids, 1))


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (encoded(np.ones((3, 2), np.uint8)), "3 × 2 pixels of 8 bits, but its image is 2 × 3"),
        (encoded(np.ones((2, 3), np.uint16)), "of 16 bits"),
        (b"", "no PNG"),
    ],
)
def test_a_mask_that_does_not_fit_is_a_fault(renderer, data, problem):
    with pytest.raises(feedline.RecordError, match=f"field 'masks': .*{problem}"):
        mask(data, renderer)


def test_the_fast_jpeg_transform_is_an_option_of_the_graph_renderer(renderer):
    fast, accurate = (read(FILES["JPEG RGB"], renderer, accurate_jpeg=flag)["image"].numpy() for flag in (False, True))
    assert np.array_equal(fast, accurate) == (renderer == "opencv")
