"""What every plugin promises. A check raises AssertionError, or SkipTest where it has nothing to judge."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any
from unittest import SkipTest

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError

from feedline.config.options import option_fields
from feedline.config.reference import option_docs
from feedline.engine.run.counts import is_bookkeeping
from feedline.engine.run.eager import EagerRunner
from feedline.example.example import Example
from feedline.example.field import Field
from feedline.example.image import Masks
from feedline.example.planar import Keypoints, Planar
from feedline.example.raster import Raster
from feedline.pipeline import plan_of
from feedline.plugin.kinds import KINDS, Target
from feedline.plugin.record import Record
from feedline.testing import marker
from feedline.testing.following import require, require_kinds_follow, require_step_moves_all
from feedline.testing.host import GROUPS, decides_rows, finish_eagerly
from feedline.testing.kit.fixture import PluginFixture

_STRANGER = np.array([3.5, -1.25, 7.0], np.float32)
_STATEFUL = ("Random", "Stateful", "TruncatedNormal", "ParameterizedTruncatedNormal", "Multinomial", "SampleDistorted")


@dataclass(frozen=True)
class Check:
    run: Callable[[Any], None]
    kinds: Collection[str]
    graph: bool  # it traces or runs a whole pipeline, which takes seconds


CHECKS: dict[str, Check] = {}


def check(kinds: Collection[str] = GROUPS, graph: bool = False) -> Callable[[Callable[[Any], None]], None]:
    return lambda run: CHECKS.update({run.__name__: Check(run, kinds, graph)})


@check(KINDS)
def documented(fixture: PluginFixture) -> None:
    cls = fixture.cls
    require(cls.__doc__ and not cls.__doc__.startswith(f"{cls.__name__}("), "the class has no docstring.")
    try:
        inspect.getsource(cls)
    except (OSError, TypeError):
        raise SkipTest("a class typed into a notebook has no source to read its options' docstrings from") from None
    missing = sorted(option_fields(cls).keys() - option_docs(cls).keys())
    require(not missing, f"no docstring stands under the options {', '.join(missing)}.")


@check()
def zero_instances(fixture: PluginFixture) -> None:
    def emptied(example: Example) -> Example:
        return example.take("instances", tf.zeros([0], tf.int32))

    if fixture.cls.kind == "format":
        example = fixture.plugin(Record(tf.constant(_record_without_instances(fixture)), fixture.dataset.settings))
        require(not example.render().length("instances"), "a record without instances gives some.")
        return
    row = fixture.rows[0]
    if "instances" not in fixture.before(row).axes:
        raise SkipTest("its examples have no axis `instances`")
    if not decides_rows(fixture.cls) or fixture.plugin.rows(fixture.before(row, emptied)):
        require_finite(fixture.batch(row, emptied), "without instances")


def _record_without_instances(fixture: PluginFixture) -> bytes:
    """A sample that has none, or else one with every list emptied whose length goes with the number of instances."""
    if "instances" not in fixture.after(fixture.rows[0]).axes:
        raise SkipTest("its examples have no axis `instances`")
    index, settings = fixture.dataset.index, fixture.dataset.settings
    records = [index.read(number) for number in np.unique(fixture.dataset.rows.records)[:8]]
    counts = np.array(
        [int(fixture.plugin(Record(tf.constant(each), settings)).length("instances")) for each in records]
    )
    if not counts.all():
        return records[int(counts.argmin())]
    if len(set(counts)) == 1:
        raise SkipTest("all its samples have the same number of instances")
    try:
        messages = [tf.train.Example.FromString(each) for each in records]
    except DecodeError:
        raise SkipTest("its samples all have instances, and are no tf.train.Example") from None
    for key, feature in messages[0].features.feature.items():
        if kind := feature.WhichOneof("kind"):
            lists = [getattr(message.features.feature[key], kind).value for message in messages]
            if all(list(values) == [count] for values, count in zip(lists, counts, strict=True)):
                lists[0][0] = 0
            elif len({len(values) / count for values, count in zip(lists, counts, strict=True)}) == 1:
                del lists[0][:]
    return messages[0].SerializeToString()


@check()
def same_seed_same_output(fixture: PluginFixture) -> None:
    for row in fixture.rows:
        first, second = fixture.batch(row), fixture.batch(row)
        for name in first:
            same = np.array_equal(first[name], second[name], equal_nan=first[name].dtype.is_floating)
            require(same, f"{name!r} differs between two runs with one seed. Draw from `rng` alone.")


@check(["augmentation", "padding", "target"])
def unknown_fields_left_alone(fixture: PluginFixture) -> None:
    def with_strangers(example: Example) -> Example:
        example = example.set(kit_plain=Field(_STRANGER, bookkeeping=True))
        if "instances" not in example.axes:
            return example
        return example.set(kit_each=Field(tf.fill([example.length("instances")], 77), ("instances",)))

    for row in fixture.rows[:2]:
        given, example = fixture.before(row, with_strangers), fixture.after(row, with_strangers)
        kept = fixture.batch(row, with_strangers) if fixture.cls.kind == "target" else example
        for name in {"kit_plain", "kit_each"} & set(given.fields):
            require(name in kept, "it drops a field that it does not know. Use `example.set`, and pass dicts on whole.")
        require(np.array_equal(np.ravel(kept["kit_plain"]), _STRANGER), "it changes a field that it does not know.")
        if "kit_each" in given:
            require(np.all(example.field("kit_each").value == 77), "it changes a field that it does not know.")
        if fixture.cls.kind != "target":  # whose own fields are padded already
            _require_aligned(example)


def _require_aligned(example: Example) -> None:
    for axis in example.axes:
        for name, found in example.fields.items():
            aligned = axis not in found.axes or found.fits(axis, example.length(axis))
            require(aligned, f"{name!r} and others differ in their number of {axis}. Use `example.keep` or `take`.")


@check(["augmentation"])
def labels_follow_pixels(fixture: PluginFixture) -> None:
    if marker.photo(fixture.before(fixture.rows[0])) is None:
        raise SkipTest("its examples have no RGB picture")
    rows = fixture.rows
    require_step_moves_all(fixture.plugin, map(fixture.before, rows), enough=len(rows))


@check(["format", "padding"])
def fields_follow_warps(fixture: PluginFixture) -> None:
    if not require_kinds_follow([fixture.after(row) for row in fixture.rows]):
        raise SkipTest("it gives no label that lies on a picture")


@check(["target"])
def round_trip(fixture: PluginFixture) -> None:
    if fixture.cls.decode is Target.decode:  # type: ignore[attr-defined]
        raise SkipTest("it has no decoder")
    for row in fixture.rows:
        example, decoded = fixture.before(row).settle().render(), fixture.plugin.decode(fixture.batch(row))
        names = [name for name in decoded if name in example]
        require(names, f"`decode` returns {', '.join(decoded)}, and none is named like a field that was encoded.")
        for name in names:
            error = _decoding_error(example.field(name), np.asarray(decoded[name], np.float64)[0])
            require(error <= fixture.tolerance, f"{name!r} comes back {error:.3g} off, above {fixture.tolerance}.")


def _decoding_error(field: Field, decoded: np.ndarray) -> float:
    """How far the worst label is from its nearest decoded entry. Order and surplus entries do not count."""
    wanted, counted = field.value.numpy().astype(np.float64), np.ones((), bool)
    if isinstance(field, Keypoints):
        wanted, counted, decoded = wanted[..., :2], wanted[..., 2:] > 0, decoded[..., :2]
    elif isinstance(field, Planar) and field.has_outline and wanted.shape[-1] == decoded.shape[-1]:
        # Other numbers may give the same outline, as when an oriented box's sides change places.
        outlines = field.corners(), field.with_value(decoded.astype(np.float32)).corners()
        wanted, decoded = (np.sort(each, -2).astype(np.float64) for each in outlines)
    counted = np.broadcast_to(counted, wanted.shape)
    if field.axes[:1] != ("instances",):
        wanted, counted, decoded = wanted[None], counted[None], decoded[None]
    if wanted.shape[1:] != decoded.shape[1:]:
        raise SkipTest("it decodes to another shape than the field has")
    errors = (np.abs(decoded - each)[:, mask] for each, mask in zip(wanted, counted, strict=True))
    if isinstance(field, Masks):  # resampling moves single pixels, so count the wrong ones as a share of the area
        return max(
            (each.sum(1).min() / max(mask.sum(), 1) for each, mask in zip(errors, wanted, strict=True)), default=0.0
        )
    return max((each.max(1, initial=0).min(initial=np.inf) for each in errors), default=0.0)


@check(["target"])
def finite_on_filler_rows(fixture: PluginFixture) -> None:
    row = fixture.outputs(fixture.rows[0])
    features, labels = finish_eagerly(fixture.dataset, tf.nest.map_structure(tf.zeros_like, row))
    require_finite({**features, **labels}, "in a filler row, which is all zeros")


@check(graph=True)
def static_shapes(fixture: PluginFixture) -> None:
    for features, labels in fixture.pipeline.element_specs:
        for name, spec in (features | labels).items():
            require(spec.shape.is_fully_defined(), f"{name!r} has no static shape: it is {spec.shape}.")


@check(graph=True)
def graph_mode(fixture: PluginFixture) -> None:
    features, labels = next(iter(fixture.batches))
    runner = EagerRunner(plan_of(fixture.pipeline))
    for number, key in zip(range(len(features["record"])), runner.keys(), strict=False):
        program = runner.program(key)
        for side, eager in zip(
            (features, labels), finish_eagerly(program.dataset, program.outputs(key)[1]), strict=True
        ):
            for name, value in eager.items():
                made, wanted = (np.asarray(tf.cast(each, tf.float64)) for each in (side[name][number], value[0]))
                require(made.shape == wanted.shape, f"{name!r} has another shape in a dataset than when made eagerly.")
                agrees = _agree(made, wanted, fixture.pipeline.fields.get(name))
                require(agrees, f"{name!r} is not the same in a dataset as when made eagerly.")


def _agree(made: np.ndarray, wanted: np.ndarray, field: Field | None) -> bool:
    """Whether round-off explains every difference."""
    close = np.isclose(made, wanted, 1e-2, 1e-2, equal_nan=True)
    if close.all() or not isinstance(field, Raster) or wanted.ndim < 2 or close.mean() < 0.98:
        return bool(close.all())
    # A few samples may be rounded to the next level, or taken from the next pixel.
    sides, slack = (len(field.axes), len(field.axes) + 1), np.ptp(wanted) * 2 / 255 + 1e-2

    def among_neighbours(values: np.ndarray, others: np.ndarray) -> bool:
        near = [np.roll(others, steps, sides) for steps in itertools.product((-1, 0, 1), repeat=2)]
        return bool(np.all((values >= np.min(near, 0) - slack) & (values <= np.max(near, 0) + slack)))

    return among_neighbours(made, wanted) and among_neighbours(wanted, made)


@check(graph=True)
def serialisable(fixture: PluginFixture) -> None:
    require_stock_ops(fixture.batches)


def require_stock_ops(dataset: tf.data.Dataset) -> None:
    variant = tf.data.experimental.to_variant(dataset)
    serialised = tf.raw_ops.DatasetToGraphV2(input_dataset=variant, external_state_policy=1)  # 1 lets asserts pass
    graph = tf.compat.v1.GraphDef.FromString(serialised.numpy())
    for op in sorted({node.op for function in graph.library.function for node in function.node_def}):
        require("PyFunc" not in op, f"it calls Python ({op}), which the tf.data service cannot run.")
        require("HashTable" not in op and op != "ReadVariableOp", f"it holds state ({op}). Use constants.")
        stateful = op.startswith(_STATEFUL) and op != "StatefulPartitionedCall"
        require(not stateful, f"it has stateful randomness ({op}). Draw from `rng` alone.")


def require_finite(tensors: dict[str, Any], where: str) -> None:
    for name, tensor in tensors.items():
        if tensor.dtype.is_floating and not is_bookkeeping(name):  # a remap makes `transform` NaN
            require(tf.reduce_all(tf.math.is_finite(tensor)), f"{name!r} holds NaN or infinity {where}.")
