"""Writing `tf.train` records from plain values."""

from __future__ import annotations

import contextlib
import datetime
import io
import json
import os
import struct
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import tensorflow as tf

from feedline.config.settings import Limits
from feedline.errors import RecordError

_ORIENTATION = 0x112


def serialize(features: Mapping[str, Any], lists: Mapping[str, Sequence[Any]] | None = None) -> bytes:
    """An Example, or with `lists` a SequenceExample. Values are text, bytes, numbers, or lists or arrays of them."""
    message = tf.train.Example() if lists is None else tf.train.SequenceExample()
    context = message.features if lists is None else message.context
    context.SetInParent()
    for key, value in features.items():
        _fill(context.feature[key], value)
    if lists is not None:
        message.feature_lists.SetInParent()
        for key, values in lists.items():
            steps = message.feature_lists.feature_list[key].feature
            for value in values:
                _fill(steps.add(), value)
    return message.SerializeToString(deterministic=True)


def _fill(feature: tf.train.Feature, value: Any) -> None:
    """In place, since a message that is built from others copies them, and with them each picture."""
    # Importers call it for each key of each record, so the usual types come first.
    if (kind := type(value)) is int:
        return feature.int64_list.value.append(value)
    if kind is str or kind is bytes:
        return feature.bytes_list.value.append(value.encode() if kind is str else value)
    if kind is np.ndarray and value.dtype.kind == "f" and value.size:
        return feature.float_list.value.extend(value.ravel().tolist())
    if kind is list and len(kinds := set(map(type, value))) == 1 and kinds <= {int, float, str}:
        if kinds == {str}:
            return feature.bytes_list.value.extend([each.encode() for each in value])
        return (feature.int64_list if kinds == {int} else feature.float_list).value.extend(value)
    values = value.numpy() if kind not in (list, tuple, np.ndarray) and tf.is_tensor(value) else value
    if isinstance(values, np.ndarray) and values.dtype.kind in "SUO":  # else the text "01" would become the number 1
        values = values.ravel().tolist()
    values = [values] if isinstance(values, str | bytes) else values
    if isinstance(values, list | tuple) and not values:
        return None  # it parses as an empty list of any type
    if isinstance(values, list | tuple) and isinstance(values[0], str | bytes):
        feature.bytes_list.value.extend(map(tf.compat.as_bytes, values))
    elif (numbers := np.ravel(values)).dtype.kind == "f":
        feature.float_list.CopyFrom(tf.train.FloatList(value=numbers.tolist()))
    else:
        feature.int64_list.CopyFrom(tf.train.Int64List(value=numbers.astype(np.int64).tolist()))
    return None


def serialize_row(row: Any, limit: int = Limits.record_bytes) -> bytes:
    """A source's record as an Example, with nested keys joined by slashes. No file above `limit` bytes is read."""
    if isinstance(row, bytes):
        return row
    if not isinstance(row, Mapping):
        raise RecordError(f"it is a {type(row).__name__}, but a record must be a dict of values or serialised bytes.")
    values = {}
    for key, value in _leaves("", row):
        try:
            if (size := sum(map(os.path.getsize, _paths(value)))) > limit:
                raise RecordError(oversized(size, limit), key)
            values[key] = _storable(value)
        except (OSError, TypeError, ValueError, OverflowError) as error:
            raise RecordError(f"its value cannot be stored in a record: {error}.", key) from None
    return serialize(values)


def oversized(size: int, limit: int) -> str:
    return f"it has {size} bytes, above `limits.record_bytes` ({limit})."


def bare_header(height: int, width: int) -> bytes:
    """The start of a PNG file. It tells a picture's size, and fails when it is decoded."""
    return b"\x89PNG\r\n\x1a\n" + struct.pack(">I4sIIBB11x4s", 13, b"IHDR", width, height, 8, 2, b"IDAT")


