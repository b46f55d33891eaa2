"""The counts in a batch: how they get there, the ceiling on bad records, and their sum."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from feedline.engine.guard import fail_with
from feedline.engine.order import Order
from feedline.plugin.kinds import Tensors

COUNT = "count_"


def tallied(batches: tf.data.Dataset, order: Order, names: Sequence[str]) -> tf.data.Dataset:
    """(features, labels), with the counts among the features. Warns once of clipping and of each bad record."""
    skips = order.settings.on_bad_record == "skip"
    ceiling = _Ceiling(order) if skips else None
    clipped = [name for name in names if name.startswith("clipped_")]

    def step(state: tuple[tf.Tensor, tf.Tensor], batch: dict[str, Any]) -> Any:
        bad, warned = state
        counts = dict(zip(names, tf.unstack(batch["counts"], len(names), axis=1), strict=True)) if names else {}
        counts["skipped"] = tf.cast(batch["bad"] >= 0, tf.int32)
        if ceiling:
            bad = ceiling.add(bad, batch["bad"])
        if clipped:
            now = tf.reduce_any(tf.stack([counts[name] for name in clipped]) > 0, 1)
            for number, name in enumerate(clipped):
                _warn_if(now[number] & ~warned[number], _clipping(name))
            warned |= now
        features = {**batch["features"], **{COUNT + name: count for name, count in counts.items()}}
        return (bad, warned), (features, batch["labels"])

    return batches.scan((tf.zeros([0], tf.int64), tf.zeros([len(clipped)], tf.bool)), step)


def _clipping(count: str) -> str:
    axis = count.removeprefix("clipped_")
    return (
        f"a row is longer on the axis '{axis}' than its padded size, and was clipped. Raise that size under "
        f"`padding`. `{COUNT}{count}` counts it; this warning comes once."
    )


def _warn_if(condition: tf.Tensor, message: Any) -> None:
    def warn() -> bool:
        tf.raw_ops.PrintV2(input=tf.strings.join(["feedline: ", message]))
        return True

    tf.cond(condition, warn, lambda: False)


class _Ceiling:
    def __init__(self, order: Order) -> None:
        recipes = {lane.recipe.first_record: lane.recipe for lane in order.lanes}
        self._paths = [path for recipe in recipes.values() for path in recipe.rows.index.files]
        self._starts = np.concatenate([recipe.rows.index.starts[:-1] + first for first, recipe in recipes.items()])
        self._records = sum(len(np.unique(recipe.rows.records)) for recipe in recipes.values())
        self._limit = order.settings.limits.bad_records

    def add(self, known: tf.Tensor, found: tf.Tensor) -> tf.Tensor:
        """The bad records so far, each once."""
        bad = tf.unique(tf.concat([known, found[found >= 0]], 0)).y
        new = bad[tf.size(known) :]
        files = tf.searchsorted(self._starts, new, "right") - 1
        numbers = tf.as_string(new - tf.gather(self._starts, files))
        places = tf.strings.reduce_join(tf.gather(self._paths, files) + ", record " + numbers, separator="; ")
        _warn_if(tf.size(new) > 0, "skipping " + places + ". `feedline check` says why.")
        reason = tf.where(
            tf.size(bad) == self._records, "every record is bad", f"more than {self._limit} records are bad"
        )
        message = reason + ", the latest " + places + ". See `feedline check` and `limits.bad_records`."
        fail_with(tf.where((tf.size(bad) > self._limit) | (tf.size(bad) == self._records), message, ""))
        return bad


class Counts(Counter[str]):
    """Sums of the counts that batches carry. `rows` is the number of real rows."""

    def add(self, features: Mapping[str, Any]) -> None:
        self["rows"] += int(np.sum(np.asarray(features["record"]) >= 0))
        for key, count in features.items():
            if key.startswith(COUNT):
                self[key.removeprefix(COUNT)] += int(np.sum(count))

    def __str__(self) -> str:
        parts = [f"{self['rows']} rows", f"{self['skipped']} skipped"]
        for name, count in sorted(self.items()):
            verb, _, axis = name.partition("_")
            if verb == "padded":
                share = count / max(count + self[f"kept_{axis}"], 1)
                parts.append(f"{axis}: {self[f'clipped_{axis}']} clipped, {share:.0%} padding")
            elif count and verb not in ("rows", "skipped", "kept", "clipped"):
                parts.append(f"{count} {name.replace('_', ' ')}")
        return "; ".join(parts)


def is_bookkeeping(key: str) -> bool:
    """Whether the engine, and no plugin, put this key among the features."""
    return key in ("record", "transform") or key.startswith((COUNT, "transform_"))


def bookkeeping(features: Tensors) -> Tensors:
    return {key: value for key, value in features.items() if key == "record" or key.startswith(COUNT)}
