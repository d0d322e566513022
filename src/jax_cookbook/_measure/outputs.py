"""Compares two results, leaf by leaf. Nothing here imports JAX."""

import math
from typing import Any

import numpy as np

from jax_cookbook.errors import OutputMismatch

# A result on the host: each leaf's path in the pytree, and its value.
Leaves = list[tuple[str, Any]]


def relative_error(expected: Leaves, actual: Leaves) -> float:
    """Returns the largest difference in any leaf, as a share of that leaf's largest magnitude."""
    return max((error for _, error in _leaf_errors(expected, actual)), default=0.0)


def check_outputs(expected: Leaves, actual: Leaves, tolerance: float) -> None:
    """Raises OutputMismatch if any leaf differs by more than the tolerance."""
    for name, error in _leaf_errors(expected, actual):
        if error > tolerance:
            raise OutputMismatch(
                f"{name} differs by {error:.2g} of its largest value (tolerance {tolerance:g})"
            )


def check_meaningful(leaves: Leaves) -> None:
    """Raises OutputMismatch for an empty or NaN result, which could agree without being right."""
    if not leaves:
        raise OutputMismatch("it returns nothing, so there is no result to wait for or to check")
    if name := first_nan(leaves):
        raise OutputMismatch(f"{name} holds NaN")


def first_nan(leaves: Leaves) -> str | None:
    """Returns the name of the first leaf that holds a NaN."""
    for path, leaf in leaves:
        if isinstance(leaf, np.ndarray) and leaf.dtype.kind in "fc" and np.isnan(leaf).any():
            return f"output{path}"
    return None


def _leaf_errors(expected: Leaves, actual: Leaves) -> list[tuple[str, float]]:
    if len(expected) != len(actual):
        raise OutputMismatch(f"one output has {len(expected)} leaves and the other {len(actual)}")
    return [
        (f"output{path}", _leaf_error(f"output{path}", want, got))
        for (path, want), (_, got) in zip(expected, actual, strict=True)
    ]


def _leaf_error(name: str, want: Any, got: Any) -> float:
    if not (isinstance(want, np.ndarray) and isinstance(got, np.ndarray)):
        if type(want) is not type(got) or want != got:
            raise OutputMismatch(f"{name} is {want!r:.60} on one side and {got!r:.60} on the other")
        return 0.0
    if want.shape != got.shape:
        raise OutputMismatch(
            f"{name} has shape {want.shape} on one side and {got.shape} on the other"
        )
    if want.dtype.kind not in "fc" and got.dtype.kind not in "fc":
        if differing := np.count_nonzero(want != got):
            raise OutputMismatch(f"{name} differs in {differing} of {want.size} elements")
        return 0.0
    finite = np.isfinite(want) & np.isfinite(got)
    if not np.array_equal(want[~finite], got[~finite], equal_nan=True):
        raise OutputMismatch(f"{name} is NaN or infinite where the other side is not")
    want = want[finite].astype(np.result_type(want, np.float64))
    difference = float(np.abs(want - got[finite]).max(initial=0))
    scale = float(np.abs(want).max(initial=0))
    return difference / scale if scale else math.inf if difference else 0.0