def sketched_row(row: Any) -> Any:
    """A source's record with only the headers of its pictures, which are then neither read whole nor encoded."""
    return {key: _sketched(value) for key, value in _leaves("", row)} if isinstance(row, Mapping) else row


def _sketched(value: Any) -> Any:
    if isinstance(value, PIL.Image.Image):
        return bare_header(value.height, value.width)
    if isinstance(value, np.ndarray) and _is_picture(value):
        return bare_header(*value.shape[:2])
    if isinstance(value, os.PathLike):
        with contextlib.suppress(Exception), PIL.Image.open(os.fspath(value), formats=["JPEG", "PNG", "BMP"]) as image:
            return value if "exif" in image.info and image.getexif().get(_ORIENTATION, 1) != 1 else _sketched(image)
    return value


def _is_picture(array: np.ndarray) -> bool:
    return array.dtype == np.uint8 and array.size > 0 and array.ndim > 1 and array.shape[2:] in ((), (1,), (3,), (4,))


def files_of(row: Any) -> list[str]:
    """The paths whose contents a source's record stands for."""
    return [path for _, value in _leaves("", row) for path in _paths(value)]


def _paths(value: Any) -> list[str]:
    if isinstance(value, list | tuple) and value and isinstance(value[0], os.PathLike):
        return [path for each in value for path in _paths(each)]
    return [os.fspath(value)] if isinstance(value, os.PathLike) else []


def _leaves(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list | tuple) and value and all(isinstance(each, Mapping) for each in value):
        value = {name: [each.get(name) for each in value] for name in {name: 0 for each in value for name in each}}
    if isinstance(value, Mapping) and key and value.keys() == {"bytes", "path"}:  # a file, as Hugging Face stores one
        yield from _leaves(key, value["bytes"] or (value["path"] and Path(value["path"])))
    elif isinstance(value, Mapping):
        for name, item in value.items():
            yield from _leaves(f"{key}/{name}" if key else str(name), item)
    elif value is not None:
        yield key, value


def _storable(value: Any) -> list[Any] | np.ndarray:
    """A flat list of texts or an array of numbers. Paths and pictures become the bytes of files."""
    if isinstance(value, str | bytes):
        return [value]
    if isinstance(value, os.PathLike):
        return [Path(value).read_bytes()]
    if isinstance(value, PIL.Image.Image):
        return [_image_file(value)]
    if isinstance(value, datetime.date | datetime.time):
        return [value.isoformat()]
    if isinstance(value, list | tuple) and not all(isinstance(each, int | float) for each in value):
        return _joined(value)
    array = np.asarray(value)
    if _is_picture(array):
        return [_image_file(PIL.Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array))]
    if array.dtype.kind in "biuf":
        return array.ravel() if array.size else []
    if array.dtype.kind not in "SU" and not array.ndim:
        raise TypeError(f"{type(value).__name__} is no number, text, picture or list of them")
    return _storable(array.ravel().tolist())


def _joined(entries: Sequence[Any]) -> list[Any] | np.ndarray:
    """A list of uneven kinds, such as COCO's polygons among RLE, becomes JSON. It then fails only where it is read."""
    if all(isinstance(each, str | None) for each in entries):
        return [each or "" for each in entries]
    with contextlib.suppress(TypeError):
        parts = [part for part in map(_storable, entries) if len(part)]
        if all(isinstance(part, list) for part in parts):
            return [text for part in parts for text in part]
        if not any(isinstance(part, list) for part in parts):
            return np.hstack(parts)
    return [json.dumps(entries)]


def _image_file(image: PIL.Image.Image) -> bytes:
    """Without loss, and without compression, which would take longer than all later steps."""
    file = io.BytesIO()
    if image.mode in ("1", "L", "LA", "P", "RGBA", "I;16"):
        image.save(file, "PNG", compress_level=0)
    elif image.mode in ("I", "F"):
        raise TypeError(f"a picture of the mode {image.mode} has no 8-bit pixels")
    else:
        image.convert("RGB").save(file, "BMP")
    return file.getvalue()
