"""Connects each metric to the code that measures it."""

from collections.abc import Callable
from functools import partial

from jax_cookbook._measure import probes, timing
from jax_cookbook._spec.metrics import Metric, Probe
from jax_cookbook._spec.variant import Variant

_READERS: dict[Probe, Callable[..., float]] = {
    Probe.COMPILE_TIME: timing.time_compilation,
    Probe.COLD_TIME: timing.time_from_cold,
    Probe.COMPILATIONS: timing.compilations_from_cold,
    Probe.COMPILED_MEMORY: probes.compiled_memory,
    Probe.PEAK_MEMORY: probes.peak_memory,
    Probe.ERROR: probes.numerical_error,
    Probe.HLO_INSTRUCTIONS: probes.hlo_instructions,
    Probe.PYTHON_CALLS: probes.python_calls,
    Probe.BYTES_EXCHANGED: probes.bytes_exchanged,
    Probe.FLOPS: probes.flops,
    Probe.KERNEL_LAUNCHES: probes.kernel_launches,
    Probe.CUSTOM: probes.custom,
}


def make_sampler(metric: Metric, variant: Variant) -> Callable[[], float]:
    """Returns a function that takes one sample. Any warm-up happens now."""
    if metric.probe is Probe.RUN_TIME:
        return timing.SteadyTimer(variant).sample
    if metric.probe is Probe.CORES_USED:
        return timing.CoreMeter(variant).sample
    if metric.kind == "cold":
        timing.start_compiler()
    return partial(_READERS[metric.probe], variant, *metric.options)
