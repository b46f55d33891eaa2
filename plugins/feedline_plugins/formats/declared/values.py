"""From a record's stored lists to tensors of the declared shapes."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import tensorflow as tf

import feedline
from feedline_plugins.formats.declared.declaration import Declaration

_INT64_TAG = b"\x1a"  # how a serialised Feature starts if it holds an Int64List


def list_type(field: Declaration) -> tf.DType:
    return {"float": tf.float32, "number": tf.float32, "int64": tf.int64}.get(field.stored, tf.string)


def read_values(
    record: feedline.Record, fields: Mapping[str, Declaration], lengths: Mapping[str, Any]
) -> feedline.Tensors:
    """`lengths` has those axes whose length is known already."""
    context, lists = (
        {
            key: list_type(f)
            for name, f in fields.items()
            if f.sequence == sequence
            for key in (*f.keys(name), *f.other_keys)
        }
        for sequence in (False, True)
    )
    numbers = {key for name, field in fields.items() if field.stored == "number" for key in field.keys(name)}
    context = {key: kind for key, kind in context.items() if key not in numbers}
    parsed = record.parse_sequence(context, lists) if lists else (record.parse(context) if context else {}, {})
    parsed[0].update({key: _numbers(record, key) for key in sorted(numbers)})
    values: feedline.Tensors = {}
    lengths = dict(lengths)
    # A default is repeated as often as the other fields on its axis have entries, so those come first.
    for name, field in sorted(fields.items(), key=lambda pair: (pair[1].default is not None, pair[1].kind == "frames")):
        keys = field.keys(name)
        if field.other_keys:
            parsed[0][keys[0]] = tf.concat([parsed[0][key] for key in (keys[0], *field.other_keys)], 0)[:1]
        if field.several or field.stored == "video":  # the stored list is not the field's shape
            values[name] = (
                parsed[0][keys[0]]
                if field.several
                else _shaped(parsed[0][keys[0]], keys[0], Declaration(kind="text"), {})
            )
            continue
        columns = [_shaped(parsed[field.sequence][key], key, field, lengths) for key in keys]
        for key, column in zip(keys[1:], columns[1:], strict=True):
            problem = f"it has {{}} values, but {keys[0]!r} has {{}}. Store as many under each."
            feedline.check(tf.shape(column) == tf.shape(columns[0]), key, problem, *map(tf.size, (column, columns[0])))
        value = tf.stack(columns, -1) if isinstance(field.key, list) else columns[0]
        if not record.settings.data.earlier_rules:
            _check_range(value, keys[0], field)
        values[name] = tf.cast(value, field.dtype) if field.dtype and field.stored != "bytes" else value
        for position, axis in enumerate(field.axes):
            lengths.setdefault(axis, tf.shape(value)[position])
    return values


def _check_range(value: tf.Tensor, key: str, field: Declaration) -> None:
    """A cast to a narrower type would wrap around, and one of shares to pixels would give black."""
    dtype = tf.as_dtype(field.dtype or ("uint8" if field.kind in ("image", "masks") else value.dtype))
    if value.dtype in (dtype, tf.string) or not dtype.is_integer or dtype == tf.int64:
        return
    problem = f"it holds the value {{}}, which {dtype.name} cannot hold. Declare a wider `dtype`, or a `raster`."
    feedline.check((value >= dtype.min) & (value <= dtype.max), key, problem, value)
    if field.kind == "image" and value.dtype.is_floating:
        in_levels = tf.reduce_any(value > 1) | tf.reduce_all(value == tf.round(value))
        feedline.check(in_levels, key, "its pixels are from 0 to 1. Store them from 0 to 255, or declare a `raster`.")


def _numbers(record: feedline.Record, key: str) -> tf.Tensor:
    """A list of floats or of integers, as floats. The ops that parse Examples must be told which it is."""

    def parts(messages: tf.Tensor, message: str, *names: str) -> list[tf.Tensor]:
        found = tf.io.decode_proto(messages, f"tensorflow.{message}", names, [tf.string] * len(names))[1]
        return [tf.reshape(each, [-1]) for each in found]

    entries = parts(parts(record.serialized, "Example", "features")[0], "Features", "feature")[0]
    keys, features = parts(entries, "Features.FeatureEntry", "key", "value")
    integers = tf.reduce_any((keys == key) & (tf.strings.substr(features, 0, 1) == _INT64_TAG))
    lists = [
        replace(record, serialized=tf.where(stored, record.serialized, "")).parse({key: dtype})[key]
        for dtype, stored in ((tf.int64, integers), (tf.float32, ~integers))
    ]
    return tf.concat([tf.cast(lists[0], tf.float32), lists[1]], 0)


def _shaped(stored: Any, key: str, field: Declaration, lengths: Mapping[str, Any]) -> tf.Tensor:
    size = math.prod(field.entry)
    if len(field.axes) == 2:
        counts = stored.row_lengths()
        feedline.check(counts % size == 0, key, f"a step has {{}} values, which is no multiple of {size}.", counts)
        steps = stored.to_tensor(None if field.stored == "bytes" else tf.cast(field.pad_value or 0, stored.dtype))
        shape = tf.shape(steps)
        return _or_default(tf.reshape(steps, [shape[0], shape[1] // size, *field.entry]), field, lengths)
    if field.sequence:
        counts, wanted = stored.row_lengths(), 1 if field.packed else size
        problem = f"a step has {{}} values, not {wanted}. Check `shape`, or name a second `axis`."
        feedline.check(counts == wanted, key, problem, counts)
    flat = stored.flat_values if field.sequence else stored
    flat = _unpacked(flat, field) if field.packed else flat
    if field.sized_by_view:
        return flat
    if field.axes:
        if size > 1:
            problem = f"it has {{}} values, which is no multiple of the shape {list(field.entry)}."
            feedline.check(tf.size(flat) % size == 0, key, problem, tf.size(flat))
        return _or_default(tf.reshape(flat, [-1, *field.entry]), field, lengths)
    if field.default is None:
        feedline.check(tf.size(flat) > 0, key, "it is missing or empty. `feedline inspect` shows what is there.")
    else:
        filler = tf.fill([size * tf.cast(tf.size(flat) == 0, tf.int32)], tf.constant(field.default, flat.dtype))
        flat = tf.concat([flat, filler], 0)
    problem = f"it has {{}} values, but the shape {list(field.entry)} takes {size}. Check `shape`, or name an `axis`."
    feedline.check((count := tf.size(flat)) == size, key, problem, count)
    return tf.reshape(flat, field.entry)


def _or_default(value: tf.Tensor, field: Declaration, lengths: Mapping[str, Any]) -> tf.Tensor:
    if field.default is None:
        return value
    shape = [*(lengths.get(axis, 0) for axis in field.axes), *field.entry]
    if field.kind == "frames":
        shape[0] = tf.cast(tf.math.ceil(tf.cast(shape[0], tf.float64) / field.hop), tf.int32)
    return tf.cond(tf.size(value) == 0, lambda: tf.fill(shape, tf.constant(field.default, value.dtype)), lambda: value)


def _unpacked(strings: tf.Tensor, field: Declaration) -> tf.Tensor:
    dtype = tf.as_dtype(field.dtype)
    if field.stored == "raw":
        return tf.io.decode_raw(tf.strings.reduce_join(strings), dtype)
    return tf.map_fn(
        lambda each: tf.reshape(tf.io.parse_tensor(each, dtype), [-1]),
        strings,
        fn_output_signature=tf.RaggedTensorSpec([None], dtype, ragged_rank=0),
    ).flat_values
