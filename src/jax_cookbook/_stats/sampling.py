"""Decides when one process has taken enough samples of a comparison."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from jax_cookbook._stats import intervals
from jax_cookbook._stats.intervals import Estimate, Pair


@dataclass(frozen=True)
class Plan:
    """The rule for when to stop sampling one comparison.

    Attributes:
        checkpoints: The numbers of pairs at which stopping is considered. Each gets an equal
            share of the error rate, so the interval is valid at whichever one sampling stops.
        precision: Stop at a clear verdict once the interval's half-width is below this.
        soft_budget: After this many seconds, stop at a clear verdict whatever its precision.
        budget: After this many seconds, stop without one.
        pooled_budget: After this many seconds, stop if the verdict will rest on several processes.
            Another process then tells more than another pair.
    """

    checkpoints: tuple[int, ...]
    precision: float
    soft_budget: float
    budget: float
    pooled_budget: float = math.inf

    def with_budget(self, seconds: float) -> "Plan":
        """Returns this plan with another time budget.

        A longer budget gets more checkpoints, or short calls could not use it.
        """
        doublings = math.ceil(math.log2(seconds / self.budget))
        later = (self.checkpoints[-1] * 2 ** (i + 1) for i in range(doublings))
        return replace(self, checkpoints=(*self.checkpoints, *later), budget=seconds)

    def estimate(self, pairs: Sequence[Pair]) -> Estimate:
        """Estimates the ratio, at the error rate of one checkpoint."""
        alpha = intervals.ALPHA / len(self.checkpoints)
        return intervals.allowing_for_timer(intervals.within_process(pairs, alpha))


_MIN_PAIRS = 3
_MIN_POOLED_PAIRS = 2

STEADY = Plan(checkpoints=(8, 16, 32, 64, 128), precision=0.05, soft_budget=0.5, budget=2.0)
COLD = Plan(checkpoints=(3, 5, 8), precision=0.15, soft_budget=3.0, budget=20.0, pooled_budget=6.0)
# Has no second process to fall back on, and samples long enough to meet a rare pause.
IN_PROCESS = Plan(checkpoints=(8, 16, 32, 64, 128, 256), precision=0.0, soft_budget=0.6, budget=5.0)
QUICK_STEADY = Plan(checkpoints=(6, 16, 48), precision=0.2, soft_budget=0.2, budget=1.0)
QUICK_COLD = Plan(checkpoints=(3, 5), precision=0.5, soft_budget=0.0, budget=10.0)


@dataclass
class Series:
    """The samples of one comparison in one process.

    Attributes:
        baseline: The baseline's name.
        candidate: The candidate's name.
        is_clear: Tests whether an estimate settles the question.
        cores: How many free cores a round needs.
        is_pooled: Tests whether, given an estimate, these samples will be judged only together with
            those of other processes.
        pairs: The samples so far.
        seconds: The time spent on them.
        busy_rounds: How many were taken although those cores were busy.
    """

    baseline: str
    candidate: str
    is_clear: Callable[[Estimate], bool]
    cores: int = 1
    is_pooled: Callable[[Estimate], bool] = lambda estimate: False
    pairs: list[Pair] = field(default_factory=list)
    seconds: float = 0.0
    busy_rounds: int = 0

    def has_enough(self, plan: Plan) -> bool:
        count = len(self.pairs)
        if count >= plan.checkpoints[-1] or (count >= _MIN_PAIRS and self.seconds >= plan.budget):
            return True
        # A process whose cores were busy is also judged alone, so it needs its usual interval.
        may_stop_early = count >= _MIN_POOLED_PAIRS and not self.busy_rounds
        is_costly = self.seconds >= plan.pooled_budget
        if may_stop_early and is_costly and self.is_pooled(plan.estimate(self.pairs)):
            return True
        if count not in plan.checkpoints:
            return False
        estimate = plan.estimate(self.pairs)
        return self.is_clear(estimate) and (
            estimate.half_width < plan.precision or self.seconds >= plan.soft_budget
        )
