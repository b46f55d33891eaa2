"""One row for each instance of a record."""

from __future__ import annotations

from dataclasses import dataclass, replace

import tensorflow as tf
from pydantic import NonNegativeInt

import feedline


@dataclass(frozen=True)
class PerInstance(feedline.Augmentation):
    """Make one row of each instance, whose fields then have no axis `instances`. A record without any gives no row.

    It comes before all random steps. Follow it with `crop_instance` or `frame_instance`.
    """

    min_keypoints: NonNegativeInt = 0
    """Instances with fewer labelled keypoints get no row."""
    keep_source: bool = False
    """For scoring, add `source_size` (height, width) and copies of the boxes and keypoints that later steps leave
    alone: `source_boxes` and `source_keypoints`."""
    others: bool = False
    """Keep the keypoints and plain fields of the record's other instances, as `other_<name>` on the axis `others`."""

    def rows(self, example: feedline.Example) -> tf.Tensor:
        return tf.size(self._chosen(example.settle()))

    def __call__(self, example: feedline.Example, rng: feedline.Rng) -> feedline.Example:
        example = example.settle()
        chosen = self._chosen(example)
        index = tf.gather(chosen, example.row.part)
        if self.min_keypoints:  # counted once for the record, in its first row
            left_out = example.length("instances") - tf.size(chosen)
            example = example.count("dropped_instances", tf.where(example.row.part == 0, left_out, 0))
        single = example.take("instances", index)
        single = single.set(**{name: replace(single.fields[name], bookkeeping=True) for name in _notes(example)})
        if self.keep_source:
            labels = {
                name: found
                for name, found in single.find(feedline.Planar).items()
                if found.has_outline or found.parts_axis
            }
            frozen = {f"source_{name}": replace(found, view=None) for name, found in labels.items()}
            single = single.set(**frozen, source_size=feedline.Field(tf.stack(single.extent), bookkeeping=True))
        return single.set(**_others(example, index)) if self.others else single

    def _chosen(self, example: feedline.Example) -> tf.Tensor:
        count = example.length("instances")
        if not self.min_keypoints:
            return tf.range(count)
        labelled = tf.reduce_sum(tf.sign(example.field("keypoints", feedline.Keypoints).value[..., 2]), 1)
        return tf.cast(tf.where(labelled >= self.min_keypoints)[:, 0], tf.int32)


def _notes(example: feedline.Example) -> list[str]:
    """The plain fields that a mix must leave alone: an instance's flags and ids, and all that goes with keypoints."""
    posed = bool(example.find(feedline.Keypoints))
    return [
        name
        for name, found in example.fields.items()
        if type(found) is feedline.Field and "instances" in found.axes
        if posed or (found.value.shape.rank == 1 and not found.value.dtype.is_floating)
    ]


def _others(example: feedline.Example, index: tf.Tensor) -> dict[str, feedline.Field]:
    rest = tf.where(tf.range(example.length("instances")) != index)[:, 0]
    return {
        f"other_{name}": replace(found.take("instances", rest), axes=("others", *found.axes[1:]), bookkeeping=True)
        for name, found in example.fields.items()
        if found.axes[:1] == ("instances",)
        if name in example.find(feedline.Keypoints) or name not in example.find(feedline.Planar)
    }
