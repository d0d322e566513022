"""Scores each profiler on known costs, writes figures.md, and fails if the doctor got worse."""

import random
import statistics
import sys
from importlib.metadata import version
from pathlib import Path

from benchmarks.doctor_accuracy import program, truth
from benchmarks.doctor_accuracy.profilers import DOCTOR, PROFILERS
from benchmarks.doctor_accuracy.scoring import MOST_ERROR, Score, count_misses, regressions, score
from jax_cookbook._results.formatting import markdown_table
from jax_cookbook._runner.environment import find_environment
from jax_cookbook._text import plural

# Change the seed after tuning the doctor on these programs, so that the figures are for new ones.
PROGRAMS_PER_SETTING, SEED = 6, 20270102
CLOSE, FAR = f"Within {MOST_ERROR:.0%}", f"More than {MOST_ERROR:.0%}"
COLUMNS = (
    "Slowest line first",
    f"Every share within {100 * MOST_ERROR:.0f} points",
    "Median error",
    "Largest error",
)


def summary(scores: list[Score]) -> tuple[str, ...]:
    errors = [100 * each.error for each in scores]
    return (
        f"{sum(each.is_first for each in scores)} of {len(scores)}",
        f"{sum(each.error <= MOST_ERROR for each in scores)} of {len(scores)}",
        plural(round(statistics.median(errors)), "point"),
        plural(round(max(errors)), "point"),
    )


def measure(drawn: truth.Case) -> tuple[truth.Case, dict[str, Score]] | None:
    """Scores every profiler on one program, and prints the shares that each of them found.

    The true shares drift with the machine's load, so they are measured just before and just after
    the doctor's run. If they have changed, there is no result, whatever the doctor found.
    """
    found = {DOCTOR: PROFILERS[DOCTOR](drawn)}
    if not (case := truth.confirm(drawn, *truth.time_shares(drawn.setting, list(drawn.shares)))):
        return None
    found |= {name: profiler(case) for name, profiler in PROFILERS.items() if name != DOCTOR}
    heading = f"{case.setting}: truth, off by {case.mismatch:.0%}"
    for name, shares in {heading: case.shares, **found}.items():
        print(f"{name:30}", *(f"{stage} {each:4.0%}" for stage, each in shares.items()), flush=True)
    return case, {name: score(case, shares) for name, shares in found.items()}


def main() -> None:
    environment, drawn = find_environment(), 0
    settings: dict[str, list[dict[str, Score]]] = {}
    mismatches: list[float] = []
    for setting in program.SETTINGS:
        rng = random.Random(f"{SEED} {setting}")
        settings[setting] = []
        while len(settings[setting]) < PROGRAMS_PER_SETTING:
            drawn += 1
            if (case := truth.draw(setting, rng)) and (measured := measure(case)):
                mismatches.append(measured[0].mismatch)
                settings[setting].append(measured[1])
    rows = [row for each in settings.values() for row in each]
    by_tool = [(name, *summary([row[name] for row in rows])) for name in PROFILERS]
    by_setting = [
        (f"`{setting}`", *summary([row[DOCTOR] for row in each]))
        for setting, each in settings.items()
    ]
    by_mismatch: dict[str, list[Score]] = {}
    for mismatch, row in sorted(zip(mismatches, rows, strict=True), key=lambda each: each[0]):
        by_mismatch.setdefault(CLOSE if mismatch <= MOST_ERROR else FAR, []).append(row[DOCTOR])
    by_truth = [(name, *summary(scores)) for name, scores in by_mismatch.items()]
    figures = (
        f"{markdown_table(('Tool', *COLUMNS), by_tool)}\n\nThe doctor's results, by setting:\n\n"
        f"{markdown_table(('Setting', *COLUMNS), by_setting)}\n\n"
        "And by how closely the stages' times add up to the program's time:\n\n"
        f"{markdown_table(('Difference', *COLUMNS), by_truth)}\n\n"
        f"The {len(rows)} programs were kept from {drawn} that were drawn.\n"
        f"Measured with Scalene {version('scalene')} on {environment}.\n"
    )
    Path(__file__).with_name("figures.md").write_text(figures, encoding="utf-8")
    print(figures)
    scores = [row[DOCTOR] for row in rows]
    verdict = "not met" if count_misses(scores) else "met"
    print(f"The goal of every share within {100 * MOST_ERROR:.0f} points is {verdict}.")
    if found := regressions(scores):
        sys.exit("\n".join(found))
    print("No regression from the reference run was found.")


main()
