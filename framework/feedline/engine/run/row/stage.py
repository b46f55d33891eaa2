"""The format and the steps before a mix, as a function of their own.

A batch runs it for all members of its rows' families first. The mix then finds its partners made already, and the
pictures that it borrows from them are painted once.
"""

from __future__ import annotations

import contextlib
import functools
from dataclasses import replace
from typing import Any

import tensorflow as tf

from feedline.engine.plan.plan import DatasetPlan
from feedline.engine.plan.rows import RowKey
from feedline.engine.run.batch.guard import Outputs
from feedline.engine.run.row.function import RowFunction
from feedline.engine.run.row.packing import Opaque, Packing
from feedline.engine.run.row.program import RowProgram
from feedline.engine.run.row.shared_trace import Made
from feedline.engine.run.row.vectorize.ops import gather, op
from feedline.engine.run.row.vectorize.values import Form, form_of
from feedline.example.image import Image
from feedline.render.job import Borrowed, Job, Node, Sheet, stacks


class Stage:
    """Its outputs are what it has `made`, and with `defer` the `values` of its pictures' jobs.

    An example's tensors are made into one variant, which holds any shapes and passes them on without a copy. With
    `vectorize`, those that a batch can work on stand beside it.
    """

    nodes: list[Node]

    def __init__(self, dataset: DatasetPlan, earlier: Stage | None, defer: bool, vectorize: bool) -> None:
        self.steps, self._earlier, self._defer, self._vectorize = dataset.steps, earlier, defer, vectorize
        self.function = RowFunction(dataset, self._make, earlier, siblings=True, defer=False, vectorize=vectorize)

    def member(self, made: Any, slot: tf.Tensor) -> Made:
        """Of what it has made of a batch's members, the one at a slot."""
        beside, others = iter(_entry(each, slot) for each in made), self._chosen(False)
        packed = others and tf.raw_ops.OptionalGetValue(
            optional=tf.gather(made[-1], slot),
            output_types=[each.dtype for each in others],
            output_shapes=[each.shape for each in others],
        )
        example = self._packing.unpacked([next(beside) if each else packed.pop(0) for each in self._beside])
        images = example.find(Image)
        borrowed = {
            name: replace(images[name], job=Job(Borrowed(number), (images[name]._start(),), (slot,)))
            for name, number in self._lent.items()
        }
        return replace(self._made, example=example.set(**borrowed))

    def _make(self, program: RowProgram, key: RowKey) -> Outputs:
        """Traced once. It notes how the outputs are laid out, which `member` needs to read them."""
        example, sheet = program.augmented(key), Sheet(self._earlier.nodes if self._earlier else ())
        images = example.find(Image) if self._defer else {}
        jobs = {name: image._start() for name, image in images.items() if image.encoded and image._takes_jobs}
        self._lent = {name: sheet.add(job) for name, job in jobs.items() if stacks(job)}
        example = example.set(**{name: replace(images[name], job=jobs[name]) for name in self._lent})
        self.nodes, self._packing = sheet.nodes, Packing(example)
        self._made = program.made(example)
        forms = [Form.STACKED, *[Form.RAGGED] * program.short_axes] if self._vectorize else []
        self._beside = [form_of(each.shape) in forms for each in self._packing.tensors]
        others = self._chosen(False)
        packed = (tf.raw_ops.OptionalFromValue(components=others),) if others else ()
        return {"made": (*self._chosen(True), *packed), "values": (*sheet.values,)}

    def _chosen(self, beside: bool) -> list[tf.Tensor]:
        return [each for each, own in zip(self._packing.tensors, self._beside, strict=True) if own == beside]


def stages_of(dataset: DatasetPlan, defer: bool, vectorize: bool) -> list[Stage]:
    """One before each step that wants siblings. Where examples cannot be packed, each partner is made anew instead."""
    stages: list[Stage] = []
    with contextlib.suppress(Opaque):
        for number, step in enumerate(dataset.steps.values()):
            if step.wants_siblings():
                before = replace(dataset, steps=dict(list(dataset.steps.items())[:number]))
                make = functools.partial(Stage, before, stages[-1] if stages else None, defer, vectorize)
                stages.append(before.shared((Stage, defer, vectorize), make))
        return stages
    return []


def _entry(stacked: Any, slot: tf.Tensor) -> tf.Tensor:
    if not isinstance(stacked, tuple):
        return gather(stacked, slot)
    entries, starts = stacked
    return gather(entries, op("Range", gather(starts, slot), gather(starts, slot + 1), 1))
