"""Times each step of fit.py in fresh processes, and checks that they find the same parameters."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.case_studies.recording import record, record_doctor
from jax_cookbook._results.formatting import markdown_table
from jax_cookbook._runner.environment import find_environment
from jax_cookbook._text import format_factor, format_value

FOLDER = Path(__file__).parent
STEPS = ("draft", "batched", "least_squares")
ROUNDS, MAX_DIFFERENCE = 3, 1e-4
Fit = dict[str, Any]


def run(step: str, cache: str = "", data_sets: int = 1) -> list[Fit]:
    """Runs a step in a new process, with the persistent compilation cache in `cache` or off."""
    settings = {
        "JAX_ENABLE_COMPILATION_CACHE": str(bool(cache)),
        "JAX_COMPILATION_CACHE_DIR": cache,
    }
    command = [sys.executable, "fit.py", step, str(data_sets)]
    output = subprocess.check_output(command, cwd=FOLDER, env=os.environ | settings, text=True)
    return [json.loads(line) for line in output.splitlines()]


def difference(fit: Fit, reference: Fit) -> float:
    return float(np.abs(np.divide(fit["params"], reference["params"]) - 1).max())


def row(name: str, fits: list[Fit], draft: list[Fit]) -> tuple[str, ...]:
    seconds = [each["seconds"] for each in fits]
    median = statistics.median(seconds)
    return (
        name,
        f"{format_value(median, 's')} ({min(seconds):.1f}–{max(seconds):.1f})",
        format_factor(statistics.median(each["seconds"] for each in draft) / median),
        str(fits[0]["iterations"]),
        f"{difference(fits[0], draft[0]):.0e}" if fits is not draft else "–",
    )


def main() -> None:
    fits: dict[str, list[Fit]] = {}
    later = []
    with tempfile.TemporaryDirectory() as cache:
        run(STEPS[-1], cache)
        for _ in range(ROUNDS):
            for step in STEPS:
                first, *others = run(step, data_sets=2 if step == STEPS[-1] else 1)
                fits.setdefault(f"`{step}`", []).append(first)
                later += [each["seconds"] for each in others]
            fits.setdefault(f"`{STEPS[-1]}`, cache on disk", []).extend(run(STEPS[-1], cache))
    draft = fits["`draft`"]
    headings = "Step", "Time (range)", "Speedup", "Iterations", "Largest relative difference"
    table = markdown_table(headings, [row(name, each, draft) for name, each in fits.items()])
    record(
        FOLDER,
        "figures",
        f"{table}\n\nA second data set in the same process takes "
        f"{format_value(statistics.median(later), 's')} with `{STEPS[-1]}`. Measured with Diffrax "
        f"{version('diffrax')} and Optimistix {version('optimistix')} on {find_environment()}.",
    )
    for step in STEPS:
        record_doctor(FOLDER, "fit.py", step)
    if any(difference(fit, draft[0]) > MAX_DIFFERENCE for each in fits.values() for fit in each):
        sys.exit("error: the steps do not find the same parameters")


if __name__ == "__main__":
    main()
