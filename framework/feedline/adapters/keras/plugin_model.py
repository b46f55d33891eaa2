"""A model plugin as a Keras model."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from feedline.adapters.for_jax import for_jax
from feedline.adapters.keras.keys import SAMPLE_WEIGHT
from feedline.errors import ConfigError, DataError, PluginError, under_key, unknown
from feedline.pipeline import Pipeline
from feedline.plugin.kinds import Model, Tensors


class ModelWithLoss(keras.Model):
    """A model plugin's network under that plugin's loss. It takes the features that `feature_names` lists."""

    def __init__(self, plugin: Model, pipe: Pipeline) -> None:
        super().__init__(autocast=False)  # under mixed precision, the network casts what it should
        if keras.backend.backend() not in ("tensorflow", "jax"):
            raise ConfigError("model plugins need Keras's TensorFlow or JAX backend. Unset KERAS_BACKEND.")
        self.network = build_network(plugin, pipe)
        self.row_losses = for_jax(plugin.loss) if on_jax() else plugin.loss
        # Keras 2 reports only a loss that it was compiled with.
        self._mean_loss = keras.metrics.Mean("loss") if keras.__version__.startswith("2.") else None
        self.built = True

    @property
    def feature_names(self) -> list[str]:
        return list(self.network.input)

    def call(self, features: Tensors, training: bool = False) -> Tensors:
        """Under mixed precision too, losses and decoders get float32."""
        inputs = {name: _own(features[name]) for name in self.feature_names}
        return tf.nest.map_structure(_widened, self.network(inputs, training=training))

    def compute_loss(
        self, x: Any = None, y: Any = None, y_pred: Any = None, sample_weight: Any = None, **_: Any
    ) -> Any:
        losses = self.row_losses(y, y_pred) * weights_in(y)
        loss = (losses.mean() if on_jax() else tf.reduce_mean(losses)) + penalty(self.network)
        if self._mean_loss is not None:
            self._mean_loss.update_state(loss)
        return loss / tf.distribute.get_strategy().num_replicas_in_sync  # a strategy adds up those of its replicas

    def save(self, *arguments: Any, **options: Any) -> None:
        """Callbacks save the network, which is of use without Feedline."""
        self.network.save(*arguments, **options)

    def save_weights(self, *arguments: Any, **options: Any) -> None:
        self.network.save_weights(*arguments, **options)

    def compute_metrics(self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        """Keras 2 would pair labels with predictions, whose names differ."""
        return self.get_metrics_result()


def build_network(plugin: Model, pipe: Pipeline) -> keras.Model:
    with under_key("model"):
        network, features = plugin.build(pipe), pipe.finished_specs[0][0]
        if not isinstance(getattr(network, "input", None), dict):
            example = '`keras.Model({"image": image}, {"logits": logits})`'
            raise PluginError(f"`build` must return a Keras model whose inputs are a dict, as in {example}.")
        for name in network.input.keys() - features.keys():
            raise ConfigError(f"takes an {unknown('feature', name, features)}")
    return network


def on_jax() -> bool:
    return keras.backend.backend() == "jax"


def weights_in(labels: Tensors) -> Any:
    weights = labels.get(SAMPLE_WEIGHT, np.float32(1))
    weights = weights[:, 0] if weights.shape[1:] == (1,) else weights  # it would broadcast against the rows' losses
    return tf.cast(weights, tf.float32) if tf.is_tensor(weights) else weights.astype("float32")


def _own(tensor: Any) -> Any:
    """A batch's tensor as the backend takes it."""
    return np.asarray(tensor) if on_jax() and tf.is_tensor(tensor) else tensor


def _widened(tensor: Any) -> Any:
    if tensor.dtype.name not in ("float16", "bfloat16"):
        return tensor
    return tensor.astype("float32") if on_jax() else tf.cast(tensor, tf.float32)


def penalty(network: keras.Model) -> Any:
    """What regularisers and `add_loss` came to in the latest call."""
    if on_jax():
        return sum(loss.sum().astype("float32") for loss in network.losses)
    return sum((tf.cast(tf.reduce_sum(loss), tf.float32) for loss in network.losses), tf.constant(0.0))


def load_weights(network: keras.Model, path: Path, skip_mismatch: bool = False) -> None:
    if not path.is_file():
        raise DataError(f"{path} does not exist.")
    try:
        network.load_weights(str(path), skip_mismatch=skip_mismatch)
    except (ValueError, OSError, KeyError) as error:
        raise DataError(f"{path} does not hold weights for this model: {' '.join(str(error).split())[:400]}") from None
