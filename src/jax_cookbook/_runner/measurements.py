"""Asks a recipe's workers for outputs, timed samples and exact readings."""

import math
from collections.abc import Callable, Iterator
from functools import cache

from jax_cookbook._measure.interleaving import interleave
from jax_cookbook._measure.outputs import check_meaningful, check_outputs, relative_error
from jax_cookbook._runner.benchmark import Benchmark
from jax_cookbook._runner.protocol import GetOutputs, Outputs, Sample, WarmUp
from jax_cookbook._runner.recipe_workers import RecipeWorkers, VariantFailure
from jax_cookbook._runner.scheduler import Steps
from jax_cookbook._spec.metrics import Metric
from jax_cookbook._stats.verdicts import Run
from jax_cookbook.errors import OutputMismatch


def add_run(workers: RecipeWorkers, benchmarks: list[Benchmark]) -> Steps[None]:
    """Adds one process's measurements to each benchmark that is still open.

    Warm metrics go first, because the others clear JAX's caches.
    """
    pending = [benchmark for benchmark in benchmarks if benchmark.is_open]

    def groups(*kinds: str) -> Iterator[tuple[Metric, list[Benchmark]]]:
        for kind in kinds:
            for metric in dict.fromkeys(benchmark.claim.metric for benchmark in pending):
                if metric.kind == kind:
                    yield (
                        metric,
                        [benchmark for benchmark in pending if benchmark.claim.metric == metric],
                    )

    for metric, group in groups("exact"):
        _measure(workers, metric, group, benchmarks)
    if timed := list(groups("steady", "cold")):
        for metric, group in timed:
            _warm_up(workers, metric, group, benchmarks)
        yield f"timing, process {len(timed[0][1][0].runs) + 1}"
        for metric, group in timed:
            _measure(workers, metric, group, benchmarks)
        yield None
    for metric, group in groups("cold count", "process"):
        _measure(workers, metric, group, benchmarks)


def compare_outputs(workers: RecipeWorkers, benchmarks: list[Benchmark]) -> None:
    """Fails each benchmark whose two sides disagree, or miss their references."""

    @cache
    def outputs(name: str, precise: bool) -> Outputs:
        return workers.ask_variant(name, GetOutputs(name, precise))

    for benchmark in benchmarks:
        try:
            if benchmark.failure is None and benchmark.claim.tolerance is not None:
                _compare(benchmark, benchmark.claim.tolerance, outputs)
        except VariantFailure as failure:
            _fail(benchmarks, failure)


def _compare(
    benchmark: Benchmark, tolerance: float, outputs: Callable[[str, bool], Outputs]
) -> None:
    claim = benchmark.claim

    def check_pair(precise: bool) -> None:
        expected, actual = (outputs(name, precise).output for name in claim.variants)
        check_outputs(expected, actual, tolerance)

    try:
        for name in claim.variants:
            output, reference = outputs(name, False)
            problem = f"'{name}' cannot be checked"
            check_meaningful(output)
            if reference is not None:
                problem = f"'{name}' misses its reference"
                check_outputs(reference, output, tolerance)
                benchmark.errors[name] = relative_error(reference, output)
        if claim.baseline is not None:
            problem = "the outputs differ"
            try:
                check_pair(precise=False)
            except OutputMismatch:
                if benchmark.host.backend == "cpu":
                    raise
                # An accelerator rounds the inputs of float32 matmuls on both sides.
                check_pair(precise=True)
    except OutputMismatch as mismatch:
        benchmark.failure = ("error", f"{problem}: {mismatch}")


def _measure(
    workers: RecipeWorkers, metric: Metric, group: list[Benchmark], benchmarks: list[Benchmark]
) -> None:
    """Adds one run to each benchmark of the group. If a variant fails, the rest start over."""
    while group := [benchmark for benchmark in group if benchmark.failure is None]:
        try:
            runs = (_sample if metric.is_timed else _read)(workers, metric, group)
        except VariantFailure as failure:
            _fail([benchmark for benchmark in benchmarks if benchmark.is_open], failure)
        else:
            for benchmark, run in zip(group, runs, strict=True):
                benchmark.runs.append(run)
            return


def _warm_up(
    workers: RecipeWorkers, metric: Metric, group: list[Benchmark], benchmarks: list[Benchmark]
) -> None:
    """Compiles the variants ahead of their timing, while other recipes may still run."""
    for benchmark in group:
        try:
            for name in benchmark.claim.variants if benchmark.failure is None else ():
                workers.ask_variant(name, WarmUp(name, metric.name))
        except VariantFailure as failure:
            _fail([benchmark for benchmark in benchmarks if benchmark.is_open], failure)


def _sample(workers: RecipeWorkers, metric: Metric, group: list[Benchmark]) -> list[Run]:
    """Takes interleaved samples of a timed metric, and returns a run for each benchmark."""
    for name in dict.fromkeys(name for benchmark in group for name in benchmark.claim.variants):
        workers.ask_variant(name, WarmUp(name, metric.name))
    workers.pool.wait_until_idle()
    series = [benchmark.series() for benchmark in group]
    interleave(
        series,
        lambda name: workers.ask_variant(name, Sample(name, metric.name)),
        group[0].plan,
        workers.gate,
    )
    return [Run(each.pairs, cores_were_busy=each.busy_rounds > 0) for each in series]


def _read(workers: RecipeWorkers, metric: Metric, group: list[Benchmark]) -> list[Run]:
    """Reads an exact metric once for each variant, and returns a run for each benchmark."""

    @cache
    def reading(name: str | None) -> float:
        if name is None:
            return math.nan
        if metric.kind == "process":
            workers.close()  # frees the device, and nothing else may raise the high-water mark
        workers.ask_variant(name, WarmUp(name, metric.name))
        return workers.ask_variant(name, Sample(name, metric.name))

    return [Run([(reading(each.claim.baseline), reading(each.claim.candidate))]) for each in group]


def _fail(benchmarks: list[Benchmark], failure: VariantFailure) -> None:
    """Fails the benchmarks that use the variant which failed."""
    for benchmark in benchmarks:
        if benchmark.failure is None and failure.variant in benchmark.claim.variants:
            benchmark.failure = (failure.verdict, str(failure))
