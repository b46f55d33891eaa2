"""What planning asks of the run phase.

Plugins learn from the data while they are prepared, and that means making rows. The run phase imports this one, so
the pipeline hands it in as a `Runner`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol, TypeAlias, TypeVar

from feedline.base.cache import Arrays
from feedline.base.rng import Rng
from feedline.engine.plan.plan import DatasetPlan
from feedline.engine.plan.rows import RowKey
from feedline.errors import RecordError
from feedline.example.example import Example
from feedline.plugin.record import Record

Result = TypeVar("Result")
Watcher = Callable[[str, Example, Rng], None]
"""Is shown the example after the format and after each step, with that stage's config key and generator."""


class Program(Protocol):
    """See `RowProgram`."""

    def record(self, key: RowKey) -> Record: ...
    def augmented(self, key: RowKey) -> Example: ...
    def completed(self, example: Example, key: RowKey) -> Example: ...
    def example(self, key: RowKey, *, random: bool = True, watch: Watcher | None = None) -> Example: ...


Work: TypeAlias = Callable[[Program, RowKey], Result]


class LabelPass(Protocol):
    """One tensor of static shape for each row, or if it is summed, one for all."""

    digest: str  # changes with the traced ops, but not with Python code or the files that they read
    calls_python: bool  # whether a plugin calls Python
    reads_files: bool  # whether it reads files other than the record files

    def run(self, earlier: Arrays | None = None) -> Arrays:
        """The `values`, and whether each row could be `made`. After an earlier run, only its failed rows are made."""

    def diagnose(self, row: int) -> RecordError: ...


class Runner(Protocol):
    def program(self, dataset: DatasetPlan) -> Program: ...
    def trace(self, dataset: DatasetPlan, work: Work[Result]) -> Result: ...
    def label_pass(self, dataset: DatasetPlan, work: Work[object], summed: bool = False) -> LabelPass: ...
