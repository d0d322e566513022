"""Turns the samples of one or more processes into a verdict."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from jax_cookbook._spec.statements import Counts, Limit, RatioRange, Statement
from jax_cookbook._stats import intervals
from jax_cookbook._stats.intervals import Estimate, Pair
from jax_cookbook._stats.sampling import Plan

Verdict = Literal["held", "refuted", "inconclusive", "measured", "skipped", "error"]
Agreement = Literal["agrees", "disagrees", "straddles"]

# Numbers of processes at which a pooled interval is tested, and each one's error rate.
_PROCESS_CHECKPOINTS = {3: 0.03, 5: 0.01, 8: 0.01}
# A ratio moves between processes by far more than one process's interval shows, but not by this.
_NEAR = 2.0


@dataclass(frozen=True)
class Run:
    """The samples that one process took for one claim."""

    pairs: list[Pair]
    cores_were_busy: bool = False


@dataclass(frozen=True)
class Judgement:
    """The verdict if measuring stopped now.

    Attributes:
        is_final: Whether measuring should stop.
        awaits_confirmation: Whether one more process, judged by itself, could refute the claim.
    """

    verdict: Verdict
    estimate: Estimate
    reason: str = ""
    is_final: bool = True
    awaits_confirmation: bool = False


def agreement(statement: Statement, estimate: Estimate) -> Agreement:
    """Says whether the estimate's whole interval agrees with the statement, or none of it does."""
    match statement:
        case Counts(baseline, candidate):
            agrees = estimate.candidate == candidate and baseline in (None, estimate.baseline)
        case Limit(limit):
            agrees = estimate.candidate < limit
        case RatioRange(floor, ceiling):
            agrees = floor <= estimate.low and estimate.high <= ceiling
            if not (agrees or estimate.high < floor or ceiling < estimate.low):
                return "straddles"
    return "agrees" if agrees else "disagrees"


def judge_exact(statement: Statement | None, runs: Sequence[Run]) -> Judgement:
    """Judges exact readings. A refutation needs two processes that both disagree."""
    estimates = [intervals.exact(*run.pairs[0]) for run in runs]
    if statement is None:
        return Judgement("measured", estimates[-1])
    agreeing = [agreement(statement, estimate) == "agrees" for estimate in estimates]
    if all(agreeing):
        return Judgement("held", estimates[-1])
    if any(agreeing):
        return Judgement("inconclusive", estimates[0], "two processes gave different readings")
    if len(runs) == 1:
        return _unconfirmed(estimates[0])
    return Judgement("refuted", estimates[-1])


def judge_timed(
    statement: RatioRange | None, runs: Sequence[Run], plan: Plan, *, quick: bool = False
) -> Judgement:
    """Judges timed samples. A claim that needed free cores and lacked them is never refuted."""
    if statement is None:
        return Judgement("measured", _pool(runs, plan))
    judgement = _judge_ratio(statement, runs, plan, quick)
    if judgement.verdict == "held" or not any(run.cores_were_busy for run in runs):
        return judgement
    # More processes are worth their time only while the claim holds in spite of the load.
    is_hopeless = any(
        run.cores_were_busy and agreement(statement, plan.estimate(run.pairs)) != "agrees"
        for run in runs
    )
    reason = f"it needs {statement.when.cores} free cores, and they were busy or shared"
    return Judgement("inconclusive", judgement.estimate, reason, judgement.is_final or is_hopeless)


def _judge_ratio(statement: RatioRange, runs: Sequence[Run], plan: Plan, quick: bool) -> Judgement:
    """Judges the pooled interval, by the rules under "Several processes" in docs/method.md."""

    def settled(some: Sequence[Run]) -> Agreement | None:
        """Returns how these processes' interval agrees, or None if there are too few to say."""
        if not some:
            return None
        estimate = _pool(some, plan)
        is_one_enough = len(some) == 1 and not is_near(statement, estimate.ratio)
        return (
            agreement(statement, estimate)
            if is_one_enough or len(some) in _PROCESS_CHECKPOINTS
            else None
        )

    estimate = _pool(runs, plan)
    latest = agreement(statement, plan.estimate(runs[-1].pairs))
    if settled(runs[:-1]) == "disagrees" and latest == "disagrees":
        # The last process only confirms: the figure is the one that was put to the test.
        return Judgement("refuted", _pool(runs[:-1], plan))
    is_first_quick_run = quick and len(runs) == 1
    outcome = latest if is_first_quick_run else settled(runs)
    if outcome == "agrees":
        return Judgement("held", estimate)
    if outcome == "disagrees":
        return _unconfirmed(estimate)
    straddles = agreement(statement, estimate) == "straddles"
    reason = "the interval includes the expected limit" if straddles else "the processes disagree"
    return Judgement(
        "inconclusive",
        estimate,
        reason,
        is_first_quick_run or len(runs) >= max(_PROCESS_CHECKPOINTS),
    )


def is_near(statement: RatioRange, ratio: float) -> bool:
    """Tests whether the ratio is too close to a stated limit for one process to decide."""
    lines = (statement.floor, statement.ceiling)
    return statement.is_band or any(line / _NEAR < ratio < line * _NEAR for line in lines)


def _unconfirmed(estimate: Estimate) -> Judgement:
    reason = "the expectation was not met, but a second process has not confirmed that"
    return Judgement("inconclusive", estimate, reason, is_final=False, awaits_confirmation=True)


def _pool(runs: Sequence[Run], plan: Plan) -> Estimate:
    """Combines the runs into one estimate."""
    if len(runs) == 1:
        return plan.estimate(runs[0].pairs)
    # Between checkpoints the interval decides nothing, so it need not share the error rate.
    alpha = _PROCESS_CHECKPOINTS.get(len(runs), intervals.ALPHA)
    return intervals.allowing_for_timer(
        intervals.across_processes([run.pairs for run in runs], alpha)
    )
