"""Defines a claim: two variants, a metric, and the expected relation between them."""

import re

from jax_cookbook._spec.conditions import Host, When
from jax_cookbook._spec.metrics import RUN_TIME, Metric
from jax_cookbook._spec.statements import Counts, Limit, RatioRange, Statement


class Claim:
    """Compares a candidate with a baseline on one metric.

    Args:
        baseline: A name in the recipe's `variants()`, or None for a claim about one variant.
        candidate: Another name.
        *statements: The first whose conditions this machine meets is checked. If none does, the
            claim is only measured.
        metric: What to compare.
        tolerance: How far the outputs may differ, as a share of each leaf's largest magnitude.
            None is for two sides that compute different things, such as two problem sizes.
        large: Too slow for every run. It is checked with `--large`, and for the site.
        myth: The name of a belief that is false if this claim holds, for the site's myths page.
    """

    def __init__(
        self,
        baseline: str | None,
        candidate: str,
        *statements: Statement,
        metric: Metric = RUN_TIME,
        tolerance: float | None = 1e-4,
        large: bool = False,
        myth: str = "",
    ) -> None:
        self.baseline = baseline
        self.candidate = candidate
        self.statements = statements
        self.metric = metric
        self.tolerance = tolerance
        self.large = large
        self.myth = myth
        self._validate()

    @property
    def name(self) -> str:
        against = "" if self.baseline is None else f" vs {self.baseline}"
        return f"{self.metric.name}: {self.candidate}{against}"

    @property
    def variants(self) -> tuple[str, ...]:
        return (self.candidate,) if self.baseline is None else (self.baseline, self.candidate)

    def statement_for(self, host: Host) -> Statement | None:
        """Returns the first statement whose conditions the host meets."""
        return next((stated for stated in self.statements if stated.when.met_by(host)), None)

    def _validate(self) -> None:
        if not isinstance(self.metric, Metric):
            raise TypeError(f"metric must be one such as RUN_TIME, not {self.metric!r}")
        if not all(type(name) is str for name in self.variants):
            raise TypeError(f"a Claim takes the names of variants, not {self.variants!r}")
        if not isinstance(self.tolerance, int | float | None):
            raise TypeError(f"tolerance must be a number or None, not {self.tolerance!r}")
        if not (isinstance(self.myth, str) and re.fullmatch("[a-z0-9-]*", self.myth)):
            raise ValueError(f"myth takes a name such as 'fresh-partial', not {self.myth!r}")
        if self.baseline == self.candidate:
            raise ValueError(f"'{self.name}' compares a variant with itself")
        for stated in self.statements:
            if not isinstance(stated, RatioRange | Counts | Limit):
                raise TypeError(
                    f"'{self.name}' needs a statement such as at_least(2), not {stated!r}"
                )
            if not isinstance(stated.when, When):
                raise TypeError(f"when= takes a When(...), not {stated.when!r}")
            if self.metric.is_timed and not isinstance(stated, RatioRange):
                raise ValueError(f"'{self.name}' is timed, so it can only state a ratio")
        compares = self.metric.is_timed or any(
            isinstance(stated, RatioRange) or getattr(stated, "baseline", None) is not None
            for stated in self.statements
        )
        if compares and self.baseline is None:
            raise ValueError(f"'{self.name}' needs a baseline")
