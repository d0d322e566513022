"""Says what the reader of a report must know to judge its figures."""

from collections.abc import Iterator
from pathlib import Path

from jax_cookbook._text import format_value, plural
from jax_cookbook.diagnosis.evidence import Evidence
from jax_cookbook.diagnosis.evidence.compiled import Plan
from jax_cookbook.diagnosis.rules.finding import format_seconds

_BUSY_MACHINE = 0.25
# A shorter wait could have fallen between the profiler's windows.
_MIN_SECONDS_UNSEEN = 1.0
_MIN_OWN_SECONDS, _MIN_OWN_SHARE = 0.5, 0.1
_MIN_UNPLANNED_BYTES, _MIN_UNPLANNED_SHARE = 10e6, 0.15


def notes_on(evidence: Evidence, faults: list[str]) -> Iterator[str]:
    """Yields what the reader must know to judge the figures."""
    yield from evidence.release_notices.values()
    for stage, name, site, seconds in evidence.unfinished_stages:
        place = f" It was called at {evidence.mention(site)}." if site else ""
        elapsed = format_seconds(seconds)
        yield f"When the run ended, JAX had been {stage} `{name}` for {elapsed}.{place}"
    if not evidence.has_jax:
        yield "JAX was not imported in this process."
    if why := evidence.why_sampling_stopped:
        yield f"Stack sampling was turned off, so slow loops may be missed. Reason: {why}."
    if evidence.other_load >= _BUSY_MACHINE:
        yield (
            f"Other processes used {evidence.other_load:.0%} of the cores during the run. Times "
            "are inflated, and problems may have been missed. Measure again on an idle machine."
        )
    if evidence.own_seconds >= max(_MIN_OWN_SECONDS, _MIN_OWN_SHARE * evidence.run_seconds):
        waited = format_seconds(evidence.own_seconds)
        yield f"The program also waited {waited} for the doctor. That is left out of all times."
    yield from _notes_on_compiled_code(evidence)
    for fault in faults:
        yield f"The doctor had an internal error, so findings may be missing: {fault}"


def notes_on_plan(plan: Plan) -> Iterator[str]:
    """Yields what a memory plan leaves out."""
    if plan.peak_bytes and not plan.holdings:
        yield "The compiler's plan lists no buffers, so memory has no lines."
    extra = plan.unplanned
    if extra and extra.bytes >= max(_MIN_UNPLANNED_BYTES, _MIN_UNPLANNED_SHARE * plan.peak_bytes):
        place = f" at {Path(extra.site.file).name}:{extra.site.line}" if extra.site else ""
        yield (
            f"`{plan.program}` is likely to need about {format_value(extra.bytes, 'B')} more than "
            f"its plan shows. On a CPU, {extra.operation}{place} allocates its own temporary "
            "memory. This figure is an estimate."
        )


def _notes_on_compiled_code(evidence: Evidence) -> Iterator[str]:
    profile = evidence.profile
    device = profile.platform.upper()
    if profile.is_off:
        yield (
            f"The doctor does not start the profiler on a {device}, so time in compiled code is on "
            "the lines that wait for it. `jax_cookbook.profile` shows the lines inside a function. "
            f"The doctor has not been tested on a {device}."
        )
    elif profile.why_incomplete:
        yield f"Time by line is incomplete: the doctor gave way, because {profile.why_incomplete}."
    elif profile.platform and not profile.operations and evidence.waiting >= _MIN_SECONDS_UNSEEN:
        yield "The profiler reported no operation that the doctor knows, so time has no lines."
    if profile.platform not in ("", "cpu") and not profile.is_off:
        yield f"Time by line has not been tested on a {device}."
    if profile.platform == "gpu" and not profile.is_off:
        yield (
            "Library kernels inside a CUDA graph are not timed one by one. To turn graphs off, "
            "which changes the speed, add --xla_gpu_enable_command_buffer= to XLA_FLAGS."
        )
    if profile.platform == "gpu" and evidence.plans and not evidence.plans[0].holdings:
        yield "For memory by line on a GPU, plan for it with --target or `memory_plan(target=...)`."
    if count := evidence.programs_without_lines:
        yield (
            f"{plural(count, 'program')} from the persistent compilation cache could not be "
            "matched with the current source, so the lines inside are not shown. To see them, set "
            "JAX_ENABLE_COMPILATION_CACHE=false."
        )
    for plan in evidence.plans[:1]:
        yield from notes_on_plan(plan)
    if evidence.target:
        yield f"Times are for this machine's CPU. Only the memory is for {evidence.target.name}."
        yield from evidence.target_failures
    if evidence.ran_out_of_memory:
        yield (
            "The run ended with RESOURCE_EXHAUSTED. The memory below is that of the largest "
            "compiled program. Other arrays that your program keeps are not included."
        )
    for missing in evidence.missing_hooks:
        yield (
            f"This version of JAX did not report {missing}, so findings may be missing. "
            "Its internals may have changed. Try a newer release of the cookbook."
        )
