"""Shard the weights when they do not fit."""

# --8<-- [start:code]
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

# Before the first array is made: four devices to try this on, where there is only a CPU.
jax.config.update("jax_num_cpu_devices", 4)

optimizer = optax.adam(1e-3, eps=1e-4)

# How each plan splits the two weight matrices, and the batch, over the devices.
PLANS = {
    "replicated": {"up": P(), "down": P(), "x": P("devices")},
    "fully sharded": {"up": P("devices"), "down": P("devices"), "x": P("devices")},
    "tensor parallel": {"up": P(None, "devices"), "down": P("devices"), "x": P()},
}


def distribute(layers: list, x: jax.Array, plan: dict) -> tuple:
    """The jitted step, and its arguments in their places."""
    mesh = Mesh(np.array(jax.devices()), "devices")
    where = {name: NamedSharding(mesh, spec) for name, spec in plan.items()}

    def loss_fn(layers: list, x: jax.Array) -> jax.Array:
        for layer in layers:
            hidden = jax.nn.relu(x @ layer["up"])
            x = jax.lax.with_sharding_constraint(x + hidden @ layer["down"], where["x"])
        return jnp.mean(x**2)

    def step(layers: list, opt_state: optax.OptState, x: jax.Array) -> tuple:
        updates, opt_state = optimizer.update(jax.grad(loss_fn)(layers, x), opt_state)
        return optax.apply_updates(layers, updates), opt_state

    layers = [
        {name: jax.device_put(layer[name], where[name]) for name in layer} for layer in layers
    ]
    opt_state = optimizer.init(layers)  # eagerly, so that it is split as the weights are
    return jax.jit(step, donate_argnums=(0, 1)), layers, opt_state, jax.device_put(x, where["x"])


# --8<-- [end:code]

from jax_cookbook import (
    BYTES_EXCHANGED,
    COMPILED_MEMORY,
    Claim,
    Variant,
    Variants,
    at_least,
    check_file,
    exactly,
    hlo_count,
    normal_arrays,
    worse_by,
)

PROCESS = {"backend": "cpu"}


def variants() -> Variants:
    normal = normal_arrays()
    layers = [
        {"up": normal(256, 1024, scale=0.05), "down": normal(1024, 256, scale=0.02)}
        for _ in range(2)
    ]
    x = normal(128, 256)
    return {
        name: Variant(*distribute(layers, x, plan), donates=True) for name, plan in PLANS.items()
    }


GATHERS = hlo_count("all-gathers", "all-gather")
CLAIMS = [
    Claim("replicated", "tensor parallel", at_least(2.2), metric=COMPILED_MEMORY),
    Claim("replicated", "fully sharded", at_least(1.25), metric=COMPILED_MEMORY),
    Claim("replicated", "tensor parallel", at_least(4), metric=BYTES_EXCHANGED),
    Claim("replicated", "fully sharded", worse_by(1.3), metric=BYTES_EXCHANGED),
    Claim("replicated", "tensor parallel", exactly(baseline=0, candidate=0), metric=GATHERS),
    Claim("replicated", "fully sharded", metric=GATHERS),
]


if __name__ == "__main__":
    check_file(__file__)
