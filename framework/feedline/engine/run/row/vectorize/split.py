"""A row's traced function as two: what each row must run, and the rest for all rows at once."""

from __future__ import annotations

import functools
import math
from collections.abc import Collection, Hashable, Sequence
from typing import Any

import tensorflow as tf

from feedline.base.tracing import Excerpt, is_pure, needed
from feedline.engine.run.row.vectorize.branches import RareBranch
from feedline.engine.run.row.vectorize.rules import IGNORED_INPUTS, RULES, Build, again
from feedline.engine.run.row.vectorize.values import Batch, Form, Lengths, Value, form_of

# The work on a tensor with more entries outweighs the start of its op, and is best done while it is warm.
_LARGEST = 4096
_MEASURES = "Shape", "Size"


class Split:
    """`shared` are the places of the function's inputs that are the same for all rows.

    Without `ragged`, work on tensors whose length differs stays with each row, as suits long ones.
    """

    def __init__(self, function: Any, shared: Collection[int], ragged: bool) -> None:
        self._function, graph, self._ragged = function, function.graph, ragged
        self._inputs, self._outputs = [each.op for each in graph.inputs], list(graph.outputs)
        self._ops = needed(graph.get_operations(), [*(each.op for each in self._outputs), *graph.control_outputs])
        own = len(self._inputs) - len(function.captured_inputs)
        self._shared = {op for at, op in enumerate(self._inputs) if at in shared or at >= own}
        for op in self._ops:
            if op not in self._inputs and is_pure(op) and all(each.op in self._shared for each in op.inputs):
                self._shared.add(op)
        self._builds: dict[tf.Operation, Build] = {}
        self._branches: list[RareBranch] = []
        whole, by_row = graph.as_graph_def(), set[tf.Operation]()
        functions = {each.signature.name: each for each in whole.library.function}
        for op in reversed(self._ops):
            if op in self._shared:
                continue
            if op not in by_row and (build := self._build_of(op)):
                self._builds[op] = build
                continue
            if op not in by_row and (branch := RareBranch.of(op, functions)) and self._stacks(op):
                self._branches.insert(0, branch)
            else:
                by_row.add(op)
            by_row.update(op.control_inputs, (each.op for each in op.inputs))
        by_row -= self._shared
        for op in [op for op in self._builds if self._only_measures(op, by_row)]:
            del self._builds[op]
            by_row.add(op)
        self._for_batch = self._wanted()
        read = [*self._outputs, *(each for op in self._for_batch for each in _read_by(op, op in self._builds))]
        read = [each for each in read if each.op in by_row]
        read += [each for branch in self._branches for each in branch.op.inputs]
        self._passed = list({each.ref(): each for each in read}.values())
        self._given = [*self._passed, *(each for branch in self._branches for each in branch.op.outputs)]
        self._for_row = Excerpt(graph, whole, needed(self._ops, by_row | {each.op for each in read}))

    @property
    def passed(self) -> tuple[tf.TensorSpec, ...]:
        """Of the results of `branches`."""
        return tuple(
            tf.TensorSpec([None, *each.shape], each.dtype)
            if each.shape.is_fully_defined()
            else tf.TensorSpec([None], tf.variant)
            for each in self._given
        )

    def row(self, inputs: Sequence[Any]) -> tuple[tf.Tensor, ...]:
        """What one row hands on, all of static shapes. The ops go into the current graph."""
        tensors = self._for_row.copied(dict(zip(self._inputs, inputs, strict=False)), self._passed)
        for old, new in zip(self._passed, tensors, strict=True):
            new.set_shape(old.shape)
        return tuple(each if each.shape.is_fully_defined() else _as_variant(each) for each in tensors)

    def branches(self, passed: Sequence[tf.Tensor]) -> tuple[tf.Tensor, ...]:
        """The stacked results of `row`, and those of rare branches, which would keep `batch` from running in turn."""
        stacked = {old.ref(): new for old, new in zip(self._passed, passed, strict=True)}
        made = (branch.for_batch([stacked[each.ref()] for each in branch.op.inputs]) for branch in self._branches)
        return *passed, *(each for outputs in made for each in outputs)

    def batch(self, passed: Sequence[tf.Tensor], inputs: Sequence[Any]) -> list[Any]:
        """The function's outputs for all rows, from the results of `branches`. Of `inputs` it reads the shared ones.

        An output whose first dimension differs comes as its entries and where each row's start.
        """
        batch = Batch(tf.shape(passed[0])[0])
        pairs = zip(self._given, passed, strict=True)
        values = {old.ref(): _unpacked(new, old, batch) for old, new in pairs if old.op not in self._shared}
        for op, given in zip(self._inputs, [*inputs, *self._function.captured_inputs], strict=True):
            if op in self._shared:
                values[op.outputs[0].ref()] = Value(given, Form.SHARED, op.outputs[0].shape)
        for op in self._for_batch:
            operands = [values[each.ref()] for each in _read_by(op, op in self._builds)]
            # Fields often work out the same thing, such as the edges of their canvas.
            made = batch.once(_identity(op, operands), lambda: self._built(op, batch, operands))  # noqa: B023
            values.update(zip((each.ref() for each in op.outputs), made, strict=True))
        results = [values[each.ref()] for each in self._outputs]
        results = [each if each.shape.is_fully_defined() else batch.ragged(each) for each in results]
        return [
            (each.tensor, tf.cumsum(tf.pad(each.lengths.counts, [[1, 0]]))) if each.lengths else batch.stacked(each)
            for each in results
        ]

    def _form(self, tensor: tf.Tensor) -> Form:
        if tensor.op in self._shared:
            return Form.SHARED
        return _form_for_batch(None if tensor.shape.rank is None else (*tensor.shape,), self._ragged)

    def _build_of(self, op: tf.Operation) -> Build | None:
        if op.type not in RULES:
            return None
        forms = list(map(self._form, _read_by(op)))
        if op.type != "Identity" and Form.LOOSE in (*forms, *map(self._form, op.outputs)):
            return None
        return None if Form.LOOSE in (form_of(each.shape) for each in op.outputs) else RULES[op.type](op, forms)

    def _stacks(self, op: tf.Operation) -> bool:
        """Whether all that it takes and gives is small, and of a static shape."""
        return all(
            each.dtype not in (tf.resource, tf.variant) and 0 < (each.shape.num_elements() or 0) <= _LARGEST
            for each in (*op.inputs, *op.outputs)
        )

    def _only_measures(self, op: tf.Operation, by_row: Collection[tf.Operation]) -> bool:
        """Whether it asks for the length of a row's tensor that the batch has no other use for, and need not copy."""
        if op.type not in _MEASURES or op.inputs[0].op not in by_row:
            return False
        return all(each.type in _MEASURES or each not in self._builds for each in op.inputs[0].consumers())

    def _wanted(self) -> list[tf.Operation]:
        """The ops that `batch` builds, in order."""
        wanted = {each.op for each in self._outputs} | {op for op in self._builds if op.type == "Assert"}
        ops = []
        for op in reversed(self._ops):
            if op in wanted and (op in self._builds or op in self._shared) and op not in self._inputs:
                ops.append(op)
                wanted.update(each.op for each in _read_by(op, op in self._builds))
        return ops[::-1]

    def _built(self, op: tf.Operation, batch: Batch, operands: list[Value]) -> list[Value]:
        shared = op in self._shared
        made = again(op, *(each.tensor for each in operands)) if shared else self._builds[op](batch, *operands)
        results = []
        for old, new in zip(op.outputs, made if isinstance(made, list) else [made], strict=True):
            if not isinstance(new, Value):
                tensor, lengths = new if isinstance(new, tuple) else (new, None)
                new = Value(tensor, Form.SHARED if shared else form_of(old.shape), old.shape, lengths)
                tensor.set_shape(
                    old.shape if shared else [None, *old.shape[bool(lengths) :]] if old.shape.rank else [None]
                )
            results.append(new)
        return results


