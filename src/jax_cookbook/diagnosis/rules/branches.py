"""Reports a costly branch that vmap runs for every example."""

from collections.abc import Iterator

from jax_cookbook.diagnosis.evidence import Evidence
from jax_cookbook.diagnosis.report import Finding, estimated

MIN_RATIO = 10
MIN_OPERATIONS = 1_000_000


def batched_conds(evidence: Evidence) -> Iterator[Finding]:
    """Yields a batched-cond finding for each line with one branch far costlier than another."""
    by_site = {
        cond.site: cond
        for cond in evidence.batched_conds
        if cond.costliest >= MIN_RATIO * cond.cheapest
        and cond.costliest * cond.batch >= MIN_OPERATIONS
    }
    for site, batch, cheapest, costliest in by_site.values():
        message = (
            f"Under vmap, this condition differs between examples, so all {batch:,} of them "
            f"run every branch. The costliest has roughly {costliest:,} operations, and the "
            f"cheapest {cheapest:,}. If few examples need it, most of that work is thrown away."
        )
        yield estimated("batched-cond", site, None, "vmap-of-cond", message)
