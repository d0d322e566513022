"""Trains for a number of steps, and prints the time of a step and the memory in use."""

import json
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
import psutil


@jax.jit
def step(weights: jax.Array, x: jax.Array) -> tuple[jax.Array, jax.Array]:
    loss, grad = jax.value_and_grad(lambda w: jnp.mean(jnp.tanh(x @ w) ** 2))(weights)
    return weights - 1e-6 * grad, loss


def main(rows: int, width: int, marks: list[int]) -> None:
    rng = np.random.default_rng(0)
    weights, x = (
        jax.device_put(rng.standard_normal((n, width), np.float32)) for n in (width, rows)
    )
    for _ in range(100):
        float(step(weights, x)[1])
    memory, start = [], time.perf_counter()
    for number in range(1, marks[-1] + 1):
        weights, loss = step(weights, x)
        if number % 100 == 0:
            float(loss)
        if number in marks:
            memory.append(psutil.Process().memory_info().rss)
    print(json.dumps({"step": (time.perf_counter() - start) / marks[-1], "memory": memory}))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), [int(mark) for mark in sys.argv[3:]])
