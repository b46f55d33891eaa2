"""For each type of op, how to run it for all rows at once.

A rule looks at an op and the forms of its inputs, and gives a function that builds the batch's op, or None to leave it
to each row. A row must come out the same whatever its batch. So there is no rule for ops whose rounding depends on
where a number stands in an array, such as `exp`, and sums of floats are taken in a fixed order.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import tensorflow as tf

from feedline.base.internals import new_op
from feedline.engine.run.row.vectorize import ops
from feedline.engine.run.row.vectorize.ops import cast, expand_dims, gather, ranges, require, reshape
from feedline.engine.run.row.vectorize.values import Batch, Form, Lengths, Value, form_of

SHARED, STACKED, RAGGED = Form.SHARED, Form.STACKED, Form.RAGGED
Build = Callable[..., Any]
"""From the `Batch` and a `Value` for each input: the output's tensor; or with its `Lengths`; or a list of either."""
Rule = Callable[[tf.Operation, Sequence[Form]], Build | None]
RULES: dict[str, Rule] = {}
IGNORED_INPUTS = {"BroadcastTo": 1, "Assert": 1}  # from this one on, since static shapes tell as much
_MOST_TERMS = 16


def _rule(*types: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(types, rule))
        return rule

    return register


def again(op: tf.Operation, *inputs: Any, **attributes: int) -> Any:
    """The same op on other inputs, with some of its whole-number attributes changed."""
    attrs = {name: value for name, value in op.node_def.attr.items() if name[0] != "_"}
    attrs |= {name: tf.compat.v1.AttrValue(i=value) for name, value in attributes.items()}
    pairs = zip(inputs, op.inputs, strict=True)
    tensors = [new if isinstance(new, tf.Tensor) else tf.constant(new, old.dtype) for new, old in pairs]
    made = new_op(op.type, tensors, attrs)
    return made[0] if len(made) == 1 else list(made)


def _out(op: tf.Operation) -> Form:
    return form_of(op.outputs[0].shape)


def _axes(tensor: tf.Tensor, rank: int) -> list[int] | None:
    """The axes that a constant names, counted from 0."""
    known = tf.get_static_value(tensor)
    return None if known is None else sorted(int(axis) % max(rank, 1) for axis in np.ravel(known))


def _widened(tensor: tf.Tensor, missing: int) -> tf.Tensor:
    """With new axes after the first, so that it broadcasts as a row's tensor did."""
    return reshape(tensor, [-1, *[1] * missing, *tensor.shape[1:]]) if missing else tensor


def _with(lengths: Lengths | None, made: Any) -> Any:
    return (
        made if lengths is None else [(each, lengths) for each in made] if isinstance(made, list) else (made, lengths)
    )


@_rule(
    *("Abs", "AddN", "AddV2", "Cast", "Ceil", "DivNoNan", "Equal", "Floor", "FloorDiv", "FloorMod", "Greater"),
    *("GreaterEqual", "IsFinite", "IsNan", "Less", "LessEqual", "LogicalAnd", "LogicalNot", "LogicalOr", "Maximum"),
    *("Minimum", "Mul", "Neg", "NotEqual", "OnesLike", "RealDiv", "RightShift", "Round", "SelectV2", "Sign", "Sub"),
    "ZerosLike",
)
def _elementwise(op: tf.Operation, forms: Sequence[Form]) -> Build | None:
    rank, ragged = op.outputs[0].shape.rank, _out(op) is RAGGED
    for tensor, form in zip(op.inputs, forms, strict=True):
        if not (ragged and tensor.shape.rank == rank if form is RAGGED else tensor.shape.is_fully_defined()):
            return None
        if ragged and form is not RAGGED and tensor.shape.rank == rank and tensor.shape[0] != 1:
            return None

    def for_rows(batch: Batch, *values: Value) -> tf.Tensor:
        if op.type == "AddN":
            return again(op, *map(batch.stacked, values))
        if op.type == "SelectV2" and rank and values[0].shape.rank == 0 and values[1].shape == values[2].shape:
            condition, chosen, otherwise = map(batch.stacked, values)
            return tf.raw_ops.Select(condition=condition, x=chosen, y=otherwise)  # copies whole rows
        return again(op, *(v.tensor if v.form is SHARED else _widened(v.tensor, rank - v.shape.rank) for v in values))

    def for_entries(batch: Batch, *values: Value) -> Any:
        lengths, flats = batch.aligned([value for value in values if value.form is RAGGED])

        def operand(value: Value) -> tf.Tensor:
            if value.form is not STACKED:
                return value.tensor if value.form is SHARED else flats.pop(0)
            each, missing = batch.for_entries(value, lengths), rank - 1 - value.shape.rank
            return tf.squeeze(each, 1) if missing < 0 else _widened(each, missing)

        return again(op, *map(operand, values)), lengths

    return (for_entries if RAGGED in forms else None) if ragged else for_rows


