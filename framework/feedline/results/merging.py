"""One prediction for a picture that evaluation has made several rows of, such as tiles or flips. It is all ops."""

from __future__ import annotations

from typing import Any, cast

import numpy as np
import tensorflow as tf

from feedline.base.tensors import CPU, specs_of
from feedline.engine.plan.plan import DatasetPlan
from feedline.engine.plan.rows import RowKey
from feedline.engine.plan.runner import Program
from feedline.engine.plan.survey import decides_rows
from feedline.engine.run import passes
from feedline.errors import ConfigError
from feedline.example.planar import Planar
from feedline.example.raster import Raster
from feedline.geometry.convex import shared_area, sides_around, sides_of_boxes
from feedline.plugin.kinds import Tensors
from feedline.results.decoding import Decoder

_SAME_OBJECT = 0.5  # the least IoU
_NEAR_EDGE = 0.02  # as a share of a tile's side
_REMEDY = "cannot be merged over the rows of one picture. Give the step that makes those `only: train`."


def merged_steps(dataset: DatasetPlan) -> list[str]:
    """The config keys of the steps whose rows all stand for the example that they were given.

    A step that makes a row of each instance is not among them.
    """
    keys = [f"augment.{key}" for key, step in dataset.steps.items() if decides_rows(step, dataset.settings)]
    has_instances: dict[str, bool] = {}

    def work(program: Program, key: RowKey) -> None:
        program.example(key, watch=lambda stage, each, _: has_instances.update({stage: "instances" in each.axes}))

    if keys:
        passes.trace(dataset, work)
    before = dict(zip(list(has_instances)[1:], has_instances.values(), strict=False))
    return [key for key in keys if has_instances[key] or not before[key]]


def merged(decoder: Decoder, rows: Tensors, transforms: tf.Tensor, size: tf.Tensor) -> Tensors:
    """As one row of `Decoder.rows`, from what `Decoder.scored` gives for all rows of a source of that `size`.

    Instances are joined, less those that another row shows better. All else is averaged.
    """
    with tf.device(CPU):
        listed = decoder.listed(rows)
        joined = _instances(decoder, rows, listed, transforms, size) if listed else {}
        rest = {
            name: value for name, value in rows.items() if name not in (*listed, "num_instances") and value.shape.rank
        }
        means = {
            name: _mean_map(name, found, rest.pop(name), transforms, size)
            for name, found in decoder.fields.items()
            if name in rest and isinstance(found, Raster)
        }
        moved = _each_to_source(decoder, rest, transforms, size) if decoder.moving(rest) else rest
        for name, value in moved.items():
            if name in decoder.fields and decoder.fields[name].axes and not isinstance(decoder.fields[name], Planar):
                raise ConfigError(f"predicts {name!r}, which {_REMEDY}", "model")
            means[name] = tf.reduce_mean(value, 0) if value.dtype.is_floating else _commonest(value)
        chosen = decoder.chosen({name: value[None] for name, value in means.items()})
        return {name: value[0] for name, value in chosen.items()} | joined


def _each_to_source(decoder: Decoder, rows: Tensors, transforms: tf.Tensor, size: tf.Tensor) -> Tensors:
    moving = {name: rows[name] for name in decoder.moving(rows)}
    return rows | each(lambda row, transform: decoder.to_source(row, transform, size), moving, transforms)


def each(function: Any, *batches: Any) -> Tensors:
    """Apply a function to each row of the batches, and stack the results."""
    rows = tf.nest.map_structure(lambda batch: tf.TensorSpec(batch.shape[1:], batch.dtype), batches)
    traced = tf.function(function, autograph=False).get_concrete_function(*rows)
    return tf.map_fn(lambda row: traced(*row), batches, fn_output_signature=specs_of(traced.structured_outputs))


