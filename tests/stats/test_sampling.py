"""When one process stops taking slow, cold samples."""

import math
import random

import pytest

from jax_cookbook import COLD_TIME, Claim, at_least
from jax_cookbook._runner.benchmark import Benchmark
from jax_cookbook._spec.conditions import Host
from jax_cookbook._stats.verdicts import Run

HOST = Host("cpu", "cpu", 1, "0.12.1", 2, frozenset())


def check(floor, ratios, seconds=4.0, busy=False):
    """Samples as the runner does. `ratios()` gives one process's draws."""
    benchmark = Benchmark(Claim("slow", "fast", at_least(floor), metric=COLD_TIME), HOST, False)
    while benchmark.is_open:
        series, draws = benchmark.series(), ratios()
        while not series.has_enough(benchmark.plan):
            series.pairs.append((next(draws), 1.0))
            series.seconds += seconds
            series.busy_rounds += busy
        benchmark.runs.append(Run(series.pairs, busy))
    return benchmark.judgement().verdict, [len(run.pairs) for run in benchmark.runs]


@pytest.mark.parametrize(
    ("floor", "options", "expected"),
    [
        (1.5, {}, ("held", [2, 2, 2])),
        (1.5, {"seconds": 1.0}, ("held", [3, 3, 3])),
        (1.5, {"busy": True}, ("held", [3, 3, 3])),
        (3, {}, ("refuted", [2, 2, 2, 3])),
        (9, {}, ("refuted", [3, 3])),
    ],
)
def test_only_a_costly_process_that_is_pooled_stops_at_two_pairs(floor, options, expected):
    assert check(floor, lambda: iter([2.0, 2.02, 1.98] * 3), **options) == expected


def test_with_two_pairs_a_claim_exactly_at_its_floor_is_rarely_decided():
    rng = random.Random(0)

    def ratios():
        shift = rng.gauss(0, 0.05)
        return (2 * math.exp(shift + rng.gauss(0, 0.15)) for _ in range(8))

    verdicts = [check(2, ratios)[0] for _ in range(400)]
    assert verdicts.count("inconclusive") >= 0.95 * len(verdicts)
