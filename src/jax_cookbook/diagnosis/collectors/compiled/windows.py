"""Runs JAX's profiler in short windows from a thread, within a budget of time and memory.

A loop of tiny steps makes millions of events a second, and nothing tells how many a window holds
until it is closed. So every window is short. Windows follow each other without a pause for as long
as they are cheap to read, which is how a long instruction is seen whole.

An accelerator gets one window that lasts to the end. Starting and stopping CUDA's profiler many
times can crash the process (https://github.com/jax-ml/jax/issues/40260).
"""

import _thread
import threading
import time
from collections.abc import Callable
from typing import Any

from jax_cookbook._xla import jax_internals
from jax_cookbook._xla.traces import TraceReader
from jax_cookbook.diagnosis.collectors.compiled.executables import Executables
from jax_cookbook.diagnosis.collectors.compiled.timeline import Timeline
from jax_cookbook.diagnosis.evidence.faults import guarded

_SHORTEST_WINDOW, _LONGEST_WINDOW = 0.002, 0.04
_LONGEST_STRETCH = 1.0
# The processor time that may be spent on windows between two pauses.
_BURST_COST = 0.015
# The next window opens at once if closing one took less processor time than this.
_CHEAP_TO_CLOSE = 0.00125
# The share of the run that they may take while Python only waits, and so does not miss the time.
_SHARE_WHILE_WAITING = 0.2


class Pacer:
    """Chooses the length of each window and each pause, from what the windows cost to read."""

    def __init__(self, share: float) -> None:
        self._least_share = share
        self._credit = _BURST_COST
        self.window = _LONGEST_WINDOW

    def pause_after(self, cost: float, dispatches: int) -> float:
        """Pays for a window, and returns how long to wait before the next."""
        share = max(self._least_share, 0 if dispatches else _SHARE_WHILE_WAITING)
        length = self.window
        ideal = length * _BURST_COST / 2 / max(cost, 1e-9)
        self.window = min(max(ideal, _SHORTEST_WINDOW), 2 * length, _LONGEST_WINDOW)
        # A window that turned out too long is not paid for in full, since the next is shorter.
        cost *= min(1.0, 2 * self.window / length)
        self._credit = min(self._credit + share * length, _BURST_COST) - cost
        if self._credit >= 0:
            return 0.0
        pause = (_BURST_COST - self._credit) / share
        self._credit = _BURST_COST
        return pause


class Windows:
    """Feeds a timeline from the profiler.

    Attributes:
        timeline: The time of each instruction so far.
        gave_way: Whether the windows ended early, because the program used the profiler itself.
    """

    def __init__(
        self,
        executables: Executables,
        compile_seconds: Callable[[], float],
        faults: list[str],
        share: float,
    ) -> None:
        self.timeline = Timeline(executables, time.perf_counter())
        self._compile_seconds, self._share = compile_seconds, share
        self._access = jax_internals.ProfilerAccess(self._give_way)
        self.gave_way = self._is_over = self._access.is_taken
        self._guarded_run = guarded(self._run, faults)
        self._lock, self._changed = threading.RLock(), threading.Event()
        self._pacer: Pacer | None = None
        self._reader = TraceReader()
        self._close: Callable[[], Any] | None = None
        self._due = 0.0
        self._opened = 0.0
        # When the current pause began, and the run's compile time until then.
        self._paused: tuple[float, float] | None = None

    def watch(self, platform: str, *, may_wait: bool = False) -> None:
        """Makes sure that a window is open, since a program is about to run for the first time.

        With `may_wait`, a pause goes on, but is no longer filled in from the work before it.
        """
        with self._lock:
            if self._is_over:
                return
            if may_wait and self._paused:
                self._end_pause(is_work_unchanged=False)
                self.timeline.end_stretch(now := time.perf_counter())
                self._paused = (now, self._compile_seconds())
                return
            self._reader.note_compilation(time.perf_counter())
            if self._pacer is None:
                self._pacer = Pacer(self._share)
                self.timeline.end_stretch(time.perf_counter())
                if platform == "cpu":
                    # Not a threading.Thread, which a script that joins its threads would wait for.
                    _thread.start_new_thread(self._guarded_run, ())
            if self._close is None:
                self._end_pause(is_work_unchanged=False)
                self._open(self._pacer)
                self._changed.set()
            elif self.timeline.age(time.perf_counter()) > 2 * self._pacer.window:
                # The next pause is filled in from this stretch, which must not include compiling.
                self.timeline.end_stretch(time.perf_counter())

    def stop(self) -> None:
        self._finish()
        self._access.release()

    def _give_way(self) -> None:
        self.gave_way = True
        self._finish()

    def _finish(self) -> None:
        with self._lock:
            self._is_over = True
            self._changed.set()
            if self._close:
                opened, data = self._take()
                now = time.perf_counter()
                self.timeline.add(self._reader.read(data, opened))
                self.timeline.end_stretch(now)
            self._end_pause(is_work_unchanged=False)

    def _run(self) -> None:
        while True:
            self._changed.wait(max(0.0, self._due - time.perf_counter()))
            with self._lock:
                self._changed.clear()
                if self._is_over or self._pacer is None:
                    return
                if time.perf_counter() < self._due:
                    continue
                if self._close:
                    self._next_window(self._pacer)
                else:
                    self._end_pause(is_work_unchanged=True)
                    self._open(self._pacer)

    def _next_window(self, pacer: Pacer) -> None:
        """Reads the open window. The next is opened first, unless this one is too large."""
        began, closed, compiled = time.thread_time(), time.perf_counter(), self._compile_seconds()
        opened, data = self._take()
        if time.thread_time() - began < _CHEAP_TO_CLOSE:
            self._open(pacer)
        self.timeline.add(self._reader.read(data, opened))
        pause = pacer.pause_after(time.thread_time() - began, self._reader.dispatches)
        if pause and self._close:
            closed, compiled = time.perf_counter(), self._compile_seconds()
            opened, data = self._take()
            self.timeline.add(self._reader.read(data, opened))
        if self._close is None:
            self.timeline.end_stretch(closed)
            self._paused, self._due = (closed, compiled), closed + pause
        elif self.timeline.age(closed) > _LONGEST_STRETCH:
            self.timeline.end_stretch(closed)

    def _open(self, pacer: Pacer) -> None:
        self._opened = time.perf_counter()
        self._close = self._access.open()
        self._due = time.perf_counter() + pacer.window

    def _take(self) -> tuple[float, Any]:
        """Closes the window, and returns the time at which it opened, with its data."""
        close, self._close = self._close, None
        assert close is not None
        return self._opened, close()

    def _end_pause(self, *, is_work_unchanged: bool) -> None:
        if self._paused:
            (began, compiled), now = self._paused, time.perf_counter()
            seconds = max(0.0, now - began - (self._compile_seconds() - compiled))
            self.timeline.skip(seconds, now, is_work_unchanged=is_work_unchanged)
            self._paused, self._reader = None, TraceReader()
