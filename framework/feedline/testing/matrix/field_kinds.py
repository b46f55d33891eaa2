"""Whether a step takes along each kind of field that lies on a picture.

A rectangle stands for an object. Each kind makes a field of it with its own `sample`, and a mask tells where it went.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
import tensorflow as tf

from feedline.base.rng import Rng
from feedline.example.example import Example
from feedline.example.field import Field
from feedline.example.image import Image, Masks
from feedline.example.planar import Planar
from feedline.example.raster import Raster
from feedline.plugin.kinds import Augmentation
from feedline.plugin.record import Record
from feedline.plugin.registry import registry
from feedline.testing import marker
from feedline.testing.following import require, require_kinds_follow, require_none_left_behind

_SIZE = 64, 96
_LEFT, _TOP, _RIGHT, _BOTTOM = 28, 16, 58, 42
_PICTURE, _EMPTY = "kit_picture", "_empty"
_FRAMES = "kit_frames"
_DRAWS = 2
_ROUNDING = 2  # grey levels


def on_pictures() -> list[str]:
    """The registered kinds that can be tried."""
    kinds = registry().fields.items()
    return sorted(name for name, cls in kinds if issubclass(cls, Planar) and _sample(cls, True) is not None)


class KindTrial:
    """One step, and a small copy of an example that it takes."""

    def __init__(self, step: Augmentation, example: Example) -> None:
        self._step = replace(step, p=1, epochs=None, only=None)
        if not example.views:
            example = example.set(kit_canvas=Image(np.zeros((*_SIZE, 3), np.uint8)))
        example = example.settle()
        if "instances" in example.axes:
            example = example.take("instances", tf.range(min(int(example.length("instances")), 1)))
        (height, width), boxes = map(float, example.size), marker.instance_boxes(example)
        example = example.warp([[_SIZE[1] / width, 0, 0], [0, _SIZE[0] / height, 0]], _SIZE).settle().render()
        if boxes:
            example = example.set(**{boxes: example[boxes] * 0 + [_LEFT, _TOP, _RIGHT, _BOTTOM]})
        self._example = replace(example, row=replace(example.row, image_size=_SIZE, part=0))
        self._draws_partner = False

    def build(self, kinds: Sequence[str]) -> None:
        """Trace the step as a pipeline would, which raises its refusals."""
        given = self._given(kinds, True)

        def row(draw: tf.Tensor) -> None:
            self._step.apply(given, Rng(row=draw) if given.row.training else Rng(row=None)).settle().render()

        tf.function(row, autograph=False).get_concrete_function(tf.TensorSpec([2], tf.int64))

    def problems(self, kinds: Sequence[str]) -> dict[str, str]:
        """For each kind that does not follow, why. A step that mixes rows also gets the object in its partners."""
        found: dict[str, str] = {}
        for draw in range(_DRAWS):
            given = self._given(kinds, own := not (draw and self._draws_partner))
            made = self._step.apply(given, Rng(row=(draw, 0) if given.row.training else None)).settle().render()
            for kind in kinds:
                try:
                    _judge(f"kit_{kind}", given, made, own)
                except AssertionError as error:
                    found.setdefault(kind, str(error))
        return found

    def _given(self, kinds: Sequence[str], own: bool) -> Example:
        other = self._marked(kinds, not own)

        def partner(rng: Rng, gate: object, sibling: bool) -> Example:
            self._draws_partner = True
            return other

        return replace(self._marked(kinds, own), row=replace(self._example.row, partner=partner))

    def _marked(self, kinds: Sequence[str], present: bool) -> Example:
        example, view = self._example, self._example.view
        fields: dict[str, Field] = {marker.MASK: Masks(_mask(present), (), view=view)}
        fields[_PICTURE] = Image(_sample(Image, present), view=view)
        for kind in kinds:
            name, cls = f"kit_{kind}", registry().fields[kind]
            if cls is Image:  # as a clip, since every experiment has a single picture
                fields[name] = Image(tf.stack([fields[_PICTURE].value] * 2), (_FRAMES,), view=view)
            elif cls.stored.get("axis") == "instances":
                entries = tf.range(example.length("instances")) if "instances" in example.axes else 0
                fields[name] = self._field(cls, name, True).take("instances", entries)
            else:
                fields[name], fields[name + _EMPTY] = (self._field(cls, name, shown) for shown in (present, False))
        example = example.set(**fields)
        return example if present or "instances" not in example.axes else example.take("instances", tf.range(0))

    def _field(self, cls: type[Field], name: str, present: bool) -> Field:
        value, axis = tf.constant(_sample(cls, present)), cls.stored.get("axis")
        value = tf.cast(value, tf.float32) if value.dtype == tf.float64 else value
        options = {"view": self._example.view, **cls.example_options}
        return cls.read(value, (axis,) if axis else (), Record(tf.constant(b"")), name, _SIZE, **options)


def _judge(name: str, given: Example, made: Example, own: bool) -> None:
    require(name in made and marker.MASK in made, "it drops a field that it does not know. Use `example.set`.")
    found, mask = made.field(name, Planar), made[marker.MASK].numpy() > 0
    for axis in found.axes:
        require(found.fits(axis, made.length(axis)), f"it leaves the field with another number of {axis} than others.")
    if found.view != made.view:
        return
    if _FRAMES in found.axes:
        same = np.abs(found.value.numpy().astype(int) - made[_PICTURE].numpy()).max() <= _ROUNDING
        require(same, "the frames of a clip come out otherwise than a single picture does.")
    elif found.waits:
        _require_on_mask(name, made, mask, own)
    else:
        require_none_left_behind(given.without(*given.fields.keys() - {name, _PICTURE}), made)
        require_kinds_follow([made.without(*made.fields.keys() - {name})])
        if found.has_outline and found.value.numpy().size and own and mask.any():
            share = marker.share_in_boxes(mask, found.bounds().numpy().reshape(-1, 4))
            require(share > 0.6, f"only {share:.0%} of an object's pixels lie in its outline.")


def _require_on_mask(name: str, made: Example, mask: np.ndarray, own: bool) -> None:
    found = made.field(name, Raster)
    require(tuple(found.size) == mask.shape, f"the canvas is {mask.shape}, but the raster is {tuple(found.size)}.")
    if name + _EMPTY in made:
        shown = _differ(found.value, made[name + _EMPTY])
        require(_area(mask & ~shown) <= mask.sum() / 10, "the raster does not show an object where the picture does.")
    else:
        shown = found.value.numpy().reshape(-1, *mask.shape).any(0)
    if own or mask.any():  # a blend leaves the partner out of the mask
        require(_area(shown & ~mask) <= mask.sum() / 10, "the raster shows an object where the picture has none.")


def _differ(first: tf.Tensor, second: tf.Tensor) -> np.ndarray:
    """bool [H, W]: where the difference is above half of the largest. NaN is equal only to itself."""
    ours, theirs = (np.asarray(each, np.float32) for each in (first, second))
    gap = np.atleast_3d(np.abs(ours - theirs))
    one_unknown = np.atleast_3d(np.isnan(ours) != np.isnan(theirs)).any(-1)
    gap = np.nan_to_num(gap).max(-1)
    return (gap > gap.max(initial=0) / 2) | one_unknown


def _area(pixels: np.ndarray) -> int:
    """Without the thin lines that resampling leaves along an edge."""
    return int(cv2.erode(pixels.astype(np.uint8), np.ones((2, 2), np.uint8), borderValue=(0,)).sum())


def _mask(present: bool) -> np.ndarray:
    mask = np.zeros(_SIZE, np.uint8)
    mask[_TOP:_BOTTOM, _LEFT:_RIGHT] = present
    return mask


def _sample(cls: type[Field], present: bool) -> np.ndarray | None:
    return cls.sample(_mask(present)[None], np.ones(1, int), **cls.example_options)
