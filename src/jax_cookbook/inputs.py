"""Inputs for recipes."""

from collections.abc import Callable
from typing import Any


def normal_arrays(seed: int = 0) -> Callable[..., Any]:
    """A function `normal(*shape, scale=1.0)` that makes random float32 arrays on the device.

    It draws with NumPy, because jax.random would compile a program for each shape.
    """
    import jax
    import numpy as np

    rng = np.random.default_rng(seed)

    def normal(*shape: int, scale: float = 1.0) -> jax.Array:
        return jax.device_put(rng.standard_normal(shape, np.float32) * np.float32(scale))

    return normal
