"""Images that are in no dataset, taken through the very steps of evaluation."""

from __future__ import annotations

import io
import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import PIL.Image
import tensorflow as tf

from feedline.base.tensors import CPU
from feedline.config.settings import Service, Settings
from feedline.data.memory import InMemory
from feedline.data.schema.inference import Layout
from feedline.engine.plan.build import open_dataset
from feedline.engine.plan.plan import DatasetPlan, Plan
from feedline.engine.plan.rows import RowKey, row_key
from feedline.engine.plan.runner import Program, Watcher
from feedline.engine.plan.table import Entry
from feedline.engine.run import passes
from feedline.engine.run.finish import run_targets
from feedline.engine.run.row.program import RowProgram
from feedline.errors import ConfigError, DataError, RecordError
from feedline.example.example import Example
from feedline.example.field import Field, Length
from feedline.example.image import Image
from feedline.example.kind_faults import of_each
from feedline.plugin.calls import calling
from feedline.plugin.kinds import Format, Tensors
from feedline.plugin.record import Record
from feedline.render.graph.renderer import GraphRenderer
from feedline.results.merging import each, merged_steps

SOURCE_IMAGE = "source_image"
_UNEVEN = "a step makes unequal numbers of rows of the rows of an earlier step, which a new image cannot have."


class Preprocessor:
    """`spec` is that of the finished features of the plan, which must be for evaluation. A `portable` one uses the
    `graph` renderer."""

    def __init__(self, plan: Plan, spec: Mapping[str, tf.TensorSpec], portable: bool = False) -> None:
        if len({group.dataset.image_size for group in plan.groups}) > 1:
            raise ConfigError("has buckets of several sizes, but a new image is in none. Use one size.", "padding")
        dataset, self._spec = plan.groups[-1].dataset, spec
        settings, pixels = dataset.settings, dataset.settings.pixels
        if pixels.exif == "error":  # no labels were drawn on a new photo, so it is taken as viewers show it
            settings = replace(settings, pixels=replace(pixels, exif="apply"))
        format = _OneImage(*image_fields(dataset))
        self.picture: Any = format.fields[format.picture]
        if portable and self.picture.axes:
            raise ConfigError("reads videos, whose decoder is Python and so cannot be exported.", "format")
        if portable:  # a SavedModel cannot call Pillow
            settings = replace(settings, pixels=replace(settings.pixels, other_formats=False))
        renderer = (GraphRenderer if portable else type(dataset.renderer))(pixels.uncached())
        self.dataset = replace(dataset, format=format, settings=settings, renderer=renderer)
        self.splitting = merged_steps(dataset)
        """The config keys of the steps that may make several rows of an image."""
        self._traced = tf.function(self.rows, autograph=False)

    def __call__(self, images: Sequence[Any], names: Sequence[str] = ()) -> Tensors:
        """`names` are for messages."""
        if isinstance(images, str | bytes | os.PathLike) or not len(images):
            raise DataError("takes a list of one or more images: paths, encoded files or uint8 arrays.")
        files, rows = [], []
        for number, image in enumerate(images):
            name = os.fspath(image) if isinstance(image, str | os.PathLike) else f"images[{number}]"
            name = names[number] if names else name
            files.append(tf.constant(_encoded(image, name)))
            try:
                rows.append(self._traced(files[-1]))
            except tf.errors.OpError as error:
                raise self._fault(files[-1], name) or error from None
        counts = [len(own["source_size"]) for own in rows]
        features = {name: tf.concat([own[name] for own in rows], 0) for name in rows[0]}
        return features | {
            "record": tf.repeat(tf.range(len(rows), dtype=tf.int64), counts),
            SOURCE_IMAGE: tf.repeat(files, counts),
        }

    def source(self, file: tf.Tensor) -> Example:
        """One encoded image as the steps get it."""
        return _FileProgram(self.dataset.format_only()).example(_key(file))

    def rows(self, file: tf.Tensor) -> Tensors:
        """The finished features of all rows of one encoded image, with its `source_size`."""
        if not self.splitting:
            return {name: value[None] for name, value in self.row(file).items()}
        counts = self.counts(file)
        return each(lambda number: self.row(file, number, counts), tf.range(tf.reduce_prod(counts)))

    def counts(self, file: tf.Tensor) -> tf.Tensor:
        """How many rows each of the `splitting` steps makes of an image. No filter leaves one out."""
        counts: list[tf.Tensor] = []
        with tf.device(CPU):
            _FileProgram(self.dataset).augmented(_key(file), watch=self._counting(counts))
        return tf.stack(counts)

    def row(self, file: tf.Tensor, number: Any = 0, counts: Any = None) -> Tensors:
        """The features of one of those rows, without a batch axis."""
        with tf.device(CPU):  # as in a dataset. A GPU would multiply coordinates with fewer digits
            return self._row(file, number, counts)

    def _counting(self, counts: list[tf.Tensor]) -> Watcher:
        steps = iter(self.dataset.steps.items())

        def watch(stage: str, example: Example, rng: object) -> None:
            key, step = next(steps, ("", None))
            if step is not None and (key := f"augment.{key}") in self.splitting:
                with calling(key, step):
                    counts.append(tf.maximum(tf.cast(step.rows(example), tf.int32), 1))

        return watch

    def _row(self, file: tf.Tensor, number: Any, counts: Any) -> Tensors:
        sizes, own, key = {}, list[tf.Tensor](), _key(file)
        count = self._counting(own)

        def watch(stage: str, example: Example, rng: Any) -> None:
            sizes[stage] = example.size
            count(stage, example, rng)

        if counts is not None:
            key["parts"] = dict(
                zip(self.splitting, tf.unstack(tf.unravel_index(number, counts), len(self.splitting)), strict=True)
            )
        row = _FileProgram(self.dataset).outputs(key, watch=watch)[1]
        if counts is not None:
            tf.debugging.Assert(tf.reduce_all(tf.stack(own) == counts), [_UNEVEN])
        batch = tf.nest.map_structure(lambda value: value[None], (row["features"], row["labels"]))
        made = {name: value[0] for name, value in run_targets(self.dataset, *batch)[0].items()}
        features = {
            name: tf.cast(made[name], spec.dtype) if name in made else tf.zeros(spec.shape[1:], spec.dtype)  # a count
            for name, spec in self._spec.items()
        }
        return features | {"transform": row["features"]["transform"], "source_size": tf.stack(sizes["format"])}

    def _fault(self, file: tf.Tensor, name: str) -> DataError | None:
        """What is wrong with an image file, if anything. Run eagerly, a failed check gives its message."""
        try:
            self.row(file)
        except RecordError as fault:
            return DataError(f"{name}: {fault.problem}")
        return None


