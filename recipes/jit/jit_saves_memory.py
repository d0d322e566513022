"""Jit the gradient and the update to save memory."""

# --8<-- [start:code]
import jax
import jax.numpy as jnp


def loss_fn(layers: list, x: jax.Array, y: jax.Array) -> jax.Array:
    for weights in layers:
        x = jax.nn.gelu(x @ weights)
    return jnp.mean((x - y) ** 2)


# Large: every operation makes a whole array, and many are kept for the backward pass.
def eager_step(layers: list, x: jax.Array, y: jax.Array) -> tuple:
    loss, grads = jax.value_and_grad(loss_fn)(layers, x, y)
    return jax.tree.map(lambda weights, grad: weights - 0.1 * grad, layers, grads), loss


# Small: XLA fuses the cheap operations, and plans which arrays can share a buffer.
jitted_step = jax.jit(eager_step, donate_argnames="layers")
# --8<-- [end:code]

from jax_cookbook import (
    PEAK_MEMORY,
    Claim,
    Variant,
    Variants,
    at_least,
    by_backend,
    check_file,
    normal_arrays,
)


def variants() -> Variants:
    normal = normal_arrays()
    args = (
        [normal(64, 64, scale=0.2) for _ in range(6)],
        normal(by_backend(65536, 262144), 64),
        normal(64),
    )
    return {
        "eager": Variant(eager_step, *args),
        "jitted": Variant(jitted_step, *args, donates=True),
    }


CLAIMS = [Claim("eager", "jitted", at_least(1.4), metric=PEAK_MEMORY)]


if __name__ == "__main__":
    check_file(__file__)
