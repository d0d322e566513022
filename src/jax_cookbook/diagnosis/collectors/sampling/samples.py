"""Adds each stack sample to the time of the loop and the activity that it fell in."""

from collections.abc import Callable
from typing import NamedTuple

from jax_cookbook._xla import jax_internals
from jax_cookbook.diagnosis.collectors import callers, source
from jax_cookbook.diagnosis.collectors.calls import CallCounter
from jax_cookbook.diagnosis.collectors.compile_events import CompileEvents
from jax_cookbook.diagnosis.collectors.programs import note_tracing
from jax_cookbook.diagnosis.collectors.sampling.account import Account
from jax_cookbook.diagnosis.collectors.sampling.activities import Callees, classify
from jax_cookbook.diagnosis.collectors.sampling.stacks import Frame
from jax_cookbook.diagnosis.evidence import Site
from jax_cookbook.diagnosis.evidence.run import Activity, Evidence, LoopSamples

_MAX_THREADS = 1000


class Sample(NamedTuple):
    """A classified sample. `busy` is the share of `seconds` in which the thread was not waiting."""

    loop: Site | None
    activity: Activity
    seconds: float
    busy: float


class SampleCollector:
    """Classifies samples, and keeps those that were not taken next to a compilation."""

    def __init__(
        self,
        evidence: Evidence,
        events: CompileEvents,
        callees: Callees,
        main_thread: int,
        clock: Callable[[], float],
    ) -> None:
        self._evidence, self._events, self._callees = evidence, events, callees
        self._main_thread, self._clock = main_thread, clock
        self._account = Account(evidence, events, callees, clock())
        # For each thread: the count of compile events at its last sample, and that sample.
        self._pending: dict[int, tuple[int, Sample | None]] = {}

    def observe(self, thread: int, frames: list[Frame], seconds: float, busy: float) -> None:
        """Takes one sample of one thread, whose frames are listed from the inside out."""
        events, sample = self._events.count, None
        frames, is_main = _without_the_call_counter(frames), thread == self._main_thread
        is_compiling = self._events.is_compiling(thread)
        if is_main:
            self._account.advance(self._clock() - self._events.staged_seconds())
        # Tracing outside jit, as for a scan, has no event.
        if jax_internals.is_building_a_program(frame.f_code for frame in frames):
            note_tracing(self._evidence, source.places_of(frames), seconds)
            if is_main and not is_compiling:
                self._account.charge_tracing(source.places_of(frames))
        elif frames and not is_compiling:
            activity = _with_call_to_jit(classify(frames[::-1], self._callees), frames)
            sample = self._sample(thread, frames, activity, seconds, busy)
            if is_main:
                self._account.charge(frames, activity, busy)
        # A first call runs much Python around its compilation, so samples next to one are dropped.
        earlier_events, earlier = self._pending.pop(thread, (events, None))
        if earlier and earlier_events == events:
            add_sample(self._evidence, earlier)
        if len(self._pending) > _MAX_THREADS:
            self._pending.clear()  # of threads that have ended
        self._pending[thread] = (events, sample if earlier_events == events else None)

    def _sample(
        self, thread: int, frames: list[Frame], activity: Activity, seconds: float, busy: float
    ) -> Sample | None:
        """Finds a sample's loop, or returns None if it is in no user code."""
        places = source.places_of(frames)
        if activity.kind != "callback" and not source.first_user_site(places):
            return None
        if loop := source.outermost_loop(places):
            self._evidence.loops.setdefault(loop, LoopSamples()).last_seen = self._clock()
        # A thread that transfers ahead is the fix, and not the problem.
        is_prefetching = activity.kind == "transfer" and thread != self._main_thread
        return Sample(loop, activity, seconds, 0.0 if is_prefetching else busy)


def _without_the_call_counter(frames: list[Frame]) -> list[Frame]:
    """Drops the frames of the doctor's hook, whose time counts as part of the call."""
    codes = [frame.f_code for frame in frames]
    counter = (depth for depth, code in enumerate(codes) if code is CallCounter.note.__code__)
    start = next(counter, 0)
    while start < len(codes) and source.is_own_file(codes[start].co_filename):
        start += 1
    return frames[start:]


def _with_call_to_jit(activity: Activity, frames: list[Frame]) -> Activity:
    """Adds the call that jit should cover. The lines inside a model are not the ones to change."""
    call = callers.call_to_jit(source.places_of(frames)) if activity.kind == "eager" else None
    if call is None:
        return activity
    return activity._replace(call=call, site=call.site if call.is_model else activity.site)


def add_sample(evidence: Evidence, sample: Sample) -> None:
    """Adds a sample's time to its loop, and the part that was lost to its activity."""
    loop, activity, seconds, busy = sample
    if activity.kind == "import":
        return
    samples = evidence.loops.setdefault(loop, LoopSamples())
    if activity.kind != "callback":  # it runs beside a thread that is waiting for it
        samples.seconds += seconds
        evidence.samples += 1
    if activity.kind in ("fetch", "transfer"):
        # A wait is lost only as far as Python had work of its own to do meanwhile.
        busy = 1.0 if busy >= 0.5 else busy / (1 - busy)
    if activity.subkind in ("method", "hashing"):
        busy = 1.0  # the user's method may wait for NumPy's threads, and not for the device
    if activity.kind != "other":
        samples.overhead[activity] += seconds * busy
