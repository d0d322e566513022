"""Runs the trials: `compare` on known ratios, and the whole harness on unlike pairs."""

import itertools
import statistics
import time
import warnings
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from benchmarks.calibration.scoring import Trial
from benchmarks.calibration.workloads import WORKLOADS
from jax_cookbook import compare
from jax_cookbook._results.schema import ClaimResult
from jax_cookbook._runner.pool import WorkerPool
from jax_cookbook._runner.recipe_check import check_recipe
from jax_cookbook._runner.scheduler import run_alone
from jax_cookbook._spec.process_config import TIMEOUT, ProcessConfig
from jax_cookbook._spec.recipes import read_recipe
from jax_cookbook._stats.sampling import STEADY

_UNLIKE_ROWS = (8, 256)
_PILOT_PROCESSES = 3
# The floors lie this far from the pilot's ratio, on either side: one true claim, one false.
_FLOOR_DISTANCE = 1.5


def known_ratio_trials(count: int) -> Iterator[Trial]:
    for workload in itertools.islice(itertools.cycle(WORKLOADS), count):
        functions = workload.functions()
        start = time.perf_counter()
        with warnings.catch_warnings(action="ignore"):
            found = compare(*functions)
        yield Trial(
            workload=workload.name,
            truth=workload.truth,
            ratio=found.ratio,
            low=found.low,
            high=found.high,
            verdict=found.verdict,
            seconds=time.perf_counter() - start,
        )


def unlike_trials(count: int) -> Iterator[Trial]:
    for rows in _UNLIKE_ROWS:
        yield from _unlike_trials(rows, count // len(_UNLIKE_ROWS))


def _unlike_trials(rows: int, count: int) -> Iterator[Trial]:
    pilot = _check(rows, None, _PILOT_PROCESSES)
    guess = statistics.geometric_mean(_process_ratios(pilot))
    checks = _check(rows, max(guess / _FLOOR_DISTANCE, 1.01), count - count // 2)
    checks += _check(rows, guess * _FLOOR_DISTANCE, count // 2)
    for check in checks:
        claim, seconds = check
        assert claim.ratio and claim.low and claim.high
        others = _process_ratios([other for other in pilot + checks if other is not check])
        truth = statistics.geometric_mean(others)
        alone = [STEADY.estimate([(a, b) for a, b in run]) for run in claim.samples]
        yield Trial(
            workload=f"eager against jitted, {rows} rows",
            truth=truth,
            ratio=claim.ratio,
            low=claim.low,
            high=claim.high,
            verdict=claim.verdict,
            seconds=seconds,
            floor=claim.floor,
            truth_processes=len(others),
            covered_alone=[each.low <= truth <= each.high for each in alone],
        )


def _check(rows: int, floor: float | None, times: int) -> list[tuple[ClaimResult, float]]:
    env = (("CALIBRATION_ROWS", str(rows)), ("CALIBRATION_FLOOR", str(floor or "")))
    recipe = read_recipe(Path(__file__).with_name("unlike_pair.py"))
    recipe = replace(recipe, process=ProcessConfig(env=env))
    checks = []
    with closing(WorkerPool(TIMEOUT)) as pool:
        for _ in range(times):
            start = time.perf_counter()
            (claim,) = run_alone(check_recipe(recipe, "standard", pool)).claims
            if claim.verdict == "error":
                raise RuntimeError(claim.reason)
            checks.append((claim, time.perf_counter() - start))
    return checks


def _process_ratios(checks: list[tuple[ClaimResult, float]]) -> list[float]:
    runs = (run for claim, _ in checks for run in claim.samples)
    return [STEADY.estimate([(a, b) for a, b in run]).ratio for run in runs]
