"""Label maps: the text protobuf files that name the classes."""

from __future__ import annotations

import functools
import logging
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_encoding, text_format

import feedline
from feedline_plugins.look_up import places_in

log = logging.getLogger("feedline")
_SCHEMA = """
name: "feedline_label_map.proto"
message_type { name: "Keypoint"
  field { name: "id" number: 1 type: TYPE_INT32 label: LABEL_OPTIONAL }
  field { name: "label" number: 2 type: TYPE_STRING label: LABEL_OPTIONAL } }
message_type { name: "Item"
  field { name: "name" number: 1 type: TYPE_STRING label: LABEL_OPTIONAL }
  field { name: "id" number: 2 type: TYPE_INT32 label: LABEL_OPTIONAL }
  field { name: "display_name" number: 3 type: TYPE_STRING label: LABEL_OPTIONAL }
  field { name: "keypoints" number: 4 type_name: "Keypoint" label: LABEL_REPEATED }
  field { name: "ancestor_ids" number: 5 type: TYPE_INT32 label: LABEL_REPEATED }
  field { name: "descendant_ids" number: 6 type: TYPE_INT32 label: LABEL_REPEATED }
  field { name: "frequency" number: 7 type_name: "Frequency" label: LABEL_OPTIONAL }
  field { name: "instance_count" number: 8 type: TYPE_INT32 label: LABEL_OPTIONAL } }
message_type { name: "LabelMap" field { name: "item" number: 1 type_name: "Item" label: LABEL_REPEATED } }
enum_type { name: "Frequency"
  value { name: "UNSPECIFIED" number: 0 } value { name: "FREQUENT" number: 1 }
  value { name: "COMMON" number: 2 } value { name: "RARE" number: 3 } }
"""


@dataclass(frozen=True)
class Item:
    id: int
    name: str
    display_name: str = ""
    keypoints: tuple[tuple[int, str], ...] = ()
    ancestor_ids: tuple[int, ...] = ()
    descendant_ids: tuple[int, ...] = ()


@dataclass(frozen=True)
class LabelMap:
    items: tuple[Item, ...]

    @staticmethod
    def read(path: str) -> LabelMap:
        try:
            with tf.io.gfile.GFile(os.path.expanduser(path), "rb") as file:
                message = text_format.Parse(file.read().decode("utf-8-sig"), _message_class()())
        except (tf.errors.OpError, UnicodeDecodeError, text_format.ParseError) as error:
            raise feedline.ConfigError(f"{path} is no readable UTF-8 label map: {error}", "label_map") from None
        if not message.item:
            raise feedline.ConfigError(f"{path} holds no `item {{ id: 1 name: '...' }}`.", "label_map")
        for item in message.item:
            if item.id < 0 or (item.id == 0 and "background" not in (item.name, item.display_name)):
                problem = f"{path} gives {item.name!r} the id {item.id}. Ids start at 1; 0 is for 'background'."
                raise feedline.ConfigError(problem, "label_map")
        shared = sorted(id for id, count in Counter(item.id for item in message.item).items() if count > 1)
        if shared:
            log.warning(f"{path} gives the ids {shared} to several items, whose names then mean one class.")
        return LabelMap(tuple(map(_item, message.item)))

    @property
    def names(self) -> dict[int, str]:
        """The name to show for each id: that of its first item."""
        return {item.id: item.display_name or item.name for item in reversed(self.items)}

    @property
    def ids(self) -> dict[str, int]:
        """By name and by display name. Where a text could be either, the larger id wins."""
        ordered = sorted(self.items, key=lambda item: item.id)
        return {text: item.id for item in ordered for text in (item.name, item.display_name) if text}

    @property
    def ancestors(self) -> dict[int, tuple[int, ...]]:
        return {item.id: item.ancestor_ids for item in self.items}

    @property
    def descendants(self) -> dict[int, tuple[int, ...]]:
        return {item.id: item.descendant_ids for item in self.items}

    @property
    def outranked(self) -> list[tuple[str, int]]:
        """The (text, id) that `ids` leaves out, because a larger id has the same text."""
        ids = self.ids
        pairs = {(text, item.id) for item in self.items for text in (item.name, item.display_name) if text}
        return sorted(pair for pair in pairs if ids[pair[0]] != pair[1])


def with_kin(ids: tf.Tensor, kin: Mapping[int, Sequence[int]]) -> tuple[tf.Tensor, tf.Tensor]:
    """Each id, followed by those that `kin` lists for it, and where in `ids` each result came from."""
    width = max(map(len, kin.values()))
    table = np.array([[*others, *[-1] * (width - len(others))] for others in (*kin.values(), ())], np.int32)
    grid = tf.concat([ids[:, None], tf.gather(table, places_in(list(kin), ids))], 1)
    places = tf.where(grid >= 0)
    return tf.gather_nd(grid, places), places[:, 0]


def label_map_text(names: Mapping[int, str], keypoints: Mapping[int, Mapping[int, str]] | None = None) -> str:
    """`keypoints` holds, for a class id, the names of its keypoints by their ids."""
    quoted = functools.partial(text_encoding.CEscape, as_utf8=True)
    lines = []
    for id, name in sorted(names.items()):
        parts = (keypoints or {}).get(id, {})
        lines += ["item {", f"  id: {id}", f'  name: "{quoted(name)}"']
        lines += [*(f'  keypoints {{ id: {part} label: "{quoted(label)}" }}' for part, label in parts.items()), "}"]
    return "".join(f"{line}\n" for line in lines)


def _item(item: Any) -> Item:
    keypoints = tuple((point.id, point.label) for point in item.keypoints)
    return Item(item.id, item.name, item.display_name, keypoints, tuple(item.ancestor_ids), tuple(item.descendant_ids))


@functools.cache
def _message_class() -> Any:
    pool = descriptor_pool.DescriptorPool()
    pool.Add(text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto()))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("LabelMap"))
