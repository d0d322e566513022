import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats as scipy_stats

from jax_cookbook._measure.interleaving import interleave
from jax_cookbook._stats import intervals
from jax_cookbook._stats.sampling import COLD, STEADY, Series
from jax_cookbook._system.free_cores import CoreGate

seconds = st.floats(1e-6, 10)
pairs = st.lists(st.tuples(seconds, seconds), min_size=3, max_size=40)
runs = st.lists(pairs, min_size=3, max_size=5)


def ends(estimate):
    return pytest.approx((estimate.low, estimate.ratio, estimate.high), rel=1e-6)


@given(pairs)
def test_swapping_the_sides_inverts_the_interval(sample):
    forward = intervals.within_process(sample, 0.05)
    backward = intervals.within_process([(b, a) for a, b in sample], 0.05)
    assert forward.low <= forward.ratio <= forward.high
    assert (1 / backward.high, 1 / backward.ratio, 1 / backward.low) == ends(forward)


@given(pairs, st.floats(0.1, 10), st.randoms(use_true_random=False))
def test_order_and_a_load_shared_by_a_pair_do_not_matter(sample, factor, rng):
    loads = [rng.uniform(1, 5) for _ in sample]
    loaded = [(a * factor * load, b * load) for (a, b), load in zip(sample, loads, strict=True)]
    rng.shuffle(loaded)
    found = intervals.within_process(loaded, 0.05)
    scaled = (found.low / factor, found.ratio / factor, found.high / factor)
    assert scaled == ends(intervals.within_process(sample, 0.05))


@given(pairs)
def test_more_confidence_means_a_wider_interval(sample):
    assert intervals.within_process(sample, 0.01).high >= intervals.within_process(sample, 0.1).high


@given(st.integers(5, 40), st.floats(2, 1e6))
def test_a_fifth_of_the_samples_may_be_any_pause_at_all(count, pause):
    sample = [(2.0, pause)] * (count // 5) + [(2.0, 1.0)] * (count - count // 5)
    assert ends(intervals.within_process(sample, 0.05)) == (2, 2, 2)


@given(runs)
def test_a_pooled_interval_is_no_narrower_than_the_spread_between_processes(sample):
    logs = [math.log(intervals.within_process(run, 0.05).ratio) for run in sample]
    margin = scipy_stats.sem(logs) * scipy_stats.t.ppf(0.975, len(logs) - 1)
    assert intervals.across_processes(sample, 0.05).half_width >= margin - 1e-6


def test_the_interval_agrees_with_scipy_on_a_large_sample():
    rng = random.Random(0)
    logs = [rng.gauss(1, 0.3) for _ in range(500)]
    found = intervals.within_process([(math.exp(log), 1.0) for log in logs], 0.05)
    expected = scipy_stats.mstats.trimmed_mean_ci(logs)
    assert [math.log(found.low), math.log(found.high)] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("plan", [STEADY, COLD])
def test_stopping_as_soon_as_it_looks_different_keeps_the_error_rate(plan):
    streams = {side: random.Random(side) for side in "ab"}  # so that the order does not matter

    def draw(side):
        rng = streams[side]
        return rng.lognormvariate(0, 0.02) * (5 if rng.random() < 0.05 else 1)

    def differs(estimate):
        return not estimate.low <= 1 <= estimate.high

    alarms = 0
    for _ in range(400):
        series = Series("a", "b", differs)
        interleave([series], draw, plan, CoreGate(), clock=lambda: 0.0)
        alarms += differs(plan.estimate(series.pairs))
    # What 400 trials of a true 5% rate stay under, 99 times in 100.
    assert alarms <= scipy_stats.binom.ppf(0.99, 400, intervals.ALPHA)


@given(seconds, seconds, st.floats(0, 3e-6))
def test_the_interval_allows_for_the_timers_own_cost(baseline, candidate, cost):
    cost = min(cost, baseline, candidate)
    found = STEADY.estimate([(baseline + cost, candidate + cost)] * 8)
    assert found.low * (1 - 1e-9) <= baseline / candidate <= found.high * (1 + 1e-9)
