"""Mark a costly constant field static."""

# --8<-- [start:code]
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


# Slow: the prior is part of the tree, so it is rebuilt whenever the model is.
class Model(eqx.Module):
    latent: jax.Array
    prior: Prior


# Fast: the prior travels in the tree's structure, untouched.
class ModelWithStaticPrior(eqx.Module):
    latent: jax.Array
    prior: Prior = eqx.field(static=True)


optimizer = optax.adam(1e-2)


def loss_fn(model: Any, days: jax.Array, sales: jax.Array) -> jax.Array:
    day_effects = model.prior.factor @ model.latent
    return jnp.sum((day_effects[days] - sales) ** 2) + jnp.sum(model.latent**2)


@eqx.filter_jit
def step(model: Any, opt_state: Any, days: jax.Array, sales: jax.Array) -> tuple:
    updates, opt_state = optimizer.update(eqx.filter_grad(loss_fn)(model, days, sales), opt_state)
    return eqx.apply_updates(model, updates), opt_state


# --8<-- [end:code]

from jax_cookbook import (
    COMPILATIONS,
    Claim,
    Variant,
    Variants,
    at_least,
    calls_to,
    check_file,
    exactly,
)


def variants() -> Variants:
    rng = np.random.default_rng(0)
    latent, sales = jax.device_put([rng.standard_normal(n, np.float32) for n in (DAYS, 256)])
    days = jax.device_put(rng.integers(DAYS, size=256))

    def stepping(model: Any) -> Variant:
        opt_state = optimizer.init(eqx.filter(model, eqx.is_array))
        return Variant(step, model, opt_state, days, sales, output=lambda out: out[0].latent)

    def with_priors(priors: list) -> Variant:
        calls = [stepping(ModelWithStaticPrior(latent, prior)).args for prior in priors]
        return Variant(lambda: [step(*args)[0].latent for args in calls])

    return {
        "ordinary field": stepping(Model(latent, Prior(14.0))),
        "static field": stepping(ModelWithStaticPrior(latent, Prior(14.0))),
        "three equal priors": with_priors([Prior(14.0) for _ in range(3)]),
        "one prior": with_priors([Prior(14.0)] * 3),
    }


FACTORIZATIONS = calls_to("factorizations", factorize)
CLAIMS = [
    Claim("ordinary field", "static field", at_least(8)),
    Claim("ordinary field", "static field", exactly(candidate=0), metric=FACTORIZATIONS),
    Claim("three equal priors", "one prior", exactly(baseline=3, candidate=1), metric=COMPILATIONS),
]


if __name__ == "__main__":
    check_file(__file__)
