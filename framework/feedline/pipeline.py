"""The pipeline: what users hold."""

from __future__ import annotations

import copy
import functools
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import astuple, replace
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from omegaconf import DictConfig

from feedline.base.garbage import collecting_rarely
from feedline.base.graph_mode import as_in_tf2, eagerly, restored_step
from feedline.base.processes import all_arrive, can_meet, gathered, place_in_job
from feedline.base.tensors import specs_of
from feedline.config.options import build_options, stated
from feedline.config.overrides import to_plain
from feedline.config.settings import Service, Settings, Shard, pipeline_keys
from feedline.data.finding.files import is_local
from feedline.engine.plan import state
from feedline.engine.plan.build import build_plan, outline_plan
from feedline.engine.plan.learned import Learned, Note, NotLearned
from feedline.engine.plan.order import Order
from feedline.engine.plan.plan import DatasetPlan, Plan
from feedline.engine.plan.survey import MixSurvey, Survey, survey_for
from feedline.engine.run import passes
from feedline.engine.run.batch.batches import count_names, unfinished_batches
from feedline.engine.run.batch.guard import dataset_options
from feedline.engine.run.counts import COUNT, with_counts
from feedline.engine.run.devices import landing_device, landing_on
from feedline.engine.run.eager import check_layout
from feedline.engine.run.faults import raising_faults
from feedline.engine.run.finish import Batch, Finisher
from feedline.engine.run.layouts import naming_layouts
from feedline.engine.run.row.graph import batch_row_graphs
from feedline.engine.run.row.program import RowProgram
from feedline.engine.run.service import from_service
from feedline.engine.run.shutdown import stop_at_exit
from feedline.errors import ConfigError, DataError
from feedline.example.example import Example
from feedline.example.field import Field
from feedline.plugin.configs import compose
from feedline.plugin.kinds import Model, Target, Tensors
from feedline.results.decoding import Decoder
from feedline.results.drawing import bucket_of, picture, source_of
from feedline.results.new_images import SOURCE_IMAGE, Preprocessor
from feedline.results.scoring import Predict, scorer_for

log = logging.getLogger("feedline")


class Location(NamedTuple):
    """Where a record is: its file, its number there from 0, and its source id if it has one."""

    file: str
    index: int  # type: ignore[assignment]
    source_id: str | None


