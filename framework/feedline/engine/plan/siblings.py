"""Siblings: the rows that a mix takes its partners from.

Each dataset's rows are cut, in the order of training, into families of `FAMILY` consecutive ones. A key that belongs to
one also holds `siblings` (int64 [FAMILY, 3]: each member's row, epoch and visit), its own `slot` among them, and a
number for the `family`. In a stream, `sibling_records` carries their records along.
"""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from feedline.engine.plan.rows import RowKey

FAMILY = 8
"""It decides what rows hold, so stored runs depend on it."""
_OWN = ("row", "epoch", "visit")


def with_siblings(members: RowKey, slot: tf.Tensor, family: tf.Tensor) -> RowKey:
    """The key at each `slot` [...], from those of its family's members [..., FAMILY]."""
    key = {
        name: tf.gather(each, slot, batch_dims=slot.shape.rank, axis=slot.shape.rank) for name, each in members.items()
    }
    key |= {"siblings": tf.stack([members[name] for name in _OWN], -1), "slot": slot, "family": family}
    return key | ({"sibling_records": members["serialized"]} if "serialized" in members else {})


def sibling(key: RowKey, slot: Any) -> RowKey:
    """The key of another member of a key's family."""
    own = dict(zip(_OWN, tf.unstack(tf.gather(key["siblings"], slot), 3), strict=True))
    own |= {"serialized": tf.gather(key["sibling_records"], slot)} if "sibling_records" in key else {}
    return {name: value for name, value in key.items() if name != "serialized"} | own | {"slot": slot}


def regrouped(key: RowKey, slots: tf.Tensor) -> RowKey:
    """The key with the members at `slots` [FAMILY] for its family."""
    return key | {name: tf.gather(key[name], slots) for name in ("siblings", "sibling_records") if name in key}


def in_place_of(failed: RowKey, other: RowKey) -> RowKey:
    """The key with some of its entries replaced, in its family too."""
    key = failed | other
    if "siblings" in key:
        own = key["siblings"][:, 0] == failed["row"]
        key["siblings"] = tf.where(own[:, None], tf.stack([key[name] for name in _OWN]), key["siblings"])
        key |= (
            {"sibling_records": tf.where(own, key["serialized"], key["sibling_records"])} if "serialized" in key else {}
        )
    return key


def families(keys: RowKey) -> tuple[RowKey, RowKey]:
    """For a batch: the keys of all members of its rows' families, and its own keys. Slots now count those members."""
    numbers, index = tf.unique(keys["family"], tf.int64)
    count = tf.size(numbers, tf.int64)
    first = tf.math.unsorted_segment_min(tf.range(tf.size(index, tf.int64)), index, count)
    siblings = tf.gather(keys["siblings"], first)
    members = dict(zip(_OWN, tf.unstack(tf.reshape(siblings, [-1, 3]), 3, 1), strict=True))
    members["slot"] = tf.range(count * FAMILY)
    shared = tf.gather(first, members["slot"] // FAMILY)
    members |= {name: tf.gather(keys[name], shared) for name in ("group", "siblings")}
    if "sibling_records" in keys:
        members["serialized"] = tf.reshape(tf.gather(keys["sibling_records"], first), [-1])
    return members, {name: keys[name] for name in (*_OWN, "group", "siblings")} | {
        "slot": index * FAMILY + keys["slot"]
    }
