"""Reports a loop through which the process's memory keeps growing, and what piles up."""

from collections.abc import Callable, Iterator

from jax_cookbook.diagnosis.evidence import Evidence, Site
from jax_cookbook.diagnosis.evidence.host import MemoryReading
from jax_cookbook.diagnosis.rules._memory import MIN_BYTES, size
from jax_cookbook.diagnosis.rules.finding import Finding, estimated

ID = "growing-memory"
MIN_SHARE_OF_RUN, MIN_SHARE_IN_EACH_HALF = 0.25, 0.2
MIN_PROGRAMS, MIN_RECOMPILATIONS = 20, 5
# An allocator also keeps memory that has been freed.
MIN_UNEXPLAINED_BYTES = 500_000_000


def check(evidence: Evidence) -> Iterator[Finding]:
    for loop, readings in evidence.memory_by_loop.items():
        seconds = readings[-1].time - readings[0].time
        if seconds <= 0 or seconds < MIN_SHARE_OF_RUN * evidence.warm_seconds:
            continue
        arrays = _steady_growth(readings, lambda reading: reading.array_bytes)
        resident = _steady_growth(readings, lambda reading: reading.resident_bytes)
        programs = _steady_growth(readings, lambda reading: reading.programs)
        recompiled = _most_recompiled(loop, evidence)
        if recompiled and programs >= MIN_PROGRAMS and max(arrays, resident) >= MIN_BYTES:
            site, cause = recompiled, _programs(programs, arrays)
        elif arrays >= MIN_BYTES:
            site, cause = _arrays(loop, readings[-1], evidence)
        elif resident >= MIN_UNEXPLAINED_BYTES:
            site, cause = _neither(loop, evidence)
        else:
            continue
        growth = max(arrays, resident)
        message = (
            f"Memory grew by at least {size(growth)} while the loop at "
            f"{evidence.mention(loop, site)} ran, at {size(growth / seconds)}/s. {cause}"
        )
        yield estimated(ID, site, None, "memory-growth", message)


def _steady_growth(readings: list[MemoryReading], figure: Callable[[MemoryReading], int]) -> int:
    """Returns how much a figure grew, or 0 unless it grew in both halves of the time."""
    halfway = (readings[0].time + readings[-1].time) / 2
    middle = min(readings, key=lambda reading: abs(reading.time - halfway))
    first, then, last = map(figure, (readings[0], middle, readings[-1]))
    is_steady = min(then - first, last - then) >= MIN_SHARE_IN_EACH_HALF * (last - first) > 0
    return last - first if is_steady else 0


def _arrays(loop: Site, last: MemoryReading, evidence: Evidence) -> tuple[Site, str]:
    advice = "Keep only the numbers that you need, or write the arrays to disk."
    if (pile := last.pile) is None:
        return loop, f"The loop keeps JAX arrays. {advice}"
    kind = f"{pile.dtype}[{','.join(map(str, pile.shape))}]"
    cause = f"Arrays pile up: {pile.arrays:,} of type {kind} were alive, {size(pile.bytes)} in all."
    makers = [
        calls
        for calls in evidence.calls
        if calls.loop == loop and (pile.dtype, pile.shape) in calls.results
    ]
    if not makers:
        return loop, f"{cause} {advice}"
    maker = max(makers, key=lambda calls: (calls.keeper is not None, calls.count))
    site = maker.keeper or maker.site
    made = "this line" if site == maker.site else evidence.mention(maker.site, site)
    kept = ", and this line keeps them" if maker.keeper else ""
    return site, f"{cause} `{maker.name}` returns them at {made}{kept}. {advice}"


def _most_recompiled(loop: Site, evidence: Evidence) -> Site | None:
    """Returns the line that keeps recompiling. Programs that compile once are no leak."""
    groups = [group for group in evidence.recompilations if group.loop == loop]
    lead = max(groups, key=lambda group: group.count, default=None)
    return lead.sites.most_common(1)[0][0] if lead and lead.count >= MIN_RECOMPILATIONS else None


def _programs(programs: int, arrays: int) -> str:
    cause = f"Compiled programs pile up: there were {programs:,} more at the end."
    if arrays >= MIN_BYTES:
        cause += f" So do {size(arrays)} of arrays, which a static argument or a closure may hold."
    return f"{cause} Stop the recompilation, or call `jax.clear_caches()` between trials."


def _neither(loop: Site, evidence: Evidence) -> tuple[Site, str]:
    keepers = (calls.keeper for calls in evidence.calls if calls.loop == loop and calls.keeper)
    return next(keepers, loop), (
        "JAX's arrays and programs do not account for it, so look for NumPy arrays or Python "
        "objects that the loop keeps."
    )