@_rule("Identity", "IdentityN", "EnsureShape", "StopGradient")
def _identity(op: tf.Operation, forms: Sequence[Form]) -> Build | None:
    if [form_of(each.shape) for each in op.inputs] != [form_of(each.shape) for each in op.outputs]:
        return None
    return lambda batch, *values: list(values)


@_rule("Assert")
def _assert(op: tf.Operation, forms: Sequence[Form]) -> Build | None:
    return lambda batch, ok: require(ok.tensor) or []  # type: ignore[func-returns-value]


@_rule("NoOp")
def _nothing(op: tf.Operation, forms: Sequence[Form]) -> Build | None:
    return lambda batch: []


@_rule("Shape", "Size")
def _shape(op: tf.Operation, forms: Sequence[Form]) -> Build | None:
    rest, dtype = op.inputs[0].shape[1:], op.outputs[0].dtype

    def build(batch: Batch, value: Value) -> tf.Tensor:
        counts = cast(batch.ragged(value).lengths.counts, dtype)
        if op.type == "Size":
            return counts * rest.num_elements() if rest.rank else counts
        column = expand_dims(counts, 1)
        return column * np.eye(1, 1 + rest.rank, dtype=int)[0] + [0, *rest] if rest.rank else column

    return build if op.inputs[0].shape.rank else None


@_rule("Reshape", "ExpandDims", "Squeeze")
def _reshape(op: tf.Operation, forms: Sequence[Form]) -> Build | None:
    before, after = op.inputs[0].shape, op.outputs[0].shape
    if forms[0] is SHARED or (forms[0] is STACKED and _out(op) is RAGGED):
        return None

    def build(batch: Batch, value: Value, *shape: Value) -> Any:
        if value.form is STACKED:
            return reshape(value.tensor, [-1, *after])
        if _out(op) is STACKED:
            require(value.lengths.counts * before[1:].num_elements() == after.num_elements())
            return reshape(value.tensor, [-1, *after])
        lengths = value.lengths.times(Fraction(before[1:].num_elements(), after[1:].num_elements()))
        if op.type == "Reshape" and tf.get_static_value(op.inputs[1]) is None:  # it may state the row's length
            stated = cast(shape[0].tensor[..., 0], tf.int32)
            require((stated == -1) | (stated == lengths.counts))
        return reshape(value.tensor, [-1, *after[1:]]), lengths

    return build


@_rule("BroadcastTo")
def _broadcast(op: tf.Operation, forms: Sequence[Form]) -> Build | None:
    shape, missing = op.outputs[0].shape, op.outputs[0].shape.rank - op.inputs[0].shape.rank
    if forms[0] is not STACKED or _out(op) is not STACKED:
        return None
    return lambda batch, value: tf.broadcast_to(_widened(value.tensor, missing), batch.shape(shape))


@_rule("Pack", "Unpack")
def _pack(op: tf.Operation, forms: Sequence[Form]) -> Build | None:
    axis = op.get_attr("axis") % max(op.inputs[0].shape.rank, op.outputs[0].shape.rank)
    return _along(op, forms, axis, lambda tensors, axis: again(op, *tensors, axis=axis))


@_rule("Split", "SplitV", "ReverseV2", "ArgMax", "ArgMin")
def _on_an_axis(op: tf.Operation, forms: Sequence[Form]) -> Build | None:
    """Ops that take one tensor, one axis, and perhaps constants."""
    place, of_axis = (1, 0) if op.type == "Split" else (0, len(forms) - 1)
    axes = _axes(op.inputs[of_axis], op.inputs[place].shape.rank)
    if axes is None or len(axes) != 1 or any(form is not SHARED for at, form in enumerate(forms) if at != place):
        return None
    if (forms[place] is RAGGED and axes[0] == 0) or _out(op) is not forms[place]:
        return None

    def build(batch: Batch, *values: Value) -> Any:
        inputs = [value.tensor for value in values]
        inputs[of_axis] = np.full(op.inputs[of_axis].shape, axes[0] + (forms[place] is STACKED))
        return _with(values[place].lengths, again(op, *inputs))

    return build


