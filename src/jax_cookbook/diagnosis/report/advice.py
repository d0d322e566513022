"""Says what a run's compile time went to, and which change would save the most."""

from pathlib import Path

from jax_cookbook._text import plural
from jax_cookbook.diagnosis.evidence import Evidence
from jax_cookbook.diagnosis.evidence.lines import Hotspot, LineTime
from jax_cookbook.diagnosis.evidence.run import MIN_PROGRAM_EQUATIONS
from jax_cookbook.diagnosis.report.record import Report
from jax_cookbook.diagnosis.rules.finding import Finding, format_seconds
from jax_cookbook.diagnosis.rules.slow_compile import explain_size, export_warning

# From this share of the run on, the report says what compiling was spent on.
_LARGE_SHARE = 0.25
_MIN_SECONDS_WORTH_WORK = 0.1
# A finding has a known fix, so it goes before a part of the run that is up to this much larger.
_WEIGHT_OF_A_FINDING = 4
_NEAR_ROOFLINE = 0.5


def add_advice(report: Report, evidence: Evidence) -> None:
    building = evidence.tracing + evidence.compiling
    is_large = building >= max(_MIN_SECONDS_WORTH_WORK, _LARGE_SHARE * evidence.run_seconds)
    if evidence.compile_costs and is_large:
        report.why_compiling = _why_compiling(evidence, building)
    report.next_step = _next_step(report, evidence)


def _why_compiling(evidence: Evidence, building: float) -> str:
    """Says whether the time went to one program, to one function many times, or to many."""
    share = min(1.0, building / (evidence.run_seconds or 1))
    text = f"Tracing and compiling took {share:.0%} of the run, not counting imports."
    (name, _), cost = max(evidence.compile_costs.items(), key=lambda each: each[1].seconds)
    eager = [each for each in evidence.compile_costs.values() if each.is_operation]
    programs, seconds = sum(e.compilations for e in eager), sum(e.seconds for e in eager)
    if seconds > cost.seconds * (2 if cost.is_operation else 1):
        return (
            f"{text} {programs:,} operations were called outside jit, and each is compiled as a "
            f"program of its own for every new shape: {format_seconds(seconds)} in all."
        )
    times = "once" if cost.compilations <= 1 else plural(cost.compilations, "time")
    text += f" The costliest was `{name}`, compiled {times}: {format_seconds(cost.seconds)}."
    is_large = cost.equations >= MIN_PROGRAM_EQUATIONS
    return f"{text} {explain_size(cost, None, evidence)}" if is_large else text


def _next_step(report: Report, evidence: Evidence) -> str:
    """Advises on the first finding, unless another part of the run is far larger."""
    if not evidence.has_jax:
        return "Run the doctor on the script that imports JAX."
    parts = _parts_of_the_run(report, evidence)
    kind = max(parts, key=parts.__getitem__)
    for first in report.findings[:1]:
        fix = f"Fix {first.rule} at {_place(first)}"
        if first.seconds is None:
            return f"{fix}, and run the doctor again."
        if _WEIGHT_OF_A_FINDING * first.seconds >= parts[kind]:
            saving = _size(first.seconds, evidence)
            return f"{fix}, to save up to {saving}. Then run the doctor again."
    if parts[kind] < _MIN_SECONDS_WORTH_WORK:
        return "The run was too short to judge. Run the doctor on a workload of realistic size."
    size = _size(parts[kind], evidence)
    if kind == "compiling":
        return f"{_advice_to_cache(size)} To judge its steps, run more of them."
    if kind == "executing":
        advice = f"Compiled code takes {size}. {_advice_on_compiled_code(report, evidence)}"
    else:
        advice = _advice_on_python(kind, parts[kind], report, evidence)
    if parts["compiling"] >= _LARGE_SHARE * evidence.run_seconds:
        advice += f" {_advice_to_cache(_size(parts['compiling'], evidence))}"
    return advice


def _advice_to_cache(size: str) -> str:
    return (
        f"If you run this program often, cache its compilations, to save up to {size} "
        "(jax-cookbook show compilation-cache)."
    )


def _advice_on_python(kind: str, seconds: float, report: Report, evidence: Evidence) -> str:
    """Advises on tracing, dispatch or plain Python, at the line that has the most of it."""
    size = _size(seconds, evidence)
    lead = max(report.lines, key=lambda line: line.kinds.get(kind, 0), default=None)
    if lead is None or kind not in lead.kinds:
        return f"Time outside JAX is {size}. It has no lines, so use a Python profiler."
    most = f"{format_seconds(min(seconds, lead.kinds[kind]))} of it at {_place(lead)}"
    if kind == "tracing":
        return (
            f"Tracing takes {size}, with {most}. The compilation cache does not save that, and an "
            "exported function does (jax-cookbook show export-and-reload)."
            f"{export_warning(evidence)}"
        )
    if kind == "dispatch":
        calls = f", which made {lead.calls:,} calls" if lead.calls > 1 else ""
        return (
            f"Calling JAX takes {size}, with {most}{calls}. Do more work in each jitted call "
            "(jax-cookbook show steps-per-call)."
        )
    return f"Python outside JAX takes {size}, with {most}. Make that line cheaper."


def _parts_of_the_run(report: Report, evidence: Evidence) -> dict[str, float]:
    """Returns the time of each kind of work. Reading the compilation cache cannot be saved."""
    dispatch = sum(line.kinds.get("dispatch", 0.0) for line in report.lines)
    python = sum(line.seconds for line in report.python)
    if evidence.why_sampling_stopped:
        python = evidence.warm_seconds - evidence.executing
    return {
        "compiling": evidence.compiling - evidence.reading_cache,
        "tracing": evidence.tracing,
        "executing": evidence.executing,
        "dispatch": dispatch,
        "python": python,
    }


def _advice_on_compiled_code(report: Report, evidence: Evidence) -> str:
    if not report.hotspots:
        return "Call `jax_cookbook.profile` on your step, to see its lines."
    lead = report.hotspots[0]
    hottest = f"The hottest line, {_place(lead)}, takes {format_seconds(lead.seconds)}"
    if (lead.roofline_share or 0) >= _NEAR_ROOFLINE:
        return (
            f"{hottest}, and is near this machine's roofline. To go faster, run it less often, "
            "give it less work, or use more or faster devices."
        )
    return f"{hottest}. Time a rewrite of it against the original with `jax_cookbook.compare`."


def _size(seconds: float, evidence: Evidence) -> str:
    share = min(1.0, seconds / (evidence.run_seconds or 1))
    return f"{format_seconds(seconds)}, or {share:.0%} of the run after imports"


def _place(entry: Finding | Hotspot | LineTime) -> str:
    return f"{Path(entry.file).name}:{entry.line}"
