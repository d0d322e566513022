"""The batched-cond rule: a costly branch that vmap runs for every example."""

import math
import sys
from typing import Any

from jax_cookbook import jax_internals
from jax_cookbook.diagnosis import source
from jax_cookbook.diagnosis.programs import inner_programs
from jax_cookbook.diagnosis.report import Finding, estimated
from jax_cookbook.diagnosis.source import Place, Site

# docs/doctor/rules/batched-cond.md gives the reason for each.
LEAST_RATIO = 10
LEAST_OPERATIONS = 1_000_000
ASSUMED_TRIPS = 100

_CUBIC = {"cholesky", "eig", "eigh", "lu", "qr", "geqrf", "schur", "svd", "triangular_solve"}


class Branches:
    def __init__(self) -> None:
        self.findings: dict[Site, Finding] = {}

    def note(self, branches: tuple[Any, ...], batch: int, origin: tuple[Place, ...]) -> None:
        stack = origin or source.places_of(source.frames_from(sys._getframe()))
        callers = [
            place
            for place in stack
            if source.is_own(place[0]) or not (jax_internals.is_jax(place[0]) or _is_ours(place))
        ]
        # A library's own cond is not the reader's to mend.
        if not (callers and source.is_own(callers[0][0])):
            return
        cheapest, *_, costliest = sorted(map(operations, branches))
        # Even a branch that does nothing has a result to write.
        cheapest = max(cheapest, sum(getattr(each, "size", 1) for each in branches[0].out_avals))
        if costliest >= LEAST_RATIO * cheapest and costliest * batch >= LEAST_OPERATIONS:
            site = source.site_of(callers[0])
            message = (
                f"Under vmap, this condition differs between examples, so all {batch:,} of them "
                f"run every branch. The costliest has roughly {costliest:,} operations, and the "
                f"cheapest {cheapest:,}. If few examples need it, most of that work is thrown away."
            )
            self.findings[site] = estimated("batched-cond", site, None, "vmap-of-cond", message)


def _is_ours(place: Place) -> bool:
    return "jax_cookbook" in place[0].co_filename


def operations(program: Any) -> int:
    """A rough count of a program's arithmetic. XLA's own counts a loop's body only once."""
    return sum(map(_operations_of, program.eqns))


def _operations_of(equation: Any) -> int:
    name, inner = equation.primitive.name, [operations(each) for each in inner_programs(equation)]
    if inner:
        trips = {"scan": equation.params.get("length", 1), "while": ASSUMED_TRIPS}.get(name, 1)
        return trips * (max(inner) if name == "cond" else sum(inner))
    shapes: list[tuple[int, ...]] = [getattr(each.aval, "shape", ()) for each in equation.invars]
    result = max(
        (math.prod(getattr(each.aval, "shape", ())) for each in equation.outvars), default=0
    )
    if name == "dot_general":
        summed = equation.params["dimension_numbers"][0][0]
        return 2 * result * math.prod(shapes[0][axis] for axis in summed)
    if name == "conv_general_dilated":
        features = shapes[1][equation.params["dimension_numbers"].rhs_spec[0]]
        return 2 * result * math.prod(shapes[1]) // features
    if name in _CUBIC:
        return result * shapes[0][-1]
    if name in ("sort", "fft"):
        return result * result.bit_length()
    return max(result, math.prod(shapes[0])) if name.startswith(("reduce", "arg")) else result
