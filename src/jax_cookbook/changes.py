"""What changed between two runs, as a pure function of their results."""

from collections.abc import Iterator
from dataclasses import dataclass

from jax_cookbook import stats, wording
from jax_cookbook.results import ClaimResult, Environment, Results
from jax_cookbook.units import format_value

# How far a figure moves between runs when nothing has changed. docs/method.md has the reasons.
RATIO_SPREAD_ONE_PROCESS = 2.5
RATIO_SPREAD_SEVERAL_PROCESSES = 1.3
TIME_SPREAD = 4.0
_READING_SPREAD = {"B": 1.1, "": 1.1}


@dataclass(frozen=True)
class Change:
    recipe: str
    claim: str
    what: str
    before: str
    after: str


def environment_changes(before: Environment, after: Environment) -> list[tuple[str, str, str]]:
    def flat(environment: Environment) -> dict[str, str]:
        fields = dict(vars(environment))
        nested = fields.pop("versions") | fields.pop("settings")
        return nested | {name.replace("_", " "): str(value) for name, value in fields.items()}

    old, new = flat(before), flat(after)
    found = [(name, old.get(name, "unset"), new.get(name, "unset")) for name in old | new]
    return [(name, was, now) for name, was, now in found if was != now]


def claim_changes(before: Results, after: Results) -> tuple[list[Change], int]:
    """The changes, and the number of claims that both runs measured and that have none."""
    old, new = ({(c.recipe, c.claim): c for c in run.claims} for run in (before, after))
    changes, unchanged = [], 0
    for key in old | new:
        if key in old and key in new:
            found = [Change(*key, *change) for change in _differences(old[key], new[key])]
            unchanged += not found and new[key].verdict not in ("skipped", "error")
            changes += found
        else:
            verdicts = [run[key].verdict if key in run else "not run" for run in (old, new)]
            changes.append(Change(*key, "verdict", *verdicts))
    return changes, unchanged


def edited_recipes(before: Results, after: Results) -> list[str]:
    old = {recipe.id: recipe.source_hash for recipe in before.recipes}
    return [
        each.id for each in after.recipes if old.get(each.id, each.source_hash) != each.source_hash
    ]


def _differences(old: ClaimResult, new: ClaimResult) -> Iterator[tuple[str, str, str]]:
    if old.verdict != new.verdict:
        yield "verdict", old.verdict, new.verdict
    if old.stated != new.stated:
        yield "stated", old.stated or "nothing", new.stated or "nothing"
    if figure_changed(old, new):
        yield "measured", wording.measured(old), wording.measured(new)
    # An upgrade that slows both sides alike leaves their ratio where it was.
    for side, name in enumerate((new.baseline, new.candidate)):
        was, now = _time_of(old, side), _time_of(new, side)
        if was and now and _is_beyond(was, now, TIME_SPREAD):
            yield f"time of '{name}'", format_value(was[1], "s"), format_value(now[1], "s")


_Interval = tuple[float, float, float]


def figure_changed(old: ClaimResult, new: ClaimResult) -> bool:
    if not old.is_timed:
        spread = _READING_SPREAD.get(old.unit, 1.0)
        readings = (
            (old.baseline_value, new.baseline_value),
            (old.candidate_value, new.candidate_value),
        )
        return any(
            _is_beyond((a, a, a), (b, b, b), spread)
            for a, b in readings
            if a is not None and b is not None
        )
    was, now = _ratio_of(old), _ratio_of(new)
    are_pooled = min(old.processes, new.processes) >= 3
    spread = RATIO_SPREAD_SEVERAL_PROCESSES if are_pooled else RATIO_SPREAD_ONE_PROCESS
    return was is not None and now is not None and _is_beyond(was, now, spread)


def _ratio_of(claim: ClaimResult) -> _Interval | None:
    if claim.low is None or claim.ratio is None or claim.high is None:
        return None
    return claim.low, claim.ratio, claim.high


def _time_of(claim: ClaimResult, side: int) -> _Interval | None:
    times = [pair[side] for run in claim.samples for pair in run if len(pair) == 2]
    if len(times) < 3 or not all(1e-12 < seconds < 1e12 for seconds in times):
        return None
    found = stats.within_process([(seconds, 1.0) for seconds in times], stats.ALPHA)
    return found.low, found.ratio, found.high


def _is_beyond(one: _Interval, other: _Interval, spread: float) -> bool:
    (_, small, small_high), (large_low, large, _) = sorted((one, other), key=lambda each: each[1])
    return small_high < large_low and large > spread * small