class Pipeline:
    """A config made ready to run: its options are checked, its data is indexed and its plugins are prepared.

    `config` is a Hydra config or plain dicts. `source` is read in place of `data.files`: a sequence of dicts, a dict of
    columns, or a dict of either by split. A pipeline holds no tensors, so it serves any graph.
    """

    _own_plan: Plan
    _follows_job: bool

    def __init__(self, config: Mapping[str, Any] | DictConfig, *, source: Any = None) -> None:
        self.config = to_plain(config)
        """The config as plain dicts, with interpolations resolved."""
        self._source = source
        self._start(lambda settings: build_plan(settings, passes, source))

    @collecting_rarely()
    def _start(self, planned: Callable[[Settings], Plan]) -> None:
        settings = build_options(Settings, pipeline_keys(self.config))
        landing_device(settings.prefetch.device)
        eagerly(lambda: self._build(settings, planned))

    @naming_layouts()
    def _build(self, settings: Settings, planned: Callable[[Settings], Plan]) -> None:
        self._plan = planned(settings)
        # Consumers of one job of the data service share a stream, which divides the rows already.
        self._follows_job = "count" not in stated(settings.shard) and not settings.service.job_name
        if not self._follows_job and place_in_job().processes > 1:
            log.info(f"This process reads shard {settings.shard.index} of {settings.shard.count}, as the config says.")
        self._graphs = batch_row_graphs(self._plan)
        self._first_step = self._first_position = 0
        self._check_groups()
        if self._plan.groups[0].visits:
            Order(self._plan).check_sampler()
        self.finished_specs  # noqa: B018  (tracing it checks the targets)
        for dataset in self._plan.datasets:
            if not dataset.learned.outline:
                check_layout(dataset)

    @property
    def _plan(self) -> Plan:
        """The job is asked each time, since a pipeline may be made before its processes have joined."""
        plan = self._own_plan
        if self._follows_job and (place := place_in_job())[:2] != astuple(plan.settings.shard):
            log.info(f"This process reads shard {place.number} of {place.processes}, as {place.origin} says.")
            plan = self._own_plan = replace(plan, settings=replace(plan.settings, shard=Shard(*place[:2])))
        return plan

    @_plan.setter
    def _plan(self, plan: Plan) -> None:
        self._own_plan = plan

    @property
    def settings(self) -> Settings:
        """The checked engine keys as attributes, such as `settings.batch_size`."""
        return self._plan.settings

    @property
    def rows(self) -> int:
        """The rows of one epoch, over all shards."""
        return self._with_rows.rows

    @property
    def steps_per_epoch(self) -> int:
        """The steps that cover every row once, rounded up. It is the same on all shards."""
        return self._with_rows.steps_per_epoch

    @property
    def device(self) -> str | None:
        """The device that batches are prefetched to, or None if they stay on the host."""
        return landing_device(self.settings.prefetch.device)

    @property
    def fields(self) -> dict[str, Field]:
        """The fields before `finish`, with their kinds, axes, class names and skeletons."""
        return self._graphs[0].fields

    @property
    def targets(self) -> Mapping[str, Target]:
        """The prepared target generators by key, for their decoders."""
        return self._plan.groups[0].dataset.targets

    @property
    def survey(self) -> Survey:
        """The data as the last plugin leaves it."""
        mix = () if self._plan.bucketed else self._plan.datasets
        return survey_for("model", MixSurvey(self._plan.groups[0].dataset, passes, mix=mix))

    @property
    def element_specs(self) -> list[Batch]:
        """Each static shape that the dataset's batches can have. Buckets and `multi_scale` give several."""
        return self.finished_specs if self.settings.finish == "host" else self._compact_specs

    @property
    def element_spec(self) -> Batch:
        """The dataset's (features, labels). Every dimension is known, except one that differs between buckets."""
        return tf.nest.map_structure(lambda a, *rest: a.most_specific_common_supertype(rest), *self.element_specs)

    @functools.cached_property
    def finished_specs(self) -> list[Batch]:
        """Like `element_specs`, but after `finish`, wherever that runs: what a model is given."""
        finish = tf.function(self._finisher, autograph=False)
        outputs = eagerly(
            lambda: [finish.get_concrete_function(*spec).structured_outputs for spec in self._compact_specs]
        )
        return specs_of(outputs)

    @tf.autograph.experimental.do_not_convert
    @collecting_rarely()
    def dataset(
        self, start_step: Any = None, *, then: Callable[[tf.data.Dataset], Any] | None = None
    ) -> tf.data.Dataset:
        """Batches of (features, labels) from `start_step` on, which may be a tensor. It defaults to 0, or to
        the saved step of a resumed pipeline.

        Any step added to the result would move batches back to the host. Pass such steps as `then`.
        """
        settings = self.settings
        for file in (
            file for each in self._with_rows.datasets for file in each.index.files if is_local(file.source.path)
        ):
            file.require_unchanged()
        start_step = self._first_step if start_step is None else start_step
        if not tf.is_tensor(start_step) and self.position(start_step) < 0:
            raise ConfigError(f"{start_step} lies before the first row.", "start_step")
        dataset = as_in_tf2(self._batches, tf.cast(tf.convert_to_tensor(start_step, dtype_hint=tf.int64), tf.int64))
        stop_at_exit(dataset)
        if settings.training:
            dataset = dataset.apply(tf.data.experimental.assert_cardinality(tf.data.INFINITE_CARDINALITY))
        elif not tf.is_tensor(start_step):
            steps = max(self.steps_per_epoch - start_step, 0)
            dataset = dataset.apply(tf.data.experimental.assert_cardinality(steps))
        dataset = (then(dataset) if then else dataset).prefetch(settings.prefetch.batches)
        dataset = dataset.with_options(dataset_options(for_trainers=True))
        return dataset if self.device is None else landing_on(self.device, dataset, settings.prefetch.batches)

    def input_fn(
        self, mode: str | None = None, params: Any = None, config: Any = None, input_context: Any = None
    ) -> tf.data.Dataset:
        """For `tf.estimator`. Training starts at the restored global step, so `train` calls go on from each other.

        With an `input_context`, the batch size is that of one replica.
        """
        pipe = self if mode is None or (mode == "train") == self.settings.training else self._other_mode
        size, batches_per_step = (params or {}).get("batch_size") or pipe.settings.batch_size, 1
        if input_context is None:
            pipe = with_settings(pipe, replace(pipe.settings, batch_size=size))
        else:
            pipe = pipe.shard(input_context.input_pipeline_id, input_context.num_input_pipelines, size)
            batches_per_step = max(input_context.num_replicas_in_sync // input_context.num_input_pipelines, 1)
        step = restored_step(config) if pipe.settings.training else None
        return pipe.dataset(None if step is None else step * batches_per_step)

    @tf.autograph.experimental.do_not_convert
    def finish(self, features: Tensors, labels: Tensors) -> Batch:
        """With `finish=device`, complete a batch inside the train step. With `finish=host` it is complete already."""
        return as_in_tf2(self._finisher, features, labels) if self.settings.finish == "device" else (features, labels)

    def example(self, row: int, epoch: int = 0) -> Example:
        """One row, made eagerly with the draws that it has in that epoch, so that a breakpoint in a plugin sees values.

        Rows are numbered from 0 in file order. The result is rendered and has its targets, but no `finish`.
        """
        for number, group in enumerate(self._with_rows.groups):
            if (own := int(row) - group.dataset.first_row) in group.rows:
                key = Order(self._plan).key_of(number, own, epoch)
                return RowProgram(self._plan.groups[int(key["group"])].dataset).outputs(key)[0]
        raise ValueError(f"there is no row {row}; the pipeline has {self.rows}")

    def score(self, predict: Predict, metrics: Mapping[str, Any]) -> dict[str, float]:
        """The figures of metrics, such as `{"coco": {}}`, over all rows of an evaluation pipeline.

        `predict(features, labels)` gives a model's outputs for one finished batch, named like the labels. They pass
        through the targets' decoders, and back to source pixels. The processes of a job share the work, and each gets
        the figures of all rows.
        """
        return scoring(self, metrics)(predict)

    def preprocess(self, images: Sequence[Any]) -> Tensors:
        """The finished features that evaluation would give for a list of paths, encoded files or uint8 arrays.

        They include `transform`, `source_size` (height, width), and the encoded files as `source_image`. Where a step
        makes several rows of an image, such as tiles, `record` tells which image each is of.
        """
        return self._preprocessor(images)

    def draw(self, features: Tensors, labels: Mapping[str, Any], min_score: float = 0) -> list[np.ndarray]:
        """Each real row of a batch, or of `preprocess`, as a uint8 picture at the size of its source.

        `labels` are the batch's, or a model's outputs. With `scores`, they count as decoded already.
        Instances that score below `min_score` are left out.
        """
        if "transform" not in features:
            raise ConfigError("must be true to draw training batches on their sources.", "keep_transform")
        if self.survey.examples_per_row > 1:
            raise ConfigError("mixes rows, which then have no single source. See `feedline preview`.", "augment")
        records = np.asarray(features["record"]).tolist()
        if SOURCE_IMAGE in features:
            sources = dict(enumerate(map(self._preprocessor.source, tf.constant(features[SOURCE_IMAGE]))))
        else:
            sources = {row: source_of(self._plan, record) for row, record in enumerate(records) if record >= 0}
        decoder = self._decoders[bucket_of(features, self.finished_specs)]
        decoded = dict(labels) if "scores" in labels else decoder.decode(labels)
        sizes = {row: list(map(int, source.size)) for row, source in sources.items()}
        rows = decoder.rows(decoded, features["transform"], sizes)
        return [picture(decoder, source, rows[row], min_score) for row, source in sources.items()]

    def locate(self, record: int) -> Location:
        """Where the record with this value of `features["record"]` is."""
        for dataset in self._plan.datasets:
            if 0 <= (number := int(record) - dataset.first_record) < len(dataset.index):
                return Location(*dataset.index.locate(number), RowProgram(dataset).source_id(number))
        raise ValueError(f"there is no record {record}; filler rows have -1")

    def position(self, step: int) -> int:
        """How many rows all shards together have had before this step."""
        return self._first_position + (int(step) - self._first_step) * self.settings.global_batch

    def state(self, step: int) -> dict[str, Any]:
        """What `resume` needs to go on after `step` steps. It is small, versioned, and plain enough for JSON."""
        return state.state_of(self._plan, int(step), self.position(step))

    def resume(self, saved: Mapping[str, Any], *, accept_changes: bool = False) -> Pipeline:
        """A pipeline whose dataset starts at the saved step, with the first row that the saved run did not get.

        Batch size and shards may differ from that run's. A change to the data or to what shapes rows is refused.
        With `accept_changes`, steps, sizes, padding and targets may differ too, as long as the rows keep their order.
        """
        other = copy.copy(self)
        other._plan = state.resumed_plan(saved, self._plan, accept_changes)
        if other._plan.has_siblings != self._plan.has_siblings:
            other._graphs = eagerly(lambda: batch_row_graphs(other._plan))
        other._first_step, other._first_position = saved["step"], saved["position"]
        return other

    def shard(self, index: int, count: int, batch_size: int | None = None) -> Pipeline:
        """The same pipeline for one of `count` input processes, with its batches left on the host."""
        size = batch_size or self.settings.batch_size
        prefetch = replace(self.settings.prefetch, device=None)
        other = with_settings(self, replace(self.settings, batch_size=size, prefetch=prefetch))
        other._follows_job = False
        return with_settings(other, replace(other.settings, shard=Shard(index, count)))

    @tf.autograph.experimental.do_not_convert
    def _batches(self, start_step: tf.Tensor) -> tf.data.Dataset:
        settings = self.settings
        batches = unfinished_batches(self._plan, self._graphs, self.position(0), start_step)
        if settings.service.address:
            batches = from_service(batches, self._plan)
        dataset = with_counts(batches, self._plan, count_names(self._graphs))
        return dataset.map(self._finisher) if settings.finish == "host" else dataset

    @property
    def _with_rows(self) -> Plan:
        """The plan, unless it is only `outlined`: a model that is built from its rows would differ from the run's."""
        if self._plan.groups[0].dataset.learned.outline:
            raise NotLearned("`model` must learn from the training data.")
        return self._plan

    @functools.cached_property
    def _other_mode(self) -> Pipeline:
        own = self.settings
        config = {**self.config, "mode": "eval" if own.training else "train"}
        other = taught(config, notes_of(self) if own.training else (), self._source)
        other._follows_job = self._follows_job
        return with_settings(other, replace(own, mode=other.settings.mode))

    @functools.cached_property
    def _preprocessor(self) -> Preprocessor:
        return preprocessor_of(self)

    @functools.cached_property
    def _decoders(self) -> list[Decoder]:
        return [Decoder(group.dataset) for group in self._plan.groups]

    @property
    def _compact_specs(self) -> list[Batch]:
        size = self.settings.batch_size
        counts = {COUNT + name: tf.TensorSpec([size], tf.int32) for name in (*count_names(self._graphs), "skipped")}
        specs = [
            tf.nest.map_structure(lambda spec: tf.TensorSpec([size, *spec.shape], spec.dtype), graph.spec)
            for graph in (self._graphs if self._plan.bucketed else self._graphs[:1])
        ]
        return [({**spec["features"], **counts}, spec["labels"]) for spec in specs]

    @functools.cached_property
    def _finisher(self) -> Finisher:
        return Finisher([group.dataset for group in self._plan.groups], self._compact_specs)

    def _check_groups(self) -> None:
        if self._plan.scaled and len(self._graphs) > 1 and self._graphs[0].spec == self._graphs[1].spec:
            problem = "would change nothing, since no step aims at `image_size`. Unset the `size` of the last resize."
            raise ConfigError(problem, "multi_scale.sizes")
        if self._plan.bucketed:
            return
        first, *others = (graph.spec["features"] | graph.spec["labels"] for graph in self._graphs)
        for group, other in zip(self._plan.groups[1:], others, strict=True):
            for name in sorted({*first, *other}):
                if first.get(name) != other.get(name):
                    problem = f"gives {name!r} as {other.get(name)}, but the first dataset as {first.get(name)}."
                    raise ConfigError(
                        f"{problem} All need the same fields and sizes.", f"data.mix.{group.dataset.name}"
                    )


def load(experiment: str = "detection", overrides: Sequence[str] = (), *, source: Any = None) -> Pipeline:
    """The pipeline of a named experiment, changed by Hydra overrides such as `"batch_size=8"`."""
    return Pipeline(compose(experiment, [overrides] if isinstance(overrides, str) else overrides), source=source)


# For Feedline's own commands and trainers. As methods, these would be promised to users.


def plan_of(pipe: Pipeline) -> Plan:
    return pipe._plan


def first_step_of(pipe: Pipeline) -> int:
    return pipe._first_step


def notes_of(pipe: Pipeline) -> list[Note]:
    """What its plugins have learned from the data."""
    return pipe._plan.groups[0].dataset.learned.notes


def taught(config: Mapping[str, Any], notes: Iterable[Note], source: Any = None) -> Pipeline:
    """A pipeline whose plugins keep what they learned in another."""
    return _planned(config, source, lambda settings: build_plan(settings, passes, source, Learned(notes)))


def outlined(config: Mapping[str, Any], notes: Iterable[Note], like: DatasetPlan) -> Pipeline:
    """A pipeline with the format of `like`, to build a network for or to take new images. It gives no batches, and
    raises `NotLearned` where the notes do not suffice."""
    return _planned(config, None, lambda settings: outline_plan(settings, like, passes, Learned(notes)))


def _planned(config: Mapping[str, Any], source: Any, planned: Callable[[Settings], Plan]) -> Pipeline:
    pipe = Pipeline.__new__(Pipeline)
    pipe.config, pipe._source = to_plain(config), source
    pipe._start(planned)
    return pipe


def preprocessor_of(pipe: Pipeline, portable: bool = False) -> Preprocessor:
    pipe = pipe._other_mode if pipe.settings.training else pipe
    return Preprocessor(pipe._plan, pipe.finished_specs[-1][0], portable)


def scoring(
    pipe: Pipeline, metrics: Mapping[str, Any] | None, key: str = "metrics", model: Model | None = None
) -> Callable[..., dict[str, float]]:
    """`pipe.score`, checked and prepared once for many passes. `key` is the place of `metrics` in the config.

    With a `model`, outputs pass through its `decode`, and its default metrics stand in where none are named.
    """
    whole = with_settings(pipe, replace(pipe.settings, service=Service())).shard(0, 1)
    scorer = scorer_for(whole._plan, metrics, key, model)

    def kept(part: Pipeline, predict: Predict, steps: int = -1) -> Any:
        assert scorer
        with raising_faults():
            return scorer.kept(part._plan, (part.finish(*batch) for batch in part.dataset(0).take(steps)), predict)

    def score(predict: Predict, steps: int = -1) -> dict[str, float]:
        if scorer is None:
            return {}
        place = place_in_job()
        if not (pipe._follows_job and can_meet(place) and scorer.divides):
            return scorer.results([kept(whole, predict, steps)])
        if not all_arrive(place):
            log.warning(
                "Not all processes came to score, so this one scores all rows. `shard.count=1` spares the wait."
            )
            return scorer.results([kept(whole, predict)])
        try:
            own = kept(whole.shard(place.number, place.processes), predict)
        except Exception as error:
            gathered(place, f"process {place.number} could not score its rows: {error}")  # so that the others go on
            raise
        parts = gathered(place, own)
        for problem in (each for each in parts if isinstance(each, str)):
            raise DataError(problem)
        return scorer.results(parts)

    return score


def on_host(pipe: Pipeline) -> Pipeline:
    """For a consumer that moves batches itself."""
    return with_settings(pipe, replace(pipe.settings, prefetch=replace(pipe.settings.prefetch, device=None)))


def with_settings(pipe: Pipeline, settings: Settings) -> Pipeline:
    """A copy under settings that give the same rows."""
    other = copy.copy(pipe)
    other._plan = replace(pipe._plan, settings=settings)
    for cached in ("finished_specs", "_finisher", "_other_mode"):
        vars(other).pop(cached, None)
    return other
