"""Defines a sweep: the same comparison at several sizes."""

from collections.abc import Callable, Sequence

from jax_cookbook._spec.claims import Claim
from jax_cookbook._spec.metrics import RUN_TIME, Metric
from jax_cookbook._spec.variant import Variants


class Sweep:
    """Measures candidates against a baseline at each size. It runs with `--large`.

    Args:
        parameter: What the sizes count, as a plural: "groups", "steps".
        sizes: Two or more positive whole numbers, in rising order.
        variants: Takes a size, and returns variants as the recipe's `variants()` does.
        baseline: A name in what it returns.
        *candidates: Other names.
        metrics: What to compare. Each gets a chart.
        tolerance: As for a claim. Outputs are compared at every size.
        atol: As for a claim.
    """

    def __init__(
        self,
        parameter: str,
        sizes: Sequence[int],
        variants: Callable[[int], Variants],
        baseline: str,
        *candidates: str,
        metrics: Sequence[Metric] = (RUN_TIME,),
        tolerance: float | None = 1e-4,
        atol: float = 0.0,
    ) -> None:
        if not (isinstance(parameter, str) and callable(variants)):
            raise TypeError("a Sweep takes a parameter's name, its sizes and a function of a size")
        self.parameter = parameter
        self.sizes = tuple(sizes)
        are_counts = all(type(size) is int and size > 0 for size in self.sizes)
        if not are_counts or len(self.sizes) < 2 or list(self.sizes) != sorted(set(self.sizes)):
            raise ValueError(
                f"the sweep of {parameter} needs two or more positive whole sizes, in rising order"
            )
        self.variants = variants
        self.claims = [
            Claim(baseline, candidate, metric=metric, tolerance=tolerance, atol=atol)
            for metric in metrics
            for candidate in candidates
        ]
        if not self.claims:
            raise ValueError(f"the sweep of {parameter} needs a candidate and a metric")
