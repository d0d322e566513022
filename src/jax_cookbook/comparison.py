"""Defines what `compare` returns, and how it prints."""

import html
from dataclasses import dataclass
from typing import Literal

from jax_cookbook._stats.intervals import Estimate
from jax_cookbook._text import format_value, one_line, ratio_and_interval

Outcome = Literal["faster", "slower", "same", "inconclusive"]

# A difference counts only when its whole interval is beyond the first. Within the second, and not
# beyond the first, two functions are the same. They overlap so that every ratio can be decided.
_THRESHOLD = 1.05
_SAME = 1.10


def outcome(estimate: Estimate) -> Outcome:
    """Returns the verdict of `compare` for an estimate."""
    if estimate.low > _THRESHOLD:
        return "faster"
    if estimate.high < 1 / _THRESHOLD:
        return "slower"
    return "same" if estimate.low >= 1 / _SAME and estimate.high <= _SAME else "inconclusive"


@dataclass(frozen=True)
class Timing:
    """One function's times, in seconds.

    Attributes:
        name: The function's name.
        steady: The median time of a warm call.
        first_call: The time of the first call that `compare` made, with any compilation in it.
        compilations: How many programs that first call compiled.
    """

    name: str
    steady: float
    first_call: float
    compilations: int


@dataclass(frozen=True, repr=False)
class Comparison:
    """How a candidate's speed compares with a baseline's.

    Attributes:
        ratio: The baseline's time over the candidate's, so above 1 is faster.
        low: The lower end of the ratio's 95% interval, which is from this one process.
        high: Its upper end.
        verdict: "faster", "slower", "same" or "inconclusive", said of the candidate.
        baseline: The baseline's times.
        candidate: The candidate's times.
        pairs: How many pairs of samples were taken.
        warnings: What the figures may hide.
    """

    ratio: float
    low: float
    high: float
    verdict: Outcome
    baseline: Timing
    candidate: Timing
    pairs: int
    warnings: tuple[str, ...]

    def __repr__(self) -> str:
        rows = self._rows()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        table = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([self._headline(), *table, *(f"warning: {w}" for w in self.warnings)])

    def _repr_html_(self) -> str:
        def tagged(tag: str, *texts: str) -> str:
            return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

        head, *body = self._rows()
        rows = [tagged("th", *head), *(tagged("td", *row) for row in body)]
        table = "".join(f"<tr>{row}</tr>" for row in rows)
        warnings = tagged("p", *(f"Warning: {warning}" for warning in self.warnings))
        return f"<p>{tagged('strong', self._headline())}</p><table>{table}</table>{warnings}"

    def _headline(self) -> str:
        ratio, interval = ratio_and_interval(self.ratio, self.low, self.high)
        prefix = "" if self.verdict in ("faster", "slower") else f"{self.verdict}: "
        return f"{prefix}{ratio} (95% interval {interval}; {self.pairs} pairs in one process)"

    def _rows(self) -> list[tuple[str, str, str, str, str]]:
        rows = [("", "function", "steady", "first call", "compilations")]
        for role, side in (("baseline", self.baseline), ("candidate", self.candidate)):
            steady, first = format_value(side.steady, "s"), format_value(side.first_call, "s")
            rows.append((role, one_line(side.name), steady, first, str(side.compilations)))
        return rows
