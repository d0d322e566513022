import pytest
from hypothesis import given
from hypothesis import strategies as st

from jax_cookbook import When, at_least, exactly, no_worse_than, under, within, worse_by
from jax_cookbook._stats.sampling import STEADY
from jax_cookbook._stats.verdicts import Run, judge_exact, judge_timed


def run(ratio, noise=0.01, busy=False):
    return Run([(ratio * (1 + noise) ** step, 1.0) for step in (-2, -1, 0, 1, 2) * 2], busy)


def settle(statement, runs, **options):
    """Adds processes as the runner does. Gives the verdict, and how many it took."""
    for count in range(1, len(runs) + 1):
        judgement = judge_timed(statement, runs[:count], STEADY, **options)
        if judgement.is_final:
            return judgement.verdict, count
    raise AssertionError("it wants more processes")


@pytest.mark.parametrize(
    ("statement", "ratios", "expected"),
    [
        (at_least(3), [10], ("held", 1)),
        (at_least(3), [5, 5.1, 4.9], ("held", 3)),
        (at_least(3), [1, 1], ("refuted", 2)),
        (at_least(3), [2, 2, 2, 2], ("refuted", 4)),
        (at_least(3), [2, 2, 2] + [4] * 5, ("inconclusive", 8)),
        (at_least(3), [1] + [10] * 7, ("inconclusive", 8)),
        (at_least(3), [2.5, 3.6] * 4, ("inconclusive", 8)),
        (within(0.25), [1, 1, 1], ("held", 3)),
        (within(0.25), [0.5] * 4, ("refuted", 4)),
        (within(0.25), [9] * 4, ("refuted", 4)),
        (worse_by(3), [0.1], ("held", 1)),
        (worse_by(3), [1, 1], ("refuted", 2)),
        (no_worse_than(1.5), [0.9] * 3, ("held", 3)),
        (None, [7], ("measured", 1)),
    ],
)
def test_verdict_and_number_of_processes(statement, ratios, expected):
    assert settle(statement, [run(ratio) for ratio in ratios]) == expected


def test_a_quick_run_holds_in_one_process_but_refutes_no_sooner():
    assert settle(within(0.25), [run(1)], quick=True) == ("held", 1)
    assert settle(at_least(3), [run(3, noise=0.3)], quick=True) == ("inconclusive", 1)
    assert settle(at_least(3), [run(2)] * 4, quick=True) == ("refuted", 4)


def test_busy_cores_excuse_a_failure_and_do_not_spoil_a_success():
    statement = at_least(1.3, when=When(cores=2))
    judgement = judge_timed(statement, [run(1, busy=True)], STEADY)
    assert (judgement.verdict, judgement.is_final) == ("inconclusive", True)
    assert "2 free cores" in judgement.reason
    assert settle(statement, [run(1.9, busy=True)] * 3) == ("held", 3)
    assert settle(statement, [run(1)] * 4) == ("refuted", 4)


def test_a_claim_that_ends_between_checkpoints_gets_an_ordinary_interval():
    runs = [run(1.6), run(1.2, busy=True)]
    judgement = judge_timed(at_least(1.3, when=When(cores=2)), runs, STEADY)
    assert (judgement.verdict, judgement.is_final) == ("inconclusive", True)
    assert judgement.estimate.high == pytest.approx(8.62, rel=0.01)  # t = 12.71, for 95%


@pytest.mark.parametrize(
    ("statement", "readings", "verdict", "is_final"),
    [
        (exactly(baseline=60, candidate=3), [(60, 3)], "held", True),
        (exactly(baseline=60, candidate=3), [(40, 2)], "inconclusive", False),
        (exactly(baseline=60, candidate=3), [(59, 3)] * 2, "refuted", True),
        (exactly(candidate=0), [(5, 1), (5, 0)], "inconclusive", True),
        (under(10), [(1, 10)] * 2, "refuted", True),
        (within(0), [(0, 0)], "held", True),
        (at_least(5), [(3, 0)], "held", True),
    ],
)
def test_exact_readings(statement, readings, verdict, is_final):
    judgement = judge_exact(statement, [Run([reading]) for reading in readings])
    assert (judgement.verdict, judgement.is_final) == (verdict, is_final)


@given(st.lists(st.tuples(st.floats(0.3, 30), st.floats(0, 0.5)), min_size=9, max_size=9))
def test_any_samples_settle_and_the_verdict_matches_the_interval(shapes):
    runs = [run(*shape) for shape in shapes]
    verdict, count = settle(at_least(3), runs)
    estimate = judge_timed(at_least(3), runs[:count], STEADY).estimate
    if verdict == "held":
        assert estimate.low >= 3
        assert count >= 3 or estimate.ratio >= 6
    if verdict == "refuted":
        assert estimate.high < 3
        assert count >= 2
