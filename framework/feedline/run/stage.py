"""The format and the steps before a mix, as a function of their own.

A batch runs it for all members of its rows' families first. The mix then finds its partners made already, and the
pictures that it borrows from them are painted once.
"""

from __future__ import annotations

import contextlib
from dataclasses import replace

import tensorflow as tf

from feedline.example.example import Example
from feedline.example.image import Image
from feedline.plan.plan import DatasetPlan
from feedline.plan.rows import RowKey
from feedline.plan.table import Table
from feedline.render.job import Borrowed, Job, Sheet, stacks
from feedline.run.guard import Outputs
from feedline.run.packing import Opaque, Packing
from feedline.run.program import RowProgram
from feedline.run.row_function import RowFunction
from feedline.run.shared_trace import Made


class Stage:
    """Its outputs are the example, `made`, as one variant; and with `defer` the `values` of its pictures' jobs."""

    def __init__(self, dataset: DatasetPlan, earlier: Stage | None, defer: bool) -> None:
        self.steps = dataset.steps

        def make(key: RowKey, table: Table) -> Outputs:
            program, sheet = RowProgram(dataset, table, earlier), Sheet(earlier.nodes if earlier else ())
            example = program.augmented(key)
            images = example.find(Image).items() if defer else ()
            jobs = {name: image._start() for name, image in images if image.encoded and image._takes_jobs}
            self._lent = {name: sheet.add(job) for name, job in jobs.items() if stacks(job)}
            example = example.set(**{name: replace(example.find(Image)[name], job=jobs[name]) for name in self._lent})
            self.nodes, self._packing = sheet.nodes, Packing(example)
            self._made = Made(example, program.partner_draws, program.checks_after_format)
            # A variant holds tensors of any shape, and passes them on without a copy.
            return {"made": tf.raw_ops.OptionalFromValue(components=self._packing.tensors), "values": (*sheet.values,)}

        self.function = RowFunction(dataset.key_spec(True, bool(earlier)), dataset, make)

    def made(self, key: RowKey, slot: tf.Tensor) -> Made:
        """What it has made of the member at a slot."""
        tensors = self._packing.tensors
        parts = tf.raw_ops.OptionalGetValue(
            optional=tf.gather(key["made"], slot),
            output_types=[each.dtype for each in tensors],
            output_shapes=[each.shape for each in tensors],
        )
        example: Example = self._packing.unpacked(parts)
        images = example.find(Image)
        borrowed = {
            name: replace(images[name], job=Job(Borrowed(number), (images[name]._start(),), (slot,)))
            for name, number in self._lent.items()
        }
        return replace(self._made, example=example.set(**borrowed))


def stages_of(dataset: DatasetPlan, defer: bool) -> list[Stage]:
    """One before each step that wants siblings. None where examples cannot be packed: each partner is then made anew."""
    stages: list[Stage] = []
    with contextlib.suppress(Opaque):
        for number, step in enumerate(dataset.steps.values()):
            if step.wants_siblings():
                before = replace(dataset, steps=dict(list(dataset.steps.items())[:number]))
                stages.append(Stage(before, stages[-1] if stages else None, defer))
        return stages
    return []
