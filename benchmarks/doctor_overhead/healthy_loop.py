"""A training loop with no fault. As a script, it prints its memory after each number of steps."""

import sys
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import psutil


@jax.jit
def step(weights: jax.Array, x: jax.Array) -> tuple[jax.Array, jax.Array]:
    loss, grad = jax.value_and_grad(lambda w: jnp.mean(jnp.tanh(x @ w) ** 2))(weights)
    return weights - 1e-6 * grad, loss


def make_training(rows: int, width: int) -> Callable[[int], None]:
    rng = np.random.default_rng(0)
    start, x = (jax.device_put(rng.standard_normal((n, width), np.float32)) for n in (width, rows))

    def train(steps: int) -> None:
        weights = start
        for number in range(1, steps + 1):
            weights, loss = step(weights, x)
            if number % 100 == 0:
                float(loss)

    return train


if __name__ == "__main__":
    training, done = make_training(4, 4), 0
    for mark in map(int, sys.argv[1:]):
        training(mark - done)
        done = mark
        print(psutil.Process().memory_info().rss)
