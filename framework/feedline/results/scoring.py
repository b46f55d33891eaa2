"""One pass over the data, in which metrics compare each row's predictions with its record's labels."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from feedline.base.tensors import pad_or_clip
from feedline.engine.plan.order import Order
from feedline.engine.plan.plan import DatasetPlan, Plan
from feedline.engine.run.finish import Batch
from feedline.errors import ConfigError, DataError, PluginError, under_key
from feedline.plugin.build import build_chain
from feedline.plugin.calls import calling, prepared
from feedline.plugin.kinds import Metric, Model, Tensors
from feedline.results.decoding import Decoder
from feedline.results.labels import RecordLabels
from feedline.results.merging import merged, merged_steps
from feedline.results.way_back import checked

log = logging.getLogger("feedline")
Predict = Callable[[Tensors, Tensors], Mapping[str, Any]]
"""From a finished batch's features and labels to a model's outputs."""
Kept = dict[int, dict[str, Any]]
"""What each metric has kept of a row, by the row's position."""


class Scorer:
    """Checked and prepared metrics, for any number of passes. `key` is their place in the config."""

    def __init__(self, plan: Plan, metrics: Mapping[str, Metric], key: str, model: Model | None) -> None:
        if plan.settings.training:
            raise ConfigError("must be `eval` for a pipeline to score on.", "mode")
        extra = {name for metric in metrics.values() for name in metric.extra_labels}
        self._plan, self._key = plan, key
        self._labels = {dataset.name: RecordLabels(dataset, extra) for dataset in plan.datasets}
        self._decoders = [Decoder(group.dataset, model) for group in plan.groups]
        self._merged = {dataset.name: _splitting(dataset) for dataset in plan.datasets}
        self.divides = not any(self._merged.values())
        """Whether shards can each score a part. The rows of one picture must meet."""
        if not self.divides and plan.bucketed:
            raise ConfigError("has buckets, which would part the rows of one picture. Use one shape.", "padding")
        self._merge = tf.function(functools.partial(merged, self._decoders[0]), autograph=False, reduce_retracing=True)
        survey = next(iter(self._labels.values())).survey
        self.metrics = {name: prepared(f"{key}.{name}", metric, survey) for name, metric in metrics.items()}

    def kept(self, plan: Plan, batches: Iterable[Batch], predict: Predict) -> Kept:
        """`batches` are those of `plan`, which may be a shard: finished, and in their order."""
        kept, spans, size = Kept(), _Spans(), plan.settings.batch_size
        waiting: dict[Any, list[_Row]] = {}  # the rows of the latest record, by the example that they stand for
        for step, (keys, (features, labels)) in enumerate(zip(Order(plan).steps(0, 0), batches, strict=False)):
            rows, groups = keys["row"].numpy(), keys["group"].numpy()
            real = np.flatnonzero(np.asarray(features["record"]) >= 0).tolist()  # neither fillers nor skipped
            if not real and plan.settings.shard.count == 1:
                continue
            outputs = predict(features, labels)  # also of fillers alone, since a network may wait for all processes
            if not real:
                continue
            truth = {n: self._labels[self._plan.groups[groups[n]].dataset.name](rows[n]) for n in real}
            decoder = self._decoders[groups[real[0]]]
            sizes = {n: truth[n].get("source_size") for n in real}
            scored = decoder.scored(outputs)
            spans.add(decoded := decoder.chosen(scored), real, decoder)
            found = decoder.rows(decoded, features.get("transform"), sizes) if self.divides else {}
            for n in real:
                position = step * plan.settings.global_batch + plan.settings.shard.index * size + n
                if self.divides:
                    kept[position] = self._compared(found[n], truth[n], decoder)
                    continue
                if waiting and next(iter(waiting))[0] != truth[n]["record"]:
                    kept |= self._of_merged(waiting)
                row = {name: value[n] for name, value in scored.items() if value.shape.rank}
                whole = truth[n]["record"], *self._whole(groups[n], rows[n])
                waiting.setdefault(whole, []).append(
                    _Row(position, row, features["transform"][n] if "transform" in features else np.eye(3), truth[n])
                )
        spans.require_pixels()
        return kept | self._of_merged(waiting)

    def _whole(self, group: int, row: int) -> list[int]:
        """Equal for the rows of a record that stand for one example."""
        dataset = self._plan.groups[group].dataset
        return [int(parts[row]) for key, parts in dataset.rows.parts.items() if key not in self._merged[dataset.name]]

    def _of_merged(self, waiting: dict[Any, list[_Row]]) -> Kept:
        """Empties `waiting`."""
        kept = {}
        while waiting:
            rows = waiting.popitem()[1]
            stacked = {name: _stacked([row.predictions[name] for row in rows]) for name in rows[0].predictions}
            size = np.asarray(rows[0].truth.get("source_size", (1, 1)), np.int32)
            found = self._merge(stacked, tf.constant(checked([row.transform for row in rows])), tf.constant(size))
            found = {name: value.numpy() for name, value in found.items()}
            kept[rows[0].position] = self._compared(found, rows[0].truth, self._decoders[0])
        return kept

    def results(self, parts: Iterable[Kept]) -> dict[str, float]:
        """From what all shards have kept."""
        rows = {position: row for part in parts for position, row in part.items()}
        return self._results({name: [rows[position][name] for position in sorted(rows)] for name in self.metrics})

    def _compared(self, found: Mapping[str, Any], truth: Mapping[str, Any], decoder: Decoder) -> dict[str, Any]:
        compared = {}
        for name, metric in self.metrics.items():
            with calling(f"{self._key}.{name}", metric):
                compared[name] = _compare(metric, found, truth, decoder)
        return compared

    def _results(self, kept: Mapping[str, list[Any]]) -> dict[str, float]:
        results: dict[str, float] = {}
        for name, metric in self.metrics.items():
            if not kept[name]:
                raise DataError("no row is left to score, since every record was skipped.")
            with calling(f"{self._key}.{name}", metric):
                if not isinstance(figures := metric.result(kept[name]), Mapping):
                    raise PluginError(f"`result` must return numbers by name, not {figures!r}.")
                for figure, value in figures.items():
                    figure = figure if name == metric.name else f"{name}_{figure}"
                    if figure in results:
                        raise ConfigError(f"gives {figure!r}, as another metric does. Give it a key of its own.")
                    results[figure] = float(value)
        return results


