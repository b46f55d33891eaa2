"""Which formats can read some records."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import tensorflow as tf

from feedline.config.settings import Settings
from feedline.errors import Error, RecordError
from feedline.pixels.opencv import OpenCvRenderer
from feedline.plan.plan import DatasetPlan
from feedline.plan.rows import RowKey, Rows, row_key
from feedline.plan.survey import Survey
from feedline.plugin.build import build_plugin
from feedline.plugin.kinds import Format
from feedline.run import passes
from feedline.run.eager import common_fault
from feedline.run.program import RowProgram
from feedline.sources.memory import memory_splits
from feedline.sources.opening import open_index


@dataclass(frozen=True)
class Match:
    name: str
    keys: set[str]  # those of the records that the format reads
    overlap: float  # their share of all keys that the records have or the format asks for
    complete: bool  # the records have every key that it asks for
    fault: RecordError | None  # why it reads none of the records
    labelled: bool  # it reads all of them, and no axis, such as `instances`, stays empty throughout


def matches(formats: Mapping[str, object], records: list[bytes], keys: set[str]) -> list[Match]:
    """Of some format configs by name, those that read any of the records' keys. The best comes first."""
    settings, found = Settings(mode="eval", on_bad_record="skip"), []
    # A format may read all the data while it prepares, so it gets these few records alone.
    rows = Rows.of(open_index(memory_splits(records), settings))
    for name, options in formats.items():
        with suppress(Error):  # it needs more options, or cannot make sense of the records
            dataset = DatasetPlan(settings, OpenCvRenderer(settings.pixels), rows, build_plugin(Format, options))
            dataset = replace(dataset, format=dataset.format.prepare(Survey(dataset, passes)))
            wanted = passes.trace(dataset, _parsed_keys)
            if shared := keys & wanted:
                fault = common_fault(dataset, range(len(rows)))
                overlap, labelled = len(shared) / len(keys | wanted), not fault and _finds_labels(dataset)
                found.append(Match(name, shared, overlap, wanted <= keys, fault, labelled))
    return sorted(
        found, key=lambda match: (not (match.labelled and (match.complete or match.overlap > 0.5)), -match.overlap)
    )


def _finds_labels(dataset: DatasetPlan) -> bool:
    with suppress(RecordError):
        examples = [RowProgram(dataset).example(row_key(row)) for row in range(len(dataset.rows))]
        return all(any(each.length(axis) for each in examples) for axis in examples[0].axes)
    return False


def _parsed_keys(program: RowProgram, key: RowKey) -> set[str]:
    program.example(key)
    parsers = (op for op in key["row"].graph.get_operations() if op.type.startswith("Parse"))
    lists = (tf.get_static_value(each) for op in parsers for each in op.inputs if each.dtype == tf.string)
    return {name.decode() for names in lists if np.ndim(names) == 1 for name in names}
