"""One spell of watching a program: joins the listeners and the sampler, and makes the report."""

import signal
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jax_cookbook import jax_internals
from jax_cookbook.diagnosis import source, stacks
from jax_cookbook.diagnosis.report import Finding, Report, format_seconds, mention, relative_to
from jax_cookbook.diagnosis.sampler import Sampler
from jax_cookbook.diagnosis.source import Site

if TYPE_CHECKING:
    from jax_cookbook.diagnosis.activities import Activity
    from jax_cookbook.diagnosis.compiles import Compiles


class Watch:
    """The clock starts at once. Nothing imports JAX until `attach` is called."""

    def __init__(self) -> None:
        source.silence_parser()
        self.compiles: Compiles | None = None
        self._started = self._attached = time.perf_counter()
        self._folder = Path.cwd()
        self._thread = threading.get_ident()
        self._sampler = Sampler(self._observe, self.guarded)
        self._last_seen: dict[Site, float] = {}
        self._held: dict[int, tuple[int, tuple[Site | None, Activity, float, float] | None]] = {}
        self.faults: dict[str, None] = {}

    def guarded(self, function: Callable[..., None]) -> Callable[..., None]:
        def call(*args: Any, **kwargs: Any) -> None:
            try:
                function(*args, **kwargs)
            except Exception as error:  # the watched program must go on, whatever this was
                if _is_from_a_signal_handler(error):
                    raise
                if len(self.faults) < 3:
                    self.faults[f"{type(error).__name__}: {error}"[:200]] = None

        return call

    def attach(self, *, sample: bool = True) -> None:
        self.guarded(self._attach)(sample)

    def _attach(self, sample: bool) -> None:
        from jax_cookbook.diagnosis.activities import classify
        from jax_cookbook.diagnosis.compiles import Compiles
        from jax_cookbook.diagnosis.hot_loops import HotLoops

        self._classify, self._loops = classify, HotLoops()
        self.compiles = Compiles(self.guarded)
        self._attached = time.perf_counter()
        if sample:
            self._sampler.start()
        self.compiles.start()

    def _observe(
        self, thread: int, frames: list[stacks.Frame], seconds: float, busy: float
    ) -> None:
        assert self.compiles is not None
        events, sample = self.compiles.events, None
        # Tracing outside jit, as for a scan, has no event.
        is_tracing = any(jax_internals.is_tracing_entry(each.f_code) for each in frames)
        places = source.places_of(frames)
        if is_tracing:
            self.compiles.programs.note_tracing(places, seconds)
        elif not self.compiles.is_busy(thread):
            activity = self._classify(frames[::-1], self.compiles.callees)
            if activity.kind == "callback" or source.first_own(places):
                if loop := source.outermost_loop(places):
                    self._last_seen[loop] = time.perf_counter()
                # A thread that transfers ahead is the fix, and not the fault.
                is_ahead = activity.kind == "transfer" and thread != self._thread
                is_set_up = activity.kind in ("eager", "transfer") and source.is_set_up(
                    source.inside_loop(places)
                )
                sample = (loop, activity, seconds, 0.0 if is_ahead or is_set_up else busy)
        # A first call runs much Python around its compilation, so samples next to one are dropped.
        earlier_events, earlier = self._held.pop(thread, (events, None))
        if earlier and earlier_events == events:
            self._loops.add(*earlier)
        if len(self._held) > 1000:
            self._held.clear()  # of threads that have ended
        self._held[thread] = (events, sample if earlier_events == events else None)

    def finish(self, report: Report) -> Report:
        report.seconds = round(time.perf_counter() - self._started, 4)
        self._sampler.stop()
        if self.compiles:
            self.guarded(self._conclude)(report, self.compiles)
        elif not self.faults:
            report.notes.append("JAX was not imported in this process.")
        if why := self._sampler.why_stopped:
            report.notes.append(f"Sampling was given up, so slow loops may be missed: {why}.")
        report.notes += [
            f"The doctor had a fault of its own, so findings may be missing: {fault}"
            for fault in self.faults
        ]
        return report

    def _conclude(self, report: Report, compiles: "Compiles") -> None:
        now = time.perf_counter()
        under_way = []
        self.guarded(lambda: under_way.extend(compiles.stop()))()
        for span in under_way:
            place = f", called at {mention(span.site)}" if span.site else ""
            since = format_seconds(now - span.start)
            report.notes.append(f"JAX had been {span.stage} `{span.name}` for {since}{place}.")
        report.tracing = round(compiles.seconds["tracing"] + compiles.seconds["lowering"], 4)
        report.compiling = round(compiles.seconds["compiling"], 4)
        report.compilations = compiles.count

        run = now - self._attached - self._loops.importing
        warm = run - report.tracing - report.compiling
        found: list[Finding] = list(compiles.recompiles.findings(run, warm, self._last_seen))
        explained = {Site(each.file, each.line) for each in found if each.rule.endswith("function")}
        found += compiles.programs.findings(run)
        found += compiles.branches.findings.values()
        found += self._loops.findings(warm, explained)
        callbacks = list(compiles.programs.callbacks.values())
        found += self._loops.callback_findings(callbacks, warm)
        found.sort(key=lambda each: -(each.seconds or 0))
        report.findings = [relative_to(self._folder, each) for each in found]


def _is_from_a_signal_handler(error: Exception) -> bool:
    """Such as the program's own time-out, which can strike anywhere."""
    handlers = {getattr(signal.getsignal(each), "__code__", None) for each in signal.Signals}
    return any(frame.f_code in handlers for frame, _ in traceback.walk_tb(error.__traceback__))
