"""Write a Pallas kernel to keep an intermediate array on the chip."""

# --8<-- [start:code]
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import triton

BLOCK = 128

# `queries` and `keys` have the axes (row, feature). Both functions find each query's best score.


# Large on a GPU: writes every score to the device's memory, and reads it back.
@jax.jit
def with_xla(queries: jax.Array, keys: jax.Array) -> jax.Array:
    # --8<-- [start:before]
    return jnp.matmul(queries, keys.T, preferred_element_type=jnp.float32).max(axis=1)
    # --8<-- [end:before]


def kernel(queries_ref: Any, keys_ref: Any, best_ref: Any) -> None:
    """Finds the best scores of one block of queries."""
    queries = queries_ref[...]

    # --8<-- [start:after]
    def visit(index: jax.Array, best: jax.Array) -> jax.Array:
        keys = keys_ref[pl.ds(index * BLOCK, BLOCK), :]
        scores = jnp.dot(queries, keys.T, preferred_element_type=jnp.float32)
        return jnp.maximum(best, scores.max(axis=1))

    lowest = jnp.full(BLOCK, -jnp.inf, jnp.float32)
    best_ref[...] = jax.lax.fori_loop(0, keys_ref.shape[0] // BLOCK, visit, lowest)
    # --8<-- [end:after]


def padded(x: jax.Array) -> jax.Array:
    """Adds copies of the last row up to a whole block, and zero features up to a power of two."""
    x = jnp.pad(x, ((0, -len(x) % BLOCK), (0, 0)), mode="edge")
    return jnp.pad(x, ((0, 0), (0, max(pl.next_power_of_2(x.shape[1]), 16) - x.shape[1])))


def launch(queries: jax.Array, keys: jax.Array, interpret: bool) -> jax.Array:
    return pl.pallas_call(
        kernel,
        out_shape=jax.ShapeDtypeStruct((len(queries),), jnp.float32),
        grid=(len(queries) // BLOCK,),
        in_specs=[
            pl.BlockSpec((BLOCK, queries.shape[1]), lambda block: (block, 0)),
            pl.BlockSpec(keys.shape, lambda block: (0, 0)),
        ],
        out_specs=pl.BlockSpec((BLOCK,), lambda block: (block,)),
        interpret=interpret,
        compiler_params=triton.CompilerParams(),
    )(queries, keys)


# Small: holds one block of scores at a time. Without an NVIDIA GPU, the kernel is interpreted.
@jax.jit
def with_pallas(queries: jax.Array, keys: jax.Array) -> jax.Array:
    best = jax.lax.platform_dependent(
        padded(queries),
        padded(keys),
        cuda=partial(launch, interpret=False),
        default=partial(launch, interpret=True),
    )
    return best[: len(queries)]


def main() -> None:
    queries = jax.random.normal(jax.random.key(0), (200, 20))
    keys = jax.random.normal(jax.random.key(1), (300, 20))
    for name, best_scores in {"with_xla": with_xla, "with_pallas": with_pallas}.items():
        print(f"{name}:", best_scores(queries, keys)[-4:].round(2))


# --8<-- [end:code]

from jax_cookbook import (
    COMPILED_MEMORY,
    Claim,
    Variant,
    Variants,
    When,
    Workload,
    at_least,
    check_file,
    normal_arrays,
)


def both(queries: Any, keys: Any) -> Variants:
    return {"XLA": Variant(with_xla, queries, keys), "Pallas": Variant(with_pallas, queries, keys)}


def variants() -> Variants:
    normal = normal_arrays()
    return both(normal(1000, 50), normal(3000, 50))


def large_search() -> Variants:
    return both(*(jax.ShapeDtypeStruct((n, 64), jnp.bfloat16) for n in (16_384, 100_000)))


REALISTIC = Workload("16,384 queries and 100,000 keys", large_search)
CLAIMS = [
    Claim(
        "XLA",
        "Pallas",
        at_least(20, when=When(backend="gpu")),
        metric=COMPILED_MEMORY,
        workload=REALISTIC,
    ),
    Claim("XLA", "Pallas", metric=COMPILED_MEMORY),
]


if __name__ == "__main__":
    check_file(__file__)
