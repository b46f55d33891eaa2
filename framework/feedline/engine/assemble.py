"""From checked settings to lanes: plugins are built, files indexed, and each plugin prepared in its turn."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import tensorflow as tf

from feedline.config.settings import Settings, Share
from feedline.data.demo import demo_file
from feedline.data.files import find_files
from feedline.data.index import Index
from feedline.data.record import Record
from feedline.engine.guard import thread_count
from feedline.engine.order import Lane, Order
from feedline.engine.recipe import Recipe
from feedline.engine.rows import Rows, Table, Ticket
from feedline.engine.survey import Survey, trace
from feedline.errors import ConfigError, DataError, under_key
from feedline.pixels.graph import GraphRenderer
from feedline.pixels.opencv import OpenCvRenderer
from feedline.pixels.renderer import Renderer
from feedline.plugin.build import build_chain, build_plugin
from feedline.plugin.kinds import Augmentation, Format, Padding, Target

log = logging.getLogger("feedline")
_SPLIT_BUCKETS = 1_000_000


def assemble(settings: Settings) -> Order:
    # Every option is checked before any file is opened.
    shares = settings.data.mix or {"": Share(settings.data.files)}
    formats = {}
    for name, share in shares.items():
        key = f"data.mix.{name}.format" if share.format else "format"
        with under_key(key):
            formats[name] = key, build_plugin(Format, share.format or settings.format or {})
    with under_key("augment"):
        steps = build_chain(Augmentation, settings.augment)
    with under_key("padding"):
        padding = None if settings.padding is None else build_plugin(Padding, settings.padding)
    with under_key("target"):
        targets = build_chain(Target, settings.target)

    lanes: list[Lane] = []
    bucketed, records = False, 0
    for name, share in shares.items():
        key, format = formats[name]
        recipe = replace(_open(settings, share, format), format_key=key, dataset=name, first_record=records)
        records += len(recipe.rows.index)
        recipe = _split(_with_steps(_with_format(recipe), steps))
        recipe = replace(recipe, renderer=_renderer(settings, recipe.rows))
        survey = Survey(recipe)
        with under_key("padding"):
            policy = padding and padding.prepare(survey)
            buckets = policy and policy.buckets(survey)
        if recipe.streams and (buckets or settings.data.mix or settings.service.address):
            raise ConfigError(
                "buckets, mixes and the data service need random access to uncompressed files.", "data.read"
            )
        if buckets and settings.data.mix:
            raise ConfigError("buckets cannot be used with `data.mix`. Use a policy with one shape.", "padding")
        bucketed = bool(buckets)
        policies: Sequence[Padding | None] = buckets[0] if buckets else [policy]
        assigned = buckets[1] if buckets else np.zeros(len(recipe.rows))
        for number, each in enumerate(policies):
            if len(rows := np.flatnonzero(assigned == number)):
                lanes.append(Lane(_with_targets(replace(recipe, padding=each), targets, survey), rows, share.weight))
    return Order(settings, lanes, bucketed)


def _open(settings: Settings, share: Share, format: Format) -> Recipe:
    if share.files is None:
        log.warning(f"data.files is not set, so this runs on {settings.data.demo_records} generated demo records.")
    files = [demo_file(format, settings.data.demo_records)] if share.files is None else find_files(share.files)
    index = Index.of(files, settings.limits.record_bytes)
    for record, problem in index.faults.items():
        if settings.on_bad_record == "error":
            raise index.fault(record, f"{problem} `on_bad_record=skip` goes on without it.")
    compressed = [path for path, compression in zip(files, index.compression, strict=True) if compression]
    if compressed and settings.data.read == "random":
        raise ConfigError(f"cannot be `random`, since {compressed[0]} is compressed. Decompress it.", "data.read")
    rows = Rows(index, np.arange(len(index)))
    streams = bool(compressed) or settings.data.read == "stream"
    return Recipe(settings, _renderer(settings, rows), rows, format, streams=streams)


def _renderer(settings: Settings, rows: Rows) -> Renderer:
    if settings.renderer == "graph":
        return GraphRenderer(settings.pixels)
    in_turn = rows.share_records and not settings.training
    return OpenCvRenderer(settings.pixels, latest=4 * thread_count(settings) if in_turn else 0)


def _with_format(recipe: Recipe) -> Recipe:
    with under_key(recipe.format_key):
        recipe = replace(recipe, format=recipe.format.prepare(Survey(recipe)))
        table = Table(recipe.rows)
        if trace(lambda order: recipe.format.rows(recipe.record(table, order))) is None:
            return recipe
        return _with_rows(recipe, "format", Survey(recipe).measure_records(recipe.format.rows, fill=1))


def _with_steps(recipe: Recipe, steps: Mapping[str, Augmentation]) -> Recipe:
    for key, step in steps.items():
        with under_key(f"augment.{key}"):
            step = step.prepare(Survey(recipe))
            if type(step).rows is not Augmentation.rows and step.only in (None, recipe.settings.mode):
                _refuse_chance(recipe, step)
                recipe = _with_rows(recipe, f"augment.{key}", Survey(recipe).measure(step.rows, fill=1))
        recipe = replace(recipe, steps={**recipe.steps, key: step})
    return recipe


def _refuse_chance(recipe: Recipe, step: Augmentation) -> None:
    """The rows are listed once, so nothing that decides them may change between epochs."""
    if step.p != 1 or step.epochs:
        raise ConfigError("decides which rows exist, so it takes neither `p` nor `epochs`.")
    table, random = Table(recipe.rows), [f"augment.{key}" for key, each in recipe.steps.items() if each.epochs]

    def draws(order: Ticket) -> None:
        recipe.example(table, order, watch=lambda key, _, rng: random.append(key) if rng.drawn else None)

    trace(draws)
    if random:
        raise ConfigError(f"decides which rows exist, so it must come before the random step `{random[0]}`.")


def _with_rows(recipe: Recipe, key: str, counts: np.ndarray) -> Recipe:
    counts = counts.astype(np.int64)
    if not counts.any():
        raise DataError(f"`{key}` leaves no rows of {recipe.rows.index.files[0]}. Check its options against the data.")
    if not counts.all():
        log.info(f"`{key}` gives no row for {(counts == 0).sum()} of {len(counts)} records.")
    return replace(recipe, rows=recipe.rows.repeat(key, counts))


def _split(recipe: Recipe) -> Recipe:
    def bucket(record: Record) -> tf.Tensor:
        source_id = recipe.format.source_id(record)
        identity = tf.where(source_id == "", record.serialized, source_id)
        return tf.strings.to_hash_bucket_fast(identity, _SPLIT_BUCKETS)

    data = recipe.settings.data
    if data.split == "all":
        return recipe
    held_out = Survey(recipe).measure_records(bucket, _SPLIT_BUCKETS) < data.validation_fraction * _SPLIT_BUCKETS
    chosen = held_out == (data.split == "validation")
    if not chosen.any():
        raise ConfigError(
            f"leaves none of the {len(chosen)} rows on the {data.split} side.", "data.validation_fraction"
        )
    return replace(recipe, rows=recipe.rows.choose(chosen))


def _with_targets(recipe: Recipe, targets: Mapping[str, Target], survey: Survey) -> Recipe:
    for key, target in targets.items():
        with under_key(f"target.{key}"):
            recipe = replace(recipe, targets={**recipe.targets, key: target.prepare(Survey(recipe, survey))})
    return recipe
