"""Listens to JAX's events for tracing, lowering and compiling, and times each stage."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from types import FrameType
from typing import Any

import jax

from jax_cookbook._xla import jax_internals
from jax_cookbook.diagnosis.collectors import callers, source
from jax_cookbook.diagnosis.collectors.branches import note_batched_cond
from jax_cookbook.diagnosis.collectors.programs import (
    inspect_program,
    may_run_inline,
    note_release_faults,
    note_size,
)
from jax_cookbook.diagnosis.collectors.recompiles import RecompileTracker
from jax_cookbook.diagnosis.collectors.signatures import Signature, signature_of
from jax_cookbook.diagnosis.collectors.widening import note_widening
from jax_cookbook.diagnosis.evidence import Site
from jax_cookbook.diagnosis.evidence.faults import guarded
from jax_cookbook.diagnosis.evidence.host import EagerWork, Spent
from jax_cookbook.diagnosis.evidence.run import (
    MIN_PROGRAM_EQUATIONS,
    Compilation,
    CompileCost,
    Evidence,
    Program,
    Recompilations,
    UnfinishedStage,
)

_STAGES = {
    "/jax/core/compile/jaxpr_trace_duration": "tracing",
    "/jax/core/compile/jaxpr_to_mlir_module_duration": "lowering",
    "/jax/core/compile/backend_compile_duration": "compiling",
}
_CACHE_HIT = "/jax/compilation_cache/cache_hits"
_KEPT_COMPILATIONS = 10


@dataclass
class _Span:
    """A stage that is under way. `start` is moved on by the time of any stage nested in it."""

    stage: str
    name: str
    site: Site | None
    start: float


@dataclass
class _ThreadState:
    """The stages under way in one thread, and what is known of the program that they are for.

    `seconds` is that program's time in the stages that have ended.
    """

    spans: list[_Span] = field(default_factory=list)
    name: str = ""
    seconds: float = 0.0
    may_run_inline: bool = False
    result_size: int | None = None
    program: Program | None = None
    recompilations: Recompilations | None = None
    eager_work: EagerWork | None = None
    is_cached: bool = False


class CompileEvents:
    """Times JAX's compilation stages, and passes each program and call to its collector.

    Without `reads_programs`, it looks at the arguments of each call and not at its jaxpr.

    Attributes:
        count: How many stages have begun or ended so far.
        on_call: Is given the caller and signature of each call that compiles, and whether its
            program may run in the calling thread.
        has_lost_calls: A jitted call was compiled, and its arguments could not be found.
        has_lost_tracing: A function was being traced, and the stack did not show it.
    """

    def __init__(
        self,
        evidence: Evidence,
        clock: Callable[[], float],
        main_thread: int,
        *,
        reads_programs: bool = True,
    ) -> None:
        self._main_thread = main_thread
        # The main thread's time in all stages, up to the clock's reading `_settled`.
        self._staged = self._settled = 0.0
        self._operation_names: set[str] = set()
        self._own_seconds = 0.0
        # The sampled tracing at each line that has not yet led to a compilation.
        self._sampled_tracing: dict[Site | None, float] = {}
        self._reads_programs = reads_programs
        self.count = 0
        self.has_lost_calls = self.has_lost_tracing = False
        self.on_call: Callable[[FrameType | None, Signature, bool], None] = lambda *_: None
        self._evidence, self._clock = evidence, clock
        self._recompiles = RecompileTracker(evidence)
        self._threads: dict[int, _ThreadState] = {}
        self._inspect = {
            "lowering": guarded(self._inspect_program, evidence.faults),
            "compiling": guarded(self._inspect_call, evidence.faults),
        }
        self._on_begin = guarded(self._begin, evidence.faults)
        self._on_end = guarded(self._end, evidence.faults)
        self._stop_watching_conds: Callable[[], None] = lambda: None

    def start(self) -> None:
        jax.monitoring.register_scalar_listener(self._on_begin)
        jax.monitoring.register_event_duration_secs_listener(self._on_end)
        jax.monitoring.register_event_listener(self._count_cache_hit)
        if self._reads_programs:
            self._stop_watching_conds = jax_internals.watch_batched_conds(
                partial(note_batched_cond, self._evidence),
                partial(guarded, faults=self._evidence.faults),
            )

    def stop(self) -> None:
        """Stops listening. Stages that are still under way are recorded with their time so far."""
        for thread in list(self._threads.values()):
            for span in thread.spans[:1]:
                self._evidence.unfinished_stages.append(
                    UnfinishedStage(span.stage, span.name, span.site, self._clock() - span.start)
                )
            while thread.spans:
                self._close(thread)
        self._stop_watching_conds()
        jax_internals.unregister_listener("event", self._count_cache_hit)
        jax_internals.unregister_listener("scalar", self._on_begin)
        jax_internals.unregister_listener("event_duration", self._on_end)

    def is_compiling(self, thread_id: int) -> bool:
        """Tests whether a thread is in any of the stages."""
        return thread_id in self._threads and bool(self._threads[thread_id].spans)

    def staged_seconds(self) -> float:
        """Returns how long the main thread has spent in the stages so far."""
        is_staging = self.is_compiling(self._main_thread)
        return self._staged + (self._clock() - self._settled if is_staging else 0.0)

    def building_seconds(self) -> float:
        """Returns how long all threads have spent in the stages so far."""
        threads, now = list(self._threads.values()), self._clock()
        under_way = sum(now - span.start for thread in threads for span in thread.spans[:1])
        return self._evidence.tracing + self._evidence.compiling + self._own_seconds + under_way

    def add_sampled_tracing(self, site: Site, seconds: float) -> None:
        """Records tracing that has no event, such as that of a scan's body outside jit."""
        self._evidence.tracing += seconds
        self._evidence.spend(Spent(site, "tracing"), seconds)
        self._sampled_tracing[site] = self._sampled_tracing.get(site, 0.0) + seconds

    @contextmanager
    def own_work(self) -> Iterator[None]:
        """Leaves the time that the doctor takes inside a stage out of that stage and its line."""
        thread, began = self._threads.get(threading.get_ident()), self._clock()
        yield
        if thread is None or not thread.spans:
            return
        seconds = self._clock() - began
        self._own_seconds += seconds
        for span in thread.spans:
            span.start += seconds
        if threading.get_ident() == self._main_thread:
            self._staged, self._settled = self._staged + seconds, self._settled + seconds
            self._evidence.own_seconds += seconds

    def _settle(self, thread: _ThreadState) -> None:
        """Charges the main thread's time since its last event to the line that made the call."""
        if thread is not self._threads.get(self._main_thread):
            return
        now = self._clock()
        seconds, self._settled = now - self._settled, now
        if thread.spans:
            self._staged += seconds
            if site := thread.spans[0].site:
                is_compiling = thread.spans[-1].stage == "compiling"
                self._evidence.spend(
                    Spent(site, "compiling" if is_compiling else "tracing"), seconds
                )

    def current_site(self) -> Site | None:
        """Returns the user's line behind the stage that the calling thread is in."""
        thread = self._threads.get(threading.get_ident())
        return thread.spans[-1].site if thread and thread.spans else None

    def is_from_the_cache(self) -> bool:
        """Tests whether the calling thread's program has come from the persistent cache."""
        thread = self._threads.get(threading.get_ident())
        return bool(thread and thread.is_cached)

    def _cost_of(self, span: _Span) -> CompileCost:
        key = Compilation(span.name, span.site)
        return self._evidence.compile_costs.setdefault(key, CompileCost())

    def _count_cache_hit(self, event: str, **details: Any) -> None:
        if event == _CACHE_HIT and (thread := self._threads.get(threading.get_ident())):
            self._evidence.cache_hits += 1
            thread.is_cached = True

    def _begin(self, event: str, value: float, **details: Any) -> None:
        if (stage := _STAGES.get(event)) is None:
            return
        thread = self._threads.setdefault(threading.get_ident(), _ThreadState())
        self._settle(thread)
        name = str(details.get("fun_name", "")).removeprefix("jit(").removesuffix(")")
        if stage == "tracing" and thread.spans:
            # Every jax.numpy call in a traced function comes here, so its stack is not read.
            thread.spans.append(_Span(stage, name, thread.spans[-1].site, self._clock()))
            return
        # Not from this frame, which would make a cycle that keeps the user's locals alive.
        frames = list(source.frames_from(sys._getframe(1)))
        if stage == "tracing":
            codes = [frame.f_code for frame in frames]
            if not any(map(jax_internals.is_tracing_entry, codes)):
                self.has_lost_tracing = True
            elif not jax_internals.is_building_a_program(codes):
                return
        self.count += 1
        span = _Span(stage, name, source.first_user_site(source.places_of(frames)), self._clock())
        thread.spans.append(span)
        if stage == "tracing":
            thread.seconds = 0.0  # what came before was traced and never compiled
        elif stage == "compiling" or (stage == "lowering" and self._reads_programs):
            # Before the stage and not after it, since the user may not wait for its end.
            with self.own_work():
                self._inspect[stage](thread, span, frames)

    def _inspect_program(self, thread: _ThreadState, span: _Span, frames: list[FrameType]) -> None:
        """Reads the jaxpr that is about to be lowered."""
        thread.program = None
        call, jaxpr = jax_internals.jit_call(frames), jax_internals.program_being_lowered(frames)
        function = call.function if call else None
        thread.program = inspect_program(self._evidence, jaxpr, span.name, function, span.site)
        thread.may_run_inline = may_run_inline(jaxpr)
        note_release_faults(self._evidence, jaxpr, jax.__version__, span.site)
        sizes = (getattr(result, "size", 0) for result in jaxpr.out_avals)
        thread.result_size = max(sizes, default=None)
        note_size(cost := self._cost_of(span), jaxpr)
        # Under grad, an operation's backward pass has its name, and no call of its own.
        cost.is_operation = (
            jax_internals.is_operation(function) if call else span.name in self._operation_names
        )
        thread.eager_work = None
        if cost.is_operation:
            self._operation_names.add(span.name)
            thread.eager_work = self._eager_work(span.name, cost, frames)
        note_widening(self._evidence, jaxpr, span.name)

    def _eager_work(
        self, name: str, cost: CompileCost, frames: list[FrameType]
    ) -> EagerWork | None:
        """Returns the entry for an operation, unless it costs as much to compile in jit."""
        if name in jax_internals.CONTROL_FLOW or cost.equations >= MIN_PROGRAM_EQUATIONS:
            return None
        if (call := callers.call_to_jit(source.places_of(frames))) is None:
            return None
        work = self._evidence.eager_work.setdefault(call.site, EagerWork(call))
        if call.callee and (call.is_model or not work.call.is_model):
            work.call = call  # the line's arguments may have had operations of their own
        return work

    def _inspect_call(self, thread: _ThreadState, span: _Span, frames: list[FrameType]) -> None:
        """Reads the arguments of the call that is about to be compiled."""
        self._evidence.compilations += 1
        self._evidence.last_compilations.append(Compilation(span.name, span.site))
        del self._evidence.last_compilations[:-_KEPT_COMPILATIONS]
        # Under grad, a function's backward pass is a second program, with no call of its own.
        earlier = thread.recompilations if thread.name == span.name else None
        thread.name, thread.recompilations = span.name, None
        if (call := jax_internals.jit_call(frames)) is None:
            self.has_lost_calls |= jax_internals.is_dispatching(frames)
            thread.recompilations = earlier
            return
        signature = signature_of(call)
        began = self._clock() - thread.seconds
        stack = source.places_of(frames)
        thread.recompilations = self._recompiles.note(
            call, signature, stack, began, thread.result_size
        )
        self.on_call(call.caller, signature, thread.may_run_inline)

    def _end(self, event: str, duration_secs: float, **details: Any) -> None:
        thread = self._threads.get(threading.get_ident())
        if thread and thread.spans and thread.spans[-1].stage == _STAGES.get(event):
            self._close(thread)

    def _close(self, thread: _ThreadState) -> None:
        """Ends a thread's innermost stage, and adds its time to the run and to its program."""
        self.count += 1
        self._settle(thread)
        span, now = thread.spans.pop(), self._clock()
        seconds = now - span.start
        for outer in thread.spans:
            outer.start += seconds
        thread.seconds += seconds
        if span.stage == "compiling":
            self._evidence.compiling += seconds
            if thread.is_cached:
                self._evidence.reading_cache += seconds
                thread.is_cached = False
            if span.name in jax_internals.CONTROL_FLOW:
                thread.seconds += self._sampled_tracing.pop(span.site, 0.0)
            cost = self._cost_of(span)
            cost.compilations += 1
            cost.compiling += seconds
            cost.tracing += thread.seconds - seconds
            self._charge(thread.program, seconds)
            if thread.recompilations:
                thread.recompilations.seconds += thread.seconds
                thread.recompilations.ended = now
            if work := thread.eager_work:
                work.programs += 1
                work.names.add(span.name)
                work.compiling += thread.seconds
            thread.seconds, thread.program, thread.eager_work = 0.0, None, None
        else:
            self._evidence.tracing += seconds
            if span.stage == "lowering":
                self._charge(thread.program, thread.seconds)

    def _charge(self, program: Program | None, seconds: float) -> None:
        if program:
            self._evidence.programs[program] = self._evidence.programs.get(program, 0.0) + seconds
