"""Runs the calibration, and writes the figures that the method page includes."""

import json
import statistics
import time
from contextlib import nullcontext
from dataclasses import asdict
from datetime import date
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.calibration.hog import hogging
from benchmarks.calibration.scoring import Trial, score
from benchmarks.calibration.trials import known_ratio_trials, unlike_trials
from benchmarks.calibration.with_pyperf import PyperfResult, compare_with_pyperf
from benchmarks.calibration.workloads import WORKLOADS
from jax_cookbook._results.formatting import markdown_table
from jax_cookbook._runner.environment import find_environment

_FULL = 200
_UNLIKE_SHARE = 0.1
_FOR_PYPERF = ("1x at 1 ms", "1.3x at 1 ms", "2x at 1 ms")
_PUBLISHED = Path(__file__).with_name("figures.md")
_RAW = Path("build/calibration.json")


def main(
    trials: Annotated[int, typer.Option(min=20, help="Only a run of 200 is published.")] = _FULL,
) -> None:
    """Run the trials, quiet and beside a CPU hog. Exits with 1 if a target is missed."""
    start = time.monotonic()
    environment = find_environment()
    for workload in WORKLOADS:
        workload.functions()  # sized now, while the machine is quiet
    unlike = 2 * round(trials * _UNLIKE_SHARE / 2)
    runs: dict[str, list[Trial]] = {"quiet": [], "hog": []}
    for condition in runs:
        with hogging() if condition == "hog" else nullcontext():
            for trial in chain(known_ratio_trials(trials - unlike), unlike_trials(unlike)):
                runs[condition].append(trial)
                print(_line(condition, trial), flush=True)
    _RAW.parent.mkdir(exist_ok=True)
    _RAW.write_text(json.dumps({name: list(map(asdict, run)) for name, run in runs.items()}))
    report = _scores(runs["quiet"], runs["hog"])
    if trials == _FULL:
        with hogging():
            rivals = [compare_with_pyperf(each) for each in WORKLOADS if each.name in _FOR_PYPERF]
        minutes = (time.monotonic() - start) / 60
        where = f"Measured on {environment}, on {date.today()}, in {minutes:.0f} minutes."
        report = f"{where}\n\n{report}\n\n{_beside_pyperf(rivals, runs['hog'])}"
        _PUBLISHED.write_text(report + "\n", encoding="utf-8")
    print(f"\n{report}")
    raise typer.Exit(int(not all(row.is_met for run in runs.values() for row in score(run))))


def _line(condition: str, trial: Trial) -> str:
    flags = " WRONG" * trial.is_wrong + " not covered" * (not trial.covers)
    found = f"{trial.ratio:.3f} ({trial.low:.3f}–{trial.high:.3f}), truth {trial.truth:.3f}"
    return f"{condition:<6}{trial.workload}: {trial.verdict}, {found}, {trial.seconds:.1f} s{flags}"


def _scores(quiet: list[Trial], hog: list[Trial]) -> str:
    rows = (
        [pair[0].what, *(s.figure + " (missed)" * (not s.is_met) for s in pair), pair[0].target]
        for pair in zip(score(quiet), score(hog), strict=True)
    )
    return markdown_table(["", "Quiet", "Beside the hog", "Target"], rows)


def _beside_pyperf(rivals: list[PyperfResult], hog: list[Trial]) -> str:
    rows = []
    for rival in rivals:
        ours = [trial for trial in hog if trial.workload == rival.workload]
        ratios = sorted(trial.ratio for trial in ours)
        said = f"{ratios[0]:.2f}x to {ratios[-1]:.2f}x in {len(ours)} tries"
        took = f"{statistics.median(trial.seconds for trial in ours):.1f} s"
        rows.append([rival.workload, rival.says, f"{rival.seconds:.0f} s", said, took])
    return markdown_table(
        ["Beside the hog", "pyperf, one try", "Time", "`compare`", "Median time"], rows
    )


if __name__ == "__main__":
    typer.run(main)