@functools.lru_cache(1024)
def _form_for_batch(shape: tuple[int | None, ...] | None, ragged: bool) -> Form:
    """LOOSE also for what is better left to each row."""
    if shape is None or (form := form_of(tf.TensorShape(shape))) is Form.LOOSE:
        return Form.LOOSE
    size = math.prod(side for side in shape if side is not None)
    return form if 0 < size <= _LARGEST and (ragged or form is Form.STACKED) else Form.LOOSE


def _read_by(op: tf.Operation, by_a_rule: bool = True) -> Sequence[tf.Tensor]:
    return op.inputs[: IGNORED_INPUTS.get(op.type)] if by_a_rule else op.inputs


def _identity(op: tf.Operation, operands: Sequence[Value]) -> Hashable:
    attributes = sorted((name, value.SerializeToString()) for name, value in op.node_def.attr.items())
    return op.type, *attributes, *operands, *(str(each.shape) for each in op.outputs)


def _as_variant(tensor: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.RaggedTensorToVariant(rt_nested_splits=[], rt_dense_values=tensor, batched_input=False)


def _unpacked(stacked: tf.Tensor, like: tf.Tensor, batch: Batch) -> Value:
    if like.shape.is_fully_defined():
        return Value(stacked, Form.STACKED, like.shape)
    (splits,), flat = tf.raw_ops.RaggedTensorFromVariant(
        encoded_ragged=stacked, input_ragged_rank=0, output_ragged_rank=1, Tvalues=like.dtype, Tsplits=tf.int32
    )
    flat.set_shape(like.shape)
    return Value(flat, Form.RAGGED, like.shape, Lengths(splits[1:] - splits[:-1], batch))