def _instances(decoder: Decoder, rows: Tensors, listed: list[str], transforms: tf.Tensor, size: tf.Tensor) -> Tensors:
    outlined = [name for name in listed if getattr(decoder.fields.get(name), "has_outline", False)]
    if not outlined:
        raise ConfigError(f"predicts {', '.join(listed)} without boxes, and these {_REMEDY}", "model")
    own = decoder.chosen({name: rows[name] for name in listed})
    shape = tf.shape(own[outlined[0]])[:2]
    real = (
        tf.sequence_mask(tf.cast(rows["num_instances"], tf.int32), shape[1])
        if "num_instances" in rows
        else tf.ones(shape, tf.bool)
    )
    places = tf.where(real)
    moved = _each_to_source(decoder, own, transforms, size)
    flat = {name: tf.gather_nd(moved[name], places) for name in decoder.listed(moved)}
    outlines = [cast(Planar, decoder.fields[name]).with_value(flat[name]) for name in outlined]
    # An object with several outlines, such as a turned box and the upright one around it, lies inside all.
    boxes, sides = outlines[0].bounds(), tf.concat([sides_around(each.corners()) for each in outlines], 1)
    ids = [flat[name] for name in listed if hasattr(decoder.fields.get(name), "names") and flat[name].shape.rank == 1]
    scores = flat["scores"] if "scores" in flat and flat["scores"].shape.rank == 1 else tf.ones_like(boxes[:, 0])
    windows = tf.gather(_windows(transforms, decoder.canvas, size), places[:, 0])
    kept, best = _suppressed(boxes, sides, scores, ids[0] if ids else places[:, 0] * 0, places[:, 0], windows, size)
    flat |= {"scores": best} if scores is flat.get("scores") else {}
    return {name: tf.gather(value, kept) for name, value in flat.items()} | {"num_instances": tf.size(kept)}


def _suppressed(
    boxes: tf.Tensor,
    sides: tf.Tensor,
    scores: tf.Tensor,
    classes: tf.Tensor,
    rows: tf.Tensor,
    windows: tf.Tensor,
    size: tf.Tensor,
) -> tuple[tf.Tensor, tf.Tensor]:
    """The numbers of the boxes that stay, the best first, and each box's highest score among those that it stands for.

    A box that its tile has cut gives way to one that is whole, and is compared with the part of that inside its tile.
    The boxes of one row have been through the model's own suppression, and leave each other alone.
    """
    whole_picture = tf.pad(tf.cast(size[::-1], tf.float32), [[2, 0]])
    slack = _NEAR_EDGE * tf.tile(windows[:, 2:] - windows[:, :2], [1, 2])
    cut = tf.reduce_any(((boxes - windows) * [1, 1, -1, -1] <= slack) & (tf.abs(windows - whole_picture) > 0.5), 1)
    order = tf.argsort(-_area(boxes), stable=True)
    for key in tf.where(cut, 0.0, -scores), tf.cast(cut, tf.float32):
        order = tf.gather(order, tf.argsort(tf.gather(key, order), stable=True))
    limits = sides_of_boxes(tf.where(cut[:, None], windows, whole_picture))

    def suppress(waiting: tf.Tensor, kept: tf.Tensor, best: tf.Tensor) -> tuple[tf.Tensor, ...]:
        first, rest = waiting[0], waiting[1:]
        near = (_area(_inside(tf.gather(boxes, rest), boxes[first])) > 0) & (tf.gather(rows, rest) != rows[first])
        near &= tf.gather(classes, rest) == classes[first]
        others = tf.boolean_mask(rest, near)
        pair = tf.fill(tf.shape(others), first), others
        own, theirs, own_limits, their_limits = (tf.gather(of, each) for of in (sides, limits) for each in pair)
        shared = shared_area(own, theirs, own_limits, their_limits)
        areas = (shared_area(each, own_limits, their_limits) for each in (own, theirs))
        alike = shared > _SAME_OBJECT * (sum(areas) - shared) + 1e-3
        highest = tf.reduce_max(tf.where(alike, tf.gather(scores, others), -np.inf))
        best = tf.tensor_scatter_nd_max(best, [[first]], [highest])
        same = tf.tensor_scatter_nd_update(near, tf.where(near), alike)
        return tf.boolean_mask(rest, ~same), tf.concat([kept, [first]], 0), best

    vector = tf.TensorShape([None])
    _, kept, best = tf.while_loop(
        lambda waiting, *_: tf.size(waiting) > 0, suppress, (order, order[:0], scores), (vector,) * 3
    )
    return tf.gather(kept, tf.argsort(-tf.gather(best, kept), stable=True)), best


