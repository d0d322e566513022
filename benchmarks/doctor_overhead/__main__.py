"""Runs a script with and without the doctor, writes figures.md, and fails on a missed target."""

import json
import random
import subprocess
import sys
from pathlib import Path

from jax_cookbook import stats, wording
from jax_cookbook.environment import find_environment
from jax_cookbook.units import format_value

MOST_OVERHEAD = 0.10
MOST_GROWTH = 2_000_000
PAIRS, STEPS, WIDTH = 20, 1000, 256
_HERE = Path(__file__).parent


def train(*args: int, watched: bool) -> dict:
    doctor = ["-m", "jax_cookbook", "doctor"] * watched
    command = [sys.executable, *doctor, str(_HERE / "healthy_loop.py"), *map(str, args)]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    if watched and not done.stderr.rstrip().endswith("No findings."):
        sys.exit(f"the doctor found fault with a healthy loop:{done.stderr}")
    return json.loads(done.stdout)


def rows_for_a_millisecond() -> int:
    rows = 256
    for _ in range(2):
        rows = max(8, round(rows * 1e-3 / train(rows, WIDTH, 500, watched=False)["step"]))
    return rows


def main() -> None:
    rows, pairs = rows_for_a_millisecond(), []
    for _ in range(PAIRS):
        order = random.sample([True, False], 2)
        steps = {each: train(rows, WIDTH, STEPS, watched=each)["step"] for each in order}
        pairs.append((steps[True], steps[False]))
    found = stats.within_process(pairs, stats.ALPHA)
    early, late = train(4, 4, 100_000, 1_000_000, watched=True)["memory"]
    table = [
        (
            f"Added to a step of {format_value(found.candidate, 's')}",
            f"at most {MOST_OVERHEAD:.0%}",
            f"{found.ratio - 1:+.1%} (95% interval {found.low - 1:+.1%} to {found.high - 1:+.1%})",
        ),
        (
            "Memory, from step 100,000 to step 1,000,000 of a tiny model",
            f"grows by under {format_value(MOST_GROWTH, 'B')}",
            f"{early / 1e6:.1f} MB → {late / 1e6:.1f} MB",
        ),
    ]
    figures = (
        f"{wording.markdown_table(('What', 'Target', 'Measured'), table)}\n\n"
        f"From {PAIRS} pairs of processes, with and without the doctor, on {find_environment()}.\n"
    )
    (_HERE / "figures.md").write_text(figures, encoding="utf-8")
    print(figures)
    sys.exit(found.high - 1 > MOST_OVERHEAD or late - early > MOST_GROWTH)


main()
