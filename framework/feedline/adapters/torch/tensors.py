"""From NumPy batches to tensors as PyTorch's models take them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from feedline.adapters.native import Arrays, native_batches
from feedline.adapters.torch.normalizing import divided_finish
from feedline.errors import ConfigError
from feedline.example.raster import Raster
from feedline.pipeline import Pipeline


class Sent(NamedTuple):
    """A batch on its way to the device."""

    features: Arrays
    labels: Arrays
    counts: Any  # of each row's instances, on the host
    arrived: Any  # a CUDA event, or None


class Converter:
    """The options are those of `feedline.torch.Loader`."""

    def __init__(self, pipe: Pipeline, device: Any, channels_first: bool, lists: bool) -> None:
        self._device = torch.get_default_device() if device is None else torch.device(device)
        self._stream = torch.cuda.Stream(self._device) if self._device.type == "cuda" else None
        self._dtype, self._lists = getattr(torch, pipe.settings.dtype), lists
        self._on_host: Any
        later, self._on_host = divided_finish(pipe) if pipe.settings.finish == "device" else ({}, None)
        self._scales = {
            name: [torch.tensor(np.float32(each), device=self._device) for each in (mean, 1 / np.float32(std))]
            for name, (mean, std) in later.items()
        }
        features, labels = pipe.finished_specs[0]
        self._ids = {name for name, found in pipe.fields.items() if hasattr(found, "names") and name in labels}
        self._ids |= {name for name, spec in labels.items() if spec.dtype.name == "int32"}
        self._ranks = {name: len(found.axes) + 4 for name, found in pipe.fields.items() if isinstance(found, Raster)}
        self._with_channels = {
            name
            for name, spec in (features | labels).items()
            if (channels_first or lists) and spec.shape.rank == self._ranks.get(name)
        }
        self._listed = [
            name for name in labels if "instances" in getattr(pipe.fields.get(name), "axes", ())[:1] and lists
        ]
        if lists and not (
            {"boxes", "classes"} <= {*self._listed} and "num_instances" in labels and "image" in features
        ):
            problem = (
                "needs `image`, `boxes`, `classes` and `num_instances` in the batch, as in `experiment=detection`."
            )
            raise ConfigError(problem, "lists")

    def batches(self, pipe: Pipeline, start_step: int | None, fillers: bool = True) -> Iterator[Any]:
        """Without `fillers`, a batch may be short, and one of fillers alone comes as None."""

        def send(features: Arrays, labels: Arrays) -> Sent | None:
            if fillers or (real := features["record"] >= 0).all():
                return self.send(features, labels)
            rows = ({name: value[real] for name, value in side.items()} for side in (features, labels))
            return self.send(*rows) if real.any() else None

        finish = self._on_host and (lambda batches: batches.map(self._on_host))
        return (sent and self.arrived(sent) for sent in native_batches(pipe, start_step, send, finish))

    def send(self, features: Arrays, labels: Arrays) -> Sent:
        """On a GPU the copy has a stream of its own, so that it overlaps the step that is running."""
        with torch.cuda.stream(self._stream) if self._stream else contextlib.nullcontext():
            sides = [{name: self._tensor(value) for name, value in side.items()} for side in (features, labels)]
        return Sent(sides[0], sides[1], labels.get("num_instances"), self._stream and self._stream.record_event())

    def arrived(self, sent: Sent) -> tuple[Any, Any]:
        if sent.arrived:
            (current := torch.cuda.current_stream(self._device)).wait_event(sent.arrived)
            for tensor in filter(torch.is_tensor, [*sent.features.values(), *sent.labels.values()]):
                tensor.record_stream(current)  # else a later copy could get its memory while the step still reads it
        features, labels = ({name: self._shaped(name, value) for name, value in side.items()} for side in sent[:2])
        if not self._lists:
            return features, labels
        rows = [{name: labels[name][row, :count] for name in self._listed} for row, count in enumerate(sent.counts)]
        return list(features["image"]), [{"labels": row.pop("classes"), **row} for row in rows]

    def channels_last(self, outputs: Any) -> Any:
        """A network that takes its channels first gives them first too, as the scores of a class map."""
        if not (self._with_channels and isinstance(outputs, Mapping)):
            return outputs
        return {
            name: torch.as_tensor(value).movedim(-3, -1)
            if len(getattr(value, "shape", ())) == self._ranks.get(name)
            else value
            for name, value in outputs.items()
        }

    def _tensor(self, array: np.ndarray) -> Any:
        """A copy, since a loop may change a tensor in place, and the array's memory is TensorFlow's."""
        if array.dtype == object:
            return array
        tensor = torch.empty(
            array.shape, dtype=getattr(torch, array.dtype.name), device="cpu", pin_memory=bool(self._stream)
        )
        if array.dtype.name == "bfloat16":  # which PyTorch cannot show to NumPy
            tensor.view(torch.int16).numpy()[...] = array.view(np.int16)
        else:
            tensor.numpy()[...] = array
        return tensor.to(self._device, non_blocking=bool(self._stream))

    def _shaped(self, name: str, value: Any) -> Any:
        if name in self._scales and value.dtype == torch.uint8:
            value = ((value - self._scales[name][0]) * self._scales[name][1]).to(self._dtype)
        if name in self._ids and torch.is_tensor(value) and not value.is_floating_point():
            value = value.long()
        return value.movedim(-1, -3).contiguous() if name in self._with_channels else value


def stacked(rows: list[Arrays]) -> Arrays:
    """A dict of each row's instances as one padded batch, under the names of Feedline's labels."""
    batch = {name: torch.nn.utils.rnn.pad_sequence([row[name] for row in rows], batch_first=True) for name in rows[0]}
    batch = {"classes" if name == "labels" else name: value for name, value in batch.items()}
    return batch | {"num_instances": np.array([len(row["boxes"]) for row in rows], np.int32)}
