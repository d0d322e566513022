"""Reports code outside jit whose cost is that each of its operations is compiled separately."""

from collections.abc import Iterator

from jax_cookbook._text import plural
from jax_cookbook.diagnosis.evidence import Evidence
from jax_cookbook.diagnosis.evidence.host import CallToJit, EagerWork
from jax_cookbook.diagnosis.rules._libraries import how_to_jit, is_for_the_host
from jax_cookbook.diagnosis.rules.finding import Finding, estimated, format_seconds

ID = "eager-compile"
# A few operations with many shapes cost about as much to compile inside jit.
MIN_PROGRAMS, MIN_OPERATIONS = 15, 10
MIN_SECONDS, MIN_SHARE_OF_RUN = 0.25, 0.25
# Where the operations are spread over many calls.
MIN_SECONDS_IN_ALL, MIN_SHARE_IN_ALL, MIN_SHARE_OF_PART = 1.0, 0.33, 0.1
_LINES_WITH_ADVICE = 3


def check(evidence: Evidence) -> Iterator[Finding]:
    works = [work for work in evidence.eager_work.values() if work.programs]
    works.sort(key=lambda work: -work.seconds)
    run = evidence.run_seconds
    is_widespread = _is_costly(works, max(MIN_SECONDS_IN_ALL, MIN_SHARE_IN_ALL * run))
    share = MIN_SHARE_OF_PART if is_widespread else MIN_SHARE_OF_RUN
    calls = [work for work in works if _is_costly([work], max(MIN_SECONDS, share * run))]
    for work in calls:
        yield _describe([work], evidence)
    rest = [work for work in works if work not in calls]
    if _is_costly(rest, max(MIN_SECONDS_IN_ALL, MIN_SHARE_IN_ALL * run)):
        yield _describe(rest, evidence)


def _is_costly(works: list[EagerWork], seconds: float) -> bool:
    return (
        sum(work.seconds for work in works) >= seconds
        and sum(work.programs for work in works) >= MIN_PROGRAMS
        and len({name for work in works for name in work.names}) >= MIN_OPERATIONS
    )


def _describe(works: list[EagerWork], evidence: Evidence) -> Finding:
    """Makes one finding for some calls, at the costliest."""
    call, *others = (work.call for work in works)
    programs, compiling = sum(w.programs for w in works), sum(w.compiling for w in works)
    subject = f"`{call.callee}` runs" if call.callee else "This line runs"
    if others:
        subject = f"This line and {plural(len(others), 'other')} run"
    seconds = sum(work.seconds for work in works)
    message = (
        f"{subject} outside jit, so JAX compiled {programs:,} operations as programs of their own, "
        f"which took {format_seconds(compiling)}."
    )
    if seconds - compiling >= 0.1 * seconds:
        message += f" Dispatching them took about {format_seconds(seconds - compiling)}."
    message += f" {how_to_jit(call)}"
    for work in works[1:_LINES_WITH_ADVICE]:
        advice = how_to_jit(work.call)
        place = evidence.mention(work.call.site, call.site)
        message += f" It costs {format_seconds(work.seconds)} at {place}"
        message += "." if advice in message else f": {advice}"
    return estimated(ID, call.site, seconds, _recipe(call), message)


def _recipe(call: CallToJit) -> str:
    if is_for_the_host(call.library):
        return "host-arrays"
    return "jit-init" if call.is_setup else "startup-time"
