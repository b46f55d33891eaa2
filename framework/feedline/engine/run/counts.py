"""The counts in a batch: how they get there, the ceiling on bad records, and their sum."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from feedline.data.ops import places
from feedline.engine.plan.plan import Plan
from feedline.engine.run.changes import require_unchanged
from feedline.engine.run.faults import fail_with
from feedline.plugin.kinds import Tensors

COUNT = "count_"


def with_counts(batches: tf.data.Dataset, plan: Plan, names: Sequence[str]) -> tf.data.Dataset:
    """(features, labels), with the counts among the features.

    It raises faults, and warns once of clipping to a stated size and of each bad record.
    """
    skips = plan.settings.on_bad_record == "skip"
    policies = (group.dataset.padding for group in plan.groups if group.dataset.padding)
    outgrown = {f"clipped_{axis}": _outgrown(axis, key) for each in policies for axis, key in each.must_fit().items()}
    outgrown = {name: text for name, text in outgrown.items() if name in names}
    clipped = [name for name in names if name.startswith("clipped_") and name not in outgrown]

    def step(state: tuple[tf.Tensor, tf.Tensor], batch: dict[str, Any]) -> Any:
        bad, warned = state
        counts = dict(zip(names, tf.unstack(batch["counts"], len(names), axis=1), strict=True)) if names else {}
        # Faults are raised here, since `map` would put a long text of its own before their messages.
        too_long = [tf.where(counts[name] > 0, text, "") for name, text in outgrown.items()]
        with tf.control_dependencies(require_unchanged(plan, batch["features"]["record"])):
            faults = tf.concat([batch["fault"], *too_long], 0)
        fail_with(tf.gather(faults, tf.argmax(faults != "")), plan.allows_python)
        counts["skipped"] = tf.cast(batch["bad"] >= 0, tf.int32)
        if skips:
            bad = _add_bad(plan, bad, batch["bad"])
        if clipped:
            now = tf.reduce_any(tf.stack([counts[name] for name in clipped]) > 0, 1)
            for number, name in enumerate(clipped):
                tf.cond(now[number] & ~warned[number], functools.partial(_warn, _clipping(name)), lambda: False)
            warned |= now
        features = {**batch["features"], **{COUNT + name: count for name, count in counts.items()}}
        return (bad, warned), (features, batch["labels"])

    return batches.scan((tf.zeros([0], tf.int64), tf.zeros([len(clipped)], tf.bool)), step)


def _outgrown(axis: str, option: str) -> str:
    return (
        f"ConfigError: padding.{option}: must be set, since a row is longer on the axis '{axis}' than the size that "
        "was chosen for it, as when a step lengthens it. A size that you state clips what is longer, and counts that."
    )


def _clipping(count: str) -> str:
    axis = count.removeprefix("clipped_")
    return (
        f"a row is longer on the axis '{axis}' than its stated size, and was clipped. Raise that size under "
        f"`padding`, or in the target that has it. `{COUNT}{count}` counts it; this warning comes once."
    )


def _warn(message: Any) -> bool:
    tf.raw_ops.PrintV2(input=tf.strings.join(["feedline: ", message]))
    return True


def _add_bad(plan: Plan, known: tf.Tensor, found: tf.Tensor) -> tf.Tensor:
    """The bad records so far, each once. New ones are warned of, and too many end the run."""
    bad, limit = tf.unique(tf.concat([known, found[found >= 0]], 0)).y, plan.settings.limits.bad_records

    def report() -> bool:
        named = []
        for dataset in plan.datasets:
            new = bad[tf.size(known) :] - dataset.first_record
            named.append(places(dataset.index, new[(new >= 0) & (new < len(dataset.index))]))
        latest = tf.strings.reduce_join(tf.concat(named, 0), separator="; ")
        _warn("skipping " + latest + ". `feedline check` says why.")
        all_bad = tf.size(bad) == sum(dataset.rows.record_count for dataset in plan.datasets)
        reason = tf.where(all_bad, "every record is bad", f"more than {limit} records are bad")
        message = reason + ", the latest " + latest + ". See `feedline check` and `limits.bad_records`."
        fail_with(tf.where((tf.size(bad) > limit) | all_bad, "DataError: " + message, ""), plan.allows_python)
        return True

    tf.cond(tf.size(bad) > tf.size(known), report, lambda: False)
    return bad


class Counts(Counter[str]):
    """Sums of the `count_*` features of batches, by name and without that prefix. `rows` counts the real rows."""

    def add(self, features: Mapping[str, Any]) -> None:
        """Add the counts in one batch's features."""
        self["rows"] += int(np.sum(_on_host(features["record"]) >= 0))
        for key, count in features.items():
            if key.startswith(COUNT):
                self[key.removeprefix(COUNT)] += int(np.sum(_on_host(count)))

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


def _on_host(array: Any) -> np.ndarray:
    return np.asarray(array.cpu() if hasattr(array, "detach") else array)  # PyTorch copies only when asked


def is_bookkeeping(key: str) -> bool:
    """Whether the engine, and no plugin, put this key among the features."""
    return key in ("record", "transform", "picture_size") or key.startswith((COUNT, "transform_"))


def bookkeeping(features: Tensors) -> Tensors:
    return {key: value for key, value in features.items() if key == "record" or key.startswith(COUNT)}
