"""Datasets that stop part of the way through a pipeline, so that each stage's cost can be measured."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import tensorflow as tf

from feedline.base.tensors import token_of
from feedline.engine.plan.order import Order
from feedline.engine.plan.plan import DatasetPlan
from feedline.engine.plan.rows import RowKey, row_key
from feedline.engine.plan.survey import Survey
from feedline.engine.run import passes
from feedline.engine.run.batch.guard import Outputs
from feedline.engine.run.row.graph import RowGraph, vectorizes
from feedline.engine.run.row.program import RowProgram
from feedline.example.example import Example
from feedline.example.image import Image
from feedline.example.raster import Raster
from feedline.geometry.transform import IDENTITY
from feedline.pipeline import Pipeline, plan_of, with_settings
from feedline.plugin.kinds import Tensors


@tf.autograph.experimental.do_not_convert
def stages(pipe: Pipeline) -> dict[str, tf.data.Dataset]:
    """Each dataset does the work of those before it, and of the stage that names it. They use the first group."""
    plan, settings = replace(plan_of(pipe), groups=plan_of(pipe).groups[:1]), pipe.settings
    augmenter = replace(plan.groups[0].dataset, targets={})
    parser = augmenter.format_only()
    encoded = [
        name for name, field in Survey(parser, passes).fields.items() if isinstance(field, Raster) and field.encoded
    ]

    def labels(example: Example) -> Tensors:
        return {name: example[name] for name, field in example.fields.items() if not isinstance(field, Raster)}

    def decoded(program: RowProgram, key: RowKey) -> Tensors:
        """A render of one pixel is a decode and next to nothing else."""
        example, source = program.example(key), program.parsed(key)
        for view in source.views:
            source = replace(source, view=view).warp(IDENTITY.matrix, (1, 1))
        source = program.rendered(source)
        return labels(example.settle()) | {name: source[name] for name in encoded}

    def rendered(program: RowProgram, key: RowKey) -> Tensors:
        return {name: field.value for name, field in program.rendered(program.example(key)).fields.items()}

    def batches(dataset: DatasetPlan, work: Callable[[RowProgram, RowKey], Tensors]) -> tf.data.Dataset:
        def row(program: RowProgram, key: RowKey) -> Outputs:
            made = work(program, key).items()
            return {
                "features": {name: each if each.shape.is_fully_defined() else token_of(each) for name, each in made}
            }

        siblings = plan.has_siblings and bool(dataset.steps)
        order = Order(replace(plan, allows_siblings=siblings))
        graph = RowGraph(dataset, row, siblings=siblings, vectorize=vectorizes(plan))
        return passes.Pass(graph).over(order.steps(0, 0), settings.batch_size, order.most_members(0))

    datasets = {
        "read": batches(parser, lambda program, key: {"record": token_of(program.record(key).serialized)}),
        "parse": batches(parser, lambda program, key: labels(program.example(key))),
        "augment": batches(augmenter, lambda program, key: labels(program.example(key).settle())),
    }
    if encoded:
        datasets["decode"] = batches(augmenter, decoded)
    if any(isinstance(field, Raster) for field in pipe.fields.values()):
        datasets["warp"] = batches(augmenter, rendered)
    datasets["targets and batch"] = with_settings(pipe, replace(settings, finish="device")).dataset()
    return datasets | ({"finish": pipe.dataset()} if settings.finish == "host" else {})


@tf.autograph.experimental.do_not_convert
def decode_limit(pipe: Pipeline) -> tf.data.Dataset | None:
    """The least that plain tf.data can do with these files: read in order, parse the image's key alone, decode.

    None if plain tf.data cannot read them, or if the records hold no encoded image.
    """
    dataset = plan_of(pipe).groups[0].dataset.format_only()
    index, images = dataset.index, RowProgram(dataset).example(row_key(0)).find(Image).values()
    files = [image.value.numpy() for image in images if image.encoded and index.has_ops]
    stored = tf.train.Example.FromString(index.read(dataset.rows.records[0])).features.feature if files else {}
    keys = [key for key in stored if any(value in files for value in stored[key].bytes_list.value[:1])]
    if not keys:
        return None

    def decode(record: tf.Tensor) -> tf.Tensor:
        encoded = tf.io.parse_single_example(record, dict.fromkeys(keys, tf.io.FixedLenFeature([], tf.string)))
        return tf.add_n([tf.io.decode_image(each, 3, expand_animations=False)[0, 0, 0] for each in encoded.values()])

    paths = [file.source.path for file in index.files], [file.source.compression for file in index.files]
    records = tf.data.Dataset.from_tensor_slices(paths).flat_map(index.source.scan_op).repeat()
    return records.map(decode, pipe.settings.thread_count).batch(pipe.settings.batch_size).prefetch(2)
