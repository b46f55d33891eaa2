"""A function of TensorFlow ops as one of JAX arrays, which JAX can compile and differentiate."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def for_jax(function: Callable[..., Any]) -> Callable[..., Any]:
    import jax
    from jax.experimental import jax2tf

    known: dict[str, Any] = {}

    def call(*arrays: Any) -> Any:
        shapes = jax.tree.map(lambda array: jax.ShapeDtypeStruct(array.shape, array.dtype), arrays)
        if (key := repr(shapes)) not in known:
            # It is lowered for the CPU, which is all that TensorFlow sees. The result is plain XLA, for any device.
            anywhere = [jax.export.DisabledSafetyCheck.platform()]
            jitted = jax.jit(jax2tf.call_tf(function, has_side_effects=False))
            known[key] = jax.export.export(jitted, platforms=["cpu"], disabled_checks=anywhere)(*shapes)
        return known[key].call(*arrays)

    return call
