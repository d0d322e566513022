"""Pairs of functions whose true ratio is known, because they repeat one and the same call."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import jax
import jax.numpy as jnp

from jax_cookbook._text import format_factor, format_value

_DISPATCH_SECONDS = 1e-5


@dataclass(frozen=True)
class Workload:
    """The baseline makes `more` calls and the candidate `fewer`, which take about `seconds`."""

    more: int
    fewer: int
    seconds: float

    @property
    def truth(self) -> float:
        return self.more / self.fewer

    @property
    def name(self) -> str:
        return f"{format_factor(self.truth)} at {format_value(self.seconds, 's')}"

    def functions(self) -> tuple[Callable[[], jax.Array], Callable[[], jax.Array]]:
        steps = steps_for(self.seconds / self.fewer)
        return repeated(steps, self.more), repeated(steps, self.fewer)


WORKLOADS = [
    Workload(more, fewer, seconds)
    for more, fewer in ((1, 1), (13, 10), (2, 1), (10, 1))
    for seconds in (1e-5, 1e-4, 1e-3, 1e-2, 1e-1)
    if seconds / fewer >= 0.99 * _DISPATCH_SECONDS and seconds * more / fewer <= 0.131
]


@cache
def _kernel(steps: int) -> Callable[[], jax.Array]:
    @jax.jit
    def iterate(x: jax.Array) -> jax.Array:
        return jax.lax.fori_loop(0, steps, lambda _, x: 2.5 * x * (1 - x), x)

    return partial(iterate, jnp.linspace(0.1, 0.9, 16, dtype=jnp.float32))


def repeated(steps: int, calls: int) -> Callable[[], jax.Array]:
    kernel, earlier = _kernel(steps), range(calls - 1)

    def call() -> jax.Array:
        for _ in earlier:
            kernel().block_until_ready()
        return kernel()  # still running: waiting for it is the timer's job

    return call


@cache
def steps_for(seconds: float) -> int:
    return 1 if seconds < 2 * _DISPATCH_SECONDS else round(seconds / _seconds_per_step())


@cache
def _seconds_per_step(steps: int = 200_000) -> float:
    def once() -> float:
        start = time.perf_counter()
        _kernel(steps)().block_until_ready()
        return time.perf_counter() - start

    return min(once() for _ in range(20)) / steps
