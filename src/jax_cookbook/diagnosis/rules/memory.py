"""Reports what fills the memory plan of a compiled program."""

from collections.abc import Iterator

from jax_cookbook._text import format_value, plural
from jax_cookbook.diagnosis.costs import Holding, Plan, Site, Transform
from jax_cookbook.diagnosis.evidence import Evidence
from jax_cookbook.diagnosis.report import Finding, estimated

MIN_BYTES = 200_000_000
# How many times larger than the program's arguments and results the memory must be.
MIN_RATIO = 8
MIN_SHARE_OF_PEAK = 0.2
MIN_STEPS = 100

_CHUNKS = "with `lax.map(..., batch_size=...)`."
_FIXES: dict[Transform, tuple[str, str]] = {
    "hessian": (
        "vmap-map-loop",
        f"`jax.hessian` computes all columns at once. Compute a few at a time {_CHUNKS} If you "
        "only multiply by the Hessian, see the recipe hessian-vector-products.",
    ),
    "jacobian": (
        "vmap-map-loop",
        f"The Jacobian computes all rows or columns at once. Compute a few at a time {_CHUNKS} If "
        "it is mostly zeros, see the recipe sparse-jacobians.",
    ),
    "vmap": ("vmap-map-loop", f"vmap holds it for the whole batch. Split the batch {_CHUNKS}"),
    "attention": (
        "fused-attention",
        "It looks like a matrix of attention scores, which blockwise attention never stores.",
    ),
    "": ("vmap-map-loop", f"Compute it a block of rows at a time {_CHUNKS}"),
}


def memory_findings(evidence: Evidence) -> Iterator[Finding]:
    """Yields at most one finding for each line, and always one if the memory does not suffice."""
    reported: set[tuple[str, int]] = set()
    for index, plan in enumerate(evidence.plans):
        found = _long_scan(plan) or _large_intermediate(plan, evidence)
        if index == 0 and (shortage := _shortage(plan, evidence)):
            found = _out_of_memory(plan, found, shortage)
        if found and (found.file, found.line) not in reported:
            reported.add((found.file, found.line))
            yield found


def _shortage(plan: Plan, evidence: Evidence) -> str:
    """Says that the largest program lacks memory, or returns "" if it does not."""
    if not (target := evidence.target):
        return "The run ended with RESOURCE_EXHAUSTED." if evidence.ran_out_of_memory else ""
    if plan.peak_bytes <= target.usable_bytes:
        return ""
    return (
        f"The plan exceeds the {_size(target.usable_bytes)} that JAX uses on each {target.title}."
    )


def _size(count: int) -> str:
    return format_value(count, "B")


def _long_scan(plan: Plan) -> Finding | None:
    stacks = [each for each in plan.holdings if each.steps >= MIN_STEPS]
    if not stacks or (site := stacks[0].site) is None:
        return None
    lead = stacks[0]
    stacks = [each for each in stacks if (each.site, each.kind) == (site, lead.kind)]
    total = sum(each.bytes for each in stacks)
    if total < max(MIN_BYTES, MIN_RATIO * plan.argument_bytes, MIN_SHARE_OF_PEAK * plan.peak_bytes):
        return None
    what = f"{plural(len(stacks), 'array')} such as {lead.type}, {_size(total)} in all"
    if lead.kind == "residual":
        message = (
            f"For the backward pass, this scan saves values from each of its {lead.steps:,} steps: "
            f"{what}. Wrap the body in `jax.checkpoint`, or checkpoint blocks of steps, to "
            "recompute them instead."
        )
        return estimated("scan-memory", site, None, "long-simulation-gradients", message)
    message = (
        f"This scan stacks its outputs from each of its {lead.steps:,} steps: {what}. Return "
        "only what you use, or reduce the outputs in the carry."
    )
    return estimated("scan-memory", site, None, "scan-outputs", message)


def _large_intermediate(plan: Plan, evidence: Evidence) -> Finding | None:
    lead = next((each for each in plan.holdings if each.kind == "intermediate"), None)
    if lead is None or lead.site is None:
        return None
    ends = plan.argument_bytes + plan.output_bytes
    alike = sum(each.bytes for each in plan.holdings if each.bytes * 4 >= lead.bytes)
    if lead.bytes < max(MIN_BYTES, MIN_RATIO * ends) or alike < MIN_SHARE_OF_PEAK * plan.peak_bytes:
        return None
    site = lead.cause or lead.site
    recipe, fix = _FIXES[lead.transform]
    where = "this line" if site == lead.site else evidence.mention(lead.site, site)
    message = (
        f"In `{plan.program}`, {where} makes an intermediate array of {_size(lead.bytes)} "
        f"({lead.type}). The program needs {_size(plan.peak_bytes)}, and its arguments and "
        f"results are only {_size(ends)}. {fix}"
    )
    if lead.is_for_gradient and not lead.cause:
        message += " Under `grad`, wrap the mapped function in `jax.checkpoint` too."
    return estimated("large-intermediate", site, None, recipe, message)


def _out_of_memory(plan: Plan, cause: Finding | None, shortage: str) -> Finding | None:
    """Explains a shortage by the finding about its plan, or else by what the plan mostly holds."""
    if cause:
        site, message = Site(cause.file, cause.line), f"{shortage} {cause.message}"
        return estimated("out-of-memory", site, None, cause.recipe, message)
    by_site: dict[Site, int] = {}
    for each in plan.holdings:
        if each.site:
            by_site[each.site] = by_site.get(each.site, 0) + each.bytes
    if (heaviest := max(by_site, key=by_site.__getitem__, default=plan.caller)) is None:
        return None
    recipe, advice = _general_advice(plan)
    message = (
        f"{shortage} The largest program, `{plan.program}`, needs {_size(plan.peak_bytes)}, and "
        f"this line holds {_size(by_site.get(heaviest, 0))} at the peak. {advice}"
    )
    return estimated("out-of-memory", heaviest, None, recipe, message)


def _general_advice(plan: Plan) -> tuple[str, str]:
    if plan.output_bytes >= max(MIN_RATIO * plan.argument_bytes, plan.peak_bytes / 2):
        return "vmap-map-loop", (
            "The result is far larger than the arguments. Reduce it in the same jitted function, "
            f"a block of rows at a time {_CHUNKS}"
        )
    if plan.argument_bytes + plan.output_bytes >= plan.peak_bytes / 2:
        return "shard-the-model", (
            "Most of the memory is arguments and results. Donate the arguments that the results "
            "replace, or shard them over more devices."
        )
    if _is_mostly_for_gradients(plan.holdings):
        return "remat", (
            "Most of the memory is kept for the backward pass. Recompute it with "
            "`jax.checkpoint`, or accumulate gradients over smaller batches."
        )
    return "vmap-map-loop", f"Most of the memory is intermediate arrays. Work in chunks {_CHUNKS}"


def _is_mostly_for_gradients(holdings: tuple[Holding, ...]) -> bool:
    return sum(each.bytes * (1 if each.is_for_gradient else -1) for each in holdings) > 0
