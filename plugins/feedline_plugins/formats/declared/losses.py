"""What a field loses by being declared as the wrong kind: refusals from the first records, and counts."""

from __future__ import annotations

import io
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress

import numpy as np
import PIL.Image
import tensorflow as tf

import feedline
from feedline_plugins.formats.declared.declaration import Declaration

_RECORDS = 4
_SEARCHED = 2**12  # bytes of a PNG file, for the chunk that makes some colours transparent


def counted(example: feedline.Example, files: tf.Tensor) -> feedline.Example:
    """With counts of the PNG files that hold more than an image's 8-bit colours."""
    first = tf.reshape(files, [-1])[0] if files.shape.rank else files

    def flags() -> tf.Tensor:
        head = tf.strings.substr(first, [0], [_SEARCHED])
        bits, color_type = tf.unstack(tf.io.decode_raw(head, tf.uint8, fixed_length=26)[0, 24:], 2)
        keyed = tf.size(tf.raw_ops.StringSplitV2(input=head, sep=b"tRNS", maxsplit=1).values) > 1
        return tf.stack([bits == 16, (color_type >= 4) | keyed])

    is_png = tf.strings.substr(first, 0, 4) == b"\x89PNG"
    deep, alpha = tf.unstack(tf.cond(is_png, flags, lambda: tf.constant([False, False])), 2)
    return example.count("images_cut_to_8_bits", deep).count("images_with_alpha", alpha)


def refuse_wrong_kinds(format: feedline.Format, fields: Mapping[str, Declaration], data: feedline.Survey) -> None:
    images = [name for name, field in fields.items() if field.kind == "image"]
    suspects = [
        name
        for name, field in fields.items()
        if not (field.as_declared or data.settings.data.earlier_rules)
        if (field.kind == "masks" and field.stored == "bytes")
        or (field.kind == "image" and field.stored == "bytes" and (field.role == "label" or name != images[0]))
        or (field.kind == "tensor" and math.prod(field.fixed) > 1 and images)
    ]
    faults: dict[str, str] = {}
    for record in data.records(_RECORDS) if suspects else ():
        # A bad record is named when a row needs it.
        with suppress(feedline.RecordError, tf.errors.OpError, OSError, ValueError, SyntaxError):
            example = format(feedline.Record(tf.constant(record), data.settings))
            for name in suspects:
                for fault in _faults(fields[name], example.fields[name], example):
                    faults[name] = fault
    for name, fault in faults.items():
        raise feedline.ConfigError(f"{fault} If it is meant so, give it `as_declared: true`.", f"fields.{name}")


def _faults(declared: Declaration, field: feedline.Field, example: feedline.Example) -> Iterator[str]:
    if declared.kind == "tensor":
        for view in example.views.values():
            size = tuple(map(int, view.size))
            if size in (declared.fixed[:2], declared.fixed[-2:]) or declared.fixed == (math.prod(size),):
                yield (
                    "has the size of an image, but a `tensor` stays as it is when the image is flipped or cropped. "
                    "If it lies on the image, declare it as `raster`, `class_map` or `flow`."
                )
        return
    for file in np.ravel(field.value.numpy() if field.axes else np.array(field.value.numpy(), object))[:1]:
        if not file.startswith(b"\x89PNG"):
            return
        picture = PIL.Image.open(io.BytesIO(file), formats=["PNG"])
        pixels = np.atleast_3d(np.asarray(picture))[..., :3]
        levels, colored = len(np.unique(pixels[..., 0])), bool((pixels != pixels[..., :1]).any())
        flat = (pixels[:, 1:] == pixels[:, :-1]).all(-1).mean() > 0.8
        if declared.kind == "image" and picture.mode.startswith("I"):
            yield "holds 16 bits, of which an `image` keeps 8. The kind `raster` keeps them all."
        elif declared.kind == "image" and flat and levels > 1:
            yield "looks like a map of classes. An `image` is blended, which invents ids; the kind `class_map` is not."
        elif declared.kind == "masks" and colored and not declared.axes:
            yield "is coded in colours, which `masks` turns into grey levels. Use the kind `class_map` with `colors`."
        elif declared.kind == "masks" and declared.axes and levels > 2 and flat:
            yield "holds several ids in one file, which `masks` turns into 0 and 1. The kind `class_map` keeps them."
