"""Every use of another library's private names. A new version may break any of them, so each has a test of its own."""

from __future__ import annotations

import argparse
import gc
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from types import TracebackType
from typing import Any

import tensorflow as tf
from hydra._internal.config_loader_impl import ConfigLoaderImpl

IN_TURN = {"_executor": tf.compat.v1.AttrValue(s=b"SINGLE_THREADED_EXECUTOR")}
"""The attributes of a call that runs its function's ops one after the other, on one thread."""
UNORDERED = {"_disable_acd": True}
"""The attributes of a function in which TensorFlow does not look for side effects to put in order."""


def share_constants(graph: tf.Graph) -> None:
    """Make equal constants one op. TensorFlow makes one for each axis and number, which is two ops in five."""
    create, capture, made = graph._create_op_internal, graph.capture, dict[bytes, tf.Operation]()

    def shared(kind: str, *arguments: Any, **options: Any) -> tf.Operation:
        if kind != "Const" or "attrs" not in options:
            return create(kind, *arguments, **options)
        if (value := options["attrs"]["value"].SerializeToString()) in made:
            return made[value]
        op = create(kind, *arguments, **options)
        return op if op.control_inputs else made.setdefault(value, op)

    def captured(*arguments: Any, **options: Any) -> tf.Tensor:
        """A small eager tensor becomes a constant that is also an input of the function, so it must be its own."""
        nonlocal made
        others, made = made, {}
        try:
            return capture(*arguments, **options)
        finally:
            made = others

    graph._create_op_internal, graph.capture = shared, captured


def new_op(kind: str, inputs: Sequence[tf.Tensor], attributes: Mapping[str, Any] | None) -> Sequence[tf.Tensor]:
    """The outputs of an op, or of a function by its name. The public `create_op` takes twice as long."""
    graph = tf.compat.v1.get_default_graph()
    return graph._create_op_internal(kind, inputs, name=kind.lstrip("_"), attrs=attributes).outputs


def keep_unfolded(op: tf.Operation) -> None:
    """Constant folding passes over an op that has this attribute."""
    op._set_attr("_scoped_allocator", tf.compat.v1.AttrValue(b=True))


def eager_mode() -> AbstractContextManager[None]:
    """For Python that a graph calls, also where eager execution is turned off."""
    return tf.__internal__.eager_context.eager_mode()


def on_serialising(dataset: tf.data.Dataset, instead: Callable[..., Any]) -> None:
    """What a distribution strategy calls when it wants to rebuild the dataset."""
    dataset._as_serialized_graph = instead


def close_iterators(is_ours: Callable[[tf.data.Dataset], bool]) -> None:
    """Those of datasets that are made from one of ours. TensorFlow keeps no list of them, and cannot close one."""

    def may_be_ours(dataset: Any) -> bool:
        """A distribution strategy's iterator, or its copy of a dataset, no longer tells where it came from."""
        if dataset is None or is_ours(dataset) or type(dataset).__name__ == "_RemoteDataset":
            return True
        return any(map(may_be_ours, dataset._inputs()))

    objects = gc.get_objects()
    kinds = {kind for kind in set(map(type, objects)) if str(kind.__module__).startswith("tensorflow.python.data")}
    iterators = {kind for kind in kinds if kind.__name__.startswith("Owned")}
    for found in objects:
        if type(found) in iterators and may_be_ours(vars(found).get("_dataset")):
            vars(found).clear()  # releasing an iterator's handle joins its threads
        elif type(found) is TracebackType and found.tb_frame.f_globals.get("__name__", "").startswith("tensorflow."):
            traceback.clear_frames(found)  # those of a failed `next` hold the handle too


@contextmanager
def checking_configs(check: Callable[[Any], None]) -> Iterator[None]:
    """Hydra has no hook between composing a config and acting on it, so this wraps its loader."""
    load = ConfigLoaderImpl.load_configuration

    def checked(*arguments: Any, **options: Any) -> Any:
        check(config := load(*arguments, **options))
        return config

    ConfigLoaderImpl.load_configuration = checked  # type: ignore[method-assign]
    try:
        yield
    finally:
        ConfigLoaderImpl.load_configuration = load  # type: ignore[method-assign]


@contextmanager
def any_help_text() -> Iterator[None]:
    """Python 3.14 checks that each help text is a string, which one of Hydra's is not."""
    argparse.ArgumentParser._check_help = lambda *_: None  # type: ignore[attr-defined]
    try:
        yield
    finally:
        if "_check_help" in vars(argparse.ArgumentParser):
            del argparse.ArgumentParser._check_help  # type: ignore[attr-defined]


def all_arrive_in_torch(name: str, count: int, seconds: float) -> bool:
    """A barrier that leaves the group as it was when it fails. The first process to decide does so for all."""
    from torch.distributed.distributed_c10d import _get_default_store

    store = _get_default_store()
    if store.add(f"{name}/arrived", 1) == count:
        return store.compare_set(name, "", "all") == b"all"
    end = time.monotonic() + seconds
    while not store.check([name]) and time.monotonic() < end:
        time.sleep(0.01)
    return store.compare_set(name, "", "some") == b"all"


def all_arrive_in_jax(name: str, seconds: float) -> bool:
    """JAX's public barrier has no time limit."""
    from jax._src.distributed import global_state

    try:
        global_state.client.wait_at_barrier(name, int(1000 * seconds))  # type: ignore[union-attr]
    except RuntimeError:
        return False
    return True
