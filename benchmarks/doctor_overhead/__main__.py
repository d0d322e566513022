"""Runs a loop with and without the doctor, writes figures.md, and fails on a missed target."""

import os
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

from benchmarks.doctor_overhead import healthy_loop, long_scan, many_functions
from jax_cookbook import doctor
from jax_cookbook._results import formatting
from jax_cookbook._runner.environment import find_environment
from jax_cookbook._stats import intervals
from jax_cookbook._text import format_value

# For the estimate, and for the upper end of its interval.
MOST_OVERHEAD, MOST_POSSIBLE_OVERHEAD = 0.05, 0.10
MOST_COMPILING_OVERHEAD, COMPILING_PAIRS = 0.10, 3
MOST_GROWTH = 2_000_000
MOST_SCAN_SECONDS, MOST_SCAN_BYTES = 3.0, 500_000_000
PAIRS, STEPS, WIDTH = 120, 1000, 256
SCAN_PAIRS = 5


def step_seconds(train: Callable[[int], None], *, watched: bool = False) -> float:
    with doctor(quiet=True) if watched else nullcontext() as report:
        start = time.perf_counter()
        train(STEPS)
        seconds = time.perf_counter() - start
    if report and (report.findings or report.notes or not report.hotspots):
        sys.exit(f"the report on a healthy loop is not clean, or has no lines: {report}")
    return seconds / STEPS


def training_with_steps_of_a_millisecond() -> Callable[[int], None]:
    rows = 256
    for _ in range(3):
        train = healthy_loop.make_training(rows, WIDTH)
        rows = max(8, round(rows * 1e-3 / sorted(step_seconds(train) for _ in range(5))[2]))
    return train


def memory_at(*marks: int) -> list[int]:
    command = [sys.executable, "-m", "jax_cookbook", "doctor", healthy_loop.__file__]
    done = subprocess.run([*command, *map(str, marks)], capture_output=True, check=True)
    return list(map(int, done.stdout.split()))


def scan_costs(*launcher: str) -> tuple[float, int]:
    """Returns the time and the peak memory of a whole process that runs the long scan."""
    start = time.perf_counter()
    command = [sys.executable, *launcher, long_scan.__file__]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        report = process.stderr.read() if process.stderr else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status or (launcher and "long_scan.py:" not in report.partition("Hottest lines")[2]):
        sys.exit(f"the long scan failed, or its report has no lines: {report}")
    return time.perf_counter() - start, usage.ru_maxrss * 1024


def scan_rows() -> tuple[list[tuple[str, str, str]], bool]:
    """Returns the most that the doctor added to the long scan, and whether that is too much."""
    pairs = [(scan_costs(), scan_costs("-m", "jax_cookbook", "doctor")) for _ in range(SCAN_PAIRS)]
    rows, has_missed = [], False
    for index, (name, most, unit) in enumerate(
        [("Time", MOST_SCAN_SECONDS, "s"), ("Peak memory", MOST_SCAN_BYTES, "B")]
    ):
        added, plain = max(
            (watched[index] - alone[index], alone[index]) for alone, watched in pairs
        )
        rows.append(
            (
                f"{name} added to a `scan` of {long_scan.STEPS:,} tiny steps",
                f"at most {format_value(most, unit)}",
                f"{format_value(added, unit)}, on top of {format_value(plain, unit)}",
            )
        )
        has_missed |= added > most
    return rows, has_missed


def compiling_seconds(*launcher: str) -> float:
    command = [sys.executable, *launcher, many_functions.__file__]
    return float(subprocess.run(command, capture_output=True, check=True).stdout)


def compiling_overhead() -> float:
    """Returns the share that the doctor adds to a run that does little but compile."""
    ratios = (
        compiling_seconds("-m", "jax_cookbook", "doctor") / compiling_seconds()
        for _ in range(COMPILING_PAIRS)
    )
    return statistics.median(ratios) - 1


def main() -> None:
    environment = find_environment()
    compiling = compiling_overhead()
    scan, scan_has_missed = scan_rows()
    early, late = memory_at(100_000, 1_000_000)
    train, pairs = training_with_steps_of_a_millisecond(), []
    for _ in range(PAIRS):
        order = random.sample([True, False], 2)
        seconds = {each: step_seconds(train, watched=each) for each in order}
        pairs.append((seconds[True], seconds[False]))
    found = intervals.within_process(pairs, intervals.ALPHA)
    table = [
        (
            f"Time added to a step of {format_value(found.candidate, 's')}",
            f"at most {MOST_OVERHEAD:.0%}",
            f"{found.ratio - 1:+.1%} (95% interval {found.low - 1:+.1%} to {found.high - 1:+.1%})",
        ),
        (
            "Memory, from step 100,000 to step 1,000,000 of a tiny model",
            f"grows by under {format_value(MOST_GROWTH, 'B')}",
            f"{early / 1e6:.1f} MB → {late / 1e6:.1f} MB",
        ),
        (
            f"Time added to compiling and calling {many_functions.FUNCTIONS:,} functions",
            f"at most {MOST_COMPILING_OVERHEAD:.0%}",
            f"{compiling:+.1%}",
        ),
        *scan,
    ]
    figures = (
        f"{formatting.markdown_table(('What', 'Target', 'Measured'), table)}\n\n"
        f"The step's time is from {PAIRS} pairs of {STEPS:,} steps, watched and unwatched, in one "
        f"process.\nThe scan's figures are the worst of {SCAN_PAIRS} pairs of whole processes.\n"
        f"The figure for compiling is the median of {COMPILING_PAIRS} pairs of processes.\n"
        f"Measured on {environment}.\n"
    )
    Path(__file__).with_name("figures.md").write_text(figures, encoding="utf-8")
    print(figures)
    is_slow = found.ratio - 1 > MOST_OVERHEAD or found.high - 1 > MOST_POSSIBLE_OVERHEAD
    is_slow |= compiling > MOST_COMPILING_OVERHEAD
    sys.exit(is_slow or late - early > MOST_GROWTH or scan_has_missed)


main()
