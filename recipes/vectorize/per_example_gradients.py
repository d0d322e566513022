"""Get per-example gradients with vmap of grad."""

# --8<-- [start:code]
import jax
import jax.numpy as jnp


def losses(layers: list, x: jax.Array, y: jax.Array) -> jax.Array:
    """Batch-aware: a loss for each row of a batch, or one loss for a single row."""
    for weights in layers[:-1]:
        x = jnp.tanh(x @ weights)
    return jnp.sum((x @ layers[-1] - y) ** 2, axis=-1)


example_gradient = jax.jit(jax.grad(losses))


# Slow: a dispatch for each example.
def gradients_in_a_loop(layers: list, xs: jax.Array, ys: jax.Array) -> list:
    each = [example_gradient(layers, x, y) for x, y in zip(xs, ys, strict=True)]
    return jax.tree.map(lambda *grads: jnp.stack(grads), *each)


# Slow: for each example, a backward pass through the whole batch.
gradients_by_jacobian = jax.jit(jax.jacrev(losses))

# Fast: for each example, a backward pass through that example.
gradients_by_vmap = jax.jit(jax.vmap(jax.grad(losses), in_axes=(None, 0, 0)))

# Faster still, if the sum is all that you need.
summed_gradient = jax.jit(jax.grad(lambda layers, xs, ys: losses(layers, xs, ys).sum()))
# --8<-- [end:code]

import numpy as np

from jax_cookbook import (
    COMPILED_MEMORY,
    FLOPS,
    Claim,
    Variant,
    Variants,
    When,
    at_least,
    by_backend,
    check_file,
    normal_arrays,
)


def variants() -> Variants:
    normal = normal_arrays()
    rows = by_backend(128, 2048)
    args = ([normal(64, n, scale=0.1) for n in (64, 64, 8)], normal(rows, 64), normal(rows, 8))

    def summed(grads: list) -> list:
        return [np.asarray(grad).sum(axis=0) for grad in grads]

    return {
        "loop": Variant(gradients_in_a_loop, *args),
        "Jacobian": Variant(gradients_by_jacobian, *args),
        "vmap of grad": Variant(gradients_by_vmap, *args),
        "per example": Variant(gradients_by_vmap, *args, output=summed),
        "sum only": Variant(summed_gradient, *args),
    }


CLAIMS = [
    Claim("Jacobian", "vmap of grad", at_least(4)),
    Claim("loop", "vmap of grad", at_least(5)),
    Claim("per example", "sum only", at_least(1.7, when=When(backend="cpu"))),
    Claim("Jacobian", "vmap of grad", at_least(25), metric=FLOPS),
    Claim("per example", "sum only", at_least(10), metric=COMPILED_MEMORY),
]


if __name__ == "__main__":
    check_file(__file__)
