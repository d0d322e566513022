"""Reports one compilation that takes much of the run."""

from collections.abc import Iterator

from jax_cookbook.diagnosis.evidence import Evidence, Site
from jax_cookbook.diagnosis.evidence.run import CompileCost
from jax_cookbook.diagnosis.rules.finding import Finding, format_seconds, measured

ID = "slow-compile"
MIN_SHARE_OF_RUN = 0.4
SLOW_COMPILE_SECONDS, LARGE_PROGRAM_EQUATIONS = 2.0, 1000
MANY_RESULTS, MANY_RESULTS_SECONDS = 50, 0.3


def check(evidence: Evidence) -> Iterator[Finding]:
    for (name, site), cost in evidence.compile_costs.items():
        seconds = cost.seconds / max(cost.compilations, 1)
        is_large_share = seconds >= MIN_SHARE_OF_RUN * evidence.run_seconds
        if site is None or not is_large_share:
            continue
        if cost.is_operation and cost.results >= MANY_RESULTS and seconds >= MANY_RESULTS_SECONDS:
            message = (
                f"`{name.lstrip('_')}`, called outside jit, returns {cost.results:,} arrays, and "
                "XLA compiles a kernel for each of them. Convert the array to NumPy first, where "
                "the pieces are views that cost nothing."
            )
            yield measured(ID, site, cost.seconds, "host-arrays", message)
        elif seconds >= SLOW_COMPILE_SECONDS and cost.equations >= LARGE_PROGRAM_EQUATIONS:
            message = (
                f"Tracing `{name}` took {format_seconds(cost.tracing)} and compiling it took "
                f"{format_seconds(cost.compiling)}. {explain_size(cost, site, evidence)} "
            )
            if cost.compiling >= cost.tracing:
                message += "The persistent compilation cache saves the compile time in later runs."
                yield measured(ID, site, cost.seconds, "compilation-cache", message)
            else:
                message += (
                    "The compilation cache does not save tracing. Export the function to save "
                    f"that in later runs, and use the cache for the rest.{export_warning(evidence)}"
                )
                yield measured(ID, site, cost.seconds, "export-and-reload", message)


def export_warning(evidence: Evidence) -> str:
    """Returns a sentence to add, with a space before it, if a callback would stop an export."""
    for callback in list(evidence.callbacks.values())[:1]:
        return (
            f" The callback at {evidence.mention(callback.site)} cannot be exported. If it is an "
            "error check of Equinox or Diffrax, set `EQX_ON_ERROR=nan` to remove it."
        )
    return ""


def explain_size(cost: CompileCost, site: Site | None, evidence: Evidence) -> str:
    """Says how large a program is, and whose code fills it."""
    text = f"Its jaxpr has {cost.equations:,} operations"
    if cost.origin and cost.library:
        origin = evidence.mention(cost.origin, site)
        return f"{text}, the largest part of them from the call into {cost.library} at {origin}."
    if cost.origin:
        return f"{text}, the largest part of them from {evidence.mention(cost.origin, site)}."
    return f"{text}."
