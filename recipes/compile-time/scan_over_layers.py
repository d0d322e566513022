"""Stack identical layers, and scan over them."""

# --8<-- [start:code]
import jax
import jax.numpy as jnp
import numpy as np


def norm(x: jax.Array) -> jax.Array:
    return x * jax.lax.rsqrt(jnp.mean(x**2, axis=-1, keepdims=True) + 1e-6)


def block(x: jax.Array, layer: dict) -> jax.Array:
    q, k, v = jnp.split(norm(x) @ layer["qkv"], 3, axis=-1)
    x = x + jax.nn.softmax(q @ k.T / q.shape[-1] ** 0.5) @ v
    return x + jax.nn.gelu(norm(x) @ layer["up"]) @ layer["down"]


# Slow: the program holds a copy of the block for each layer. `layers` is a list of dicts.
def loss_with_loop(layers: list, x: jax.Array) -> jax.Array:
    for layer in layers:
        x = block(x, layer)
    return jnp.mean(x**2)


# Fast: one dict, whose arrays have a leading axis of layers. Stack once, outside the step.
def stack(layers: list) -> dict:
    return jax.device_put(jax.tree.map(lambda *arrays: np.stack(arrays), *layers))


def loss_with_scan(stacked: dict, x: jax.Array) -> jax.Array:
    x, _ = jax.lax.scan(lambda x, layer: (block(x, layer), None), x, stacked)
    return jnp.mean(x**2)


# --8<-- [end:code]

from jax_cookbook import (
    COMPILE_TIME,
    COMPILED_MEMORY,
    HLO_INSTRUCTIONS,
    RUN_TIME,
    Claim,
    Variant,
    Variants,
    at_least,
    check_file,
    normal_arrays,
)


def variants() -> Variants:
    normal = normal_arrays()
    shapes = {"qkv": (64, 192), "up": (64, 256), "down": (256, 64)}
    layers = [{name: normal(*shapes[name], scale=0.02) for name in shapes} for _ in range(48)]
    stacked, x = stack(layers), normal(32, 64)
    return {
        "loop": Variant(jax.jit(loss_with_loop), layers, x),
        "scan": Variant(jax.jit(loss_with_scan), stacked, x),
        "grad of loop": Variant(jax.jit(jax.grad(loss_with_loop)), layers, x, output=stack),
        "grad of scan": Variant(jax.jit(jax.grad(loss_with_scan)), stacked, x),
    }


CLAIMS = [
    Claim("loop", "scan", at_least(1.5), metric=COMPILE_TIME),
    Claim("loop", "scan"),
    Claim("loop", "scan", at_least(5), metric=HLO_INSTRUCTIONS),
    *(
        Claim("grad of loop", "grad of scan", metric=metric, large=True)
        for metric in (COMPILE_TIME, RUN_TIME, COMPILED_MEMORY)
    ),
]


if __name__ == "__main__":
    check_file(__file__)