def _along(op: tf.Operation, forms: Sequence[Form], axis: int, make: Callable[[list[tf.Tensor], int], Any]) -> Any:
    """For an op that joins or parts tensors of one form along an axis, other than a ragged one."""
    if _out(op) is STACKED and all(each.shape.is_fully_defined() for each in op.inputs):
        return lambda batch, *values: make([batch.stacked(value) for value in values[: len(forms)]], axis + 1)

    def for_entries(batch: Batch, *values: Value) -> Any:
        first, *others = parts = values[: len(forms)]
        for lengths in dict.fromkeys(each.lengths for each in others if each.lengths is not first.lengths):
            require(lengths.counts == first.lengths.counts)  # these ops do not broadcast
        return _with(first.lengths, make([each.tensor for each in parts], axis))

    return for_entries if axis and _out(op) is RAGGED and set(forms) == {RAGGED} else None


@_rule("ConcatV2")
def _concat(op: tf.Operation, forms: Sequence[Form]) -> Build | None:
    if (axes := _axes(op.inputs[-1], op.outputs[0].shape.rank)) is None:
        return None
    if axes[0] or _out(op) is STACKED:
        return _along(op, forms[:-1], axes[0], tf.concat)

    def build(batch: Batch, *values: Value) -> Any:
        parts = [batch.ragged(value) for value in values[:-1]]

        def joined() -> tuple[Lengths, tf.Tensor]:
            lengths = Lengths(tf.add_n([part.lengths.counts for part in parts]), batch)
            rows = tf.concat([part.lengths.rows for part in parts], 0)
            return lengths, tf.math.top_k(-rows, tf.size(rows)).indices  # equal rows keep their order

        lengths, order = batch.once(("joined", *(part.lengths for part in parts)), joined)
        return gather(tf.concat([part.tensor for part in parts], 0), order), lengths

    return (
        build if all(f is RAGGED or t.shape.is_fully_defined() for t, f in zip(op.inputs, forms, strict=True)) else None
    )


@_rule("StridedSlice")
def _slice(op: tf.Operation, forms: Sequence[Form]) -> Build | None:
    names = "begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"
    masks = {name: op.get_attr(name) for name in names}
    begin, end, strides = map(tf.get_static_value, op.inputs[1:])
    if begin is None or strides is None or forms[0] is SHARED:
        return None
    if end is not None and forms[0] is _out(op) is STACKED:
        shifted = {name: mask * 2 + (name in names[:2]) for name, mask in masks.items()}
        return lambda batch, value, *_: again(op, value.tensor, [0, *begin], [0, *end], [1, *strides], **shifted)
    open_start, open_end, ellipsis, new_axis, single = (mask & 1 for mask in masks.values())
    named = len(begin) - masks["new_axis_mask"].bit_count() - 1  # the axes besides an ellipsis
    keeps_all = (open_start and open_end and strides[0] == 1) or (ellipsis and named < op.inputs[0].shape.rank)
    if end is not None and keeps_all and not new_axis and forms[0] is _out(op) is RAGGED:
        return lambda batch, value, *_: (again(op, value.tensor, begin, end, strides), value.lengths)
    if ellipsis or new_axis or strides[0] != 1 or (end is None and len(begin) > 1):
        return None
    whole = {"begin_mask": masks["begin_mask"] | 1, "end_mask": masks["end_mask"] | 1}
    whole["shrink_axis_mask"] = masks["shrink_axis_mask"] & ~1

    def rest(flat: tf.Tensor) -> tf.Tensor:
        return flat if len(begin) == 1 else again(op, flat, begin, end, strides, **whole)

    def one(batch: Batch, value: Value, *_: Value) -> tf.Tensor:
        require(value.lengths.counts > begin[0])
        return rest(gather(value.tensor, value.lengths.starts + begin[0]))

    def leading(batch: Batch, value: Value, _: Value, stop: Value, __: Value) -> Any:
        old = (value := batch.ragged(value)).lengths

        def clipped() -> tuple[Lengths, tf.Tensor]:
            most = cast(stop.tensor[..., 0], tf.int32)
            new = Lengths(tf.clip_by_value(tf.where(most < 0, most + old.counts, most), 0, old.counts), batch)
            return new, ranges(old.starts, old.starts + new.counts)

        lengths, indices = batch.once(("clipped", old, stop if end is None else int(end[0])), clipped)
        return rest(gather(value.tensor, indices)), lengths

    if single:
        return one if forms[0] is RAGGED and begin[0] >= 0 and _out(op) is STACKED else None
    return leading if (open_start or begin[0] == 0) and not open_end and _out(op) is RAGGED else None


