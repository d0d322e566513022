"""Starts and stops all the collectors for one run."""

import linecache
import re
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from threading import get_ident
from typing import TYPE_CHECKING

from jax_cookbook._spec.targets import Target
from jax_cookbook._system.load import LoadMeter
from jax_cookbook._system.resident import peak_resident_bytes
from jax_cookbook._xla import traces
from jax_cookbook.diagnosis.collectors import source
from jax_cookbook.diagnosis.evidence import Evidence
from jax_cookbook.diagnosis.evidence.compiled import Plan
from jax_cookbook.diagnosis.evidence.faults import guarded

if TYPE_CHECKING:
    from jax_cookbook.diagnosis.collectors.calls import CallCounter
    from jax_cookbook.diagnosis.collectors.compile_events import CompileEvents
    from jax_cookbook.diagnosis.collectors.compiled.collector import CompiledCollector
    from jax_cookbook.diagnosis.collectors.compiled.target_plans import TargetPlanner
    from jax_cookbook.diagnosis.collectors.sampling import StackSampling

# The share of the run that reading the profiler's data may take from Python.
_PROFILER_SHARE = 0.015
_OUT_OF_MEMORY = ("RESOURCE_EXHAUSTED", "Out of memory")


class Monitor:
    """Collects the evidence of one run. Its clock starts at once, and only `attach` imports JAX.

    Attributes:
        evidence: The record that the collectors are filling in.
        sampling: The stack sampler, once attached.
    """

    def __init__(self, clock: Callable[[], float] = time.perf_counter) -> None:
        source.ignore_parser_warnings()
        traces.ignore_binding_warnings()
        self.evidence = Evidence(folder=Path.cwd())
        self.sampling: StackSampling | None = None
        self._clock = clock
        self._started = self._attached = clock()
        self._main_thread = get_ident()
        self._events: CompileEvents | None = None
        self._calls: CallCounter | None = None
        self._compiled: CompiledCollector | None = None
        self._load: LoadMeter | None = None
        self._refused_bytes: int | None = None
        self._planner: TargetPlanner | None = None
        self._stop_script: Callable[[str], None] = lambda program: None

    def plan_for(self, target: Target, stop_script: Callable[[str], None]) -> None:
        """Takes the memory plans from a target's compiler. Call it before `attach`."""
        self.evidence.target, self._stop_script = target, stop_script

    def attach(self, *, sample: bool = True) -> None:
        """Starts listening to JAX. With `sample`, also starts the sampler and the profiler."""
        self.evidence.has_jax = True
        faults = self.evidence.faults
        guarded(self._listen, faults)(reads_programs=True)
        guarded(self._watch_programs, faults)()
        guarded(self._start_planner, faults)()
        guarded(self._watch_calls, faults)()
        self._attached = self._clock()
        if sample:
            self.start_profiling(_PROFILER_SHARE, on_accelerators=False)
        if sample and self.sampling:
            guarded(self.sampling.start, faults)()

    def start_profiling(self, share: float, *, on_accelerators: bool) -> None:
        """Starts the profiler, whose data may take this share of the run to read."""
        self._load = LoadMeter()
        if self._compiled:
            guarded(self._compiled.start_profiling, self.evidence.faults)(share, on_accelerators)

    def attach_to_compilations(self) -> None:
        """Starts recording which calls compile and why, and nothing else."""
        guarded(self._listen, self.evidence.faults)(reads_programs=False)

    def _listen(self, *, reads_programs: bool) -> None:
        from jax_cookbook.diagnosis.collectors.compile_events import CompileEvents

        self._events = CompileEvents(
            self.evidence, self._clock, self._main_thread, reads_programs=reads_programs
        )
        self._attached = self._clock()
        self._events.start()

    def _watch_calls(self) -> None:
        from jax_cookbook.diagnosis.collectors.calls import CallCounter
        from jax_cookbook.diagnosis.collectors.sampling import StackSampling

        if self._events:
            self._calls = CallCounter(self.evidence, self._clock)
            self.sampling = StackSampling(
                self.evidence, self._events, self._calls, self._main_thread, self._clock
            )
            self._calls.start()

    def _watch_programs(self) -> None:
        from jax_cookbook.diagnosis.collectors.compiled.collector import CompiledCollector

        if self._events:
            self._compiled = CompiledCollector(self.evidence, self._events)
            self._compiled.start()

    def _start_planner(self) -> None:
        if target := self.evidence.target:
            from jax_cookbook.diagnosis.collectors.compiled.target_plans import TargetPlanner

            self._planner = TargetPlanner(target, self.evidence.faults, self._stop_script)
            self._planner.start()

    def _take_target_plans(self) -> None:
        if self.evidence.target:
            self.evidence.plans = []  # the CPU's must not pass for the target's
        if self._planner:
            self.evidence.plans, self.evidence.target_failures = self._planner.plans()

    def note_error(self, error: BaseException) -> None:
        """Records the exception that ends the run."""
        is_from_xla = type(error).__module__.startswith("jax") or isinstance(error, ValueError)
        if is_from_xla and any(each in str(error) for each in _OUT_OF_MEMORY):
            self.evidence.ran_out_of_memory = True
            if found := re.search(r"(\d+) bytes", str(error)):
                self._refused_bytes = int(found[1])

    def finish(self) -> Evidence:
        """Stops the collectors, and returns the evidence."""
        evidence = self.evidence
        evidence.seconds = self._clock() - self._started - evidence.own_seconds
        if self.sampling:
            self.sampling.stop()
        evidence.seconds_with_jax = self._clock() - self._attached - evidence.own_seconds
        if self._load:
            evidence.other_load = self._load.share_used_by_others()
        guarded(self._read_peak, evidence.faults)()
        for collector in (self._planner, self._events, self._calls, self._compiled):
            if collector:
                guarded(collector.stop, evidence.faults)()
        if self._events and self._compiled:
            evidence.missing_hooks = _missing_hooks(evidence, self._events, self._compiled)
        evidence.plans = _without_dependents(evidence.plans, self._refused_bytes)
        guarded(self._take_target_plans, evidence.faults)()
        guarded(name_cells, evidence.faults)(evidence)
        # Another thread may still be inside a listener, and must not change what a rule iterates.
        return replace(
            evidence,
            compile_costs=dict(evidence.compile_costs),
            programs=dict(evidence.programs),
            batched_conds=dict(evidence.batched_conds),
            unfinished_tracing=dict(evidence.unfinished_tracing),
            widenings=dict(evidence.widenings),
            release_notices=dict(evidence.release_notices),
            spent=dict(evidence.spent),
            eager_work=dict(evidence.eager_work),
            memory_by_loop=dict(evidence.memory_by_loop),
        )

    def _read_peak(self) -> None:
        self.evidence.process_peak_bytes = peak_resident_bytes()


