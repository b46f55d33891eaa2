"""Why a row failed in the graph: which record is bad, or why the run must stop even if it skips bad records."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from feedline.base.tensors import in_python, token_of
from feedline.data.ops import places
from feedline.engine.plan.rows import RowKey
from feedline.engine.plan.table import Table
from feedline.engine.run.faults import fault_text
from feedline.engine.run.passes import Pass
from feedline.engine.run.row.graph import BatchRowGraph, RowGraph
from feedline.engine.run.row.program import RowProgram
from feedline.errors import Error, RecordError

_REMEDY = "`feedline check` lists every bad record, and `on_bad_record=skip` goes on without them."


def blame(graph: BatchRowGraph, table: Table, key: RowKey) -> tuple[tf.Tensor, tf.Tensor]:
    """The bad record's number in its dataset, or -1 if no record is at fault; and the text for `fail_with`."""
    return _by_python(graph, key) if graph.dataset.allows_python else _by_ops(graph, table, key)


def _by_python(graph: BatchRowGraph, key: RowKey) -> tuple[tf.Tensor, tf.Tensor]:
    """The row is made once more eagerly, where Python can catch what goes wrong."""
    dataset = graph.dataset
    known: dict[int, tuple[np.int64, bytes]] = {}  # so that a bad record is made eagerly once, not in each epoch

    names = [name for name in key if key[name].dtype != tf.string]

    def explain(*values: np.ndarray) -> tuple[np.int64, bytes]:
        given = dict(zip(names, values, strict=True))
        row, epoch = given["row"], given["epoch"]
        record = int(dataset.rows.records[row])
        try:
            dataset.index.require_unchanged(record)
            if record in known:
                return known[record]
            fault = RowProgram(dataset).diagnose({name: tf.constant(value) for name, value in given.items()})
        except Error as error:
            place = "{}, record {}".format(*dataset.index.locate(record))
            hint = f" It showed on {place}; `pipe.example({dataset.first_row + row}, epoch={epoch})` makes that row."
            return np.int64(-1), fault_text(error) + hint.encode(errors="replace") * hasattr(error, "key")
        verdict = np.int64(fault.record), fault_text(RecordError(f"{fault} {_REMEDY}"))
        if fault.record == record:
            known[record] = verdict
        return verdict

    return in_python(explain, [key[name] for name in names], [tf.int64, tf.string], [[], []])


def _by_ops(graph: BatchRowGraph, table: Table, key: RowKey) -> tuple[tf.Tensor, tf.Tensor]:
    """The row's own record and those of its partners are parsed and decoded once more, each by itself."""
    dataset = graph.dataset
    own = table.entry(key["row"]).record
    place = places(dataset.index, own[None])[0]
    if dataset.settings.on_bad_record == "error" and not graph.partner_draws:  # the run ends anyway
        return own, "DataError: " + place + f" cannot be used or has changed, or a plugin fails on it. {_REMEDY}"

    def decoded(program: RowProgram, key: RowKey) -> dict[str, Any]:
        return {name: token_of(found.value) for name, found in program.example(key).render().fields.items()}

    seed = tf.stack([key["visit"], key["row"]])
    partners = [tf.cast(rng._for_row(seed).integer(0, len(dataset.rows)), tf.int64) for rng in graph.partner_draws]
    suspects = {name: tf.fill([1 + len(partners)], key[name]) for name in dataset.key_spec() if name in key}
    suspects["row"] = tf.stack([key["row"], *partners])
    trial = Pass(RowGraph(dataset.format_only(), lambda *given: {"fields": decoded(*given)}), table)
    tried = trial.batches(tf.data.Dataset.from_tensors(suspects), 1 + len(partners), 1).get_single_element()
    bad = table.entry(suspects["row"][tf.argmin(tf.cast(tried["made"], tf.int32))]).record
    record_text = "RecordError: " + places(dataset.index, bad[None])[0] + f" cannot be used or has changed. {_REMEDY}"
    if graph.checks_after_format:  # without Python, such a check cannot be told from an op that fails
        return bad, record_text
    plugin_text = (
        "PluginError: a plugin after the format fails on " + place + ", which is sound. `renderer=opencv` names it."
    )
    sound = tf.reduce_all(tried["made"])
    return tf.where(sound, np.int64(-1), bad), tf.where(sound, plugin_text, record_text)
