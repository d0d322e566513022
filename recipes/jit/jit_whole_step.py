"""Jit the whole training step."""

# --8<-- [start:code]
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import optax


class Classifier(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = nn.Dense(64)(x)
        for _ in range(2):
            x = x + nn.relu(nn.Dense(64)(nn.LayerNorm()(x)))
        return nn.Dense(10)(x)


model = Classifier()
optimizer = optax.adamw(1e-3, eps=1e-5)


def loss_fn(params: Any, x: jax.Array, labels: jax.Array) -> jax.Array:
    logits = model.apply(params, x)
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()


def make_step(loss_and_grads: Callable) -> Callable:
    def step(params: Any, opt_state: Any, x: jax.Array, labels: jax.Array) -> tuple:
        loss, grads = loss_and_grads(params, x, labels)
        updates, opt_state = optimizer.update(grads, opt_state, params)
        return optax.apply_updates(params, updates), opt_state, loss

    return step


# Slow: some or all of the step runs one operation at a time.
eager_step = make_step(jax.value_and_grad(loss_fn))
step_with_jitted_loss = make_step(jax.value_and_grad(jax.jit(loss_fn)))
step_with_jitted_grad = make_step(jax.jit(jax.value_and_grad(loss_fn)))

# Fast: one program.
jitted_step = jax.jit(eager_step)
# --8<-- [end:code]

import numpy as np

from jax_cookbook import (
    PYTHON_CALLS,
    Claim,
    Variant,
    Variants,
    at_least,
    check_file,
    hlo_count,
    under,
    within,
)


def variants() -> Variants:
    rng = np.random.default_rng(0)
    x, labels = jax.device_put((rng.random((32, 64), np.float32), rng.integers(10, size=32)))
    shapes = jax.eval_shape(model.init, jax.random.key(0), x)
    params = jax.tree.map(
        lambda s: jax.device_put(rng.standard_normal(s.shape, np.float32) / 8), shapes
    )
    args = (params, optimizer.init(params), x, labels)
    return {
        "eager": Variant(eager_step, *args),
        "jitted loss": Variant(step_with_jitted_loss, *args),
        "jitted gradient": Variant(step_with_jitted_grad, *args),
        "whole step": Variant(jitted_step, *args),
        "nested jits": Variant(jax.jit(step_with_jitted_loss), *args),
    }


CLAIMS = [
    Claim("eager", "whole step", at_least(50)),
    Claim("jitted loss", "whole step", at_least(8)),
    Claim("jitted gradient", "whole step", at_least(5)),
    Claim("eager", "whole step", under(10), metric=PYTHON_CALLS),
    Claim(
        "whole step",
        "nested jits",
        within(0),
        metric=hlo_count("fused kernels", "fusion"),
        myth="inner-jits",
    ),
]


if __name__ == "__main__":
    check_file(__file__)
