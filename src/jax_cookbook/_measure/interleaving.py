"""Samples the sides of several comparisons in turn, so that they all see the same load."""

import random
import time
from collections.abc import Callable, Sequence

from jax_cookbook._stats.sampling import Plan, Series
from jax_cookbook._system.free_cores import CoreGate


def interleave(
    series: Sequence[Series],
    draw: Callable[[str], float],
    plan: Plan,
    gate: CoreGate,
    clock: Callable[[], float] = time.perf_counter,
) -> None:
    """Adds pairs of samples to each series until the plan says that it has enough.

    A round samples every side that is still needed once, in random order. So the two halves of a
    pair see nearly the same machine, and a baseline shared by several claims is sampled once.
    """
    shuffler = random.Random()  # unseeded: a fixed order could fall in step with a periodic load

    def take_round() -> dict[str, tuple[float, float]]:
        sides = list({side for each in active for side in (each.baseline, each.candidate)})
        shuffler.shuffle(sides)
        taken = {}
        for side in sides:
            start = clock()
            taken[side] = draw(side), clock() - start
        return taken

    while active := [each for each in series if not each.has_enough(plan)]:
        taken, were_free = gate.run(max(each.cores for each in active), take_round)
        for each in active:
            values, costs = zip(taken[each.baseline], taken[each.candidate], strict=True)
            each.pairs.append((values[0], values[1]))
            each.seconds += sum(costs)
            each.busy_rounds += each.cores > 1 and not were_free
