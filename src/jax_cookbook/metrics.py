"""What a claim can measure."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Literal

from jax_cookbook.variant import Variant


@dataclass(frozen=True)
class Metric:
    """A cost of a variant. Less is better.

    Attributes:
        name: As it appears in reports.
        unit: "s", "B", "count", "cores", or "" for a plain number.
        kind: A "steady" metric is sampled warm and a "cold" one with JAX's caches cleared. An
            "exact" one is read once, a "cold count" once with the caches cleared, and a
            "process" one once in a worker of its own.
        reader: The module and function that take one reading in the worker. Named and not
            held, so that the parent can have a metric without importing JAX.
        options: Further arguments for that function.
    """

    name: str
    unit: str
    kind: Literal["steady", "cold", "exact", "cold count", "process"]
    reader: tuple[str, str]
    options: tuple[Any, ...] = ()

    @property
    def is_timed(self) -> bool:
        return self.kind in ("steady", "cold")

    def sampler(self, variant: Variant) -> Callable[[], float]:
        module, name = self.reader
        read = getattr(import_module(f"jax_cookbook.{module}"), name)
        return (
            read(variant).sample if self.kind == "steady" else lambda: read(variant, *self.options)
        )


RUN_TIME = Metric("run time", "s", "steady", ("timing", "SteadyTimer"))
COMPILE_TIME = Metric("compile time", "s", "cold", ("timing", "time_compilation"))
COLD_TIME = Metric("time from cold", "s", "cold", ("timing", "time_from_cold"))
COMPILATIONS = Metric("compilations", "count", "cold count", ("timing", "compilations_from_cold"))
COMPILED_MEMORY = Metric("compiled memory", "B", "exact", ("probes", "compiled_memory"))
PEAK_MEMORY = Metric("peak memory", "B", "process", ("probes", "peak_memory"))
ERROR = Metric("error", "", "exact", ("probes", "numerical_error"))
HLO_INSTRUCTIONS = Metric("HLO instructions", "count", "exact", ("probes", "hlo_instructions"))
PYTHON_CALLS = Metric("Python calls", "count", "exact", ("probes", "python_calls"))
BYTES_EXCHANGED = Metric("bytes exchanged", "B", "exact", ("probes", "bytes_exchanged"))
FLOPS = Metric("arithmetic operations", "count", "exact", ("probes", "flops"))
CORES_USED = Metric("cores in use", "cores", "steady", ("timing", "CoreMeter"))


def custom_metric(
    name: str, read: Callable[[Variant], float], unit: Literal["count", "B", ""] = "count"
) -> Metric:
    """Any exact cost that `read` can work out from a variant's `function` and `args`."""
    if not callable(read) or unit not in ("count", "B", ""):
        raise TypeError('custom_metric takes a name, a function and a unit: "count", "B" or ""')
    # Read after the timings, so `read` is free to clear JAX's caches.
    return Metric(name, unit, "cold count", ("probes", "custom"), (read,))


def hlo_count(name: str, *opcodes: str) -> Metric:
    """The number of instructions with one of these opcodes in the optimized HLO."""
    return Metric(name, "count", "exact", ("probes", "hlo_instructions"), opcodes)


def calls_to(name: str, function: Callable[..., Any]) -> Metric:
    """How often one warm call of a variant runs this Python function."""
    return Metric(name, "count", "exact", ("probes", "python_calls"), (function,))
