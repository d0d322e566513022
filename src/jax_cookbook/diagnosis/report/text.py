"""Formats a report as text."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from jax_cookbook._spec.targets import parse_target
from jax_cookbook._text import format_value, one_line, plural, wrap
from jax_cookbook.diagnosis.fit import describe_fit
from jax_cookbook.diagnosis.report import tables
from jax_cookbook.diagnosis.rules.finding import format_seconds

if TYPE_CHECKING:
    from jax_cookbook.diagnosis.report.record import Report

# A table is left out if what it divides up is smaller than this.
_MIN_SECONDS, _MIN_SHARE_OF_RUN, _MIN_BYTES = 0.01, 0.1, 50_000_000


def report_text(report: "Report") -> str:
    summary = "\n".join([_summary(report), *map(format_note, report.notes)])
    findings = map(str, report.findings) if report.findings else ["No findings."]
    return "\n\n".join([summary, *_account(report), *findings, *_details(report)])


def format_note(note: str) -> str:
    return "\n".join(wrap(note, 98))


def _summary(report: "Report") -> str:
    python = max(0.0, report.seconds - report.tracing - report.compiling - report.executing)
    imports = min(python, report.importing)
    text = f"jax-cookbook doctor: the run took {format_seconds(report.seconds)}"
    if report.process_peak_bytes:
        text += f", and the process peaked at {format_value(report.process_peak_bytes, 'B')}"
    text += (
        f"\ntracing {format_seconds(report.tracing)}, compiling {format_seconds(report.compiling)} "
        f"({plural(report.compilations, 'program')}), "
        f"compiled code {format_seconds(report.executing)}, Python {format_seconds(python)}"
    )
    return f"{text} (imports {format_seconds(imports)})" if imports >= 0.05 else text


def _account(report: "Report") -> Iterator[str]:
    total = accounted_seconds(report)
    if report.lines and total >= _MIN_SECONDS:
        heading = f"Where the time went: {format_seconds(total)} after imports"
        yield f"{heading}\n{tables.lines_table(report.lines, total)}"


def accounted_seconds(report: "Report") -> float:
    """Returns the time that the shares of the lines are of."""
    return max(report.seconds - report.importing, sum(line.seconds for line in report.lines))


def executing_seconds(report: "Report") -> float:
    """Returns the time that the shares of the lines in compiled code are of."""
    return max(report.executing, sum(hotspot.seconds for hotspot in report.hotspots))


def matters(seconds: float, report: "Report") -> bool:
    return seconds >= max(_MIN_SECONDS, _MIN_SHARE_OF_RUN * (report.seconds - report.importing))


def memory_matters(report: "Report") -> bool:
    return report.peak_bytes >= (1 if report.target else _MIN_BYTES)


def _details(report: "Report") -> Iterator[str]:
    if matters(sum(program.seconds for program in report.programs), report):
        why = [f"  {line}" for line in wrap(report.why_compiling, 96)]
        yield "\n".join(["Costliest programs", tables.programs_table(report.programs), *why])
    if report.hotspots and matters(report.executing, report):
        table = tables.hotspots_table(report.hotspots, executing_seconds(report))
        yield f"Hottest lines in compiled code\n{table}"
    if memory_matters(report):
        name, peak = one_line(report.largest_program), format_value(report.peak_bytes, "B")
        heading = f"Memory at the peak of the largest program, `{name}`: {peak}"
        if report.target:
            fit = describe_fit(report.peak_bytes, parse_target(report.target))
            heading += f" on each device\n{format_note(fit)}"
        yield f"{heading}\n{tables.memory_table(report.memory, report.peak_bytes)}"
    if report.next_step:
        yield format_note(f"Next step: {report.next_step}")
