"""Multiply matrices in the cheapest order."""

# --8<-- [start:code]
import jax
import jax.numpy as jnp


# Slow: Python reads this as (a @ b) @ v, and XLA keeps that order.
@jax.jit
def left_to_right(a: jax.Array, b: jax.Array, v: jax.Array) -> jax.Array:
    return a @ b @ v


# Fast: two matrix-vector products.
@jax.jit
def with_brackets(a: jax.Array, b: jax.Array, v: jax.Array) -> jax.Array:
    return a @ (b @ v)


# Fast for any shapes: einsum picks an order while it is traced.
@jax.jit
def with_einsum(a: jax.Array, b: jax.Array, v: jax.Array) -> jax.Array:
    return jnp.einsum("ij,jk,k->i", a, b, v)


# --8<-- [end:code]

from jax_cookbook import (
    FLOPS,
    Claim,
    Variant,
    Variants,
    When,
    at_least,
    by_backend,
    check_file,
    normal_arrays,
    within,
)


def variants() -> Variants:
    normal = normal_arrays()
    n = by_backend(1024, 16384)
    args = (normal(n, n), normal(n, n), normal(n))
    return {
        "left to right": Variant(left_to_right, *args),
        "brackets": Variant(with_brackets, *args),
        "einsum": Variant(with_einsum, *args),
    }


# An accelerator has more arithmetic for each byte, and so gains less.
FASTER = (
    at_least(20, when=When(backend="cpu", threads=1)),
    at_least(4, when=When(backend="gpu")),
    at_least(4, when=When(backend="tpu")),
)
CLAIMS = [
    Claim("left to right", "brackets", *FASTER),
    Claim("left to right", "einsum", *FASTER),
    Claim("left to right", "brackets", at_least(500), metric=FLOPS),
    Claim("brackets", "einsum", within(0), metric=FLOPS),
]


if __name__ == "__main__":
    check_file(__file__)