@_rule("Pad", "PadV2")
def _pad(op: tf.Operation, forms: Sequence[Form]) -> Build | None:
    before, after = op.inputs[0].shape, op.outputs[0].shape
    if forms[0] is SHARED or any(form is not SHARED for form in forms[2:]):
        return None
    if forms[0] is _out(op) is STACKED and (known := tf.get_static_value(op.inputs[1])) is not None:
        return lambda batch, value, _, *fill: again(op, value.tensor, [[0, 0], *known], *(v.tensor for v in fill))
    if not before.rank or before[1:] != after[1:]:
        return None

    def build(batch: Batch, value: Value, amounts: Value, *fill: Value) -> Any:
        old = (value := batch.ragged(value)).lengths
        front, back = tf.unstack(cast(batch.stacked(amounts)[:, 0], tf.int32), 2, 1)
        require(tf.minimum(front, back) >= 0)
        if _out(op) is STACKED:
            lengths, places = None, np.arange(after[0], dtype=np.int32)
            front, starts, counts = (column[:, None] for column in (front, old.starts, old.counts))
        else:
            places = (lengths := Lengths(front + old.counts + back, batch)).places
            front, starts, counts = (gather(column, lengths.rows) for column in (front, old.starts, old.counts))
        filled = again(op, value.tensor, np.eye(before.rank, 2, dtype=int) * [1, 0], *(v.tensor for v in fill))
        places = -front + places
        return _with(lengths, gather(filled, tf.where((places >= 0) & (places < counts), starts + places + 1, 0)))

    return build


@_rule("GatherV2")
def _gather(op: tf.Operation, forms: Sequence[Form]) -> Build | None:
    (source, chosen, _), shared_axes = forms, op.get_attr("batch_dims")
    if op.inputs[0].shape.rank is None or (axes := _axes(op.inputs[2], op.inputs[0].shape.rank)) is None:
        return None
    axis, fixed = axes[0], op.inputs[1].shape.is_fully_defined()
    if source is SHARED and axis == 0:
        return lambda batch, table, indices, _: _with(indices.lengths, gather(table.tensor, indices.tensor))
    if chosen is SHARED and fixed and not shared_axes and (source is STACKED or axis):
        axis += source is STACKED
        return lambda batch, value, indices, _: _with(value.lengths, again(op, value.tensor, indices.tensor, axis))
    if op.inputs[0].shape.is_fully_defined() and fixed and shared_axes >= 0:
        return lambda batch, *two: again(op, *map(batch.stacked, two[:2]), axis + 1, batch_dims=shared_axes + 1)

    def build(batch: Batch, value: Value, indices: Value, _: Value) -> Any:
        old = (value := batch.ragged(value)).lengths

        def flat() -> tf.Tensor:
            own = cast(indices.tensor if chosen is RAGGED else batch.stacked(indices), tf.int32)
            columns = [gather(c, indices.lengths.rows) if chosen is RAGGED else c for c in (old.starts, old.counts)]
            starts, counts = (_widened(column, own.shape.rank - 1) for column in columns)
            inside = ops.op("LogicalAnd", ops.op("GreaterEqual", own, 0), ops.op("Less", own, counts))
            return ops.op("SelectV2", inside, ops.op("AddV2", starts, own), -1)  # which fails, as the row's op would

        return _with(indices.lengths, gather(value.tensor, batch.once((old, indices), flat)))

    return build if axis == 0 and source is not SHARED and (chosen is RAGGED or fixed) else None


