"""Which formats can read some records."""

from __future__ import annotations

import functools
import os
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import tensorflow as tf

from feedline.config.settings import Settings
from feedline.data.index import Index
from feedline.engine.probe import common_fault
from feedline.engine.recipe import Recipe
from feedline.engine.rows import Rows, Table, Ticket
from feedline.engine.survey import Survey, trace
from feedline.errors import Error, RecordError
from feedline.pixels.opencv import OpenCvRenderer
from feedline.plugin.build import build_plugin
from feedline.plugin.kinds import Format


@dataclass(frozen=True)
class Match:
    name: str
    keys: set[str]  # those of the records that the format reads
    overlap: float  # their share of all keys that the records have or the format asks for
    fault: RecordError | None  # why it reads none of the records


def matches(formats: Mapping[str, object], records: list[bytes], keys: set[str]) -> list[Match]:
    """Of some format configs by name, those that read any of the records' keys. The best comes first."""
    settings, found = Settings(mode="eval", on_bad_record="skip"), []
    with tempfile.TemporaryDirectory() as folder:
        # A format may read all the data while it prepares, so it gets these few records alone.
        with tf.io.TFRecordWriter(path := os.path.join(folder, "records.tfrecord")) as writer:
            for record in records:
                writer.write(record)
        rows = Rows(Index.of([path], settings.limits.record_bytes), np.arange(len(records)))
        table = Table(rows)
        for name, options in formats.items():
            with suppress(Error):  # it needs more options, or cannot make sense of the records
                recipe = Recipe(settings, OpenCvRenderer(settings.pixels), rows, build_plugin(Format, options))
                recipe = replace(recipe, format=recipe.format.prepare(Survey(recipe)))
                wanted = trace(functools.partial(_parsed_keys, recipe, table))
                if shared := keys & wanted:
                    fault = common_fault(recipe, table, range(len(rows)))
                    found.append(Match(name, shared, len(shared) / len(keys | wanted), fault))
    return sorted(found, key=lambda match: -match.overlap)


def _parsed_keys(recipe: Recipe, table: Table, order: Ticket) -> set[str]:
    recipe.example(table, order)
    parsers = (op for op in order["row"].graph.get_operations() if op.type.startswith("Parse"))
    lists = (tf.get_static_value(each) for op in parsers for each in op.inputs if each.dtype == tf.string)
    return {key.decode() for keys in lists if np.ndim(keys) == 1 for key in keys}
