"""The record that a format is handed."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import tensorflow as tf

from feedline.base.rng import Rng
from feedline.base.tensors import check
from feedline.base.tracing import traced_once
from feedline.config.settings import Settings
from feedline.errors import RecordError
from feedline.example.image import Image
from feedline.render.decode.depth import check_range, in_eight_bits
from feedline.render.decode.exif import orientation, upright
from feedline.render.decode.header import encoded_size, is_plain
from feedline.render.decode.other_formats import decodable


@dataclass(frozen=True, eq=False)
class Record:
    """One stored record, as a format gets it."""

    serialized: tf.Tensor
    """A string scalar: its bytes, usually a `tf.train.Example`."""
    settings: Settings = field(default_factory=Settings)
    """The config's engine keys, such as `settings.pixels.exif`."""
    part: Any = 0
    """Which of its rows is wanted, from 0, if the format's `rows` gives several."""
    rng: Rng = field(default_factory=Rng)
    """For a format that draws. Ask `rng.enabled` first, since randomness is off in evaluation."""

    def parse(self, features: Mapping[str, Any]) -> dict[str, tf.Tensor]:
        """The record as a `tf.train.Example`. In place of a feature spec, a bare dtype reads a list of any length."""
        lists = {key: kind for key, kind in features.items() if isinstance(kind, tf.DType)}
        fixed = {key: spec for key, spec in features.items() if key not in lists}
        if not all(isinstance(spec, tf.io.FixedLenFeature) for spec in fixed.values()):
            return tf.io.parse_single_example(self.serialized, _specs(features))
        # The op itself: the library's wrapper adds several ops for each list.
        parsed = tf.raw_ops.ParseExampleV2(
            serialized=self.serialized,
            names=tf.constant([], tf.string),
            sparse_keys=tf.constant([], tf.string),
            dense_keys=tf.constant(list(fixed), tf.string),
            ragged_keys=tf.constant(list(lists), tf.string),
            dense_defaults=[_default(spec) for spec in fixed.values()],
            num_sparse=0,
            sparse_types=[],
            ragged_value_types=list(lists.values()),
            ragged_split_types=[tf.int32] * len(lists),
            dense_shapes=[spec.shape for spec in fixed.values()],
        )
        return dict(zip([*fixed, *lists], [*parsed.dense_values, *parsed.ragged_values], strict=True))

    def parse_sequence(self, context: Mapping[str, Any], lists: Mapping[str, Any]) -> tuple[dict[str, Any], ...]:
        """The record as a `tf.train.SequenceExample`. Among `lists`, a bare dtype reads a RaggedTensor."""
        return tuple(tf.io.parse_single_sequence_example(self.serialized, _specs(context), _specs(lists)))

    def image(
        self, encoded: tf.Tensor, key: str, *, filename: Any = None, stated_size: Any = None, **options: Any
    ) -> Image:
        """An Image from the file stored under `key`, under `limits.pixels` and the keys `pixels`. `options` go to it.

        Where the record holds no bytes, `filename` is read from `data.image_dir`. `stated_size` is the
        (height, width) that the record claims, with 0 for a side that it leaves out.
        """
        if filename is not None:
            encoded = self._stored_or_named(encoded, key, filename)
        if self.settings.pixels.other_formats:
            encoded = decodable(encoded, key, self.settings.limits.pixels, self.settings.pixels.exif == "apply")
        height, width = encoded_size(encoded, key)
        with tf.control_dependencies(self.check_size((height, width), key)):
            encoded, height, width = tf.identity_n([encoded, height, width])
        pixels, earlier = self.settings.pixels, self.settings.data.earlier_rules
        stated = tf.cast(tf.stack((0, 0) if stated_size is None else stated_size), tf.int32)
        tag = tf.cond(
            is_plain(encoded),
            lambda: tf.constant(1),
            lambda: _looked_into(encoded, stated, (height, width), key, pixels.exif, pixels.bits, earlier),
        )
        if pixels.bits and pixels.bits < 16:
            encoded = in_eight_bits(encoded, pixels.bits, key)
        image = Image(encoded, size=(height, width), **options)
        if pixels.exif == "apply":
            turn, size = upright(tag, image.size)
            image = replace(image, pending=turn, turned_size=size)
        if stated_size is not None and pixels.check_size:
            found = tf.stack(image.upright_size)
            problem = (
                "the record states the height and width {}, but the image has {}. Fix the record, "
                "or check `pixels.exif`; `pixels.check_size=false` trusts the image."
            )
            check(tf.reduce_all((stated == found) | (stated == 0)), key, problem, stated, found)
        return image

    def check_size(self, size: tuple[Any, Any], key: str) -> list[tf.Operation]:
        """As `feedline.check`, that a (height, width) is within `limits.pixels`."""
        (height, width), limit = size, self.settings.limits.pixels
        area = tf.cast(height, tf.int64) * tf.cast(width, tf.int64)
        problem = f"it is {{}} × {{}} pixels, which is empty or above `limits.pixels` ({limit})."
        return check((area > 0) & (area <= limit), key, problem, height, width)

    def _stored_or_named(self, encoded: tf.Tensor, key: str, filename: tf.Tensor) -> tf.Tensor:
        folder, stored = self.settings.data.image_dir, tf.strings.length(encoded) > 0  # comparing would copy it
        if folder is None:
            check(stored, key, "it holds no bytes. Set `data.image_dir` to read {!r} from there.", filename)
            return encoded
        path = tf.strings.join([os.path.join(os.path.expanduser(folder), ""), filename])
        try:
            return tf.cond(stored, lambda: encoded, lambda: tf.io.read_file(path))
        except tf.errors.OpError:  # only when run eagerly
            name = path.numpy().decode(errors="replace")
            raise RecordError(f"it holds no bytes, and {name} cannot be read. Check `data.image_dir`.", key) from None


@traced_once
def _looked_into(
    file: tf.Tensor, stated: tf.Tensor, size: Any, key: str, exif: str, bits: int | None, earlier_rules: bool
) -> tf.Tensor:
    """The orientation of a file that may have one, or may have 16 bits, after the checks of both."""
    if not (bits or earlier_rules):
        check_range(file, key)
    if exif == "ignore":
        return tf.constant(1)
    tag, (height, width) = orientation(file), size
    if earlier_rules:  # which passed over the tag outside JPEG
        as_stored = (exif == "error") | ((tag >= 5) & (height != width) & tf.reduce_all(stated == tf.stack(size)))
        tag = tf.where(as_stored & (tf.strings.substr(file, 0, 2) != b"\xff\xd8"), 1, tag)
    if exif == "error":
        problem = (
            "it has the EXIF orientation {}. Set `pixels.exif=apply` if it was labelled as viewers show it, "
            "or `pixels.exif=ignore` if as stored."
        )
        check(tag == 1, key, problem, tag)
    return tag


def _specs(features: Mapping[str, Any]) -> dict[str, Any]:
    return {key: tf.io.RaggedFeature(spec) if isinstance(spec, tf.DType) else spec for key, spec in features.items()}


def _default(spec: tf.io.FixedLenFeature) -> tf.Tensor:
    if spec.default_value is None:
        return tf.constant([], spec.dtype)
    return tf.constant(spec.default_value, spec.dtype, spec.shape)
