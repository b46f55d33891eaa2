"""Which formats and experiments can read some records: for `feedline inspect`, and for a format that cannot."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tensorflow as tf
import yaml

from feedline.base.terminal import quietly
from feedline.config.settings import Settings
from feedline.data.memory import memory_splits
from feedline.data.opening import open_index
from feedline.data.schema.stored_keys import summarize
from feedline.engine.plan.plan import DatasetPlan
from feedline.engine.plan.rows import RowKey, Rows, row_key
from feedline.engine.plan.survey import Survey
from feedline.engine.run import passes
from feedline.engine.run.eager import common_fault
from feedline.engine.run.row.program import RowProgram
from feedline.errors import Error, RecordError
from feedline.plugin.build import build_plugin
from feedline.plugin.configs import config_files
from feedline.plugin.kinds import Format
from feedline.plugin.registry import registry
from feedline.render.opencv.renderer import OpenCvRenderer

_SHOWN = 20


@dataclass(frozen=True)
class Match:
    name: str
    keys: set[str]  # those of the records that the format reads
    overlap: float  # their share of all keys that the records have or the format asks for
    complete: bool  # the records have every key that it asks for
    fault: RecordError | None  # why it reads none of the records
    labelled: bool  # it reads all of them, and no axis, such as `instances`, stays empty throughout


@contextmanager
def naming_layouts() -> Iterator[None]:
    """Where a record lacks a key that the format needs, say which keys it has, and which experiment reads those."""
    try:
        yield
    except RecordError as fault:
        keys = {key.name for key in summarize([fault.serialized])[0]}
        if keys and fault.field and fault.field not in keys:
            fault.problem += f" Its keys are: {', '.join(sorted(keys)[:_SHOWN])}{', ...' * (len(keys) > _SHOWN)}."
            found = [] if "experiment=" in fault.problem else matches([fault.serialized], keys)
            if found and not found[0].fault:  # else the record is faulty in its own layout too
                experiments = experiments_of(found[0].name)
                choice = f"experiment={experiments[0]}" if experiments else f"format={found[0].name}"
                fault.problem += f" `{choice}` reads them."
        raise


def matches(records: list[bytes], keys: set[str]) -> list[Match]:
    """The installed formats and format configs that fit the records' keys. The best comes first."""
    formats = {name: {"name": name} for name in registry().plugins["format"]} | _configs("format")
    settings, found = Settings(mode="eval", on_bad_record="skip"), []
    # A format may read all the data while it prepares, so it gets these few records alone.
    rows = Rows.of(open_index(memory_splits(records), settings))
    for name, options in formats.items():
        with quietly(), suppress(Error):  # it needs more options, or cannot make sense of the records
            dataset = DatasetPlan(settings, OpenCvRenderer(settings.pixels), rows, build_plugin(Format, options))
            dataset = replace(dataset, format=dataset.format.prepare(Survey(dataset, passes)))
            wanted = passes.trace(dataset, _parsed_keys)
            if shared := keys & wanted:
                fault = common_fault(dataset, range(len(rows)))
                overlap, labelled = len(shared) / len(keys | wanted), not fault and _finds_labels(dataset)
                found.append(Match(name, shared, overlap, wanted <= keys, fault, labelled))
    found = [match for match in found if _fits(match, keys)]
    return sorted(
        found, key=lambda match: (not (match.labelled and (match.complete or match.overlap > 0.5)), -match.overlap)
    )


def _configs(group: str) -> dict[str, Any]:
    """The config files of a group, from all installed packages."""
    return {name: yaml.safe_load(file.read_bytes()) or {} for name, file in config_files(group).items()}


def experiments_of(format: str) -> list[str]:
    """The experiments that choose this format, with the default one first."""
    choice = {"override /format": format}
    found = [name for name, config in _configs("experiment").items() if choice in config.get("defaults", [])]
    return sorted(found, key=lambda name: (name != "detection", name))


def _fits(match: Match, names: set[str]) -> bool:
    """Many layouts share a key or two, such as the image's."""
    if match.fault:
        return match.overlap > 0.6
    return len(match.keys) > 1 and (match.complete or match.overlap > 0.3 or 2 * len(match.keys) > len(names))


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
