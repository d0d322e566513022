"""Takes exact readings of a variant: counts, bytes and numerical error."""

import math
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import jax

from jax_cookbook._measure import timing
from jax_cookbook._measure.arrays import to_host
from jax_cookbook._measure.changes import Snapshot
from jax_cookbook._measure.outputs import Changes, Leaves, relative_error
from jax_cookbook._spec.targets import current_target
from jax_cookbook._spec.variant import Variant
from jax_cookbook._system.memory import available_memory
from jax_cookbook._system.resident import peak_resident_bytes
from jax_cookbook._text import format_value
from jax_cookbook._xla import compilers, jax_internals, protos
from jax_cookbook._xla.buffers import planned_bytes
from jax_cookbook._xla.launches import launches
from jax_cookbook._xla.modules import COLLECTIVES, Module
from jax_cookbook.errors import MeasurementError, Skip


def output_of(variant: Variant, *, from_cold: bool = False) -> tuple[Leaves, Changes]:
    """Calls the variant. Fetches the part of its result that is compared, and what it changed."""
    args = timing.arguments(variant)
    snapshot = Snapshot(args)
    result = timing.result_of(variant, args, from_cold=from_cold)
    return to_host(variant.output(result) if variant.output else result), snapshot.changes()


def numerical_error(variant: Variant) -> float:
    """Returns the relative error of the variant's output against its reference."""
    if variant.reference is None:
        raise MeasurementError("an error needs something to be measured against: set reference=")
    return relative_error(to_host(variant.reference()), output_of(variant)[0])


def _compile(variant: Variant) -> Any:
    """Compiles the variant for this worker's target, or else for JAX's default device."""
    if target := current_target():
        lowering = compilers.lower(target, variant.function, *variant.args)
        return compilers.compile_lowering(target, lowering)
    return timing.lower(variant).compile()


def compiled_memory(variant: Variant) -> int:
    """Returns the bytes that the compiler plans for arguments, results and scratch space."""
    return planned_bytes(_compile(variant).memory_analysis())


def obstacle_to_running(variant: Variant) -> str:
    """Returns why a variant that compiles cannot be run here, or "" if it can."""
    if any(isinstance(leaf, jax.ShapeDtypeStruct) for leaf in jax.tree.leaves(variant.args)):
        return "is given only shapes"
    stats = jax.local_devices()[0].memory_stats() or {}
    if (planned := compiled_memory(variant)) > stats.get("bytes_limit", available_memory()):
        return f"needs {format_value(planned, 'B')} of memory"
    return ""


def output_shapes(variant: Variant) -> Leaves:
    """Returns the shape of each array that the variant would return, as text."""
    return to_host(
        jax.tree.map(lambda leaf: f"of shape {leaf.shape}", timing.lower(variant).out_info)
    )


def peak_memory(variant: Variant) -> int:
    """Returns the high-water mark of the device or, on a CPU, of this whole process."""
    timing.time_call(variant)
    if stats := jax.local_devices()[0].memory_stats():
        return stats["peak_bytes_in_use"]
    return peak_resident_bytes()


def custom(variant: Variant, read: Callable[[Variant], float]) -> float:
    """Reads a recipe's own metric, and refuses a value that cannot be a cost."""
    value = float(read(variant))
    if not 0 <= value < math.inf:
        raise MeasurementError(f"a metric must be finite and not negative, and this one is {value}")
    return value


def hlo_instructions(variant: Variant, *opcodes: str) -> int:
    """Counts the optimized instructions: all of them, or those with one of these opcodes."""
    return sum(not opcodes or opcode in opcodes for opcode, _ in _module(variant).operations())


def kernel_launches(variant: Variant) -> int:
    """Counts the kernels that one call launches."""
    return launches(_module(variant).entry)


def flops(variant: Variant) -> float:
    """Returns XLA's estimate of the arithmetic.

    It is taken before optimization, because afterwards XLA cannot see into library calls. Only
    the CPU backend gives an estimate at that stage, so a GPU's or TPU's program is lowered for it.
    """
    if jax.default_backend() != "cpu":
        variant = Variant(variant.function, *jax.tree.map(_without_device, variant.args))
    with jax.default_device(jax.devices("cpu")[0]):
        cost: Any = timing.lower(variant).cost_analysis()
    if not cost or cost.get("flops", 0) <= 0:
        raise Skip("XLA has no estimate of this program's arithmetic")
    return cost["flops"]


def _without_device(leaf: Any) -> Any:
    """Replaces an array with its shape and dtype, so that it does not select a device."""
    if not isinstance(leaf, jax.Array):
        return leaf
    return jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, weak_type=jax.typeof(leaf).weak_type)


def bytes_exchanged(variant: Variant) -> int:
    """Sums the results of all collectives on one device. A loop's body counts once."""
    return sum(size for opcode, size in _module(variant).operations() if opcode in COLLECTIVES)


def _module(variant: Variant) -> Module:
    serialized = jax_internals.serialized_module(jax_internals.executable_of(_compile(variant)))
    return Module(protos.parse("HloModule", serialized))


def python_calls(variant: Variant, function: Callable[..., Any] | None = None) -> int:
    """Counts the calls of one Python function, or of all, during one warm call of the variant."""
    timing.time_call(variant)
    args = timing.arguments(variant)
    calls = 0

    def count(frame: FrameType, event: str, argument: Any) -> None:
        nonlocal calls
        calls += event == "call" and (function is None or frame.f_code is function.__code__)

    previous = sys.getprofile()
    sys.setprofile(count)
    try:
        result = variant.function(*args)
    finally:
        sys.setprofile(previous)
    jax.block_until_ready(result)
    variant.after()
    return calls
