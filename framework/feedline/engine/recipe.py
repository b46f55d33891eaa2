"""The way of one example, from its ticket to the tensors of its row."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import tensorflow as tf

from feedline.config.settings import Settings
from feedline.data.record import Record
from feedline.data.repair import repair_boxes
from feedline.engine.rows import Entry, Rows, Table, Ticket, ticket
from feedline.errors import ConfigError, Error, RecordError, under_key
from feedline.example.example import Example
from feedline.example.field import Field
from feedline.example.row import Row
from feedline.pixels.renderer import Renderer
from feedline.plugin.kinds import Augmentation, Format, Padding, Target, Tensors
from feedline.rng import Rng
from feedline.tensors import check

Watcher = Callable[[str, Example, Rng], None]
"""Is shown the example after the format and after each step, with that stage's config key and generator."""


@dataclass(frozen=True, eq=False)
class Recipe:
    """One dataset's rows and the prepared plugins that turn them into examples. It holds no tensors."""

    settings: Settings
    renderer: Renderer
    rows: Rows
    format: Format
    format_key: str = "format"
    dataset: str = ""  # its name in a mix
    first_record: int = 0  # among the records of a whole mix
    streams: bool = False
    steps: Mapping[str, Augmentation] = field(default_factory=dict)
    padding: Padding | None = None
    targets: Mapping[str, Target] = field(default_factory=dict)

    @property
    def image_size(self) -> tuple[int, int] | None:
        return (self.padding.image_size() if self.padding else None) or self.settings.image_size

    def record(self, table: Table, ticket: Ticket) -> Record:
        return self._record(table, ticket, table.entry(ticket["row"]), self._rng(ticket))

    def example(self, table: Table, ticket: Ticket, *, random: bool = True, watch: Watcher | None = None) -> Example:
        """The row after all stages that the recipe has. Without `random`, random steps are off as in evaluation."""
        example = self.augmented(table, ticket, random=random, watch=watch)
        with self._naming(table, ticket):
            return self.completed(example, ticket)

    def augmented(self, table: Table, ticket: Ticket, *, random: bool = True, watch: Watcher | None = None) -> Example:
        """The first half of `example`: the format and the steps."""
        rng = self._rng(ticket) if random and self.settings.training else Rng(row=None)
        return self._augmented(table, ticket, rng, self.steps, watch=watch)

    def completed(self, example: Example, ticket: Ticket) -> Example:
        """The second half: padding and targets."""
        if self.padding is not None:
            with _stage("padding"):
                example = self.padding(example.settle(), self._rng(ticket).fork("padding"))
        for key, target in self.targets.items():
            with _stage(f"target.{key}"):
                example = target(example.settle().render())
        return example

    def outputs(
        self, table: Table, ticket: Ticket, *, random: bool = True, watch: Watcher | None = None
    ) -> tuple[Example, dict[str, Any]]:
        """The rendered example, and its row of the batch."""
        with self._naming(table, ticket):
            example = self.example(table, ticket, random=random, watch=watch).settle().render()
        features: Tensors = {"record": table.entry(ticket["row"]).record + self.first_record}
        labels: Tensors = {}
        for name, found in example.fields.items():
            if found.value.dtype != tf.string or self.settings.keep_strings:
                tensors = _static(name, found.pad(example.sizes), example).outputs(name)
                (features if found.role == "feature" else labels).update(tensors)
        if self.settings.keep_transform or not self.settings.training:
            for name, view in example.views.items():
                key = "transform" if name == example.view else f"transform_{name}"
                features[key] = tf.convert_to_tensor(view.transform.matrix)
        row = {"features": features, "labels": labels}
        return example, tf.nest.map_structure(lambda x: tf.cast(x, tf.int32) if x.dtype == tf.bool else x, row)

    def diagnose(self, table: Table, order: Ticket, work: Callable[[Ticket], object] | None = None) -> RecordError:
        """Why a row failed in the graph, found by making it again eagerly."""
        try:
            with self._naming(table, order):
                work(order) if work else self.outputs(table, order)
        except RecordError as fault:
            return fault
        problem = "it failed in the dataset but can be read alone. In a compressed file, damage costs the rest."
        return self.rows.index.fault(self.rows.records[int(order["row"])], problem)

    def source_id(self, table: Table, row: int) -> str | None:
        """The row's source id, if the format gives one and the record can be parsed that far."""
        with suppress(Error, tf.errors.OpError, UnicodeDecodeError):
            return self.format.source_id(self.record(table, ticket(row))).numpy().decode(errors="replace") or None
        return None

    def _rng(self, ticket: Ticket) -> Rng:
        path = (self.dataset,) if self.dataset else ()
        return Rng(self.settings.seed, tf.stack([ticket["visit"], ticket["row"]]), path)

    def _record(self, table: Table, ticket: Ticket, entry: Entry, rng: Rng) -> Record:
        return Record(table.read(ticket, entry), self.settings, entry.parts.get("format", 0), rng.fork("format"))

    def _augmented(
        self,
        table: Table,
        order: Ticket,
        rng: Rng,
        steps: Mapping[str, Augmentation],
        gate: Any = None,
        watch: Watcher | None = None,
    ) -> Example:
        entry = table.entry(order["row"])
        row = Row(self.settings.training, order["epoch"], 0, self.image_size, self.renderer)
        with self._naming(table, order):
            with _stage(self.format_key):
                example = replace(self.format(self._record(table, order, entry, rng)), row=row, gate=gate)
                _check_axes(example, self.settings.limits.instances)
                example = repair_boxes(example) if self.settings.data.repair_boxes else example
            earlier: dict[str, Augmentation] = {}
            if watch:
                watch("format", example, rng)
            for key, step in steps.items():
                partner = None if self.streams else self._partner(table, order, dict(earlier))
                example = replace(example, row=replace(row, part=entry.parts.get(f"augment.{key}", 0), partner=partner))
                with _stage(f"augment.{key}"):
                    example = step.apply(example, rng.fork(key))
                earlier[key] = step
                if watch:
                    watch(f"augment.{key}", example, rng)
            return example

    def _partner(self, table: Table, order: Ticket, steps: Mapping[str, Augmentation]) -> Callable[[Rng, Any], Example]:
        def draw(rng: Rng, gate: Any) -> Example:
            row = rng.integer(0, len(self.rows))
            if gate is not None:  # a partner that is not wanted must not be able to fail the row
                row = tf.where(gate, row, tf.cast(order["row"], tf.int32))
            return self._augmented(table, ticket(row, epoch=order["epoch"]), rng.spawn(), steps, gate)

        return draw

    @contextmanager
    def _naming(self, table: Table, ticket: Ticket) -> Iterator[None]:
        """When run eagerly, a fault is raised as a RecordError that names this row's record."""
        if not tf.executing_eagerly():
            yield
            return
        try:
            yield
        except (RecordError, tf.errors.OpError, UnicodeDecodeError) as error:
            fault = error if isinstance(error, RecordError) else _explain(error, self.format)
            if fault.file is None:
                fault.file, fault.index = self.rows.index.locate(self.rows.records[int(ticket["row"])])
                fault.source_id = self.source_id(table, int(ticket["row"]))
            raise fault from None


