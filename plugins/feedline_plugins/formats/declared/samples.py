"""Demo records for any declaration: a scene of shapes where the kinds allow it, and random values elsewhere."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
import tensorflow as tf

from feedline_plugins.demo.shapes import CLASS_NAMES, Scene, encode, shapes
from feedline_plugins.demo.tones import tone
from feedline_plugins.formats.class_ids import ClassIds
from feedline_plugins.formats.declared.declaration import Declaration
from feedline_plugins.formats.declared.kinds import class_of


def sample(
    fields: Mapping[str, Declaration], classes: Mapping[str, ClassIds], random: np.random.Generator, scene: Scene | None
) -> tuple[dict[str, Any], dict[str, list[Any]]]:
    """One record's context and feature lists. A single class id tells which shape is shown, or which tone sounds."""
    located = any(field.on_canvas and field.kind != "image" for field in fields.values())
    scene = scene or _scene(random, located)
    sides = [field.fixed[:2] for field in fields.values() if field.is_raster and field.fixed]
    scene = _resized(scene, *sides[0]) if sides else scene
    lengths = {axis: int(random.integers(2, 9)) for field in fields.values() for axis in field.axes}
    lengths["instances"] = len(scene.boxes)
    for field in fields.values():
        if field.kind == "waveform":
            lengths[(*field.axes, "time")[0]] = field.fixed[0] if field.fixed else int(random.integers(4000, 8000))
    context: dict[str, Any] = {}
    lists: dict[str, list[Any]] = {}
    for name, field in fields.items():
        counts = [lengths[axis] for axis in field.axes]
        if field.hop and counts:
            counts[0] = math.ceil(counts[0] / field.hop)
        value = _value(field, (*counts, *field.fixed), scene, classes[name], random)
        columns = np.moveaxis(value, -1, 0) if isinstance(field.key, list) else [value]
        for key, column in zip(field.keys(name), columns, strict=True):
            if field.sequence:
                lists[key] = [_stored(step, field) for step in column]
            else:
                context[key] = _stored(column, field)
    return context, lists


def _scene(random: np.random.Generator, located: bool) -> Scene:
    """Without labels that say where a shape is, the picture is a close-up of a single one."""
    while not len((scene := shapes(random, 4 if located else 1)).boxes):
        pass
    if located:
        return scene
    left, top, right, bottom = np.maximum(scene.boxes[0] + [-20, -20, 20, 20], 0).astype(int)
    return replace(scene, pixels=scene.pixels[top:bottom, left:right])


def _resized(scene: Scene, height: int, width: int) -> Scene:
    scale = np.array([width, height] * 2) / (scene.pixels.shape[1::-1] * 2)
    masks = np.stack([cv2.resize(mask, (width, height), interpolation=cv2.INTER_NEAREST) for mask in scene.masks])
    return Scene(cv2.resize(scene.pixels, (width, height)), scene.boxes * scale, scene.classes, masks)


def _value(
    field: Declaration, shape: tuple[int, ...], scene: Scene, ids: ClassIds, random: np.random.Generator
) -> np.ndarray:
    text = field.stored == "bytes"
    unit = scene.pixels.shape[1::-1] if field.units == "normalized" else (1, 1)
    low, high = scene.boxes[:, :2] / unit, scene.boxes[:, 2:] / unit
    value: Any
    match field.kind:
        case "image":
            value = [encode(scene.pixels)] if text else scene.pixels[..., np.arange(shape[-1]) % 3]
        case "masks":
            value = [encode(mask, ".png") for mask in scene.masks] if text else scene.masks
        case "boxes":
            orders = {"xyxy": (low, high), "yxyx": (low[:, ::-1], high[:, ::-1]), "xywh": (low, high - low)}
            value = np.hstack(orders[field.order])
        case "keypoints":
            along = np.linspace(0.1, 0.9, shape[-2])[:, None]
            points = low[:, None] + along * (high - low)[:, None]
            value = np.pad(points, [(0, 0), (0, 0), (0, shape[-1] - 2)], constant_values=2)
        case "classes":
            value = ids.first + (scene.classes - 1) % (ids.count or len(CLASS_NAMES))
        case "waveform":
            value = tone(random, scene.classes[0] - 1, shape[0])
            value = value * np.iinfo(field.dtype).max if field.dtype in ("int8", "int16", "int32") else value
        case _ if (made := _of_registered(field, scene, ids)) is not None:
            if field.sized_by_view:
                return made
            value = [encode(made, ".png")] if text else made
        case _ if text:
            value = [CLASS_NAMES[number] for number in scene.classes]
        case _:
            value = random.uniform(0, 1 if "float" in (field.dtype or field.stored) else 100, shape)
    return np.resize(np.array(value, object if text else None), shape)


def _of_registered(field: Declaration, scene: Scene, ids: ClassIds) -> np.ndarray | None:
    return class_of(field.kind).sample(scene.masks, scene.classes, **field.kind_options(ids))


def _stored(value: Any, field: Declaration) -> Any:
    if field.stored == "bytes":
        return np.array(value, object).ravel().tolist()
    if field.stored == "serialized":
        return tf.make_tensor_proto(np.array(value, field.dtype)).SerializeToString()
    if field.stored == "raw":
        return np.array(value, field.dtype).tobytes()
    return np.array(value, np.int64 if field.stored == "int64" else np.float32)
