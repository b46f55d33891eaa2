"""One pass over the data, in which metrics compare each row's predictions with its record's labels."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from feedline.engine.plan.plan import DatasetPlan, Plan
from feedline.engine.plan.sampler import Sampler
from feedline.engine.run.finish import Batch
from feedline.errors import ConfigError, DataError, PluginError, under_key
from feedline.example.field import Field
from feedline.example.planar import Planar
from feedline.plugin.build import build_chain
from feedline.plugin.calls import calling, prepared
from feedline.plugin.kinds import Metric, Model, Tensors
from feedline.results.decoding import Decoder
from feedline.results.labels import RecordLabels

log = logging.getLogger("feedline")
Predict = Callable[[Tensors, Tensors], Mapping[str, Any]]
"""From a finished batch's features and labels to a model's outputs."""


class Scorer:
    """Checked and prepared metrics, for any number of passes. `key` is their place in the config."""

    def __init__(self, plan: Plan, metrics: Mapping[str, Metric], key: str, model: Model | None) -> None:
        if plan.settings.training:
            raise ConfigError("must be `eval` for a pipeline to score on.", "mode")
        extra = {name for metric in metrics.values() for name in metric.extra_labels}
        self._plan, self._key = plan, key
        self._labels = {dataset.name: RecordLabels(dataset, extra) for dataset in plan.datasets}
        self._decoders = [Decoder(group.dataset, model) for group in plan.groups]
        for group, decoder in zip(plan.groups, self._decoders, strict=True):
            _refuse_tiles(group.dataset, decoder.fields, self._labels[group.dataset.name])
        survey = next(iter(self._labels.values())).survey
        self.metrics = {name: prepared(f"{key}.{name}", metric, survey) for name, metric in metrics.items()}

    def score(self, batches: Iterable[Batch], predict: Predict) -> dict[str, float]:
        """`batches` are the plan's own, finished and in their order."""
        kept: dict[str, list[Any]] = {name: [] for name in self.metrics}
        spans = _Spans()
        for keys, (features, labels) in zip(Sampler(self._plan).steps(0, 0), batches, strict=True):
            rows, groups = keys["row"].numpy(), keys["group"].numpy()
            real = np.flatnonzero(np.asarray(features["record"]) >= 0).tolist()  # neither fillers nor skipped
            if not real:
                continue
            truth = {n: self._labels[self._plan.groups[groups[n]].dataset.name](rows[n]) for n in real}
            decoder = self._decoders[groups[real[0]]]
            sizes = {n: truth[n].get("source_size") for n in real}
            decoded = decoder.decode(predict(features, labels))
            found = decoder.rows(decoded, features.get("transform"), sizes)
            spans.add(decoded, real, decoder)
            for name, metric in self.metrics.items():
                with calling(f"{self._key}.{name}", metric):
                    kept[name] += [_compare(metric, found[n], truth[n], decoder) for n in real]
        spans.require_pixels()
        return self._results(kept)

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


def _refuse_tiles(dataset: DatasetPlan, fields: Mapping[str, Field], labels: RecordLabels) -> None:
    """Each row is compared with its whole record. That is right for a row of one instance, but not for a tile."""
    splitting = [key for key, parts in dataset.rows.parts.items() if key != "format" and parts.any()]
    if not (splitting and any(isinstance(found, Planar) for found in fields.values())):
        return
    before, after = (
        any("instances" in found.axes for found in each.values()) for each in (labels.survey.fields, fields)
    )
    if len(splitting) > 1 or after or not before:
        problem = "makes several rows of one picture, whose results cannot be merged for a score."
        raise ConfigError(f"{problem} Give it `only: train`, or store each tile as a record.", splitting[0])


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