def _without_dependents(plans: list[Plan], refused_bytes: int | None) -> list[Plan]:
    """Drops the programs that take a result for which there was no memory.

    Dispatch is asynchronous, so they are compiled before the error is raised.
    """
    failed = [each for each in plans if each.output_bytes == refused_bytes]
    if not failed:
        return plans
    return [e for e in plans if e in failed or e.argument_bytes < failed[0].output_bytes]


def _missing_hooks(
    evidence: Evidence, events: "CompileEvents", compiled: "CompiledCollector"
) -> list[str]:
    """Compares hooks that see the same compilations. One that JAX has moved sees none of them."""
    missing = {
        "its compilations": compiled.count and not evidence.compilations,
        "its compiled programs": evidence.compilations > 1 and not compiled.count,
        "the arguments of its calls": events.has_lost_calls,
        "where tracing begins": events.has_lost_tracing,
    }
    return [name for name, is_missing in missing.items() if is_missing]


def name_cells(evidence: Evidence) -> None:
    """Records the names of notebook cells, each of which runs as a file with a random name."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    # Colab pins IPython 7.34, which does not have this method.
    if shell is None or not hasattr(shell.compile, "format_code_name"):
        return
    for file in list(linecache.cache):
        if found := shell.compile.format_code_name(file):
            evidence.cell_names[file] = found[1]
