"""Make unflattening assign, and nothing else."""

# --8<-- [start:code]
from functools import cached_property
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


# Slow: every unflattening factorizes the covariance again.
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


# Fast: __init__ only assigns. The work waits until it is needed, which is while tracing.
@jax.tree_util.register_pytree_node_class
class LazyPrior(Prior):
    def __init__(self, length_scale: float) -> None:
        self.length_scale = length_scale

    @cached_property
    def factor(self) -> np.ndarray:  # type: ignore[override]
        return factorize(self.length_scale)


# Or, if the result must be an array leaf: keep the work in __init__, and unflatten around it.
@jax.tree_util.register_pytree_node_class
class StoredPrior:
    def __init__(self, length_scale: float) -> None:
        self.factor = jnp.asarray(factorize(length_scale))

    def tree_flatten(self) -> tuple:
        return (self.factor,), None

    @classmethod
    def tree_unflatten(cls, _: None, leaves: tuple) -> "StoredPrior":
        prior = object.__new__(cls)
        (prior.factor,) = leaves
        return prior


class Model(eqx.Module):
    latent: jax.Array
    prior: Prior | StoredPrior


optimizer = optax.adam(1e-2)


def loss_fn(latent: jax.Array, prior: Any, days: jax.Array, sales: jax.Array) -> jax.Array:
    day_effects = prior.factor @ latent
    return jnp.sum((day_effects[days] - sales) ** 2) + jnp.sum(latent**2)


@eqx.filter_jit
def step(model: Model, opt_state: Any, days: jax.Array, sales: jax.Array) -> tuple:
    grads = jax.grad(loss_fn)(model.latent, model.prior, days, sales)  # the prior is not trained
    updates, opt_state = optimizer.update(grads, opt_state)
    return Model(model.latent + updates, model.prior), opt_state


# --8<-- [end:code]

from jax_cookbook import Claim, Variant, Variants, at_least, calls_to, check_file, exactly


def variants() -> Variants:
    rng = np.random.default_rng(0)
    latent, sales = jax.device_put([rng.standard_normal(n, np.float32) for n in (DAYS, 256)])
    days = jax.device_put(rng.integers(DAYS, size=256))

    def stepping(prior: Prior | StoredPrior) -> Variant:
        args = (Model(latent, prior), optimizer.init(latent), days, sales)
        return Variant(step, *args, output=lambda out: (out[0].latent, out[1]))

    return {
        "working __init__": stepping(Prior(14.0)),
        "lazy": stepping(LazyPrior(14.0)),
        "stored": stepping(StoredPrior(14.0)),
    }


FACTORIZATIONS = calls_to("factorizations", factorize)
CLAIMS = [
    Claim("working __init__", "lazy", at_least(8)),
    Claim("working __init__", "stored", at_least(8)),
    Claim("working __init__", "lazy", exactly(candidate=0), metric=FACTORIZATIONS),
    Claim("working __init__", "stored", exactly(candidate=0), metric=FACTORIZATIONS),
]


if __name__ == "__main__":
    check_file(__file__)
