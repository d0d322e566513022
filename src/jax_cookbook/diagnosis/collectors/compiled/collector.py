"""Connects the hooks on JAX's compiler and profiler to the evidence."""

from collections.abc import Callable
from typing import Any

import jax

from jax_cookbook._xla import jax_internals, work
from jax_cookbook._xla.modules import CONTROL_FLOW, Instruction
from jax_cookbook.diagnosis.collectors.compile_events import CompileEvents
from jax_cookbook.diagnosis.collectors.compiled import eager_lines
from jax_cookbook.diagnosis.collectors.compiled.cached_lines import renew_lines
from jax_cookbook.diagnosis.collectors.compiled.executables import Executable, Executables
from jax_cookbook.diagnosis.collectors.compiled.loops import loops_in
from jax_cookbook.diagnosis.collectors.compiled.memory import plan_of
from jax_cookbook.diagnosis.collectors.compiled.operations import operations_of
from jax_cookbook.diagnosis.collectors.compiled.patterns import patterns_in
from jax_cookbook.diagnosis.collectors.compiled.roofline import measure_roofline
from jax_cookbook.diagnosis.collectors.compiled.timeline import Key, Timing
from jax_cookbook.diagnosis.collectors.compiled.windows import Windows
from jax_cookbook.diagnosis.evidence import Evidence
from jax_cookbook.diagnosis.evidence.faults import guarded

# JAX 0.10 keeps 10 frames of each operation's stack, which a library's own frames can fill.
_STACK_LIMIT, _STACK_DEPTH = "jax_traceback_in_locations_limit", 100
# With less time in compiled programs, the roofline is not worth measuring.
_MIN_SECONDS_FOR_ROOFLINE = 0.1
# After this many programs, the first run of one that is this small is not worth a window.
_MANY_PROGRAMS, _SMALL_BYTES = 100, 10_000


def keep_deep_stacks() -> Callable[[], None]:
    """Makes JAX keep enough frames to reach the user's line. Returns what undoes that."""
    usual = jax.config.values[_STACK_LIMIT]
    if 0 <= usual < _STACK_DEPTH:
        jax.config.update(_STACK_LIMIT, _STACK_DEPTH)
    return lambda: jax.config.update(_STACK_LIMIT, usual)


class CompiledCollector:
    """Records the memory plan of each program that is compiled, and can profile their runs.

    Attributes:
        count: How many programs it has been told of.
    """

    def __init__(self, evidence: Evidence, events: CompileEvents) -> None:
        self._evidence, self._events = evidence, events
        self._on_accelerators = False
        self.count = 0
        self._executables = Executables()
        self._windows: Windows | None = None
        self._undo: list[Callable[[], None]] = []

    def start(self) -> None:
        self._undo.append(keep_deep_stacks())
        listener = guarded(self._events.own_work()(self._add), self._evidence.faults)
        self._undo.append(jax_internals.watch_executables(listener))

    def start_profiling(self, share: float, on_accelerators: bool) -> None:
        """Starts the profiler, which may take this share of the time, once JAX has a backend."""
        self._on_accelerators = on_accelerators
        self._windows = Windows(
            self._executables, self._events.building_seconds, self._evidence.faults, share
        )
        if platform := jax_internals.running_platform():
            self._watch(platform)

    def _add(self, executable: Any) -> None:
        self.count += 1
        program = Executable.describe(executable, self._events.current_site())
        is_cached = self._events.is_from_the_cache()
        if is_cached and not renew_lines(program):
            self._evidence.programs_without_lines += 1
        self._executables.add(program, is_cached=is_cached)
        is_minor = self.count > _MANY_PROGRAMS and program.peak_bytes < _SMALL_BYTES
        may_wait = is_minor and not (is_cached or program.has_a_loop)
        self._watch(jax_internals.running_platform() or "cpu", may_wait=may_wait)

    def _watch(self, platform: str, *, may_wait: bool = False) -> None:
        if self._windows:
            profile = self._evidence.profile
            profile.platform = platform
            profile.is_off = platform != "cpu" and not self._on_accelerators
            if not profile.is_off:
                self._windows.watch(platform, may_wait=may_wait)

    def stop(self) -> None:
        """Removes the hooks, and adds the time and the memory of each line to the evidence."""
        for step in (*self._undo, self._read_profile, self._read_plans):
            guarded(step, self._evidence.faults)()

    def _read_profile(self) -> None:
        if self._windows is None:
            return
        self._windows.stop()
        profile = self._evidence.profile
        if self._windows.gave_way:
            profile.why_incomplete = "the program uses JAX's profiler itself"
        add_timings(self._evidence, self._windows.timeline.timings)
        rated = sum(each.seconds for each in profile.operations if each.rate)
        if profile.platform == "cpu" and rated >= _MIN_SECONDS_FOR_ROOFLINE:
            profile.roofline = measure_roofline()

    def _read_plans(self) -> None:
        self._evidence.plans = list(map(plan_of, self._executables.largest))


def add_timings(evidence: Evidence, timings: dict[Key, Timing]) -> None:
    """Fills in the profile from the time of each instruction."""
    profile, callers = evidence.profile, eager_lines.OperationCallers(evidence)
    profile.seconds = sum(each.seconds for each in timings.values())
    programs: dict[Executable, dict[Instruction, Timing]] = {}
    for key, timing in timings.items():
        if key:
            programs.setdefault(key[0], {})[key[1]] = timing
    for program, seen in programs.items():
        kernels = _split_single_kernel_loops(seen)
        operations = [each for pair in kernels.items() for each in operations_of(program, *pair)]
        patterns = list(patterns_in(program, {k: t.seconds for k, t in kernels.items()}))
        # A function of JAX's that calls the user's, as an ODE solver does, has lines of its own.
        has_one_line = len({operation.site for operation in operations} - {None}) <= 1
        if has_one_line and (shares := callers.shares(program)):
            operations = list(eager_lines.shared_operations(operations, shares))
            patterns = list(eager_lines.shared_patterns(patterns, shares))
        profile.operations += operations
        profile.patterns += patterns
        profile.loops += loops_in(program, seen, kernels)


def _split_single_kernel_loops(seen: dict[Instruction, Timing]) -> dict[Instruction, Timing]:
    """Shares out, by estimated cost, the time of each loop that XLA compiled into one kernel."""
    with_events = {caller for each in seen for caller in each.callers()}
    kernels = dict(seen)
    for whole in seen:
        if whole.opcode in CONTROL_FLOW and whole not in with_events:
            weights = {each: weight for each, weight in work.kernels_in(whole) if weight}
            if total := sum(weights.values()):
                seconds = kernels.pop(whole).seconds
                kernels |= {each: Timing(seconds * w / total) for each, w in weights.items()}
    return kernels
