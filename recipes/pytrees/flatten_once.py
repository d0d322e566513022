"""Flatten the model once, outside the training loop."""

# --8<-- [start:code]
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

DAYS = 365


def factorize(length_scale: float) -> np.ndarray:
    """The Cholesky factor of a Gaussian process's covariance over the days of a year."""
    days = np.arange(DAYS)
    covariance = np.exp(-np.abs(days[:, None] - days) / length_scale)
    return np.linalg.cholesky(covariance).astype(np.float32)


@jax.tree_util.register_pytree_node_class
class Prior:
    """Written as many libraries write a distribution: unflattening calls __init__."""

    def __init__(self, length_scale: float) -> None:
        self.length_scale = length_scale
        if isinstance(length_scale, int | float):  # pytree functions also pass stand-ins
            self.factor = factorize(length_scale)

    def tree_flatten(self) -> tuple:
        return (self.length_scale,), None

    @classmethod
    def tree_unflatten(cls, _: None, leaves: tuple) -> "Prior":
        return cls(*leaves)


class Model(eqx.Module):
    net: eqx.nn.MLP
    latent: jax.Array
    prior: Prior | None


optimizer = optax.adam(1e-3, eps=1e-6)


def loss_fn(model: Model, x: jax.Array, days: jax.Array, sales: jax.Array) -> jax.Array:
    day_effects = model.prior.factor @ model.latent if model.prior else model.latent
    error = jax.vmap(model.net)(x) + day_effects[days] - sales
    return jnp.sum(error**2) + jnp.sum(model.latent**2)


def step(state: tuple, batch: tuple) -> tuple:
    model, opt_state = state
    loss, grads = eqx.filter_value_and_grad(loss_fn)(model, *batch)
    updates, opt_state = optimizer.update(grads, opt_state)
    return (eqx.apply_updates(model, updates), opt_state), loss


# Slow: every call takes the model and the optimizer state apart, and builds them again.
step_on_trees = eqx.filter_jit(step)


# Fast: only a list of arrays crosses jit. The trees exist while tracing, and when you ask.
def flatten_once(step: Callable, state: Any) -> tuple[Callable, list, Callable]:
    arrays, constants = eqx.partition(state, eqx.is_array)
    leaves, structure = jax.tree.flatten(arrays)

    def rebuild(leaves: list) -> Any:
        return eqx.combine(jax.tree.unflatten(structure, leaves), constants)

    @jax.jit
    def step_on_leaves(leaves: list, batch: Any) -> tuple:
        state, loss = step(rebuild(leaves), batch)
        return jax.tree.leaves(eqx.filter(state, eqx.is_array)), loss

    return step_on_leaves, leaves, rebuild


def train(step: Callable, state: Any, batches: list) -> Any:
    for batch in batches:
        state, loss = step(state, batch)
    return state, loss


# step_on_leaves, leaves, rebuild = flatten_once(step, (model, opt_state))
# leaves, loss = train(step_on_leaves, leaves, batches)
# model, opt_state = rebuild(leaves)
# --8<-- [end:code]

from functools import partial

from jax_cookbook import (
    PYTHON_CALLS,
    Claim,
    Sweep,
    Variant,
    Variants,
    at_least,
    check_file,
    exactly,
    no_worse_than,
)


def variants(rows: int = 16) -> Variants:
    rng = np.random.default_rng(0)

    def normal(shape: tuple) -> jax.Array:
        return jax.device_put(rng.standard_normal(shape, np.float32) / 4)

    days = jax.device_put(list(rng.integers(DAYS, size=(10, rows))))
    batches = [(normal((rows, 8)), each, normal((rows,))) for each in days]
    shapes = eqx.filter_eval_shape(eqx.nn.MLP, 8, "scalar", 16, 3, key=jax.random.key(0))
    net = jax.tree.map(lambda leaf: leaf if callable(leaf) else normal(leaf.shape), shapes)

    def start(prior: Prior | None) -> tuple:
        model = Model(net, latent, prior)
        return model, optimizer.init(eqx.filter(model, eqx.is_array))

    def on_trees(prior: Prior | None) -> Variant:
        arrays = partial(eqx.filter, filter_spec=eqx.is_array)
        return Variant(train, step_on_trees, start(prior), batches, output=arrays)

    def on_leaves(prior: Prior | None) -> Variant:
        return Variant(train, *flatten_once(step, start(prior))[:2], batches)

    latent, prior = normal((DAYS,)), Prior(14.0)
    do_nothing = jax.jit(lambda leaves, batch: (leaves, None))
    return {
        "trees": on_trees(None),
        "leaves": on_leaves(None),
        "trees with a prior": on_trees(prior),
        "leaves with a prior": on_leaves(prior),
        "bare call": Variant(train, do_nothing, flatten_once(step, start(prior))[1], batches),
    }


CLAIMS = [
    Claim("trees", "leaves", at_least(1.7)),
    Claim("trees with a prior", "leaves with a prior", at_least(8)),
    Claim("bare call", "leaves with a prior", no_worse_than(1.5), tolerance=None),
    Claim("trees", "leaves", exactly(candidate=1), metric=PYTHON_CALLS),
]
SWEEPS = [
    Sweep(
        "rows in a batch", (16, 128, 1024, 8192, 65536), variants, "trees", "leaves", tolerance=1e-2
    )
]


if __name__ == "__main__":
    check_file(__file__)
