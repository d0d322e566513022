"""Reports code outside jit whose cost is that each of its operations is compiled separately."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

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
_LINES_WITH_ADVICE = 4


def check(evidence: Evidence) -> Iterator[Finding]:
    works = [work for work in evidence.eager_work.values() if work.programs]
    works.sort(key=lambda work: -work.seconds)
    run = evidence.run_seconds
    is_widespread = _is_costly(works, max(MIN_SECONDS_IN_ALL, MIN_SHARE_IN_ALL * run))
    share = MIN_SHARE_OF_PART if is_widespread else MIN_SHARE_OF_RUN
    calls = [work for work in works if _is_costly([work], max(MIN_SECONDS, share * run))]
    for work in calls:
        yield _describe_call(work)
    # Dispatch that matters has a finding of eager-ops, at its own line.
    rest = [replace(work, dispatching=0.0) for work in works if work not in calls]
    if _is_costly(rest, max(MIN_SECONDS_IN_ALL, MIN_SHARE_IN_ALL * run)):
        yield _describe_many(sorted(rest, key=lambda work: -work.seconds), evidence)


def _is_costly(works: list[EagerWork], seconds: float) -> bool:
    return (
        sum(work.seconds for work in works) >= seconds
        and sum(work.programs for work in works) >= MIN_PROGRAMS
        and len({name for work in works for name in work.names}) >= MIN_OPERATIONS
    )


def _describe_call(work: EagerWork) -> Finding:
    call = work.call
    subject = f"`{call.callee}`" if call.callee else "This line"
    message = f"{subject} runs {_cost(work.programs, work.compiling)}"
    if work.dispatching >= 0.1 * work.seconds:
        message += f" Dispatching them took about {format_seconds(work.dispatching)}."
    return estimated(ID, call.site, work.seconds, _recipe(call), f"{message} {how_to_jit(call)}")


def _describe_many(works: list[EagerWork], evidence: Evidence) -> Finding:
    """Makes one finding at the first of some calls, with advice for the first few."""
    lead, seconds = works[0].call, sum(work.compiling for work in works)
    cost = _cost(sum(work.programs for work in works), seconds)
    message = f"This line and {plural(len(works) - 1, 'other')} run {cost}"
    lines: defaultdict[str, list[str]] = defaultdict(list)
    for work in works[:_LINES_WITH_ADVICE]:
        line = evidence.mention(work.call.site, lead.site)
        lines[how_to_jit(work.call)].append(f"{line} ({format_seconds(work.compiling)})")
    for advice, same in lines.items():
        message += f" At {', '.join(same)}: {advice}"
    return estimated(ID, lead.site, seconds, _recipe(lead), message)


def _cost(programs: int, seconds: float) -> str:
    return (
        f"outside jit, so JAX compiled {programs:,} operations as programs of their own, which "
        f"took {format_seconds(seconds)}."
    )


def _recipe(call: CallToJit) -> str:
    if is_for_the_host(call.library):
        return "host-arrays"
    return "jit-init" if call.is_setup else "startup-time"