def _stacked(values: list[tf.Tensor]) -> tf.Tensor:
    """Rows of different batches may have their instances padded to different lengths."""
    if not values[0].shape.rank:
        return tf.stack(values)
    longest = max(each.shape[0] for each in values)
    return tf.stack([pad_or_clip(each, [longest]) for each in values])


def scorer_for(plan: Plan, metrics: Mapping[str, Any] | None, key: str, model: Model | None) -> Scorer | None:
    """For the metrics that a config names, or else for the model's own. None if there are none."""
    with under_key(key):
        chosen = build_chain(Metric, metrics or (model.default_metrics if model else {}))
    try:
        return Scorer(plan, chosen, key, model) if chosen else None
    except ConfigError as error:
        if metrics:
            raise
        log.warning(f"Only the loss is reported. {error}")  # nobody asked for more, so this must not stop a run
        return None


def _splitting(dataset: DatasetPlan) -> list[str]:
    """The steps whose rows must be merged. A filter gives no more than one."""
    several = [key for key, parts in dataset.rows.parts.items() if key != "format" and parts.any()]
    return [key for key in merged_steps(dataset) if key in several] if several else []


class _Row(NamedTuple):
    position: int
    predictions: Tensors
    transform: Any
    truth: dict[str, Any]


class _Spans(dict[str, tuple[float, float]]):
    """The least and the greatest coordinate of each prediction in a pass, on the model's canvas."""

    def add(self, decoded: Tensors, rows: list[int], decoder: Decoder) -> None:
        for name in decoder.moving(decoded):
            if name in decoder.fields and not hasattr(decoder.fields[name], "size"):  # no map of pixels
                values = np.asarray(decoded[name])[rows, ..., :4]  # an angle may follow
                values = values[np.isfinite(values) & (values != -1)]  # which some libraries pad with
                least, most = self.get(name, (np.inf, -np.inf))
                self[name] = values.min(initial=least), values.max(initial=most)

    def require_pixels(self) -> None:
        """An untrained network's outputs are small too, but are constant or lie on both sides of 0."""
        for name, (least, most) in self.items():
            if 0 < most <= 1.5 and -most / 4 <= least < most:
                problem = f"predicts {name!r} from 0 to 1: no coordinate is above {most:.2f}. They must be in pixels"
                raise ConfigError(f"{problem}, x before y, so multiply them by the size of the model's input.", "model")


class _Named(dict[str, Any]):
    """A missing entry is the config's fault, and not a bug of the metric."""

    problem: str

    def __missing__(self, name: str) -> Any:
        raise ConfigError(self.problem.replace("NAME", repr(name), 1))


def _compare(metric: Metric, found: Mapping[str, Any], truth: Mapping[str, Any], decoder: Decoder) -> Any:
    predictions, labels = _Named(found), _Named(truth)
    lacking = "".join(f" The decoder of `target.{key}` lacks {name}." for key, name in decoder.passed_over.items())
    predictions.problem = (
        f"needs the prediction NAME, but there are only: {', '.join(found)}.{lacking} "
        "Name the model's outputs like the labels, or rename them in its `decode`."
    )
    labels.problem = f"needs the label NAME, but the format gives only: {', '.join(truth)}."
    return metric(predictions, labels)
