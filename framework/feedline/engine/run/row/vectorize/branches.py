"""A branch that few rows take, such as the closer look at a file with EXIF tags, run only for those rows of a batch.

Any branch in a row's function costs a third of that function's time, since its ops can then no longer run in turn.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from feedline.base.internals import new_op

_SIDES = {True: "then_branch", False: "else_branch"}


@dataclass(frozen=True)
class RareBranch:
    """Of a `tf.cond` whose other side only gives the constants `usual`."""

    op: tf.Operation
    taken_if: bool
    usual: list[np.ndarray]

    @staticmethod
    def of(op: tf.Operation, functions: Mapping[str, Any]) -> RareBranch | None:
        """`functions` are the definitions in the op's graph, by name."""
        if op.type not in ("If", "StatelessIf") or not op.outputs or len(op.inputs) < 2 or op.inputs[0].shape != []:
            return None
        for side, name in _SIDES.items():
            if usual := _constants(functions[op.get_attr(name).name]):
                return RareBranch(op, not side, usual)
        return None

    def for_batch(self, inputs: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        """The op's stacked outputs from its stacked inputs. The branch's function comes with the ops of the row."""
        condition, *arguments = inputs
        rows = tf.where(condition if self.taken_if else ~condition)
        listed, outputs = tf.reshape(rows, [-1]), self.op.outputs
        own = self.op.node_def.attr
        attributes = {
            "f": own[_SIDES[self.taken_if]],
            "Targuments": own["Tin"],
            "Tcaptured": tf.compat.v1.AttrValue(list={}),
            "output_types": own["Tout"],
            "output_shapes": tf.compat.v1.AttrValue(list={"shape": [each.shape.as_proto() for each in outputs]}),
        }
        made = new_op("MapDefun", [tf.gather(each, listed) for each in arguments], attributes)
        tf.raw_ops.Assert(condition=True, data=[made[0]])  # so that its checks run even if nothing reads its results
        return [
            tf.tensor_scatter_nd_update(tf.broadcast_to(usual, [tf.size(condition), *usual.shape]), rows, rare)
            for usual, rare in zip(self.usual, made, strict=True)
        ]


def _constants(function: Any) -> list[np.ndarray] | None:
    """The results of a function that does nothing but return numbers."""
    known: dict[str, np.ndarray | None] = {}
    for node in function.node_def:
        if node.op == "Const" and node.attr["dtype"].type != tf.string.as_datatype_enum:
            known[node.name] = tf.make_ndarray(node.attr["value"].tensor)
        elif node.op == "Identity":
            known[node.name] = known.get(node.input[0].partition(":")[0])
        else:
            return None
    results = [known.get(function.ret[each.name].partition(":")[0]) for each in function.signature.output_arg]
    return None if any(each is None for each in results) else results  # type: ignore[return-value]
