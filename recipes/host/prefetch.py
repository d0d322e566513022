"""Load the next batch while the device works."""

# --8<-- [start:code]
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp


@jax.jit
def step(weights: jax.Array, batch: jax.Array) -> tuple:
    loss, grad = jax.value_and_grad(lambda w: jnp.mean(jnp.tanh(batch @ w) ** 2))(weights)
    return weights - 0.1 * grad, loss


def train(weights: jax.Array, batches: Iterable) -> jax.Array:
    for batch in batches:
        weights, _ = step(weights, batch)
    return weights


# Slow, if loading takes longer than a step: one batch is loaded at a time.
def on_demand(load: Callable, count: int) -> Iterator:
    return map(load, range(count))


# Fast: threads load the next few batches, and put them on the device. The order is kept.
def prefetched(load: Callable, count: int, ahead: int = 4) -> Iterator:
    with ThreadPoolExecutor(ahead) as pool:
        pending: deque = deque()
        for index in range(count):
            pending.append(pool.submit(lambda index: jax.device_put(load(index)), index))
            if len(pending) > ahead:
                yield pending.popleft().result()  # an error in `load` is raised here
        yield from (future.result() for future in pending)


# --8<-- [end:code]

import threading

import numpy as np

from jax_cookbook import (
    Claim,
    Variant,
    Variants,
    When,
    at_least,
    by_backend,
    check_file,
    no_better_than,
    no_worse_than,
    normal_arrays,
)


def variants() -> Variants:
    normal = normal_arrays()
    # The loader must be the bottleneck on a slow CPU too.
    rows = by_backend(64, 4096)
    weights, stored = normal(256, 256, scale=0.05), np.asarray(normal(24, rows, 256))

    def training(source: Callable, latency: float) -> Variant:
        def load(index: int) -> np.ndarray:
            threading.Event().wait(latency)  # stands in for a read from remote storage
            return stored[index]

        return Variant(lambda: train(weights, source(load, len(stored))))

    return {
        "on demand": training(on_demand, 0.004),
        "prefetched": training(prefetched, 0.004),
        "on demand, from memory": training(on_demand, 0),
        "prefetched, from memory": training(prefetched, 0),
    }


CLAIMS = [
    Claim("on demand", "prefetched", at_least(1.6)),
    Claim(
        "on demand, from memory",
        "prefetched, from memory",
        no_better_than(1.25, when=When(backend="cpu")),
        no_worse_than(1.5, when=When(backend="gpu")),
        no_worse_than(1.5, when=When(backend="tpu")),
    ),
]


if __name__ == "__main__":
    check_file(__file__)
