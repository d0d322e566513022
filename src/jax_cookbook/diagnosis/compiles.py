"""Listens to JAX's events for tracing, lowering and compiling, and hands on what is compiled."""

import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import jax

from jax_cookbook import jax_internals
from jax_cookbook.diagnosis import source
from jax_cookbook.diagnosis.activities import Callees
from jax_cookbook.diagnosis.branches import Branches
from jax_cookbook.diagnosis.programs import Programs, Suspect, may_run_inline
from jax_cookbook.diagnosis.recompiles import Recompiles, Repeats
from jax_cookbook.diagnosis.signatures import signature_of
from jax_cookbook.diagnosis.source import Site

_STAGES = {
    "/jax/core/compile/jaxpr_trace_duration": "tracing",
    "/jax/core/compile/jaxpr_to_mlir_module_duration": "lowering",
    "/jax/core/compile/backend_compile_duration": "compiling",
}


@dataclass
class Span:
    stage: str
    name: str
    site: Site | None
    start: float


@dataclass
class _Thread:
    """The stages that are under way, and the program that they are for."""

    spans: list[Span] = field(default_factory=list)
    name: str = ""
    unclaimed: float = 0.0
    may_run_inline: bool = False
    suspects: list[Suspect] = field(default_factory=list)
    repeats: Repeats | None = None


class Compiles:
    """`guarded` wraps each listener, so that a fault in one never reaches the watched program."""

    def __init__(self, guarded: Callable[[Callable[..., None]], Callable[..., None]]) -> None:
        self.seconds: Counter[str] = Counter()
        self.compiled: list[tuple[str, Site | None]] = []
        self.count = self.events = 0
        self.recompiles, self.programs = Recompiles(), Programs()
        self.branches, self.callees = Branches(), Callees()
        self._threads: dict[int, _Thread] = {}
        self._inspect = {
            "lowering": guarded(self._inspect_program),
            "compiling": guarded(self._inspect_call),
        }
        self._guarded, self._listeners = guarded, (guarded(self._begin), guarded(self._end))
        self._stop_watching_conds: Callable[[], None] = lambda: None

    def start(self) -> None:
        jax.monitoring.register_scalar_listener(self._listeners[0])
        jax.monitoring.register_event_duration_secs_listener(self._listeners[1])
        self._stop_watching_conds = jax_internals.watch_batched_conds(
            self.branches.note, self._guarded
        )

    def stop(self) -> list[Span]:
        """Returns the stages that were still under way, whose time so far is counted."""
        unfinished = [each.spans[0] for each in list(self._threads.values()) if each.spans]
        for thread in list(self._threads.values()):
            while thread.spans:
                self._close(thread)
        self._stop_watching_conds()
        jax.monitoring.unregister_scalar_listener(self._listeners[0])
        jax.monitoring.unregister_event_duration_listener(self._listeners[1])
        return unfinished

    def is_busy(self, thread_id: int) -> bool:
        return thread_id in self._threads and bool(self._threads[thread_id].spans)

    def _begin(self, event: str, value: float, **details: Any) -> None:
        if (stage := _STAGES.get(event)) is None:
            return
        self.events += 1
        thread = self._threads.setdefault(threading.get_ident(), _Thread())
        # Not from this frame, which would make a cycle that keeps the reader's locals alive.
        frames = list(source.frames_from(sys._getframe(1)))
        name = str(details.get("fun_name", "")).removeprefix("jit(").removesuffix(")")
        span = Span(stage, name, source.first_own(source.places_of(frames)), time.perf_counter())
        thread.spans.append(span)
        if stage == "tracing" and len(thread.spans) == 1:
            thread.unclaimed = 0.0  # what came before was traced and never compiled
        elif stage != "tracing":
            # Before the stage and not after it, since the reader may not wait for its end.
            self._inspect[stage](thread, span, frames)
        span.start = time.perf_counter()

    def _inspect_program(self, thread: _Thread, span: Span, frames: list[FrameType]) -> None:
        thread.suspects = []
        call, program = jax_internals.jit_call(frames), jax_internals.program_being_lowered(frames)
        thread.suspects = self.programs.inspect(
            program, span.name, call and call.function, span.site
        )

        thread.may_run_inline = may_run_inline(program)

    def _inspect_call(self, thread: _Thread, span: Span, frames: list[FrameType]) -> None:
        self.count += 1
        self.compiled = [*self.compiled[-9:], (span.name, span.site)]
        # Under grad, a function's backward pass is a second program, with no call of its own.
        earlier, thread.repeats = thread.repeats if thread.name == span.name else None, None
        thread.name = span.name
        if (call := jax_internals.jit_call(frames)) is None:
            thread.repeats = earlier
            return
        signature = signature_of(call)
        began = time.perf_counter() - thread.unclaimed
        thread.repeats = self.recompiles.note(call, signature, source.places_of(frames), began)
        self.callees.note(call.caller, signature, thread.may_run_inline)

    def _end(self, event: str, seconds: float, **details: Any) -> None:
        thread = self._threads.get(threading.get_ident())
        if thread and thread.spans and thread.spans[-1].stage == _STAGES.get(event):
            self._close(thread)

    def _close(self, thread: _Thread) -> None:
        self.events += 1
        span, now = thread.spans.pop(), time.perf_counter()
        seconds = now - span.start
        self.seconds[span.stage] += seconds  # type: ignore[assignment]
        for outer in thread.spans:
            outer.start += seconds
        thread.unclaimed += seconds
        if span.stage == "lowering":
            self.programs.charge(thread.suspects, thread.unclaimed)
        elif span.stage == "compiling":
            self.programs.charge(thread.suspects, seconds)
            if thread.repeats:
                thread.repeats.add_time(thread.unclaimed, now)
            thread.unclaimed, thread.suspects = 0.0, []
