"""Takes interleaved samples within one process, and decides when there are enough."""

import math
import random
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from jax_cookbook import stats
from jax_cookbook.free_cores import CoreGate
from jax_cookbook.stats import Estimate, Pair


@dataclass(frozen=True)
class Plan:
    """When to stop sampling one comparison.

    Attributes:
        looks: The numbers of pairs at which stopping is considered. Each look gets an equal share
            of the error rate, so the interval is valid at whichever one sampling stops.
        precision: Stop at a clear verdict once the interval's half-width is below this.
        patience: After this many seconds, stop at a clear verdict whatever its precision.
        budget: After this many seconds, stop without one.
    """

    looks: tuple[int, ...]
    precision: float
    patience: float
    budget: float

    def with_budget(self, seconds: float) -> "Plan":
        """A longer budget needs later looks, or short calls could not use it."""
        doublings = math.ceil(math.log2(seconds / self.budget))
        later = (self.looks[-1] * 2 ** (i + 1) for i in range(doublings))
        return replace(self, looks=(*self.looks, *later), budget=seconds)

    def estimate(self, pairs: Sequence[Pair]) -> Estimate:
        alpha = stats.ALPHA / len(self.looks)
        return stats.allowing_for_timer(stats.within_process(pairs, alpha))


_FEWEST_PAIRS = 3

STEADY = Plan(looks=(8, 16, 32, 64, 128), precision=0.05, patience=0.5, budget=2.0)
COLD = Plan(looks=(3, 5, 8), precision=0.15, patience=3.0, budget=20.0)
# Has no second process to fall back on, and samples long enough to meet a rare pause.
IN_PROCESS = Plan(looks=(8, 16, 32, 64, 128, 256), precision=0.0, patience=0.6, budget=5.0)
QUICK_STEADY = Plan(looks=(6, 16, 48), precision=0.2, patience=0.2, budget=1.0)
QUICK_COLD = Plan(looks=(3, 5), precision=0.5, patience=0.0, budget=10.0)


@dataclass
class Series:
    """Two named sides, a test of whether an estimate settles the question, and the pairs so far."""

    baseline: str
    candidate: str
    is_clear: Callable[[Estimate], bool]
    cores: int = 1
    pairs: list[Pair] = field(default_factory=list)
    seconds: float = 0.0
    busy_rounds: int = 0

    def has_enough(self, plan: Plan) -> bool:
        count = len(self.pairs)
        if count >= plan.looks[-1] or (count >= _FEWEST_PAIRS and self.seconds >= plan.budget):
            return True
        if count not in plan.looks:
            return False
        estimate = plan.estimate(self.pairs)
        return self.is_clear(estimate) and (
            estimate.half_width < plan.precision or self.seconds >= plan.patience
        )


def interleave(
    series: Sequence[Series],
    draw: Callable[[str], float],
    plan: Plan,
    gate: CoreGate,
    clock: Callable[[], float] = time.perf_counter,
) -> None:
    """Fills in the pairs of each series.

    A round samples every side that is still needed once, in random order. So the two halves of a
    pair see nearly the same machine, and a baseline shared by several claims is paid for once.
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
