"""Image files that TensorFlow cannot decode. Pillow makes PNG files of them, so that all later work is the same."""

from __future__ import annotations

import io
from typing import Any

import cv2
import numpy as np
import PIL.Image
import tensorflow as tf

from feedline.base.tensors import check, in_python

_FORMATS = ("TIFF", "PPM", "JPEG2000", "AVIF")
_ORIENTATION = 0x112


def decodable(file: tf.Tensor, field: str, most_pixels: int, upright: bool) -> tf.Tensor:
    """A PNG in place of a TIFF, PNM, JPEG 2000 or AVIF file. Any other file stays as it is."""

    def converted(given: Any) -> list[bytes]:
        stored = np.asarray(given, object).item()  # an eager call gets an array
        try:
            return [_as_png(stored, most_pixels, upright), b""]
        except PIL.UnidentifiedImageError:
            return [stored, b""]
        except (OSError, ValueError, SyntaxError, PIL.Image.DecompressionBombError) as error:
            return [b"", str(error).encode()]

    png, problem = in_python(converted, [file], [tf.string, tf.string], [(), ()])
    with tf.control_dependencies(check(problem == "", field, "Pillow cannot decode it: {}.", problem)):
        return tf.identity(png)


def _as_png(file: bytes, most_pixels: int, upright: bool) -> bytes:
    formats = [name for name in _FORMATS if name in PIL.Image.registered_extensions().values()]
    image = PIL.Image.open(io.BytesIO(file), formats=formats)
    if image.width * image.height > most_pixels:
        raise ValueError(f"its {image.height} × {image.width} pixels are above `limits.pixels` ({most_pixels})")
    if image.mode == "F" or (image.mode == "I" and image.format == "TIFF"):
        raise ValueError("it holds floats or signed numbers. Declare a `raster`")
    turned = image.getexif().get(_ORIENTATION, 1) != 1
    if turned and not (upright and image.format == "TIFF"):  # which Pillow turns as it loads it
        raise ValueError("it has an EXIF orientation, which only `pixels.exif=apply` on a TIFF can follow")
    if image.mode in ("RGB", "RGBA") and ";16" in str(image.tile[0][3]):  # Pillow would keep only the upper 8 bits
        if turned or (pixels := cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_UNCHANGED)) is None:
            raise ValueError("its colours of 16 bits are turned or damaged. Store it as a PNG")
        return cv2.imencode(".png", pixels)[1].tobytes()
    kept = image.mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16", "I;16B")
    plain = image if kept else image.convert("I;16" if image.mode == "I" else "RGB")
    plain.save(png := io.BytesIO(), "PNG", compress_level=0, exif=b"")
    return png.getvalue()
