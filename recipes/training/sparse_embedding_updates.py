"""Update only the embedding rows that a batch uses."""

# --8<-- [start:code]
from typing import Any

import jax
import jax.numpy as jnp
import optax

# `table` has the axes (row, feature). `ids` has (example, slot), with values from 0 to rows - 1.


def loss(table: jax.Array, ids: jax.Array, targets: jax.Array) -> jax.Array:
    predictions = jnp.tanh(table[ids].astype(jnp.float32).sum(axis=1))
    return jnp.sum((predictions - targets) ** 2)


def update(optimizer: Any, table: jax.Array, state: Any, *batch: jax.Array) -> tuple:
    updates, state = optimizer.update(jax.grad(loss)(table, *batch), state, table)
    return optax.apply_updates(table, updates), state


# Slow: the gradient is as large as the table, and the optimizer reads and writes every row.
@jax.jit(static_argnames="optimizer", donate_argnames=("table", "state"))
def dense_step(optimizer: Any, table: Any, state: Any, ids: jax.Array, targets: jax.Array) -> tuple:
    # --8<-- [start:before]
    return update(optimizer, table, state, ids, targets)
    # --8<-- [end:before]


# Fast: trains a small table of the rows in use, and writes those rows back.
@jax.jit(static_argnames="optimizer", donate_argnames=("table", "state"))
def sparse_step(optimizer: Any, table: Any, state: Any, ids: jax.Array, targets: Any) -> tuple:
    ids = ids.astype(jnp.int32)  # So that the padding, which is past the last row, fits.

    def take(whole: jax.Array) -> jax.Array:
        return whole.at[used].get(mode="clip") if whole.shape == table.shape else whole

    def put(whole: jax.Array, part: jax.Array) -> jax.Array:
        return whole.at[used].set(part, mode="drop") if whole.shape == table.shape else part

    # --8<-- [start:after]
    used, places = jnp.unique(ids, size=ids.size, fill_value=len(table), return_inverse=True)
    rows, row_state = jax.tree.map(take, (table, state))
    updated = update(optimizer, rows, row_state, places.reshape(ids.shape), targets)
    return jax.tree.map(put, (table, state), updated)
    # --8<-- [end:after]


def main() -> None:
    optimizer = optax.adagrad(0.1)
    ids, targets = jnp.array([[3, 7], [7, 900]]), jnp.ones((2, 4))
    for name, step in {"dense_step": dense_step, "sparse_step": sparse_step}.items():
        table = jnp.zeros((1000, 4))
        state = optimizer.init(table)
        for _ in range(3):
            table, state = step(optimizer, table, state, ids, targets)
        print(f"{name}: rows 3, 7 and 8 start with", table[jnp.array([3, 7, 8]), 0])


# --8<-- [end:code]

import numpy as np

from jax_cookbook import (
    COMPILED_MEMORY,
    Claim,
    Sweep,
    Variant,
    Variants,
    When,
    at_least,
    check_file,
    normal_arrays,
)

PROCESS = {"reuse_memory": True}


def variants(rows: int = 200_000) -> Variants:
    normal, optimizer = normal_arrays(), optax.adagrad(0.1)
    table, ids = normal(rows, 64, scale=0.1), np.random.default_rng(0).integers(rows, size=(256, 4))
    args = table, optimizer.init(table), jax.device_put(ids), normal(256, 64)

    def training(step: Any) -> Variant:
        with_optimizer = jax.jit(lambda *args: step(optimizer, *args), donate_argnums=(0, 1))
        compared = np.append(ids, np.arange(1000))  # The rows in use, and some others.
        return Variant(
            with_optimizer,
            *args,
            donates=True,
            output=lambda out: [np.asarray(each)[compared] for each in jax.tree.leaves(out)],
        )

    return {"dense": training(dense_step), "sparse": training(sparse_step)}


CLAIMS = [
    Claim("dense", "sparse", at_least(8, when=When(backend="cpu", threads=1))),
    Claim("dense", "sparse", at_least(1.3), metric=COMPILED_MEMORY),
]
SWEEPS = [Sweep("rows", (1000, 10_000, 100_000, 1_000_000), variants, "dense", "sparse")]


if __name__ == "__main__":
    check_file(__file__)
