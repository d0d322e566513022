"""Draws programs at random, and finds each line's true share of the time with a clock alone."""

import random
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass

import jax

from benchmarks.doctor_accuracy import program

ROUNDS = 40
# The stages, timed one by one, must add up to the whole, or their shares mean nothing.
MOST_MISMATCH = 0.2
# A share is known only if a second measurement gives the same, within this much.
MOST_DISAGREEMENT = 0.05
# There must be one slowest line, and it must not be the only one that matters.
LEAST_LEAD, MOST_SHARE = 0.1, 0.8


@dataclass(frozen=True)
class Case:
    """A program, with each stage's true share of its time.

    `mismatch` is how far the stages' total is from the chain's time, and so bounds how well the
    true shares are known.
    """

    setting: str
    shares: dict[str, float]
    mismatch: float = 0.0

    @property
    def slowest(self) -> str:
        return max(self.shares, key=self.shares.__getitem__)


def draw(setting: str, rng: random.Random) -> Case | None:
    """Returns a random program with its shares, or None if its lines have no separate costs."""
    names = rng.sample(list(program.ELEMENTWISE if setting == "fused" else program.STAGES), 4)
    case = Case(setting, *time_shares(setting, names))
    return case if _is_usable(case) else None


def confirm(case: Case, shares: dict[str, float], mismatch: float) -> Case | None:
    """Returns the mean of two measurements of a program, or None if they disagree."""
    if any(abs(case.shares[name] - share) > MOST_DISAGREEMENT for name, share in shares.items()):
        return None
    means = {name: (case.shares[name] + share) / 2 for name, share in shares.items()}
    mean = Case(case.setting, means, (case.mismatch + mismatch) / 2)
    return mean if _is_usable(mean) else None


def _is_usable(case: Case) -> bool:
    second, first = sorted(case.shares.values())[-2:]
    return case.mismatch <= MOST_MISMATCH and second + LEAST_LEAD <= first <= MOST_SHARE


def time_shares(setting: str, names: Sequence[str]) -> tuple[dict[str, float], float]:
    """Returns each stage's share, and how far the stages' total is from the chain's time."""
    *alone, whole, empty = _time_stages_and_whole(setting, names)
    # The call, and the setting's own work, are in every time but happen once in the chain.
    costs = {name: max(0.0, each - empty) for name, each in zip(names, alone, strict=True)}
    total = empty + sum(costs.values())
    return {name: each / total for name, each in costs.items()}, abs(total / whole - 1)


def _time_stages_and_whole(setting: str, names: Sequence[str]) -> list[float]:
    """Times each stage on the input that it has in the chain, the chain, and an empty chain."""
    start = x = program.make_input(setting)
    calls = []
    for name in names:
        calls.append((program.make_step(setting, [name]), x))
        x = program.make_step("vmap" if setting in program.BATCHED else "jit", [name])(x)
    calls += [(program.make_step(setting, each), start) for each in (names, [])]
    samples: list[list[float]] = [[] for _ in calls]
    for _ in range(ROUNDS):
        for (step, x), seconds in zip(calls, samples, strict=True):
            jax.block_until_ready(step(x))
            began = time.perf_counter()
            jax.block_until_ready(step(x))
            seconds.append(time.perf_counter() - began)
    return list(map(statistics.median, samples))
