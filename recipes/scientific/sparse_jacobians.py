"""Compute a sparse Jacobian by coloring its columns."""

# --8<-- [start:code]
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse


def residual(u: jax.Array) -> jax.Array:
    """Evaluates a reaction-diffusion equation on a square grid, which is stored as a vector."""
    padded = jnp.pad(u.reshape(round(len(u) ** 0.5), -1), 1)
    neighbors = padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:]
    return neighbors.ravel() - 4 * u + jnp.exp(u)


def grid_pattern(side: int) -> Any:
    """Returns a matrix that is nonzero wherever the Jacobian of `residual` can be."""
    line = sparse.diags_array([1.0, 1.0, 1.0], offsets=[-1, 0, 1], shape=(side, side))
    return sparse.kronsum(line, line, format="csr")


# Slow: one derivative for each column.
def dense_jacobian(f: Callable, u: jax.Array) -> jax.Array:
    # --8<-- [start:before]
    return jax.jacfwd(f)(u)
    # --8<-- [end:before]


def color_columns(pattern: Any) -> np.ndarray:
    """Numbers the columns, so that no two with the same number have an entry in the same row."""
    entries = sparse.csr_array(pattern != 0).astype(np.int32)
    conflicts, colors = sparse.csr_array(entries.T @ entries), np.full(pattern.shape[1], -1)
    for column, others in enumerate(np.split(conflicts.indices, conflicts.indptr[1:-1])):
        taken = set(colors[others].tolist())
        colors[column] = min(set(range(len(taken) + 1)) - taken)
    return colors


# Fast: one derivative for each color. The function returns the entries at `pattern.nonzero()`.
def sparse_jacobian(f: Callable, pattern: Any) -> Any:
    (rows, columns), colors = pattern.nonzero(), color_columns(pattern)

    @jax.jit
    def entries(u: jax.Array) -> jax.Array:
        # --8<-- [start:after]
        seeds = jax.nn.one_hot(colors, colors.max() + 1, dtype=u.dtype, axis=0)
        sums = jax.vmap(lambda seed: jax.jvp(f, (u,), (seed,))[1])(seeds)
        return sums[colors[columns], rows]
        # --8<-- [end:after]

    return entries


# For a matrix with no zeros: the same work as `dense_jacobian`, in less memory.
def in_chunks(f: Callable, u: jax.Array, size: int = 8) -> jax.Array:
    def column(index: jax.Array) -> jax.Array:
        return jax.jvp(f, (u,), (jax.nn.one_hot(index, len(u), dtype=u.dtype),))[1]

    return jax.lax.map(column, jnp.arange(len(u)), batch_size=size).T


def loss(u: jax.Array) -> jax.Array:
    """Runs a small recurrent network with the weights `u`. Its Hessian is dense."""
    weights = u.reshape(round(len(u) ** 0.5), -1)
    x = jnp.sin(jnp.arange(1000)[:, None] * jnp.linspace(1, 2, len(weights), dtype=u.dtype))
    return jnp.mean(jnp.tanh(jnp.tanh(x @ weights) @ weights) ** 2)


def main() -> None:
    u, pattern = jnp.linspace(0, 1, 100), grid_pattern(10)
    matrix = sparse.csr_array((sparse_jacobian(residual, pattern)(u), pattern.nonzero()))
    print(f"{matrix.shape[1]} columns, {color_columns(pattern).max() + 1} colors")
    dense = jax.jit(dense_jacobian, static_argnums=0)
    print("Same as dense_jacobian:", np.allclose(matrix.toarray(), dense(residual, u), atol=1e-5))
    hessian = jax.jit(in_chunks, static_argnums=0)(jax.grad(loss), u)
    print("Same Hessian in chunks:", np.allclose(hessian, dense(jax.grad(loss), u), atol=1e-4))


# --8<-- [end:code]

from functools import partial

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


def variants(side: int = 64) -> Variants:
    normal, pattern = normal_arrays(), grid_pattern(side)
    u, points = normal(side * side, scale=0.5), normal(256, scale=0.25)
    return {
        "dense": Variant(
            jax.jit(partial(dense_jacobian, residual)),
            u,
            output=lambda matrix: np.asarray(matrix)[pattern.nonzero()],
        ),
        "colored": Variant(sparse_jacobian(residual, pattern), u),
        "Hessian": Variant(jax.jit(partial(dense_jacobian, jax.grad(loss))), points),
        "Hessian in chunks": Variant(jax.jit(partial(in_chunks, jax.grad(loss))), points),
    }


CLAIMS = [
    Claim("dense", "colored", at_least(50, when=When(backend="cpu", threads=1))),
    Claim("dense", "colored", at_least(50), metric=COMPILED_MEMORY),
    Claim(
        "Hessian",
        "Hessian in chunks",
        at_least(3, when=When(backend="cpu")),
        metric=COMPILED_MEMORY,
    ),
    Claim("Hessian", "Hessian in chunks", large=True),
]
SWEEPS = [Sweep("points on each side", (4, 16, 64), variants, "dense", "colored")]


if __name__ == "__main__":
    check_file(__file__)
