"""Choose the cheaper sampler for categories, subsets and gamma."""

# --8<-- [start:code]
import inspect

import jax
import jax.numpy as jnp


# Slow: draws a random number for every category, for every sample.
@jax.jit(static_argnames="count")
def by_categorical(key: jax.Array, logits: jax.Array, count: int) -> jax.Array:
    # --8<-- [start:before]
    return jax.random.categorical(key, logits, shape=(count,))
    # --8<-- [end:before]


# Fast: draws one number for each sample, and finds it among the cumulative probabilities.
@jax.jit(static_argnames="count")
def by_choice(key: jax.Array, logits: jax.Array, count: int) -> jax.Array:
    logits = logits.astype(jnp.result_type(logits, jnp.float32))
    # --8<-- [start:after]
    return jax.random.choice(key, len(logits), (count,), p=jax.nn.softmax(logits))
    # --8<-- [end:after]


# Slow: shuffles the whole population, and keeps the first few.
@jax.jit(static_argnames=("population", "count"))
def by_shuffling(key: jax.Array, population: int, count: int) -> jax.Array:
    return jax.random.choice(key, population, (count,), replace=False)


# Fast for a small sample: Floyd's algorithm, whose cost does not depend on the population.
@jax.jit(static_argnames=("population", "count"))
def by_floyd(key: jax.Array, population: int, count: int) -> jax.Array:
    if count > population:
        raise ValueError(f"cannot draw {count} different items from {population}")
    draw_key, order_key = jax.random.split(key)
    limits = jnp.arange(population - count, population)
    draws = jax.random.randint(draw_key, (count,), 0, limits + 1)

    def add(index: jax.Array, chosen: jax.Array) -> jax.Array:
        is_taken = jnp.any(chosen == draws[index])
        return chosen.at[index].set(jnp.where(is_taken, limits[index], draws[index]))

    chosen = jax.lax.fori_loop(0, count, add, jnp.full_like(draws, -1)) if count else draws
    return jax.random.permutation(order_key, chosen)  # The set is uniform, but its order was not.


# Slow: runs a rejection loop for each element.
@jax.jit
def exact_gamma(key: jax.Array, shapes: jax.Array) -> jax.Array:
    return jax.random.gamma(key, shapes)


HAS_APPROXIMATE_GAMMA = "method" in inspect.signature(jax.random.gamma).parameters


# Faster, with a small bias. JAX 0.10 does not have it.
@jax.jit
def approximate_gamma(key: jax.Array, shapes: jax.Array) -> jax.Array:
    return jax.random.gamma(key, shapes, method="approximate")


def main() -> None:
    key, logits = jax.random.key(0), jnp.log(jnp.array([0.5, 0.3, 0.2]))
    for name, draw in {"by_categorical": by_categorical, "by_choice": by_choice}.items():
        print(f"{name}: counts", jnp.bincount(draw(key, logits, 10_000), length=3))
    for name, choose in {"by_shuffling": by_shuffling, "by_floyd": by_floyd}.items():
        print(f"{name}:", choose(key, 1000, 5))
    shapes = jnp.full(10_000, 2.5)
    print(f"exact_gamma: mean {exact_gamma(key, shapes).mean():.2f}")
    if HAS_APPROXIMATE_GAMMA:
        print(f"approximate_gamma: mean {approximate_gamma(key, shapes).mean():.2f}")


# --8<-- [end:code]

from functools import partial
from typing import Any

import numpy as np

from jax_cookbook import Claim, Skip, Variant, Variants, When, at_least, check_file

PROCESS = {"reuse_memory": True}
CATEGORIES, DRAWS, POPULATION, SUBSET = 4000, 2000, 100_000, 512


def variants() -> Variants:
    """The samplers use a key differently, so their samples' distributions are compared."""
    key = jax.random.key(0)
    logits, shapes = -jnp.log(jnp.arange(1.0, CATEGORIES + 1)), jnp.full(50_000, 2.5)

    def below(*limits: float) -> Any:
        return lambda samples: np.mean(np.asarray(samples)[:, None] < limits, axis=0)

    def categories(function: Any) -> Variant:
        jitted = jax.jit(partial(function, count=DRAWS))
        return Variant(jitted, key, logits, output=below(1, 10, 100, 1000))

    def subset(function: Any) -> Variant:
        shares = below(*np.linspace(0, POPULATION, 5))
        jitted = jax.jit(partial(function, population=POPULATION, count=SUBSET))
        return Variant(jitted, key, output=lambda items: (len(np.unique(items)), shares(items)))

    def approximate() -> Variant:
        if not HAS_APPROXIMATE_GAMMA:
            raise Skip("this JAX has no approximate gamma sampler")
        return Variant(approximate_gamma, key, shapes, output=below(0.5, 1, 2, 4, 8))

    return {
        "categorical": categories(by_categorical),
        "choice": categories(by_choice),
        "shuffling": subset(by_shuffling),
        "Floyd": subset(by_floyd),
        "exact gamma": Variant(exact_gamma, key, shapes, output=below(0.5, 1, 2, 4, 8)),
        "approximate gamma": approximate,
    }


def same_distribution(
    baseline: str, candidate: str, draws: int, floor: float, **more: Any
) -> Claim:
    # Four standard deviations of the difference between two shares.
    atol, when = 4 * (0.5 / draws) ** 0.5, When(backend="cpu", threads=1)
    return Claim(baseline, candidate, at_least(floor, when=when), tolerance=0, atol=atol, **more)


CLAIMS = [
    same_distribution("categorical", "choice", DRAWS, floor=50),
    same_distribution("shuffling", "Floyd", SUBSET, floor=20),
    same_distribution("exact gamma", "approximate gamma", 50_000, floor=1.3, large=True),
]


if __name__ == "__main__":
    check_file(__file__)
