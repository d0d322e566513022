"""What one set of workers adds to trials: compared outputs, samples and exact readings."""

import math
from collections.abc import Callable, Iterator
from functools import cache, partial

from jax_cookbook.bench import Bench, VariantFailure
from jax_cookbook.errors import OutputMismatch
from jax_cookbook.metrics import Metric
from jax_cookbook.outputs import Leaves, check_meaningful, check_outputs, relative_error
from jax_cookbook.sampling import interleave
from jax_cookbook.schedule import Steps
from jax_cookbook.trial import Trial
from jax_cookbook.verdicts import Run


def add_a_run(bench: Bench, trials: list[Trial]) -> Steps[None]:
    """One process's readings. Warm metrics go first, because the others empty JAX's caches."""
    pending = [trial for trial in trials if trial.is_open]

    def groups(*kinds: str) -> Iterator[tuple[Metric, list[Trial]]]:
        for kind in kinds:
            for metric in dict.fromkeys(trial.claim.metric for trial in pending):
                if metric.kind == kind:
                    yield metric, [trial for trial in pending if trial.claim.metric == metric]

    for metric, group in groups("exact"):
        _measure(bench, metric, group, trials)
    if timed := list(groups("steady", "cold")):
        for metric, group in timed:
            _warm_up(bench, metric, group, trials)
        yield f"timing, process {len(timed[0][1][0].runs) + 1}"
        for metric, group in timed:
            _measure(bench, metric, group, trials)
        yield None
    for metric, group in groups("cold count", "process"):
        _measure(bench, metric, group, trials)


def compare_outputs(bench: Bench, trials: list[Trial]) -> None:
    outputs = cache(partial(bench.ask_variant, "outputs"))
    for trial in trials:
        try:
            if trial.failure is None and trial.claim.tolerance is not None:
                _compare(trial, trial.claim.tolerance, outputs)
        except VariantFailure as failure:
            _fail(trials, failure)


def _compare(
    trial: Trial, tolerance: float, outputs: Callable[[str, bool], tuple[Leaves, Leaves | None]]
) -> None:
    claim = trial.claim

    def check_pair(precise: bool) -> None:
        expected, actual = (outputs(name, precise)[0] for name in claim.variants)
        check_outputs(expected, actual, tolerance)

    try:
        for name in claim.variants:
            output, reference = outputs(name, False)
            problem = f"'{name}' cannot be checked"
            check_meaningful(output)
            if reference is not None:
                problem = f"'{name}' misses its reference"
                check_outputs(reference, output, tolerance)
                trial.errors[name] = relative_error(reference, output)
        if claim.baseline is not None:
            problem = "the outputs differ"
            try:
                check_pair(precise=False)
            except OutputMismatch:
                if trial.host.backend == "cpu":
                    raise
                # An accelerator rounds the inputs of float32 products, which is no fault of either.
                check_pair(precise=True)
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


def _warm_up(bench: Bench, metric: Metric, group: list[Trial], trials: list[Trial]) -> None:
    for trial in group:
        try:
            for name in trial.claim.variants if trial.failure is None else ():
                bench.ask_variant("prepare", name, metric.name)
        except VariantFailure as failure:
            _fail([trial for trial in trials if trial.is_open], failure)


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
