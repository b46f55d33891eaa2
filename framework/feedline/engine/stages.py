"""Datasets that stop part of the way through a pipeline, so that each stage's cost can be measured."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import tensorflow as tf

from feedline.engine.guard import dataset_options, guarded_batches, thread_count
from feedline.engine.one_pass import Work
from feedline.engine.pipeline import Pipeline
from feedline.engine.rows import Table, Ticket, ticket
from feedline.engine.survey import Survey
from feedline.example.example import Example
from feedline.example.raster import Image, Raster
from feedline.geometry.transform import IDENTITY
from feedline.pixels.deferred import Deferred
from feedline.plugin.kinds import Tensors


@tf.autograph.experimental.do_not_convert
def stages(pipe: Pipeline) -> dict[str, tf.data.Dataset]:
    """Each dataset does the work of those before it, and of the stage that names it. They use the first lane."""
    order = replace(pipe._order, lanes=pipe._order.lanes[:1])
    recipe, settings = order.lanes[0].recipe, pipe.settings
    table, parser = Table(recipe.rows), replace(recipe, steps={}, padding=None, targets={})
    encoded = [name for name, field in Survey(parser).fields.items() if isinstance(field, Raster) and field.encoded]

    def labels(example: Example) -> Tensors:
        return {name: example[name] for name, field in example.fields.items() if not isinstance(field, Raster)}

    def augmented(order: Ticket) -> Example:
        return replace(recipe, targets={}).example(table, order).settle()

    def decoded(order: Ticket) -> Tensors:
        """A render of one pixel is a decode and next to nothing else."""
        source = parser.example(table, order)
        for view in source.views:
            source = replace(source, view=view).warp(IDENTITY.matrix, (1, 1))
        return labels(augmented(order)) | {name: source[name] for name in encoded}

    def rendered(order: Ticket) -> Tensors:
        return {name: field.value for name, field in augmented(order).render().fields.items()}

    def dataset(work: Work) -> tf.data.Dataset:
        deferred = Deferred()

        @tf.function(autograph=False)
        def make(order: Ticket) -> dict[str, Any]:
            drafts = deferred.draft(work(order))
            tokens = {name: _token(each) for name, each in drafts.items() if tf.is_tensor(each)}
            return {**drafts, **tokens, "": order["row"]}

        def complete(drafts: dict[str, Any], threads: int) -> tf.Tensor:
            return drafts[""] + tf.add_n(list(map(_token, deferred.complete(drafts, threads).values())))

        def row(order: Ticket) -> tf.Tensor:
            return order["row"]

        def skip(order: Ticket, _: Ticket) -> tf.data.Dataset:
            return tf.data.Dataset.from_tensors(row(order))

        threads = thread_count(settings)
        batches = guarded_batches(order.steps(0, 0), settings.batch_size, make, row, skip, threads, complete)
        return batches.with_options(dataset_options())

    works: dict[str, Work] = {
        "read": lambda order: {"record": recipe.record(table, order).serialized},
        "parse": lambda order: labels(parser.example(table, order)),
        "augment": lambda order: labels(augmented(order)),
    }
    if encoded:
        works["decode"] = decoded
    if any(isinstance(field, Raster) for field in pipe.fields.values()):
        works["warp"] = rendered
    unfinished = pipe._with(replace(settings, finish="device"))
    datasets = {name: dataset(work) for name, work in works.items()} | {"targets and batch": unfinished.dataset()}
    return datasets | ({"finish": pipe.dataset()} if settings.finish == "host" else {})


@tf.autograph.experimental.do_not_convert
def decode_limit(pipe: Pipeline) -> tf.data.Dataset | None:
    """The least that plain tf.data can do with these files: read in order, parse the image's key alone, decode.

    None if the records hold no encoded image.
    """
    recipe = replace(pipe._order.lanes[0].recipe, steps={}, padding=None, targets={})
    table, index = Table(recipe.rows), recipe.rows.index
    files = [image.value.numpy() for image in recipe.example(table, ticket(0)).find(Image).values() if image.encoded]
    stored = tf.train.Example.FromString(index.read(recipe.rows.records[0])).features.feature if files else {}
    keys = [key for key in stored if any(value in files for value in stored[key].bytes_list.value[:1])]
    if not keys:
        return None

    def decode(record: tf.Tensor) -> tf.Tensor:
        encoded = tf.io.parse_single_example(record, dict.fromkeys(keys, tf.io.FixedLenFeature([], tf.string)))
        return tf.add_n([tf.io.decode_image(each, 3, expand_animations=False)[0, 0, 0] for each in encoded.values()])

    readable = [path for path, kind in zip(index.files, index.compression, strict=True) if kind == index.compression[0]]
    records = tf.data.TFRecordDataset(readable, index.compression[0]).repeat()
    return records.map(decode, thread_count(pipe.settings)).batch(pipe.settings.batch_size).prefetch(2)


def _token(tensor: tf.Tensor) -> tf.Tensor:
    """A cheap number that needs the tensor. Work that no output depends on would be pruned."""
    first = tf.reshape(tensor, [-1])[:1]
    return tf.reduce_sum(tf.cast(tf.strings.length(first) if first.dtype == tf.string else first, tf.int64))
