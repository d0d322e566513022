"""Compile before the first request arrives."""

# --8<-- [start:code]
from collections.abc import Callable

import jax
import jax.numpy as jnp


# Slow for whoever calls first: that request waits for the compiler.
@jax.jit
def classify(layers: list, x: jax.Array) -> jax.Array:
    for weights in layers[:-1]:
        x = jax.nn.gelu(x @ weights)
    return jax.nn.softmax(x @ layers[-1])


# Fast: call this at start-up. It needs only shapes, and runs nothing.
def compile_for(layers: list, batch_size: int) -> Callable:
    request = jax.ShapeDtypeStruct((batch_size, len(layers[0])), jnp.float32)
    return classify.lower(layers, request).compile()


# --8<-- [end:code]

from jax_cookbook import (
    COLD_TIME,
    COMPILATIONS,
    Claim,
    Variant,
    Variants,
    at_least,
    check_file,
    exactly,
    normal_arrays,
    within,
)


def variants() -> Variants:
    normal = normal_arrays()
    layers, request = [normal(256, n, scale=0.1) for n in (256, 256, 10)], normal(8, 256)
    return {
        "on demand": Variant(classify, layers, request),
        "ahead of time": Variant(compile_for(layers, 8), layers, request),
    }


CLAIMS = [
    Claim("on demand", "ahead of time", at_least(40), metric=COLD_TIME),
    Claim("on demand", "ahead of time", within(0.25)),
    Claim("on demand", "ahead of time", exactly(baseline=1, candidate=0), metric=COMPILATIONS),
]


if __name__ == "__main__":
    check_file(__file__)
