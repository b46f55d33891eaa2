"""Each field's kind, shape and type after each stage, as tracing finds them."""

from __future__ import annotations

from dataclasses import replace

from feedline.engine.plan.plan import DatasetPlan
from feedline.engine.plan.rows import RowKey
from feedline.engine.run import passes
from feedline.engine.run.row.program import RowProgram
from feedline.example.example import Example
from feedline.example.field import Field

Line = tuple[str, str, str, str, str]
"""The stage, and a field's name, kind, shape and type. A length that differs between rows is its axis's name or `?`."""


def shapes(dataset: DatasetPlan) -> list[Line]:
    lines: list[Line] = []

    def note(stage: str, example: Example, *_: object) -> None:
        for name in example.fields:
            found: Field = example.field(name).pad(example.sizes)
            names = [*found.axes, *["?"] * found.value.shape.rank]
            shape = ", ".join(names[axis] if size is None else str(size) for axis, size in enumerate(found.value.shape))
            lines.append((stage, name, type(found).__name__, f"[{shape}]", found.value.dtype.name))

    def work(program: RowProgram, key: RowKey) -> None:
        example, bare = program.augmented(key, watch=note), dataset.format_only()
        later = {"padding": replace(bare, padding=dataset.padding)} if dataset.padding else {}
        later |= {f"target.{name}": replace(bare, targets={name: target}) for name, target in dataset.targets.items()}
        for stage, only in later.items():
            note(stage, example := RowProgram(only).completed(example, key))

    passes.trace(dataset, work)
    return lines