@_rule("Where")
def _where(op: tf.Operation, forms: Sequence[Form]) -> Build | None:
    def build(batch: Batch, mask: Value) -> Any:
        old = (mask := batch.ragged(mask)).lengths
        counts = ops.op("UnsortedSegmentSum", cast(mask.tensor, tf.int32), old.rows, batch.count)
        return cast(gather(old.places, ops.op("Where", mask.tensor)), tf.int64), Lengths(counts, batch)

    return build if op.inputs[0].shape.rank == 1 and op.inputs[0].dtype == tf.bool else None


@_rule("Range")
def _range(op: tf.Operation, forms: Sequence[Form]) -> Build | None:
    def build(batch: Batch, start: Value, limit: Value, _: Value) -> Any:
        lengths = Lengths(cast(limit.tensor - start.tensor, tf.int32), batch)
        require(lengths.counts >= 0)
        return ranges(start.tensor, limit.tensor), lengths

    counts_up = op.outputs[0].dtype in (tf.int32, tf.int64) and tf.get_static_value(op.inputs[2]) == 1
    return build if counts_up and _out(op) is RAGGED else None


@_rule("All", "Any", "Max", "Min", "Sum", "Prod")
def _reduce(op: tf.Operation, forms: Sequence[Form]) -> Build | None:
    (rank, dtype), after = (op.inputs[0].shape.rank, op.inputs[0].dtype), op.outputs[0].shape
    if (axes := _axes(op.inputs[1], rank)) is None:
        return None
    ragged, ordered = forms[0] is RAGGED, dtype.is_floating and op.type in ("Sum", "Prod")
    across = ragged and 0 in axes  # it joins the entries of a row
    inner = [axis + (not ragged) for axis in axes[across:]]
    if (across and dtype.is_floating) or (ordered and (len(axes) != 1 or op.inputs[0].shape[axes[0]] > _MOST_TERMS)):
        return None

    def build(batch: Batch, value: Value, _: Value) -> Any:
        if ordered:
            made = functools.reduce(
                tf.add if op.type == "Sum" else tf.multiply, tf.unstack(value.tensor, axis=inner[0])
            )
            made = expand_dims(made, inner[0]) if op.get_attr("keep_dims") else made
        else:
            made = again(op, value.tensor, inner) if inner else value.tensor
        if not across:
            return _with(value.lengths, made)
        join = "UnsortedSegment" + {"All": "Min", "Any": "Max"}.get(op.type, op.type)
        made = ops.op(join, cast(made, tf.int32) if dtype == tf.bool else made, value.lengths.rows, batch.count)
        return reshape(made > 0 if dtype == tf.bool else made, [-1, *after])

    return build


@_rule("MatMul")
def _product(op: tf.Operation, forms: Sequence[Form]) -> Build | None:
    turned = {"adj_x": op.get_attr("transpose_a"), "adj_y": op.get_attr("transpose_b")}
    if op.outputs[0].dtype != tf.float32 or not op.inputs[1].shape.is_fully_defined():
        return None

    def exact(value: Value, batch: Batch) -> Value:
        """In float64 the products are exact, so the result does not depend on which kernel TensorFlow picks."""
        return batch.once(("exact", value), lambda: Value(cast(value.tensor, tf.float64), value.form, value.shape))

    def build(batch: Batch, left: Value, right: Value) -> Any:
        first, second = exact(left, batch).tensor, exact(right, batch)
        if left.form is not RAGGED:
            return cast(ops.op("BatchMatMulV2", first, second.tensor, **turned), tf.float32)
        each = second.tensor if right.form is SHARED else batch.for_entries(second, left.lengths)
        product = ops.op("BatchMatMulV2", expand_dims(first, 1), each, **turned)
        return cast(reshape(product, [-1, op.outputs[0].shape[1]]), tf.float32), left.lengths

    plain = op.inputs[0].shape.is_fully_defined() or (forms[0] is RAGGED and not turned["adj_x"])
    return build if plain else None


@_rule("MatrixInverse", "MatrixDeterminant", "OneHot", "TopKV2")
def _on_the_last_axes(op: tf.Operation, forms: Sequence[Form]) -> Build | None:
    """Ops that take leading axes as they come, and whose other inputs are constants."""
    if forms[0] is not STACKED or _out(op) is not STACKED or any(form is not SHARED for form in forms[1:]):
        return None
    if op.type == "OneHot" and op.get_attr("axis") != -1:
        return None
    return lambda batch, *values: again(op, *(value.tensor for value in values))
