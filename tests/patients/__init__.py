"""Slow programs for the doctor, each with its fixed twin.

A patient takes `slow`, and marks the line that the finding must name with "# here".
"""

import inspect
import time
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

PATIENTS = []


@dataclass
class Patient:
    run: object
    rule: str
    words: tuple
    recipe: str | None

    @property
    def lines(self):
        text, first = inspect.getsourcelines(self.run)
        return [first + i for i, line in enumerate(text) if line.rstrip().endswith("# here")]


def finds(rule, *words, recipe=None):
    def register(function):
        PATIENTS.append(Patient(function, rule, words, recipe))
        return function

    return register


def healthy(function):
    PATIENTS.append(Patient(function, None, (), None))
    return function


def for_a_while(seconds=1.2):
    """As many steps as the sampler needs, on a machine of any speed. The first two may compile."""
    yield from range(2)
    end, step = time.perf_counter() + seconds, 2
    while time.perf_counter() < end:
        yield (step := step + 1)


def normal(*shape):
    return jax.device_put(np.random.default_rng(0).standard_normal(shape, np.float32) / 16)


def mlp(weights, x):
    return jnp.mean(jnp.tanh(jnp.tanh(x @ weights) @ weights) ** 2)


def descend(weights, x):
    loss, grad = jax.value_and_grad(mlp)(weights, x)
    return weights - 0.1 * grad, loss
