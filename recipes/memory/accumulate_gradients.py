"""Accumulate gradients over micro-batches."""

# --8<-- [start:code]
from functools import partial

import jax
import jax.numpy as jnp


def loss_fn(layers: list, batch: tuple) -> jax.Array:
    x, y = batch
    for weights in layers:
        x = jnp.tanh(x @ weights)
    return jnp.mean((x[:, 0] - y) ** 2)


# Large: the activations of the whole batch exist at once.
whole_batch = jax.jit(jax.grad(loss_fn))


# Small: the gradient is taken inside the loop, so each part's activations die with it.
@partial(jax.jit, static_argnames="parts")
def accumulated(layers: list, batch: tuple, parts: int = 16) -> list:
    def add_part(total: list, part: tuple) -> tuple:
        grads = jax.grad(loss_fn)(layers, part)
        return jax.tree.map(lambda total, grad: total + grad / parts, total, grads), None

    split = jax.tree.map(lambda array: array.reshape(parts, -1, *array.shape[1:]), batch)
    return jax.lax.scan(add_part, jax.tree.map(jnp.zeros_like, layers), split)[0]


# --8<-- [end:code]

from itertools import pairwise

from jax_cookbook import (
    COMPILED_MEMORY,
    Claim,
    Variant,
    Variants,
    at_least,
    by_backend,
    check_file,
    normal_arrays,
)


def variants() -> Variants:
    normal = normal_arrays()
    layers = [normal(i, o, scale=i**-0.5) for i, o in pairwise((16, 128, 128, 128, 1))]
    rows = by_backend(16384, 524288)
    args = (layers, (normal(rows, 16), normal(rows)))
    return {"whole batch": Variant(whole_batch, *args), "16 parts": Variant(accumulated, *args)}


CLAIMS = [
    Claim("whole batch", "16 parts", at_least(4), metric=COMPILED_MEMORY),
    Claim("whole batch", "16 parts"),
]


if __name__ == "__main__":
    check_file(__file__)
