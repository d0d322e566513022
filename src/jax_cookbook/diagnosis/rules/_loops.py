"""Finds the loops that lose much of their sampled time to one kind of overhead."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from jax_cookbook.diagnosis.evidence import Evidence, Site
from jax_cookbook.diagnosis.evidence.run import Activity, ActivityKind, ActivitySubkind
from jax_cookbook.diagnosis.rules._libraries import how_to_jit
from jax_cookbook.diagnosis.rules.finding import Finding, estimated

MIN_SECONDS, MIN_SAMPLES = 0.1, 8
MIN_SECONDS_WITHOUT_LOOP = 1.0
MIN_SHARE_OF_LOOP = 0.3
# Several kinds of overhead hide each other, so each needs less if together they dominate.
MIN_SHARE_IF_MOSTLY_OVERHEAD, MOSTLY_OVERHEAD = 0.15, 0.6
MIN_SHARE_OF_RUN = 0.1

_OVERHEADS = ("eager", "fetch", "transfer", "pytree")


@dataclass(frozen=True)
class Overhead:
    """A kind of overhead, with its rule, its usual recipe, and what the loop is then doing."""

    kind: ActivityKind
    rule: str
    recipe: str
    doing: str
    special_recipes: dict[ActivitySubkind, str] = field(default_factory=dict)


def loops_with(overhead: Overhead, evidence: Evidence) -> Iterator[Finding]:
    """Yields a finding for each loop in which the overhead passes the thresholds."""
    for loop, samples in evidence.loops.items():
        whole = samples.seconds if loop else max(samples.seconds, evidence.warm_seconds)
        lost = {
            activity: seconds
            for activity, seconds in samples.overhead.items()
            if activity.kind in _OVERHEADS
        }
        is_mostly_overhead = sum(lost.values()) >= MOSTLY_OVERHEAD * whole
        threshold = max(
            min_seconds(evidence),
            0 if loop else MIN_SECONDS_WITHOUT_LOOP,
            (MIN_SHARE_IF_MOSTLY_OVERHEAD if is_mostly_overhead else MIN_SHARE_OF_LOOP) * whole,
        )
        parts = {activity: lost[activity] for activity in lost if activity.kind == overhead.kind}
        if (seconds := sum(parts.values())) >= threshold:
            yield _describe(overhead, loop, parts, seconds / whole, evidence)


def min_seconds(evidence: Evidence) -> float:
    """Returns the smallest sampled cost that is more than noise, and matters to the run."""
    per_sample = sum(loop.seconds for loop in evidence.loops.values()) / max(evidence.samples, 1)
    return max(MIN_SECONDS, MIN_SAMPLES * per_sample, MIN_SHARE_OF_RUN * evidence.warm_seconds)


def _describe(
    overhead: Overhead,
    loop: Site | None,
    parts: dict[Activity, float],
    share: float,
    evidence: Evidence,
) -> Finding:
    """Makes a loop's finding at its costliest line, and mentions up to three others."""
    by_site: defaultdict[Site, float] = defaultdict(float)
    for activity, seconds in parts.items():
        assert activity.site is not None
        by_site[activity.site] += seconds
    site, *rest = sorted(by_site, key=by_site.__getitem__, reverse=True)[:4]
    others = [each for each in rest if by_site[each] >= 0.1 * by_site[site]]
    lead = max((each for each in parts if each.site == site), key=parts.__getitem__)
    subject = f"the loop at {evidence.mention(loop, site)}" if loop else "the program"
    message = (
        f"Excluding compilation, {subject} spends about {min(share, 1):.0%} of its time "
        f"{overhead.doing}."
    )
    if lead.detail:
        message += f" On this line, {lead.detail}."
    if others:
        lines = ", ".join(evidence.mention(each, site) for each in others)
        message += f" The same overhead occurs at {lines}."
    call = lead.call
    if lead.subkind == "indexing" and not (call and call.is_model):
        message += " Keep the data in NumPy arrays, or index inside the jitted step."
    elif call and call.callee:
        if call.site == site:
            message += f" {how_to_jit(call)}"
        else:
            message += (
                f" The call to jit is `{call.callee}`, at {evidence.mention(call.site, site)}."
            )
    recipe = overhead.special_recipes.get(lead.subkind, overhead.recipe)
    return estimated(overhead.rule, site, sum(parts.values()), recipe, message)
