"""The way of one example, from its key to the tensors of its row."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import tensorflow as tf

from feedline.base.rng import Rng
from feedline.base.tensors import check, noting_checks
from feedline.data.ops import is_unread, read_one, require_read
from feedline.engine.plan.plan import DatasetPlan
from feedline.engine.plan.rows import RowKey, row_key
from feedline.engine.plan.runner import Watcher
from feedline.engine.plan.siblings import FAMILY, sibling
from feedline.engine.plan.table import Entry, Table
from feedline.engine.run.row.packing import Opaque
from feedline.engine.run.row.shared_trace import Made, Replay, SharedTrace
from feedline.errors import ConfigError, Error, RecordError
from feedline.example.example import Example
from feedline.example.field import Field
from feedline.example.image import Image
from feedline.example.kind_faults import naming_bugs
from feedline.example.row import Row
from feedline.plugin.calls import calling, checked_example, unparsed
from feedline.plugin.kinds import Augmentation, Target, Tensors
from feedline.plugin.record import Record
from feedline.render.job import Job, stacks

if TYPE_CHECKING:
    from feedline.engine.run.row.stage import Stage


class RowProgram:
    """Makes a dataset's rows, eagerly or in a graph. Every row anywhere is made here.

    In a graph it is given that graph's table. Run eagerly, it raises a fault as a RecordError that names the record.
    With an `earlier` stage and what that has made, it goes on from there. With `defer`, pictures may wait for their
    batch.
    """

    def __init__(
        self,
        dataset: DatasetPlan,
        table: Table | None = None,
        earlier: tuple[Stage, Any] | None = None,
        defer: bool = False,
    ) -> None:
        self.dataset, self._settings, self._table = dataset, dataset.settings, table
        self._earlier, self._defer = earlier, defer
        self.jobs: dict[Any, Job] = {}
        """The job of each picture that waits for its batch, by a reference to the tensor that stands in for it."""
        self._painted: dict[Any, Job] = {}  # likewise, for the pictures that were rendered for a target
        self.partner_draws: list[Rng] = []
        """The generator of each partner that it has drawn, as it was before the draw."""
        self.checks_after_format = False
        """Whether a plugin other than the format has traced a `feedline.check`."""
        self.short_axes = True
        """Whether only the number of instances varies in its examples. Points and samples are many more."""
        self._partners: list[RowKey] = []

    def record(self, key: RowKey) -> Record:
        return self._record(key, self._entry(key), self._rng(key))

    def example(self, key: RowKey, *, random: bool = True, watch: Watcher | None = None) -> Example:
        """The row after all stages that the dataset has. Without `random`, random steps are off as in evaluation."""
        example = self.augmented(key, random=random, watch=watch)
        with self._naming(key):
            return self.completed(example, key)

    def augmented(self, key: RowKey, *, random: bool = True, watch: Watcher | None = None) -> Example:
        """The first half of `example`: the format and the steps."""
        rng = self._rng(key) if random and self._settings.training else Rng(row=None)
        if not (self._table and random) or watch:
            return self._augmented(key, rng, self.dataset.steps, watch=watch)
        stage, made = self._earlier or (None, ())
        needed = self.dataset.key_spec(self.dataset.wants_siblings, bool(stage))
        key = {name: value for name, value in key.items() if name in needed}
        inputs = key, self._table.tensors, made
        replays = self.dataset.shared((Replay, stage, *key), list[Replay])
        if replays:
            example, parts = self._adopted(replays[0](inputs), key), self._entry(key).parts
            last = ["", *self.dataset.steps][-1]
            return replace(example, row=replace(example.row, part=parts.get(f"augment.{last}", 0)))
        example = self._augmented(key, rng, self.dataset.steps)
        with suppress(Opaque):
            replays.append(Replay(self.made(example), inputs))
        return example

    def made(self, example: Example) -> Made:
        return Made(example, [*self.partner_draws], self.checks_after_format, self.short_axes)

    def parsed(self, key: RowKey) -> Example:
        """The example as its format gives it."""
        return self._parsed(self.record(key), self._row(key), None)

    def completed(self, example: Example, key: RowKey) -> Example:
        """The second half: padding and targets."""
        example = replace(example, row=replace(example.row, partner=None))
        if (padding := self.dataset.padding) is not None:
            example = self._call("padding", padding, example.settle(), self._rng(key).fork("padding"))
        for name, target in self.dataset.targets.items():
            example = example.settle()
            if type(target).__call__ is not Target.__call__:  # else it has only a `finish`
                waiting = target.unrendered()
                rendered = {field: self._for_target(example, field) for field in example.fields if field not in waiting}
                example = self._call(f"target.{name}", target, example.set(**rendered))
        return example

    def rendered(self, example: Example) -> Example:
        """As `example.settle().render()`, but with a stand-in for each picture that can wait for its batch."""
        example = example.settle()
        for name, image in example.find(Image).items():
            if job := self._job(example, image):
                shape = [*job.work.shape, image.channels]  # type: ignore[union-attr]
                blank = tf.identity(tf.zeros(shape, tf.uint8))  # a constant could be another field's too
                example, self.jobs[blank.ref()] = example.set(**{name: blank}), job
        return example.render()

    def outputs(self, key: RowKey, *, watch: Watcher | None = None) -> tuple[Example, dict[str, Any]]:
        """The rendered example, and its row of the batch."""
        with self._naming(key):
            example = self.rendered(self.example(key, watch=watch))
        features: Tensors = {"record": self._entry(key).record + self.dataset.first_record}
        labels: Tensors = {}
        for name, found in example.fields.items():
            if (found.value.dtype != tf.string or self._settings.keep_strings) and name not in self.dataset.unbatched:
                with naming_bugs(name, found):
                    tensors = _static(name, found.pad(example.sizes), example).outputs(name)
                (features if found.role == "feature" else labels).update(tensors)
        traceable = self._settings.keep_transform or not self._settings.training
        if example.view in example.views and (traceable or self.dataset.padding):
            features.setdefault("picture_size", tf.cast(tf.round(tf.gather(example.window(), [3, 2])), tf.int32))
        if traceable:
            for name, view in example.views.items():
                label = "transform" if name == example.view else f"transform_{name}"
                features[label] = view.from_source()
        row = {"features": features, "labels": labels}
        return example, tf.nest.map_structure(lambda x: tf.cast(x, tf.int32) if x.dtype == tf.bool else x, row)

    def diagnose(self, key: RowKey, work: Callable[[RowProgram, RowKey], object] | None = None) -> RecordError:
        """Why a row failed in the graph, found by making it again eagerly. A fault that is no record's is raised."""
        try:
            with self._naming(key):
                (work or RowProgram.outputs)(self, key)
        except RecordError as fault:
            self.dataset.index.require_unchanged(fault.record)
            return fault
        problem = "it failed in the dataset but can be read alone. In a stream, damage costs the rest of the file."
        return self.dataset.index.fault(self.record_number(key), problem)

    def record_number(self, key: RowKey) -> int:
        return int(self.dataset.rows.records[int(key["row"])])

    def source_id(self, record: int) -> str | None:
        """A record's source id, if the format gives one and the record can be parsed that far."""
        with suppress(Error, tf.errors.OpError, UnicodeDecodeError):
            found = Record(tf.constant(self.dataset.index.read(record)), self._settings)
            return self.dataset.format.source_id(found).numpy().decode(errors="replace") or None
        return None

    def _job(self, example: Example, image: Image) -> Job | None:
        """The job that makes a picture, if a batch can paint it for all its rows."""
        if not (self._defer and image._takes_jobs):
            return None
        if not (image.encoded or image.pending or image.colors):  # rendered already, perhaps for nothing
            return None if image.value.consumers() else self._painted.get(image.value.ref())
        if not (self.dataset.renderer.defers or (image.encoded and image.pending)):
            return None
        job = image._waiting(example)
        return job if None not in job.work.shape and stacks(job) else None  # type: ignore[union-attr]

    def _for_target(self, example: Example, name: str) -> Field:
        """The resolved field. Most targets never read the picture, and its render is then pruned."""
        found = example.fields[name]
        job = self._job(example, found) if isinstance(found, Image) else None
        resolved: Field = example.field(name)
        if job and self.dataset.renderer.defers:
            self._painted[resolved.value.ref()] = job
        return resolved

    def _entry(self, key: RowKey) -> Entry:
        if self._table is not None:
            return self._table.entry(key["row"])
        parts = {name: tf.constant(part[int(key["row"])]) for name, part in self.dataset.rows.parts.items()}
        return Entry(tf.constant(self.record_number(key), tf.int64), None, None, parts)

    def _rng(self, key: RowKey) -> Rng:
        path = (self.dataset.name,) if self.dataset.name else ()
        return Rng(self._settings.seed, tf.stack([key["visit"], key["row"]]), path)

    def _record(self, key: RowKey, entry: Entry, rng: Rng) -> Record:
        serialized = entry.verified(self._read(key, entry))
        return Record(serialized, self._settings, entry.parts.get("format", 0), rng.fork("format"))

    def _read(self, key: RowKey, entry: Entry) -> tf.Tensor:
        if tf.executing_eagerly():
            return tf.constant(self.dataset.index.read(int(entry.record)))
        read = functools.partial(read_one, self.dataset.index, entry.record, entry.path, entry.offset)
        if "serialized" not in key:
            return read()
        if not self.dataset.index.streams:
            return require_read(key["serialized"])
        # A stream gives up a file at its first damaged record, but the rest can often still be read one by one.
        return tf.cond(is_unread(key["serialized"]), read, lambda: key["serialized"])

    def _augmented(
        self, key: RowKey, rng: Rng, steps: Mapping[str, Augmentation], gate: Any = None, watch: Watcher | None = None
    ) -> Example:
        entry, row, names = self._entry(key), self._row(key), list(steps)
        mixes = [number for number, step in enumerate(steps.values()) if _draws_from_all_rows(step, key)]
        with self._naming(key):
            if self._earlier and "siblings" in key:
                stage, made = self._earlier
                done, example = dict(stage.steps), self._adopted(stage.member(made, key["slot"]), key)
            elif mixes and self._table and rng.enabled and not watch:  # up to the last mix, it is made like a partner
                done = {name: steps[name] for name in names[: mixes[-1]]}
                example = self._by_shared_trace(key, rng, done, gate)
            else:
                done = {}
                with noting_checks():  # so that a partner's do not count as those of the step that draws it
                    example = self._parsed(self._record(key, entry, rng), row, gate)
            self.short_axes &= all(axis == "instances" or not _varies(example, axis) for axis in example.axes)
            if watch:
                watch("format", example, rng)
            for name in names[len(done) :]:
                partner = self._partner(key, dict(done), steps[name].wants_siblings())
                own = replace(row, part=entry.parts.get(f"augment.{name}", 0), partner=partner)
                example = self._call(f"augment.{name}", steps[name], replace(example, row=own), rng.fork(name))
                done[name] = steps[name]
                if watch:
                    watch(f"augment.{name}", example, rng)
            return example

    def _row(self, key: RowKey) -> Row:
        dataset, settings = self.dataset, self._settings
        return Row(
            settings.training, key["epoch"], 0, dataset.image_size, dataset.renderer, run_epochs=settings.run_epochs
        )

    def _by_shared_trace(self, key: RowKey, rng: Rng, steps: Mapping[str, Augmentation], gate: Any) -> Example:
        """As `_augmented`, by a call of a function that is traced once."""
        dataset = self.dataset
        if self._table is None:
            return self._augmented(key, rng, steps, gate)

        def make(rng: Rng, given: dict[str, Any]) -> Made:
            program = RowProgram(dataset, Table(dataset.rows, given["table"]))
            return program.made(program._augmented(given["key"], rng, steps, given.get("gate")))

        inputs = {"key": key, "table": self._table.tensors} | ({} if gate is None else {"gate": gate})
        trace = replace(dataset, steps=steps).shared((*key, gate is None), lambda: SharedTrace.of(make, inputs))
        if trace is None:
            return self._augmented(key, rng, steps, gate)
        return self._adopted(trace(rng, inputs), key, gate)

    def _adopted(self, made: Made, key: RowKey, gate: Any = None) -> Example:
        """An example that another function has made."""
        self.partner_draws += [draw for draw in made.partner_draws if draw not in self.partner_draws]
        self.checks_after_format |= made.checks_after_format
        self.short_axes &= made.short_axes
        return replace(made.example, row=self._row(key), gate=gate)

    def _parsed(self, record: Record, row: Row, gate: Any) -> Example:
        dataset, settings = self.dataset, self._settings
        example = checked_example(dataset.format_key, dataset.format, lambda: dataset.format(record))
        shared = {name: facts for name, facts in dataset.shared_classes.items() if name in example}
        example = example.set(**{name: replace(example.fields[name], **facts) for name, facts in shared.items()})
        example = replace(example, row=row, gate=gate)
        with calling(dataset.format_key, dataset.format):
            _check_axes(example, settings.limits.instances)
            for name in example.fields if settings.data.repair_boxes else ():
                with naming_bugs(name, found := example.fields[name]):
                    example = found.repair(name, example)
        return example

    def _call(self, stage: str, plugin: Any, example: Example, *rng: Rng) -> Example:
        run = plugin.apply if isinstance(plugin, Augmentation) else plugin
        with noting_checks() as checks:
            result = checked_example(stage, plugin, lambda: run(example, *rng), example)
        self.checks_after_format |= bool(checks)
        return result

    def _partner(self, key: RowKey, steps: Mapping[str, Augmentation], staged: bool) -> Callable[..., Example]:
        """For one step: draws its partners, as the `steps` before it leave them. Only a `staged` one has siblings."""
        turns: dict[tuple[str, ...], Iterator[tf.Tensor]] = {}

        def draw(rng: Rng, gate: Any, from_siblings: bool) -> Example:
            from_siblings &= staged  # a third party's step may hold a mix, and not ask for them
            if from_siblings and "siblings" in key:
                if rng._path not in turns:
                    turns[rng._path] = self._siblings_in_turn(key, rng)
                return self._sibling(key, next(turns[rng._path]), steps, gate)
            if self.dataset.index.streams and not from_siblings:
                raise ConfigError("draws from all rows, which needs random access. Set `data.read=random`.")
            self.partner_draws.append(rng._for_row(None))
            row = rng.integer(0, len(self.dataset.rows))
            if gate is not None:  # a partner that is not wanted must not be able to fail the row
                row = tf.where(gate, row, tf.cast(key["row"], tf.int32))
            # A pass over a stream, as that of `feedline check`, has no other record at hand than the row's own.
            self._partners.append(partner := key if self.dataset.index.streams else row_key(row, epoch=key["epoch"]))
            return self._by_shared_trace(partner, rng.spawn(), steps, gate)

        return draw

    def _siblings_in_turn(self, key: RowKey, rng: Rng) -> Iterator[tf.Tensor]:
        """The slots of the siblings that show another record, or else of all, in a random order and over and over."""
        rows = key["siblings"][:, 0]
        records = (
            self._table.entry(rows).record if self._table else tf.constant(self.dataset.rows.records[rows.numpy()])
        )
        other = tf.cast(records != tf.gather(records, key["slot"] % FAMILY), tf.float32)
        order = tf.cast(tf.math.top_k(rng.uniform(shape=[FAMILY]) + 2 * other, FAMILY).indices, tf.int64)
        count = tf.cast(tf.reduce_sum(other), tf.int32)
        for turn in itertools.count():
            yield tf.gather(order, turn and turn % tf.where(count > 0, count, FAMILY))

    def _sibling(self, key: RowKey, slot: tf.Tensor, steps: Mapping[str, Augmentation], gate: Any) -> Example:
        if self._earlier:
            stage, made = self._earlier
            return self._adopted(stage.member(made, key["slot"] // FAMILY * FAMILY + slot), key, gate)
        if self.dataset.index.streams and self._table:
            raise ConfigError("mixes fields that hold functions, which needs random access. Set `data.read=random`.")
        self._partners.append(partner := sibling(key, slot if gate is None else tf.where(gate, slot, key["slot"])))
        return self._augmented(partner, self._rng(partner), steps, gate)

    @contextmanager
    def _naming(self, key: RowKey) -> Iterator[None]:
        if not tf.executing_eagerly():
            yield
            return
        try:
            yield
        except (RecordError, tf.errors.OpError, UnicodeDecodeError) as error:
            fault = error if isinstance(error, RecordError) else unparsed(error, self.dataset.format)
            if fault.file is None and self._partners:
                # Pixels are decoded late, and a partner's by the step that drew it. So try each record by itself.
                for suspect in key, *self._partners:
                    alone = RowProgram(self.dataset.format_only())
                    with alone._naming(suspect):
                        alone.example(suspect).render()
            if fault.file is None:
                fault.record = self.record_number(key)
                fault.file, fault.index = self.dataset.index.locate(fault.record)
                fault.source_id = self.source_id(fault.record)
                with suppress(RecordError):
                    fault.serialized = self.dataset.index.read(fault.record)
            raise fault from None


def _draws_from_all_rows(step: Augmentation, key: RowKey) -> bool:
    return step.examples_per_row() > 1 and not (step.wants_siblings() and "siblings" in key)


def _varies(example: Example, axis: str) -> bool:
    return any(
        found.value.shape[found.axes.index(axis)] is None for found in example.fields.values() if axis in found.axes
    )


def _check_axes(example: Example, limit: int) -> None:
    """All fields on an axis must have its length."""
    for axis in example.axes:
        (first, reference), *others = ((name, found) for name, found in example.fields.items() if axis in found.axes)
        length = reference.length(axis)
        if axis == "instances":
            check(length <= limit, first, f"it has {{}} instances, above `limits.instances` ({limit}).", length)
        for name, found in others:
            problem = f"it has {{}} {axis}, but {first!r} has {{}}. Store one value for each."
            with naming_bugs(name, found):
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
