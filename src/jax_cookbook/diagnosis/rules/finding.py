"""Defines a finding, which is what a rule reports."""

from dataclasses import dataclass

from jax_cookbook._text import one_line, wrap
from jax_cookbook.diagnosis.evidence import Site


@dataclass(frozen=True)
class Finding:
    """One cause of lost time.

    Attributes:
        rule: Such as "recompile-shape".
        file: The user's file, relative to the folder that the run started in if it is below it.
        line: The line in that file.
        seconds: What it cost, or None if that is unknown.
        is_estimate: Whether `seconds` was estimated, for example from samples, and not timed.
        recipe: The id of the recipe that fixes it.
        message: The cause, in words.
    """

    rule: str
    file: str
    line: int
    seconds: float | None
    is_estimate: bool
    recipe: str
    message: str

    @property
    def site(self) -> Site:
        return Site(self.file, self.line)

    @property
    def cost(self) -> str:
        if self.seconds is None:
            return "cost unknown"
        return f"about {self.seconds:.2g} s" if self.is_estimate else format_seconds(self.seconds)

    def __str__(self) -> str:
        heading = one_line(f"{self.file}:{self.line}: {self.rule}, {self.cost}")
        body = wrap(self.message, 76)
        return "\n    ".join(
            [heading, *body, f"To see the fix, run: jax-cookbook show {self.recipe}"]
        )


def measured(rule: str, site: Site, seconds: float, recipe: str, message: str) -> Finding:
    """Makes a finding whose cost was read from a clock."""
    return Finding(rule, *site, round(seconds, 4), False, recipe, message)


def estimated(rule: str, site: Site, seconds: float | None, recipe: str, message: str) -> Finding:
    """Makes a finding whose cost was sampled or apportioned, or is unknown."""
    return Finding(rule, *site, seconds and float(f"{seconds:.3g}"), True, recipe, message)


def format_seconds(seconds: float) -> str:
    return f"{seconds:.{2 if seconds < 1 else 1}f} s"
