"""The harness's measurement, for two functions in the reader's own process."""

import math
import statistics
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import jax

from jax_cookbook import arrays, sampling, timing
from jax_cookbook.comparison import Comparison, Timing, outcome
from jax_cookbook.free_cores import CoreGate
from jax_cookbook.outputs import Leaves, check_outputs
from jax_cookbook.units import format_value
from jax_cookbook.variant import Variant

# A call is a pause if it takes this many medians. Pauses are reported from this share of the time.
_PAUSE_FACTOR = 5
_PAUSE_SHARE = 0.15


def compare(
    baseline: Callable[..., Any],
    candidate: Callable[..., Any],
    *args: Any,
    tolerance: float | None = 1e-4,
    budget: float = sampling.IN_PROCESS.budget,
) -> Comparison:
    """Times two functions on the same arguments, and says whether the candidate is faster.

    Every array in each result is waited for, the first call is timed apart from the rest, and a
    function that donates its arguments gets copies.

    Args:
        baseline: The function that you have.
        candidate: The one that should be faster.
        *args: Passed to both. For keywords, or for different arguments, pass lambdas.
        tolerance: How far the outputs may differ, as a share of each leaf's largest magnitude.
            None skips the check.
        budget: Seconds of sampling after which an unclear result is "inconclusive".

    Raises:
        OutputMismatch: If the outputs differ.
    """
    if not budget > 0:
        raise ValueError(f"budget must be a positive number of seconds, not {budget!r}")
    if tolerance is not None and not tolerance >= 0:
        raise ValueError(f"tolerance must be zero or more, or None, not {tolerance!r}")
    first, second = _Side("baseline", baseline, args), _Side("candidate", candidate, args)
    if tolerance is not None:
        check_outputs(first.output(), second.output(), tolerance)
    timers = {side.role: timing.SteadyTimer(side.variant()) for side in (first, second)}
    plan = replace(sampling.IN_PROCESS, budget=budget)
    series = sampling.Series(*timers, is_clear=lambda found: outcome(found) != "inconclusive")
    sampling.interleave(
        [series], lambda role: timers[role].sample(), plan, CoreGate(), timing.clock
    )

    notes = list(_settings_warnings())
    for side in (first, second):
        timer = timers[side.role]
        notes += side.cautions(timer.durations, timer.compilations)
    for note in notes:
        warnings.warn(note, stacklevel=2)
    found = plan.estimate(series.pairs)
    return Comparison(
        ratio=found.ratio,
        low=found.low,
        high=found.high,
        verdict=outcome(found),
        baseline=first.summary(found.baseline),
        candidate=second.summary(found.candidate),
        pairs=len(series.pairs),
        warnings=tuple(notes),
    )


class _Side:
    """One of the two functions, after its first call."""

    def __init__(self, role: str, function: Callable[..., Any], args: tuple[Any, ...]) -> None:
        if not callable(function):
            raise TypeError(
                f"the {role} must be a function, not a {type(function).__name__}: "
                "write compare(f, g, x), not compare(f(x), g(x))"
            )
        self.role = role
        self._variant = Variant(function, *args, recompiles=True)
        # On copies, since only a call can tell whether the function consumes its arguments.
        copies = arrays.copy_arrays(args)
        with timing.count_compilations() as compilations:
            start = timing.clock()
            self._result = timing.call(self._variant, copies)
            self._first_call = timing.clock() - start
        self._compilations = compilations.count
        self._variant.donates = arrays.any_deleted(copies)
        self._returns_nothing = self._result is None
        if isinstance(self._result, Iterator):
            raise TypeError(
                f"the {role} returns an iterator, which has done no work yet: use list()"
            )

    def output(self) -> Leaves:
        return arrays.to_host(self._result)

    def variant(self) -> Variant:
        self._result = None  # frees its memory
        return self._variant

    def summary(self, steady: float) -> Timing:
        function = getattr(self._variant.function, "func", self._variant.function)
        name = str(getattr(function, "__name__", type(function).__name__))
        return Timing(name, steady, self._first_call, self._compilations)

    def cautions(self, durations: list[float], compilations: int) -> Iterator[str]:
        if self._returns_nothing:
            yield f"the {self.role} returns None, so work that it starts is not waited for"
        if compilations:
            yield (
                f"the {self.role} recompiles: {compilations} compilations in {len(durations)} warm "
                "calls are part of its steady time. See the recipes hoist-jit and bucket-shapes"
            )
        median = statistics.median(durations)
        pauses = [seconds for seconds in durations if seconds > _PAUSE_FACTOR * median]
        if pauses and (share := math.fsum(pauses) / math.fsum(durations)) >= _PAUSE_SHARE:
            yield (
                f"the {self.role} has rare long pauses that its median hides: {len(pauses)} of "
                f"{len(durations)} calls took up to {format_value(max(pauses), 's')}, and "
                f"{share:.0%} of the time. Suspect garbage collection, or other programs"
            )


def _settings_warnings() -> Iterator[str]:
    if jax.config.values.get("jax_disable_jit"):
        yield "jit is switched off (JAX_DISABLE_JIT), so nothing was compiled as a whole"
    if jax.config.values.get("jax_compilation_cache_dir"):
        yield "JAX_COMPILATION_CACHE_DIR is set, so a first call may have come from that cache"
