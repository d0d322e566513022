"""The JAX Performance Cookbook's harness. Importing it does not import JAX."""

from typing import TYPE_CHECKING

from jax_cookbook.claims import Claim
from jax_cookbook.comparison import Comparison
from jax_cookbook.conditions import When
from jax_cookbook.errors import OutputMismatch, Skip
from jax_cookbook.inputs import normal_arrays
from jax_cookbook.machine import usable_cores
from jax_cookbook.metrics import (
    BYTES_EXCHANGED,
    COLD_TIME,
    COMPILATIONS,
    COMPILE_TIME,
    COMPILED_MEMORY,
    CORES_USED,
    ERROR,
    FLOPS,
    HLO_INSTRUCTIONS,
    PEAK_MEMORY,
    PYTHON_CALLS,
    RUN_TIME,
    calls_to,
    custom_metric,
    hlo_count,
)
from jax_cookbook.statements import (
    at_least,
    exactly,
    no_better_than,
    no_worse_than,
    scales_with_cores,
    under,
    within,
    worse_by,
)
from jax_cookbook.sweeps import Sweep
from jax_cookbook.variant import Variant, Variants

__all__ = [
    "BYTES_EXCHANGED",
    "COLD_TIME",
    "COMPILATIONS",
    "COMPILED_MEMORY",
    "COMPILE_TIME",
    "CORES_USED",
    "ERROR",
    "FLOPS",
    "HLO_INSTRUCTIONS",
    "PEAK_MEMORY",
    "PYTHON_CALLS",
    "RUN_TIME",
    "Claim",
    "Comparison",
    "OutputMismatch",
    "Skip",
    "Sweep",
    "Variant",
    "Variants",
    "When",
    "at_least",
    "calls_to",
    "check_file",
    "compare",
    "custom_metric",
    "exactly",
    "hlo_count",
    "no_better_than",
    "no_worse_than",
    "normal_arrays",
    "scales_with_cores",
    "under",
    "usable_cores",
    "within",
    "worse_by",
]


if TYPE_CHECKING:
    from jax_cookbook.comparing import compare
else:

    def __getattr__(name: str) -> object:
        if name != "compare":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from jax_cookbook.comparing import compare  # imports JAX

        return compare


def check_file(path: str) -> None:
    """Checks the recipe at `path`, with this program's arguments. Call it under `__main__`."""
    import sys

    from jax_cookbook import cli

    cli.run(cli.app, "jax-cookbook", ["check", path, *sys.argv[1:]])