@contextmanager
def _stage(key: str) -> Iterator[None]:
    """A mistake is this stage's, even if it shows while a later plugin is prepared."""
    try:
        with under_key(key):
            try:
                yield
            except tf.errors.OperatorNotAllowedInGraphError as error:
                problem = "uses a tensor in `if`, `and` or `for`. Use `example.when` or TensorFlow ops."
                raise ConfigError(problem) from error
    except ConfigError as error:
        error.rooted = True
        raise


def _check_axes(example: Example, limit: int) -> None:
    """All fields on an axis must have its length."""
    for axis in example.axes:
        (first, reference), *others = ((name, found) for name, found in example.fields.items() if axis in found.axes)
        length = reference.length(axis)
        if axis == "instances":
            check(length <= limit, first, f"it has {{}} instances, above `limits.instances` ({limit}).", length)
        for name, found in others:
            problem = f"it has {{}} {axis}, but {first!r} has {{}}. Store one value for each."
            if (agrees := found.fits(axis, length)) is not True:
                check(agrees, name, problem, found.length(axis), length)


def _static(name: str, found: Field, example: Example) -> Field:
    shape = found.value.shape
    if not shape.is_fully_defined():
        open_axes = [axis for axis in found.axes if axis not in example.sizes and tf.is_tensor(found.length(axis))]
        if open_axes:
            key = "max_instances" if open_axes[0] == "instances" else f"sizes.{open_axes[0]}"
            remedy = f"Give its axis {open_axes[0]!r} a size, as with `padding=fixed padding.{key}=N`."
        else:
            remedy = "An image needs a step that gives it a fixed size, such as `augment.resize={}` at the end."
        raise ConfigError(f"the field {name!r} has no static shape: it is {shape}. {remedy}", "padding")
    return found


def _explain(error: Exception, format: Format) -> RecordError:
    """TensorFlow's message without its graph jargon."""
    message = getattr(error, "message", "").rpartition("}} ")[2].partition("[Op:")[0].partition("\n")[0].strip()
    if isinstance(error, UnicodeDecodeError) or "Could not parse" in message:
        return RecordError(
            f"it is no tf.train.Example, which the format {format.name!r} needs. See `feedline inspect`."
        )
    if key := re.search(r"(?:Key|Feature|Feature list)[: ]+'?([^\s,']+?)'?[.,]?\s", message):
        hint = f"The format {format.name!r} expects another layout; `feedline inspect` shows this one."
        return RecordError(f"{message.removeprefix('Name: <unknown>, ').rstrip('.')}. {hint}", key[1])
    return RecordError(message)
