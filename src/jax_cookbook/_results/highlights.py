"""Picks the results of a check that matter most on its machine."""

from jax_cookbook._results import formatting
from jax_cookbook._results.schema import ClaimResult, Results

# The table of a smaller check is its own summary.
_MIN_RECIPES = 10
_MAX_GAINS = 5


def highlights(results: Results) -> list[str]:
    """Returns lines that name the largest speedups, and the recipes that gave none."""
    leads = [lead for each in results.recipes if (lead := _lead(results.claims_of(each.id)))]
    if len(leads) < _MIN_RECIPES:
        return []
    # By the interval's lower end, so that a noisy figure does not lead.
    leads.sort(key=lambda claim: claim.low or 0, reverse=True)
    gains = [claim for claim in leads if (claim.low or 0) > 1]
    lines = ["Largest speedups on this machine, on each recipe's own workload:"] if gains else []
    for claim in gains[:_MAX_GAINS]:
        lines.append(f"  {claim.recipe}: {formatting.measured(claim)}, {formatting.saving(claim)}")
    if others := sorted(claim.recipe for claim in leads[len(gains) :]):
        lines.append(f"No clear speedup on this machine: {', '.join(others)}")
    return [*lines, "To find the recipes that your own program needs: jax-cookbook doctor SCRIPT"]


def _lead(claims: list[ClaimResult]) -> ClaimResult | None:
    """Returns a recipe's first comparison, at the first size that was run, if it is of times."""

    def compared(claim: ClaimResult) -> tuple[str | None, ...]:
        return claim.baseline, claim.candidate, claim.metric

    timed = [claim for claim in claims if claim.unit == "s" and claim.ratio]
    alike = [claim for claim in timed if compared(claim) == compared(claims[0])]
    # One noisy row must not hide a gain that the row for one thread shows.
    clear = [claim for claim in alike if claim.size == alike[0].size and (claim.low or 0) > 1]
    return next(iter(clear or alike), None)
