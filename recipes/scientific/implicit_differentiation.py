"""Differentiate a solver's solution, not its iterations."""

# --8<-- [start:code]
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optimistix as optx

# The inner problem fits a logistic regression. The outer problem tunes its penalties, one for each
# weight, by the gradient of the validation loss. `args` is (penalties, features, labels).


def data_loss(weights: jax.Array, features: jax.Array, labels: jax.Array) -> jax.Array:
    logits = features @ weights
    return jnp.mean(jax.nn.softplus(logits) - labels * logits)


def objective(weights: jax.Array, args: Any) -> jax.Array:
    penalties, features, labels = args
    return data_loss(weights, features, labels) + jnp.sum(penalties * weights**2) / 2


# Slow to differentiate: `grad` stores every iteration, and goes back through each one.
def descend(objective: Callable, start: jax.Array, args: Any, steps: int = 200) -> jax.Array:
    def step(weights: jax.Array, _: None) -> tuple[jax.Array, None]:
        return weights - 2.0 * jax.grad(objective)(weights, args), None

    # --8<-- [start:before]
    return jax.lax.scan(step, start, length=steps)[0]  # And jax.grad of this.
    # --8<-- [end:before]


# Fast to differentiate: the same solver, with a derivative that needs only the solution.
@partial(jax.custom_vjp, nondiff_argnums=(0,))
def implicitly(objective: Callable, start: jax.Array, args: Any) -> jax.Array:
    return descend(objective, start, args)


def forward(objective: Callable, start: jax.Array, args: Any) -> tuple:
    solution = implicitly(objective, start, args)
    return solution, (solution, args)


# --8<-- [start:after]
def backward(objective: Callable, saved: tuple, cotangent: jax.Array) -> tuple:
    solution, args = saved  # Here, the gradient of the objective is zero.
    direction = jnp.linalg.solve(jax.hessian(objective)(solution, args), cotangent)
    _, pull_back = jax.vjp(lambda args: jax.grad(objective)(solution, args), args)
    return None, *pull_back(-direction)  # The solution does not depend on the start.


implicitly.defvjp(forward, backward)
# --8<-- [end:after]


# Optimistix differentiates in the same way by default, and has solvers that need fewer steps.
def with_optimistix(objective: Callable, start: jax.Array, args: Any) -> jax.Array:
    return optx.minimise(objective, optx.BFGS(rtol=1e-6, atol=1e-6), start, args).value


@jax.jit(static_argnames="solve")
def penalty_gradient(solve: Callable, penalties: jax.Array, train: Any, held_out: Any) -> jax.Array:
    def validation_loss(penalties: jax.Array) -> jax.Array:
        weights = solve(objective, jnp.zeros_like(penalties), (penalties, *train))
        return data_loss(weights, *held_out)

    return jax.grad(validation_loss)(penalties)


def make_problem(examples: int, features: int) -> tuple:
    import numpy as np

    rng = np.random.default_rng(0)
    x = rng.standard_normal((2, examples, features), np.float32)
    labels = x @ rng.standard_normal(features) / 4 + rng.logistic(size=(2, examples)) > 0
    train, held_out = zip(x, labels.astype(np.float32), strict=True)
    return jax.device_put((np.full(features, 0.01, np.float32), train, held_out))


def main() -> None:
    problem = make_problem(examples=500, features=4)
    solvers = {"descend": descend, "implicitly": implicitly, "with_optimistix": with_optimistix}
    for name, solve in solvers.items():
        print(f"{name}:", penalty_gradient(solve, *problem).round(4))


# --8<-- [end:code]

from jax_cookbook import COMPILED_MEMORY, Claim, Variant, Variants, When, at_least, check_file

PROCESS = {"reuse_memory": True}


def variants() -> Variants:
    problem = make_problem(examples=10_000, features=32)
    solvers = {"iterations": descend, "implicit": implicitly, "Optimistix": with_optimistix}
    return {
        name: Variant(jax.jit(partial(penalty_gradient, solve)), *problem)
        for name, solve in solvers.items()
    }


CLAIMS = [
    Claim("iterations", "implicit", at_least(1.3, when=When(backend="cpu", threads=1))),
    Claim("iterations", "implicit", at_least(2), metric=COMPILED_MEMORY),
    # BFGS compares losses, which in float32 stop changing before the weights have converged.
    Claim("iterations", "Optimistix", tolerance=1e-2, large=True),
]


if __name__ == "__main__":
    check_file(__file__)
