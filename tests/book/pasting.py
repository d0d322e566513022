"""Pastes a recipe's code into this process, as a user would into a notebook."""

from functools import cache
from types import SimpleNamespace

import jax
import numpy as np
from hypothesis import settings

from jax_cookbook._spec.recipes import select

# Each example compiles, so there are few.
few = settings(max_examples=6)


@cache
def paste(recipe_id):
    namespace = {"__name__": "__main__"}
    exec(select([recipe_id])[0].code, namespace)
    return SimpleNamespace(**namespace)


def normal(*shape, dtype=np.float32, seed=0):
    values = np.random.default_rng((seed, *shape)).standard_normal(shape) / 2
    return jax.device_put(values.astype(dtype))


def assert_close(actual, expected, tolerance=1e-4):
    """Compares two trees, relative to each leaf's largest value. NaN is never close."""
    for got, want in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        got, want = np.asarray(got, np.float64), np.asarray(want, np.float64)
        allowed = tolerance * np.abs(want).max(initial=0) + 1e-7
        np.testing.assert_allclose(got, want, rtol=0, atol=allowed, equal_nan=False)
