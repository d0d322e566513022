"""Checks one recipe: outputs first, then samples, in as many processes as its verdicts need."""

import math
from collections.abc import Callable
from contextlib import closing
from functools import cache, partial

from jax_cookbook.bench import Bench, VariantFailure
from jax_cookbook.errors import OutputMismatch
from jax_cookbook.index import Recipe
from jax_cookbook.metrics import Metric
from jax_cookbook.nursery import Nursery
from jax_cookbook.outputs import Leaves, check_meaningful, check_outputs, relative_error
from jax_cookbook.privacy import scrub
from jax_cookbook.process import WorkerFailure
from jax_cookbook.results import NEEDS_LARGE, ClaimResult, Mode
from jax_cookbook.sampling import interleave
from jax_cookbook.trial import Trial
from jax_cookbook.verdicts import Run

# Warm metrics go first, because the others empty JAX's caches.
_ORDER = ("steady", "cold", "exact", "process")


def check_recipe(
    recipe: Recipe, mode: Mode, nursery: Nursery, on_step: Callable[[str], None] = lambda step: None
) -> list[ClaimResult]:
    try:
        return _check(recipe, mode, nursery, on_step)
    except WorkerFailure as failure:
        return [_unloadable(recipe, failure)]
    except Exception as error:  # whatever one recipe provokes, the others' results must survive
        return [_unloadable(recipe, WorkerFailure(f"{type(error).__name__}: {error}"))]


def _check(
    recipe: Recipe, mode: Mode, nursery: Nursery, on_step: Callable[[str], None]
) -> list[ClaimResult]:
    with closing(Bench(recipe, nursery)) as bench:
        on_step("loading")
        claims, host = bench.ask_recipe("claims"), bench.ask_recipe("host")
        _check_variant_names(recipe, {name for claim in claims for name in claim.variants})
        trials = [Trial(claim, host, quick=mode == "quick") for claim in claims]
        for trial in trials:
            if trial.claim.large and mode != "large":
                trial.failure = ("skipped", NEEDS_LARGE)
        on_step("comparing outputs")
        _compare_outputs(bench, [trial for trial in trials if trial.is_open])
        while pending := [trial for trial in trials if trial.is_open]:
            metrics = dict.fromkeys(trial.claim.metric for trial in pending)
            for metric in sorted(metrics, key=lambda metric: _ORDER.index(metric.kind)):
                group = [trial for trial in pending if trial.claim.metric == metric]
                on_step(f"{metric.name}, process {len(group[0].runs) + 1}")
                _measure(bench, metric, group, trials)
            bench.close()
    return [trial.result(recipe.id) for trial in trials]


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


def _compare_outputs(bench: Bench, trials: list[Trial]) -> None:
    outputs = cache(partial(bench.ask_variant, "outputs"))
    for trial in trials:
        try:
            if trial.failure is None and trial.claim.tolerance is not None:
                _compare(trial, trial.claim.tolerance, outputs)
        except VariantFailure as failure:
            _fail(trials, failure)


def _compare(
    trial: Trial, tolerance: float, outputs: Callable[[str], tuple[Leaves, Leaves | None]]
) -> None:
    claim = trial.claim
    try:
        for name in claim.variants:
            output, reference = outputs(name)
            problem = f"'{name}' cannot be checked"
            check_meaningful(output)
            if reference is not None:
                problem = f"'{name}' misses its reference"
                check_outputs(reference, output, tolerance)
                trial.errors[name] = relative_error(reference, output)
        if claim.baseline is not None:
            problem = "the outputs differ"
            check_outputs(outputs(claim.baseline)[0], outputs(claim.candidate)[0], tolerance)
    except OutputMismatch as mismatch:
        trial.failure = ("error", f"{problem}: {mismatch}")


def _measure(bench: Bench, metric: Metric, group: list[Trial], trials: list[Trial]) -> None:
    """Adds one run to each trial of the group. If a variant fails, the rest start over."""
    while group := [trial for trial in group if trial.failure is None]:
        try:
            runs = (_sample if metric.is_timed else _read)(bench, metric, group)
        except VariantFailure as failure:
            _fail([trial for trial in trials if trial.is_open], failure)
        else:
            for trial, run in zip(group, runs, strict=True):
                trial.runs.append(run)
            return


def _sample(bench: Bench, metric: Metric, group: list[Trial]) -> list[Run]:
    for name in dict.fromkeys(name for trial in group for name in trial.claim.variants):
        bench.ask_variant("prepare", name, metric.name)
    bench.nursery.settle()
    series = [trial.series() for trial in group]
    interleave(
        series,
        lambda name: bench.ask_variant("sample", name, metric.name),
        group[0].plan,
        bench.gate,
    )
    return [Run(each.pairs, cores_were_busy=each.busy_rounds > 0) for each in series]


def _read(bench: Bench, metric: Metric, group: list[Trial]) -> list[Run]:
    @cache
    def reading(name: str | None) -> float:
        return math.nan if name is None else bench.read_once(name, metric)

    return [Run([(reading(t.claim.baseline), reading(t.claim.candidate))]) for t in group]


def _fail(trials: list[Trial], failure: VariantFailure) -> None:
    for trial in trials:
        if trial.failure is None and failure.variant in trial.claim.variants:
            trial.failure = (failure.verdict, str(failure))
