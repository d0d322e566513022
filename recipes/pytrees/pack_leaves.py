"""Pack many small leaves into one array."""

# --8<-- [start:code]
from collections.abc import Callable
from typing import Any

import jax
import optax
from jax.flatten_util import ravel_pytree

optimizer = optax.adam(1e-2)


# Slow on a tree of many leaves, and fast on one array. The code is the same.
@jax.jit
def update(params: Any, opt_state: Any, grads: Any) -> tuple:
    updates, opt_state = optimizer.update(grads, opt_state)
    return optax.apply_updates(params, updates), opt_state


def pack(tree: Any) -> tuple[jax.Array, Callable]:
    """Once, before training: one vector, and the function that turns it back into the tree."""
    return ravel_pytree(tree)


def make_step(loss_fn: Callable, unpack: Callable = lambda params: params) -> Callable:
    @jax.jit
    def step(params: Any, opt_state: Any, batch: Any) -> tuple:
        grads = jax.grad(lambda params: loss_fn(unpack(params), batch))(params)
        return update(params, opt_state, grads)

    return step


# --8<-- [end:code]

import jax.numpy as jnp
import numpy as np

from jax_cookbook import (
    COMPILE_TIME,
    Claim,
    Variant,
    Variants,
    at_least,
    check_file,
    hlo_count,
    normal_arrays,
)


def loss_fn(params: dict, batch: jax.Array) -> jax.Array:
    """An embedding-like model: every leaf is used, by one cheap operation."""
    return jnp.mean(jnp.tanh(batch @ jnp.stack(list(params.values()))) ** 2)


def variants() -> Variants:
    normal = normal_arrays()
    params, grads = ({f"{i:03}": normal(16) for i in range(400)} for _ in range(2))
    (flat, unpack), flat_grads, batch = pack(params), pack(grads)[0], normal(32, 400, scale=0.05)

    def start(params: Any) -> tuple:
        return params, optimizer.init(params)

    def joined(result: tuple) -> np.ndarray:
        return np.concatenate(jax.tree.leaves(result[0]))

    return {
        "leaves": Variant(update, *start(params), grads, output=joined),
        "packed": Variant(update, *start(flat), flat_grads, output=joined),
        "whole step, leaves": Variant(make_step(loss_fn), *start(params), batch, output=joined),
        "whole step, packed": Variant(
            make_step(loss_fn, unpack), *start(flat), batch, output=joined
        ),
    }


CLAIMS = [
    Claim("leaves", "packed", at_least(40)),
    Claim("leaves", "packed", metric=COMPILE_TIME, large=True),
    Claim("whole step, leaves", "whole step, packed", large=True),
    Claim("leaves", "packed", at_least(50), metric=hlo_count("fused kernels", "fusion")),
]


if __name__ == "__main__":
    check_file(__file__)
