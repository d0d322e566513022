"""From the samples of one or more processes to a verdict, as pure functions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from jax_cookbook import stats
from jax_cookbook.sampling import Plan
from jax_cookbook.statements import RatioRange, Statement
from jax_cookbook.stats import Estimate, Pair

Verdict = Literal["held", "refuted", "inconclusive", "measured", "skipped", "error"]

# Numbers of processes at which a pooled interval is looked at, and each one's error rate.
_PROCESS_LOOKS = {3: 0.03, 5: 0.01, 8: 0.01}
# A ratio moves between processes by far more than one process's interval shows, but not by this.
_NEAR = 2.0
_UNCONFIRMED = "it disagreed, and no fresh process has confirmed that"


@dataclass(frozen=True)
class Run:
    """What one process gave for one claim."""

    pairs: list[Pair]
    cores_were_busy: bool = False


@dataclass(frozen=True)
class Judgement:
    """The verdict if measuring stopped now, and whether another process could change it."""

    verdict: Verdict
    estimate: Estimate
    reason: str = ""
    is_final: bool = True


def judge_exact(statement: Statement | None, runs: Sequence[Run]) -> Judgement:
    estimates = [stats.exact(*run.pairs[0]) for run in runs]
    if statement is None:
        return Judgement("measured", estimates[-1])
    agreeing = [statement.agreement(estimate) == "agrees" for estimate in estimates]
    if all(agreeing):
        return Judgement("held", estimates[-1])
    if any(agreeing):
        return Judgement("inconclusive", estimates[0], "two processes gave different readings")
    if len(runs) == 1:
        return Judgement("inconclusive", estimates[0], _UNCONFIRMED, is_final=False)
    return Judgement("refuted", estimates[-1])


def judge_timed(
    statement: RatioRange | None, runs: Sequence[Run], plan: Plan, *, quick: bool = False
) -> Judgement:
    if statement is None:
        return Judgement("measured", _pool(runs, plan))
    judgement = _weigh(statement, runs, plan, quick)
    if judgement.verdict == "held" or not any(run.cores_were_busy for run in runs):
        return judgement
    # More processes are worth their time only while the claim holds in spite of the load.
    is_hopeless = any(
        run.cores_were_busy and statement.agreement(plan.estimate(run.pairs)) != "agrees"
        for run in runs
    )
    reason = f"it needs {statement.when.cores} free cores, and they were busy or shared"
    return Judgement("inconclusive", judgement.estimate, reason, judgement.is_final or is_hopeless)


def _weigh(statement: RatioRange, runs: Sequence[Run], plan: Plan, quick: bool) -> Judgement:
    def settled(some: Sequence[Run]) -> str | None:
        """How these processes' interval agrees, if there are enough of them to say."""
        if not some:
            return None
        estimate = _pool(some, plan)
        one_will_do = len(some) == 1 and not _is_near(statement, estimate.ratio)
        return statement.agreement(estimate) if one_will_do or len(some) in _PROCESS_LOOKS else None

    estimate = _pool(runs, plan)
    latest = statement.agreement(plan.estimate(runs[-1].pairs))
    if settled(runs[:-1]) == "disagrees" and latest == "disagrees":
        # The last process only confirms: the figure is the one that was put to the test.
        return Judgement("refuted", _pool(runs[:-1], plan))
    is_quick_look = quick and len(runs) == 1
    agreement = latest if is_quick_look else settled(runs)
    if agreement == "agrees":
        return Judgement("held", estimate)
    if agreement == "disagrees":
        return Judgement("inconclusive", estimate, _UNCONFIRMED, is_final=False)
    straddles = statement.agreement(estimate) == "straddles"
    reason = "the interval straddles the stated figure" if straddles else "its processes disagree"
    return Judgement(
        "inconclusive", estimate, reason, is_quick_look or len(runs) >= max(_PROCESS_LOOKS)
    )


def _is_near(statement: RatioRange, ratio: float) -> bool:
    lines = (statement.floor, statement.ceiling)
    return statement.is_band or any(line / _NEAR < ratio < line * _NEAR for line in lines)


def _pool(runs: Sequence[Run], plan: Plan) -> Estimate:
    if len(runs) == 1:
        return plan.estimate(runs[0].pairs)
    alpha = _PROCESS_LOOKS.get(len(runs), min(_PROCESS_LOOKS.values()))
    return stats.allowing_for_timer(stats.across_processes([run.pairs for run in runs], alpha))
