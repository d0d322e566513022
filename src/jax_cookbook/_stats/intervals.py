"""Estimates ratios and their confidence intervals from paired samples."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace

# One round's value for the baseline and for the candidate.
Pair = tuple[float, float]

ALPHA = 0.05
_TRIM = 0.2
# An upper bound. The calibration has shown a cost of about 2.3 µs on a slow core.
_TIMER_SECONDS = 3e-6


@dataclass(frozen=True)
class Estimate:
    """The ratio baseline / candidate, its interval, and the median of each side."""

    ratio: float
    low: float
    high: float
    baseline: float
    candidate: float

    @property
    def half_width(self) -> float:
        """Half the width of the interval on a log scale, so 0.05 is about ±5%."""
        return math.log(self.high / self.low) / 2


def exact(baseline: float, candidate: float) -> Estimate:
    """Returns the estimate for two exact readings, whose interval has no width."""
    ratio = 1.0 if baseline == candidate else baseline / candidate if candidate else math.inf
    return Estimate(ratio, ratio, ratio, baseline, candidate)


def within_process(pairs: Sequence[Pair], alpha: float) -> Estimate:
    """Estimates the ratio in one process.

    This is the Tukey-McLaughlin interval around the 20% trimmed mean of the pairs' log ratios.
    """
    centre, error, degrees_of_freedom = _trimmed_mean(pairs)
    return _estimate(centre, error, degrees_of_freedom, alpha, pairs)


def across_processes(runs: Sequence[Sequence[Pair]], alpha: float) -> Estimate:
    """Estimates the ratio with Student's interval, taking each process as one observation."""
    centres, errors, _ = zip(*map(_trimmed_mean, runs), strict=True)
    # A few processes can agree by luck. They cannot be steadier than their own samples allow.
    spread = max(statistics.stdev(centres), math.sqrt(statistics.fmean(e * e for e in errors)))
    pairs = [pair for run in runs for pair in run]
    error = spread / math.sqrt(len(runs))
    return _estimate(statistics.fmean(centres), error, len(runs) - 1, alpha, pairs)


def allowing_for_timer(estimate: Estimate) -> Estimate:
    """Widens an interval by a bias that no number of samples removes.

    Reading the clock and waiting add the same small time to both sides, which pulls the ratio of
    two short calls towards 1.
    """
    cost = min(_TIMER_SECONDS, estimate.baseline / 2, estimate.candidate / 2)
    bias = (1 - cost / estimate.baseline) / (1 - cost / estimate.candidate)
    return replace(estimate, low=estimate.low * min(bias, 1), high=estimate.high * max(bias, 1))


def _trimmed_mean(pairs: Sequence[Pair]) -> tuple[float, float, int]:
    """Returns the trimmed mean of the log ratios, its standard error and degrees of freedom.

    SciPy's trimmed_mean_ci scales the error by the nominal share, not by the number really
    trimmed, which widens the interval of three or four samples by two thirds.
    """
    logs = sorted(math.log(baseline / candidate) for baseline, candidate in pairs)
    cut = int(_TRIM * len(logs))
    kept = logs[cut : len(logs) - cut]
    winsorized = kept[:1] * cut + kept + kept[-1:] * cut
    squares = statistics.variance(winsorized) * (len(logs) - 1)
    return statistics.fmean(kept), math.sqrt(squares / (len(kept) * (len(kept) - 1))), len(kept) - 1


def _estimate(
    centre: float, error: float, degrees_of_freedom: int, alpha: float, pairs: Sequence[Pair]
) -> Estimate:
    from scipy.special import stdtrit  # slow to import, and workers never get here

    margin = error * float(stdtrit(degrees_of_freedom, 1 - alpha / 2))
    baseline, candidate = map(statistics.median, zip(*pairs, strict=True))
    low, ratio, high = (math.exp(centre + side * margin) for side in (-1, 0, 1))
    return Estimate(ratio, low, high, baseline, candidate)