def _inside(boxes: tf.Tensor, limits: tf.Tensor) -> tf.Tensor:
    return tf.concat([tf.maximum(boxes[..., :2], limits[..., :2]), tf.minimum(boxes[..., 2:], limits[..., 2:])], -1)


def _area(boxes: tf.Tensor) -> tf.Tensor:
    return tf.reduce_prod(tf.maximum(boxes[..., 2:] - boxes[..., :2], 0.0), -1)


def _windows(transforms: tf.Tensor, canvas: tuple[int, int], size: tf.Tensor) -> tf.Tensor:
    """[rows, 4]: the box around what each row shows of the source."""
    corners = np.array([[0, canvas[1]] * 2, [0, 0, canvas[0], canvas[0]], [1] * 4], np.float32)
    points = tf.linalg.inv(transforms) @ corners
    points = tf.clip_by_value(points[:, :2] / points[:, 2:], 0.0, tf.cast(size[::-1, None], tf.float32))
    return tf.concat([tf.reduce_min(points, 2), tf.reduce_max(points, 2)], 1)


def _mean_map(name: str, found: Raster, maps: tf.Tensor, transforms: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """Each pixel of the source gets the mean of the rows that show it. Ids get the commonest."""
    if found.axes or type(found).turned is not Raster.turned or not maps.shape[1:3].is_fully_defined():
        raise ConfigError(f"predicts {name!r}, which {_REMEDY}", "model")
    if not maps.dtype.is_floating:
        ids, places = tf.unique(tf.reshape(tf.cast(maps, tf.int32), [-1]))
        votes = _mean_map(
            name,
            found,
            tf.one_hot(tf.ensure_shape(tf.reshape(places, tf.shape(maps)), maps.shape), tf.size(ids)),
            transforms,
            size,
        )
        return tf.cast(tf.gather(ids, tf.argmax(votes, -1)), maps.dtype)
    planes = maps if maps.shape.rank == 4 else maps[..., None]
    windows = _windows(transforms, (maps.shape[1], maps.shape[2]), size)
    starts, ends = tf.round(windows[:, :2]), tf.round(windows[:, 2:])
    patch = tf.cast(tf.reduce_max(ends - starts, 0), tf.int32)
    # The op puts the centre of a pixel at its whole number.
    from_patch = tf.eye(3) + tf.pad(starts[..., None] + 0.5, [[0, 0], [0, 1], [2, 0]])
    to_map = tf.constant([[1, 0, -0.5], [0, 1, -0.5], [0, 0, 1]]) @ transforms @ from_patch
    patches = tf.raw_ops.ImageProjectiveTransformV3(
        images=planes,
        transforms=tf.reshape(to_map / to_map[:, 2:, 2:], [-1, 9])[:, :8],
        output_shape=patch[::-1],
        fill_value=0.0,
        interpolation="BILINEAR",
        fill_mode="NEAREST",
    )
    starts, ends = (tf.cast(each, tf.int32)[:, :, None, None] for each in (starts, ends))
    x, y = starts[:, 0] + tf.range(patch[0]), starts[:, 1] + tf.range(patch[1])[:, None]
    pixels = tf.where((x < ends[:, 0]) & (y < ends[:, 1]), y * size[1] + x, -1)
    means = tf.reshape(tf.math.unsorted_segment_mean(patches, pixels, size[0] * size[1]), [size[0], size[1], -1])
    means = tf.ensure_shape(means, [None, None, planes.shape[-1]])
    return means if maps.shape.rank == 4 else means[..., 0]


def _commonest(values: tf.Tensor) -> tf.Tensor:
    """The value that most rows give."""
    flat = tf.reshape(values, [tf.shape(values)[0], -1])
    return values[tf.argmax(tf.math.count_nonzero(tf.reduce_all(flat[:, None] == flat, -1), 1), output_type=tf.int32)]
