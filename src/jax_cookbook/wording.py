"""A claim's result in words, the same in the terminal and on the site."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import get_args

from jax_cookbook.results import ClaimResult
from jax_cookbook.units import comparatives, format_number, format_value
from jax_cookbook.verdicts import Verdict

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]+")


def one_line(text: str) -> str:
    """Text from a recipe or a file, without anything that could steer a terminal."""
    return _CONTROL.sub(" ", text)


def markdown_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The cells are Markdown: text from a recipe or a file must be escaped first."""
    return "\n".join(f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *rows))


def ratio_and_interval(ratio: float, low: float, high: float, unit: str = "s") -> tuple[str, str]:
    """("12.0x faster", "11.5–12.6"). A loss is inverted, since 5x slower reads better than 0.2x."""
    better, worse = comparatives(unit)
    word = f" {better}" if low > 1 else ""
    if low > 0 and high < 1:
        ratio, low, high, word = 1 / ratio, 1 / high, 1 / low, f" {worse}"
    return f"{format_number(ratio)}x{word}", f"{format_number(low)}–{format_number(high)}"


def measured(claim: ClaimResult, *, interval: bool = True) -> str:
    if claim.is_timed and claim.ratio and claim.low is not None and claim.high is not None:
        ratio, ends = ratio_and_interval(claim.ratio, claim.low, claim.high, claim.unit)
        return f"{ratio} ({ends})" if interval else ratio
    return values(claim)


def values(claim: ClaimResult) -> str:
    return _before_and_after(claim.baseline_value, claim.candidate_value, claim.unit)


def errors(claim: ClaimResult) -> str:
    """Each side's error against its reference, which belongs beside a speed."""
    text = _before_and_after(claim.baseline_error, claim.candidate_error, "")
    return f"error {text}" if text and claim.is_timed else ""


def _before_and_after(before: float | None, after: float | None, unit: str) -> str:
    return " → ".join(format_value(value, unit) for value in (before, after) if value is not None)


def processes(claim: ClaimResult) -> str:
    return "one process" if claim.processes == 1 else f"{claim.processes} processes"


def tally(claims: list[ClaimResult]) -> str:
    counts = Counter(claim.verdict for claim in claims)
    found = [f"{counts[verdict]} {verdict}" for verdict in get_args(Verdict) if counts[verdict]]
    return ", ".join(found) or "no verdicts"