def image_fields(dataset: DatasetPlan) -> tuple[str, dict[str, Field]]:
    """All that new images need of a format: the name of its image, and its fields."""
    evaluated = replace(dataset.format_only(), settings=replace(dataset.settings, mode="eval"))
    picture, fields = passes.trace(evaluated, _outline)
    return picture, {name: found for name, found in fields.items() if name not in dataset.unbatched}


def without_data(
    settings: Settings, picture: str, fields: Mapping[str, Field], needs: Sequence[str], layout: Layout
) -> DatasetPlan:
    """A dataset of one blank picture that has a format's `image_fields`, and the real data's overrides and layout."""
    data = replace(settings.data, files=None, mix={}, split="all", folds=None, fold=0)
    source = InMemory(path="a blank picture", rows=[_blank((1, 1))], needs=needs, stated=layout)
    return open_dataset(replace(settings, data=data, service=Service()), {"": [source]}, _OneImage(picture, fields))


@dataclass(frozen=True)
class _OneImage(Format):
    """Its record is an image file. Steps that look at labels find one instance, which fills the picture."""

    picture: str
    fields: Mapping[str, Field]

    def __call__(self, record: Record) -> Example:
        like: Any = self.fields[self.picture]
        image = like.from_file(record.serialized, record, self.picture)
        labels = {name: found for name, found in self.fields.items() if found is not like}
        others = of_each(labels, lambda found: _stand_in(found, image.upright_size))
        return Example({self.picture: image, **others})


class _FileProgram(RowProgram):
    """Makes a row of an image that is in no dataset. The row's key holds the file's bytes."""

    def _entry(self, key: RowKey) -> Entry:
        return Entry(key["row"], None, None, key.get("parts", {}))

    def _read(self, key: RowKey, entry: Entry) -> tf.Tensor:
        return key["serialized"]

    def _naming(self, key: RowKey) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()


def _stand_in(found: Field, size: tuple[Any, Any]) -> Field:
    """Axes whose length varies in the data vary here too, so that plugins are prepared as they were for that."""
    made, named = found.stand_in(size), len(found.axes)
    if tf.executing_eagerly() or None not in (lengths := list(found.value.shape[:named])):
        return made
    return replace(
        made, value=tf.compat.v1.placeholder_with_default(made.value, lengths + list(made.value.shape[named:]))
    )


def _blank(size: tuple[int, int]) -> bytes:
    PIL.Image.new("L", size).save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()


def _key(file: tf.Tensor) -> RowKey:
    return {**row_key(0), "serialized": file}


def _outline(program: Program, key: RowKey) -> tuple[str, dict[str, Field]]:
    """The name of the format's image, and its fields."""
    example = program.example(key)
    images, fields = example.find(Image), of_each(example.render().fields, lambda found: found.describe())
    inputs = [
        name
        for name, found in fields.items()
        if found.role == "feature" and found.value.dtype != tf.string and not isinstance(found, Length)
    ]
    takes_files = [name for name, own in images.items() if not own.axes or type(own).from_file is not Image.from_file]
    if len(inputs) != 1 or inputs[0] not in takes_files:
        problem = f"must give one image as its only input to take new images, but gives: {', '.join(inputs) or 'none'}."
        raise ConfigError(problem, "format")
    image = images[inputs[0]]
    if not image.encoded or image.colors or len(example.canvas.cuts) > 1:
        problem = "makes or changes pixels itself, which a new image would miss. Let it hand over the encoded file."
        raise ConfigError(problem, "format")
    return inputs[0], fields


def _encoded(image: Any, name: str) -> bytes:
    if isinstance(image, str | os.PathLike):
        try:
            with tf.io.gfile.GFile(os.path.expanduser(image), "rb") as stored:
                return bytes(stored.read())
        except tf.errors.OpError:
            raise DataError(f"{name} is no file that can be read.") from None
        except TypeError:
            raise DataError(f"{name} has a name that is not UTF-8. Rename it.") from None
    if isinstance(image, PIL.Image.Image):
        image = image.convert("RGB")
    if isinstance(image := image.numpy() if tf.is_tensor(image) else image, bytes):
        return image
    pixels = np.asarray(image)
    if pixels.dtype != np.uint8 or not pixels.size or pixels.ndim < 2 or pixels.shape[2:] not in ((), (1,), (3,), (4,)):
        wanted = "a path, an encoded file, or uint8 [height, width, channels]"
        raise DataError(f"{name} must be {wanted}, but is {pixels.dtype} {list(pixels.shape)}.")
    picture = PIL.Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
    picture.save(file := io.BytesIO(), "PNG", compress_level=0)
    return file.getvalue()
