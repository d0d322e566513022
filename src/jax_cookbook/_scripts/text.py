"""Puts the result of a comparison into words and tables."""

from collections.abc import Iterator
from pathlib import Path

from jax_cookbook._scripts.result import Result
from jax_cookbook._tables import text_table
from jax_cookbook._text import format_number, format_value, one_line, plural, wrap

_WIDTH = 100
_LINES_SHOWN = 5
# Of the slower side's time. A smaller change is within the error of a profile.
_MIN_SHARE = 0.03
_ROWS = (
    ("time per step", "step_seconds", "s"),
    ("time", "seconds", "s"),
    ("  tracing", "tracing", "s"),
    ("  compiling", "compiling", "s"),
    ("  running", "running", "s"),
    ("compilations", "compilations", "count"),
    ("peak memory", "peak_bytes", "B"),
    ("peak device memory", "device_peak_bytes", "B"),
    ("imports (not counted)", "importing", "s"),
    ("start-up and exit (not counted)", "starting", "s"),
)


def describe_verdict(result: Result) -> str:
    """Returns the answer and the totals. A difference in output comes before the speed."""
    parts = [_wrap(_speed(result)), _outputs(result)]
    if result.outputs == "differ":
        parts.reverse()
    if result.steps:
        loop = f"A step is an iteration of the loop at {result.after.step_loop}."
        parts.append(_wrap(f"{loop} Each run was stopped after {result.steps:,} steps."))
    totals = text_table(("", "before", "after"), _totals(result), right=(1, 2))
    return "\n".join([*parts, "", totals])


def describe_details(result: Result) -> str:
    """Returns what takes further runs to find: the lines and the bisection. Then the notes."""
    parts = []
    if rows := list(_lines(result)):
        table = text_table(("before", "after", "line", ""), rows, right=(0, 1))
        parts.append(f"Lines whose time changed most, from one profiled run of each side\n{table}")
    if result.notes:
        parts.append("\n".join(map(_wrap, result.notes)))
    if result.first_changed:
        what = "changes the output" if result.outputs == "differ" else "is slower"
        parts.append(f"The first version that {what}: {result.first_changed}")
    return "\n\n".join(parts)


def _speed(result: Result) -> str:
    before, after = result.before.label, result.after.label
    ratio, low, high = result.speedup, result.low, result.high
    if result.verdict == "slower":
        ratio, low, high = 1 / ratio, 1 / high, 1 / low
    factor, per_step = f"{format_number(ratio)}x", " per step" if result.steps else ""
    claim = {
        "faster": f"{after} is {factor} faster{per_step} than {before}",
        "slower": f"{after} is {factor} slower{per_step} than {before}",
        "same": f"{after} takes the same time{per_step} as {before}, at {factor} its speed",
        "inconclusive": f"{after} ran at {factor} the speed{per_step} of {before}",
    }[result.verdict]
    interval = f"95% interval {format_number(low)}–{format_number(high)}"
    memory = {"smaller": ", and needs less memory", "larger": ", and needs more memory"}
    sentence = f"{claim} ({interval}; {result.pairs} pairs){memory.get(result.memory, '')}."
    is_unfinished = result.verdict == "inconclusive" and result.outputs != "differ"
    advice = " A larger --budget allows more runs." if is_unfinished else ""
    return f"{result.verdict.capitalize()}: {sentence}{advice}"


def _outputs(result: Result) -> str:
    if result.outputs == "differ":
        lines = (("before", result.before.differing_line), ("after", result.after.differing_line))
        shown = (
            f"  {name + ':':<8}{one_line(line or '(no more numbers)')}" for name, line in lines
        )
        return "\n".join(["The outputs differ, first in this line:", *shown])
    if result.outputs == "agree":
        text = f"The outputs agree ({plural(result.numbers_compared, 'number')})."
    else:
        text = "The outputs were not compared: the script prints no result that repeats."
    if result.numbers_left_out:
        count = plural(result.numbers_left_out, "number")
        text += f" Left out as times, or as varying between runs: {count}."
    return _wrap(text)


def _totals(result: Result) -> Iterator[tuple[str, ...]]:
    for heading, name, unit in _ROWS:
        values = getattr(result.before, name), getattr(result.after, name)
        if any(values):
            yield heading, *(format_value(value, unit) if value else "-" for value in values)


def _lines(result: Result) -> Iterator[tuple[str, ...]]:
    smallest = _MIN_SHARE * max(result.before.seconds, result.after.seconds)
    for line in result.lines[:_LINES_SHOWN]:
        if line.change >= smallest:
            times = (line.before_seconds, line.after_seconds)
            place = f"{Path(line.file).name}:{line.line}{' (removed)' if line.is_removed else ''}"
            code = line.code if len(line.code) <= 45 else f"{line.code[:42]}..."
            yield *(format_value(time, "s") if time else "-" for time in times), place, code


def _wrap(text: str) -> str:
    return "\n".join(wrap(text, _WIDTH))
