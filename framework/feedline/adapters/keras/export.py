"""A Keras model between its preprocessing and its decoders, as a SavedModel."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any

import keras
import tensorflow as tf

from feedline.adapters.keras.keys import Keys
from feedline.errors import ConfigError, DataError
from feedline.pipeline import Pipeline, preprocessor_of
from feedline.plugin.kinds import Model, Tensors
from feedline.results.decoding import Decoder
from feedline.results.serving import serving_function


def predictor(model: Any, pipe: Pipeline, inputs: Any, outputs: Any) -> Callable[[Tensors], Any]:
    """From features to the model's outputs, named like the labels that they were trained on."""
    names = Keys.of(model, pipe.finished_specs[0], inputs, ()).inputs

    def predict(features: Tensors) -> Any:
        made = model(tf.nest.map_structure(features.__getitem__, names), training=False)
        if isinstance(made, Mapping) and not isinstance(outputs, Mapping):
            return made
        labels = outputs or Keys.of(model, pipe.finished_specs[0], inputs).outputs
        if isinstance(made, Mapping):
            return {labels.get(name, name): value for name, value in made.items()}
        if len(tf.nest.flatten(labels)) != len(tf.nest.flatten(made)):
            raise ConfigError("must name the label that each of the model's outputs predicts.", "outputs")
        return dict(zip(tf.nest.flatten(labels), tf.nest.flatten(made), strict=True))

    return predict


def write_saved_model(
    predict: Callable[[Tensors], Any],
    pipe: Pipeline,
    path: str | os.PathLike[str],
    plugin: Model | None = None,
) -> None:
    """With a `plugin`, the outputs of `predict` pass through that `decode`."""
    if keras.backend.backend() != "tensorflow":
        raise ConfigError(
            "a SavedModel needs Keras's TensorFlow backend. Load the weights there, without KERAS_BACKEND."
        )
    path = os.fspath(path)
    occupied = tf.io.gfile.exists(path) and (not tf.io.gfile.isdir(path) or tf.io.gfile.listdir(path))
    if occupied and not tf.saved_model.contains_saved_model(path):
        raise DataError(f"{path} exists and is no SavedModel. Give a new or empty folder.")
    preprocessor = preprocessor_of(pipe, portable=True)
    module = tf.Module()
    module.serve = serving_function(preprocessor, predict, Decoder(preprocessor.dataset, plugin))
    traced = module.serve.get_concrete_function()
    graph = traced.graph.as_graph_def()
    for node in (*graph.node, *(node for function in graph.library.function for node in function.node_def)):
        if "PyFunc" in node.op:
            problem = "a step, the model or a decoder calls Python in evaluation, which a SavedModel cannot hold."
            raise ConfigError(f"{problem} Write it in TensorFlow ops, or give the step `only: train`.")
    module.weights = list(traced.variables)
    tf.saved_model.save(module, path, signatures={"serving_default": traced})
