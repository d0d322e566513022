"""Recompute activations with jax.checkpoint."""

# --8<-- [start:code]
from collections.abc import Callable

import jax
import jax.numpy as jnp


def block(x: jax.Array, layer: dict) -> tuple[jax.Array, None]:
    return x + jax.nn.gelu(x @ layer["up"]) @ layer["down"], None


def make_gradient(block: Callable) -> Callable:
    def loss_fn(stacked_layers: dict, x: jax.Array) -> jax.Array:
        return jnp.mean(jax.lax.scan(block, x, stacked_layers)[0] ** 2)

    return jax.jit(jax.grad(loss_fn))


# Large: every block keeps all that its backward pass needs.
keeping_everything = make_gradient(block)

# Small: every block keeps its input, and runs again in the backward pass.
with_remat = make_gradient(jax.checkpoint(block, prevent_cse=False))

# In between: the results of matrix products are kept, and only the cheap operations run again.
policy = jax.checkpoint_policies.dots_saveable
keeping_products = make_gradient(jax.checkpoint(block, prevent_cse=False, policy=policy))
# --8<-- [end:code]

from jax_cookbook import (
    COMPILED_MEMORY,
    RUN_TIME,
    Claim,
    Sweep,
    Variant,
    Variants,
    When,
    at_least,
    by_backend,
    check_file,
    no_worse_than,
    normal_arrays,
)


def variants(rows: int | None = None) -> Variants:
    normal = normal_arrays()
    layers = {"up": normal(32, 64, 256, scale=0.1), "down": normal(32, 256, 64, scale=0.02)}
    args = (layers, normal(rows or by_backend(256, 8192), 64))
    return {
        "keep everything": Variant(keeping_everything, *args),
        "remat": Variant(with_remat, *args),
        "keep products": Variant(keeping_products, *args),
    }


CLAIMS = [
    Claim("keep everything", "remat", at_least(2.2), metric=COMPILED_MEMORY),
    Claim("keep everything", "keep products", at_least(1.5), metric=COMPILED_MEMORY),
    Claim(
        "keep everything",
        "remat",
        at_least(1.15, when=When(backend="cpu")),
        no_worse_than(1.5, when=When(backend="gpu")),
        no_worse_than(1.5, when=When(backend="tpu")),
        myth="remat-costs-time",
    ),
    Claim("keep everything", "keep products"),
]
SWEEPS = [
    Sweep(
        "rows",
        (4, 16, 64, 256, 1024),
        variants,
        "keep everything",
        "remat",
        "keep products",
        metrics=(COMPILED_MEMORY, RUN_TIME),
    )
]


if __name__ == "__main__":
    check_file(__file__)
