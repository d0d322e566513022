"""Call jit once, outside the loop."""

# --8<-- [start:code]
from functools import partial

import jax


def sample_token(key: jax.Array, logits: jax.Array, temperature: float) -> jax.Array:
    return jax.random.categorical(key, logits / temperature)


# Slow: each call makes a new function object, which jit has never seen.
def sample_with_fresh_lambda(key: jax.Array, logits: jax.Array, temperature: float) -> jax.Array:
    return jax.jit(lambda key, logits: sample_token(key, logits, temperature))(key, logits)


def sample_with_fresh_partial(key: jax.Array, logits: jax.Array, temperature: float) -> jax.Array:
    return jax.jit(partial(sample_token, temperature=temperature))(key, logits)


def sample_with_fresh_closure(key: jax.Array, logits: jax.Array, temperature: float) -> jax.Array:
    @jax.jit
    def sample(key: jax.Array, logits: jax.Array) -> jax.Array:
        return sample_token(key, logits, temperature)

    return sample(key, logits)


# Fast: one jitted function, which takes what varies as an argument.
sample_hoisted = jax.jit(sample_token)
# --8<-- [end:code]

from collections.abc import Callable

import numpy as np

from jax_cookbook import COMPILATIONS, Claim, Variant, Variants, at_least, check_file, exactly


def variants() -> Variants:
    logits = jax.device_put(np.random.default_rng(0).standard_normal(4096, np.float32))
    keys = [jax.random.key(seed) for seed in range(2)]

    def two_tokens(sample: Callable, recompiles: bool = False) -> Variant:
        return Variant(lambda: [sample(key, logits, 0.8) for key in keys], recompiles=recompiles)

    return {
        "fresh lambda": two_tokens(sample_with_fresh_lambda, recompiles=True),
        "fresh partial": two_tokens(sample_with_fresh_partial, recompiles=True),
        "fresh closure": two_tokens(sample_with_fresh_closure, recompiles=True),
        "jitted again": two_tokens(lambda *args: jax.jit(sample_token)(*args)),
        "hoisted": two_tokens(sample_hoisted),
    }


CLAIMS = [
    Claim("fresh lambda", "hoisted", at_least(250)),
    Claim("jitted again", "hoisted"),
    Claim("fresh lambda", "hoisted", exactly(baseline=2, candidate=1), metric=COMPILATIONS),
    Claim(
        "fresh partial",
        "hoisted",
        exactly(baseline=2, candidate=1),
        metric=COMPILATIONS,
        myth="fresh-partial",
    ),
    Claim("fresh closure", "hoisted", exactly(baseline=2, candidate=1), metric=COMPILATIONS),
    Claim("jitted again", "hoisted", exactly(baseline=1, candidate=1), metric=COMPILATIONS),
]


if __name__ == "__main__":
    check_file(__file__)
