"""Go from vmap to several devices with sharding, not pmap."""

# --8<-- [start:code]
import os

import jax
import jax.numpy as jnp
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

# Before the first array is made. It changes nothing on a GPU or TPU.
if "JAX_NUM_CPU_DEVICES" not in os.environ:
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    jax.config.update("jax_num_cpu_devices", cpus)


def log_density(x: jax.Array) -> jax.Array:
    return -jnp.sum(jnp.log1p(x**2) + 0.1 * x**2)


def run_chain(key: jax.Array, dims: int = 8, steps: int = 1500) -> jax.Array:
    """Random-walk Metropolis. Returns the chain's mean."""

    def move(carry: tuple, key: jax.Array) -> tuple:
        x, density, total = carry
        noise = jax.random.uniform(key, (dims + 1,), jnp.float32)
        proposal = x + noise[1:] - 0.5
        proposed = log_density(proposal)
        accept = jnp.log(noise[0]) < proposed - density
        x = jnp.where(accept, proposal, x)
        return (x, jnp.where(accept, proposed, density), total + x), None

    x = jnp.zeros(dims, jnp.float32)
    (_, _, total), _ = jax.lax.scan(move, (x, log_density(x), x), jax.random.split(key, steps))
    return total / steps


# One device. Below, the number of chains must be a multiple of the number of devices.
chains_with_vmap = jax.jit(jax.vmap(run_chain))

# The old way: pmap takes one slice for each device, so vmap stays inside it.
pmapped_chains = jax.pmap(jax.vmap(run_chain))


def chains_with_pmap(keys: jax.Array) -> jax.Array:
    means = pmapped_chains(keys.reshape(jax.device_count(), -1))
    return means.reshape(len(keys), -1)


# Today's way: chains_with_vmap(spread(keys)). The computation follows its input.
def spread(keys: jax.Array) -> jax.Array:
    return jax.device_put(keys, NamedSharding(Mesh(jax.devices(), "chains"), P("chains")))


# Or write what each device does, as pmap did, without the reshaping.
@jax.jit
def chains_with_shard_map(keys: jax.Array) -> jax.Array:
    mesh, spec = Mesh(jax.devices(), "chains"), P("chains")
    return jax.shard_map(
        jax.vmap(run_chain), mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False
    )(keys)


# --8<-- [end:code]

from jax_cookbook import (
    Claim,
    Variant,
    Variants,
    When,
    by_backend,
    check_file,
    exactly,
    hlo_count,
    scales_with_cores,
    within,
)

PROCESS = {"cpu_devices": "cores"}


def variants() -> Variants:
    chains = by_backend(128, 16384)
    keys = jax.random.split(jax.random.key(0), chains - chains % -jax.device_count())
    return {
        "vmap": Variant(chains_with_vmap, keys),
        "pmap": Variant(chains_with_pmap, keys),
        "sharded jit": Variant(chains_with_vmap, spread(keys)),
        "shard_map": Variant(chains_with_shard_map, keys),
    }


CLAIMS = [
    Claim("vmap", "sharded jit", scales_with_cores()),
    Claim("pmap", "sharded jit", within(0.25, when=When(backend="cpu")), myth="pmap-is-faster"),
    Claim("shard_map", "sharded jit", within(0.25, when=When(backend="cpu"))),
    Claim(
        None,
        "sharded jit",
        exactly(candidate=0),
        metric=hlo_count(
            "collectives",
            "all-gather",
            "all-reduce",
            "all-to-all",
            "collective-permute",
            "reduce-scatter",
        ),
    ),
]


if __name__ == "__main__":
    check_file(__file__)
