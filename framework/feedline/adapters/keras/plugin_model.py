"""A model plugin as a Keras model."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from feedline.errors import ConfigError, DataError, PluginError, under_key, unknown
from feedline.pipeline import Pipeline
from feedline.plugin.kinds import Model, Tensors


class ModelWithLoss(keras.Model):
    """A model plugin's network under that plugin's loss. It takes the features that `feature_names` lists."""

    def __init__(self, plugin: Model, pipe: Pipeline) -> None:
        super().__init__(autocast=False)  # under mixed precision, the network casts what it should
        if keras.backend.backend() != "tensorflow":
            raise ConfigError("model plugins need Keras's TensorFlow backend. Unset KERAS_BACKEND.")
        self.network = build_network(plugin, pipe)
        self.row_losses = plugin.loss
        # Keras 2 reports only a loss that it was compiled with.
        self._mean_loss = keras.metrics.Mean("loss") if keras.__version__.startswith("2.") else None
        self.built = True

    @property
    def feature_names(self) -> list[str]:
        return list(self.network.input)

    def call(self, features: Tensors, training: bool = False) -> Tensors:
        """Under mixed precision too, losses and decoders get float32."""
        predictions = self.network({name: features[name] for name in self.feature_names}, training=training)
        half = tf.float16, tf.bfloat16
        return tf.nest.map_structure(lambda x: tf.cast(x, tf.float32) if x.dtype in half else x, predictions)

    def compute_loss(
        self, x: Any = None, y: Any = None, y_pred: Any = None, sample_weight: Any = None, **_: Any
    ) -> Any:
        loss = tf.reduce_mean(self.row_losses(y, y_pred)) + penalty(self.network)
        if self._mean_loss is not None:
            self._mean_loss.update_state(loss)
        return loss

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


def penalty(network: keras.Model) -> tf.Tensor:
    """What regularisers and `add_loss` came to in the latest call."""
    return sum((tf.cast(tf.reduce_sum(loss), tf.float32) for loss in network.losses), tf.constant(0.0))


def load_weights(network: keras.Model, path: Path, skip_mismatch: bool = False) -> None:
    if not path.is_file():
        raise DataError(f"{path} does not exist.")
    try:
        network.load_weights(str(path), skip_mismatch=skip_mismatch)
    except (ValueError, OSError, KeyError) as error:
        raise DataError(f"{path} does not hold weights for this model: {' '.join(str(error).split())[:400]}") from None
