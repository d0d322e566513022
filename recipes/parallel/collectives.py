"""Reduce on each device before you communicate."""

# --8<-- [start:code]
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

# Before the first array is made: four devices to try this on, where there is only a CPU.
jax.config.update("jax_num_cpu_devices", 4)


def place(array: jax.Array, spec: P) -> jax.Array:
    return jax.device_put(array, NamedSharding(Mesh(np.array(jax.devices()), "data"), spec))


def on_each_device(in_specs: tuple, out_specs: P) -> partial:
    mesh = Mesh(np.array(jax.devices()), "data")
    return partial(
        jax.shard_map, mesh=mesh, in_specs=in_specs, out_specs=out_specs, check_vma=False
    )


# Slow: `documents` is split by rows, and top_k needs all the scores, so XLA gathers them.
@jax.jit
def best_scores(queries: jax.Array, documents: jax.Array) -> jax.Array:
    return jax.lax.top_k(queries @ documents.T, 8)[0]


# Fast: each device finds its own best, and only those travel.
@jax.jit
def best_scores_locally_first(queries: jax.Array, documents: jax.Array) -> jax.Array:
    @on_each_device((P(), P("data")), P())
    def search(queries: jax.Array, documents: jax.Array) -> jax.Array:
        local = best_scores(queries, documents)
        return jax.lax.top_k(jax.lax.all_gather(local, "data", axis=1, tiled=True), 8)[0]

    return search(queries, documents)


# A data-parallel gradient. With `x` split by rows, the compiler adds the all-reduce.
@jax.jit
@jax.grad
def gradient(weights: jax.Array, x: jax.Array) -> jax.Array:
    return jnp.sum(jnp.tanh(x @ weights) ** 2)


# The same, written out: psum leaves the whole sum on every device.
@jax.jit
def gradient_with_psum(weights: jax.Array, x: jax.Array) -> jax.Array:
    spread = on_each_device((P(), P("data")), P())
    return spread(lambda weights, x: jax.lax.psum(gradient(weights, x), "data"))(weights, x)


# psum_scatter leaves each device one part of the sum, for an update that is split too.
@jax.jit
def gradient_with_psum_scatter(weights: jax.Array, x: jax.Array) -> jax.Array:
    spread = on_each_device((P(), P("data")), P("data"))
    return spread(
        lambda weights, x: jax.lax.psum_scatter(gradient(weights, x), "data", tiled=True)
    )(weights, x)


# --8<-- [end:code]

from jax_cookbook import (
    BYTES_EXCHANGED,
    Claim,
    Variant,
    Variants,
    at_least,
    check_file,
    normal_arrays,
    within,
)

PROCESS = {"backend": "cpu"}


def variants() -> Variants:
    normal = normal_arrays()
    search = (place(normal(64, 16), P()), place(normal(65536, 16), P("data")))
    train = (place(normal(256, 256, scale=0.05), P()), place(normal(512, 256), P("data")))
    return {
        "global top_k": Variant(best_scores, *search),
        "local first": Variant(best_scores_locally_first, *search),
        "compiler's": Variant(gradient, *train),
        "psum": Variant(gradient_with_psum, *train),
        "psum_scatter": Variant(gradient_with_psum_scatter, *train),
    }


CLAIMS = [
    Claim("global top_k", "local first", at_least(3)),
    Claim("global top_k", "local first", at_least(500), metric=BYTES_EXCHANGED),
    Claim("compiler's", "psum", within(0), metric=BYTES_EXCHANGED),
    Claim("psum", "psum_scatter", at_least(3.9), metric=BYTES_EXCHANGED),
]


if __name__ == "__main__":
    check_file(__file__)
