"""What it takes to be called from inside an Estimator's graph."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import tensorflow as tf

from feedline.base.tensors import specs_of

Result = TypeVar("Result")


def eagerly(work: Callable[[], Result]) -> Result:
    """Do work that reads data, even while a graph is being built. A new thread is outside that graph."""
    if tf.executing_eagerly():
        return work()
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


def as_in_tf2(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call a function from tensors to tensors or a dataset, under TensorFlow 2's rules.

    In an Estimator's graph, `==` on tensors silently compares identities. So there the function is traced
    outside the graph, and only its result is put in.
    """
    if tf.compat.v1.executing_eagerly_outside_functions():
        return function(*arguments)
    specs = specs_of(arguments)
    return eagerly(lambda: tf.function(function, autograph=False).get_concrete_function(*specs))(*arguments)


def saved_step(model_dir: str) -> int:
    """The global step of the latest checkpoint, or 0."""
    checkpoint = tf.train.latest_checkpoint(model_dir)
    return int(tf.train.load_variable(checkpoint, tf.compat.v1.GraphKeys.GLOBAL_STEP)) if checkpoint else 0


def restored_step(config: Any) -> Any:
    """The global step that training starts at, or None outside an Estimator."""
    if config is not None:  # under a strategy the variable does not exist yet
        return saved_step(config.model_dir)
    step = tf.compat.v1.train.get_global_step()
    return None if step is None else tf.convert_to_tensor(step)
