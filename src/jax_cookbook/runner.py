"""Checks one recipe: outputs first, then samples, in as many processes as its verdicts need."""

from contextlib import closing
from dataclasses import dataclass, field, replace

from jax_cookbook.bench import Bench
from jax_cookbook.conditions import Host
from jax_cookbook.free_cores import PATIENCE, QUICK_PATIENCE, CoreGate
from jax_cookbook.index import Recipe
from jax_cookbook.nursery import Nursery
from jax_cookbook.privacy import scrub
from jax_cookbook.process import WorkerFailure
from jax_cookbook.readings import add_a_run, compare_outputs
from jax_cookbook.results import NEEDS_LARGE, ClaimResult, Curve, Mode
from jax_cookbook.schedule import Steps
from jax_cookbook.sweeps import Sweep
from jax_cookbook.trial import Trial


@dataclass
class Outcome:
    claims: list[ClaimResult]
    curves: list[Curve] = field(default_factory=list)


def check_recipe(recipe: Recipe, mode: Mode, nursery: Nursery) -> Steps[Outcome]:
    try:
        return (yield from _check(recipe, mode, nursery))
    except WorkerFailure as failure:
        return Outcome([_unloadable(recipe, failure)])
    except Exception as error:  # whatever one recipe provokes, the others' results must survive
        return Outcome([_unloadable(recipe, WorkerFailure(f"{type(error).__name__}: {error}"))])


def _check(recipe: Recipe, mode: Mode, nursery: Nursery) -> Steps[Outcome]:
    gate = CoreGate(patience=QUICK_PATIENCE if mode == "quick" else PATIENCE)
    with closing(Bench(recipe, nursery, gate)) as bench:
        claims, sweeps, host = map(bench.ask_recipe, ("claims", "sweeps", "host"))
        _check_variant_names(recipe, {name for claim in claims for name in claim.variants})
        trials = [Trial(claim, host, quick=mode == "quick") for claim in claims]
        for trial in trials:
            if trial.claim.large and mode != "large":
                trial.failure = ("skipped", NEEDS_LARGE)
        compare_outputs(bench, [trial for trial in trials if trial.is_open])
        while any(trial.is_open for trial in trials):
            yield from add_a_run(bench, trials)
            bench.close()
        outcome = Outcome([trial.result(recipe.id) for trial in trials])
        for index, sweep in enumerate(sweeps if mode == "large" else ()):
            yield from _sweep(bench, index, sweep, host, outcome)
    return outcome


def _sweep(bench: Bench, index: int, sweep: Sweep, host: Host, outcome: Outcome) -> Steps[None]:
    """Adds the sweep's curves to the outcome or, if a size fails, one claim that says why."""
    rows = []
    for size in sweep.sizes:
        bench.move_to(index, size)
        trials = [Trial(claim, host, quick=False) for claim in sweep.claims]
        compare_outputs(bench, trials)
        yield from add_a_run(bench, trials)
        if failed := next((trial for trial in trials if trial.failure), None):
            result = failed.result(bench.recipe.id)
            name = f"{result.claim}, at {size:,} {sweep.parameter}"
            outcome.claims.append(replace(result, claim=name))
            return
        rows.append([trial.point(size) for trial in trials])
    outcome.curves += [
        Curve(
            recipe=bench.recipe.id,
            parameter=sweep.parameter,
            metric=claim.metric.name,
            unit=claim.metric.unit,
            baseline=claim.variants[0],
            candidate=claim.candidate,
            points=[point for point in points if point],
        )
        for claim, *points in zip(sweep.claims, *rows, strict=True)
    ]


def _check_variant_names(recipe: Recipe, claimed: set[str]) -> None:
    if unknown := sorted(map(repr, recipe.variant_needs.keys() - claimed)):
        raise WorkerFailure(f"PROCESS names {', '.join(unknown)}, which no claim uses")


def _unloadable(recipe: Recipe, failure: WorkerFailure) -> ClaimResult:
    return ClaimResult(
        recipe=recipe.id,
        claim="loading the recipe",
        metric="",
        stated=None,
        ratio=None,
        low=None,
        high=None,
        verdict=failure.verdict,
        reason=scrub(str(failure)),
    )
