"""Draw random numbers in bulk."""

# --8<-- [start:code]
import jax
import jax.numpy as jnp

STEPS, PATHS = 1000, 16


# Slow: a split and a small draw for every step, each dispatched from Python.
def noise_in_a_loop(key: jax.Array) -> list:
    draws = []
    for _ in range(STEPS):
        key, subkey = jax.random.split(key)
        draws.append(jax.random.normal(subkey, (PATHS,), jnp.float32))
    return draws


# Better: the same loop inside XLA. Each step still waits for the key before it.
@jax.jit
def noise_in_a_scan(key: jax.Array) -> jax.Array:
    def draw(key: jax.Array, _: None) -> tuple:
        key, subkey = jax.random.split(key)
        return key, jax.random.normal(subkey, (PATHS,), jnp.float32)

    return jax.lax.scan(draw, key, length=STEPS)[1]


# Fast: one draw. To use a row in each step of a scan, pass the array as its `xs`.
@jax.jit
def noise_at_once(key: jax.Array) -> jax.Array:
    return jax.random.normal(key, (STEPS, PATHS), jnp.float32)


# --8<-- [end:code]

from collections.abc import Callable

import numpy as np

from jax_cookbook import PYTHON_CALLS, Claim, Variant, Variants, at_least, check_file, under


def variants() -> Variants:
    def drawing(function: Callable) -> Variant:
        # The numbers differ, so their distributions are compared.
        deciles = np.linspace(0.1, 0.9, 9)
        return Variant(
            function, jax.random.key(0), output=lambda x: np.quantile(np.array(x), deciles)
        )

    return {
        "Python loop": drawing(noise_in_a_loop),
        "scan": drawing(noise_in_a_scan),
        "one draw": drawing(noise_at_once),
    }


CLAIMS = [
    Claim("Python loop", "one draw", at_least(150), tolerance=0.05),
    Claim("scan", "one draw", tolerance=0.05),
    Claim("Python loop", "one draw", under(10), metric=PYTHON_CALLS, tolerance=0.05),
]


if __name__ == "__main__":
    check_file(__file__)
