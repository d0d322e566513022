"""Looks at every thread's stack up to a hundred times a second."""

import _thread
import random
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from operator import call, sub
from pathlib import Path
from typing import Any

from jax_cookbook.diagnosis import stacks
from jax_cookbook.diagnosis.source import is_parsing

_INTERVAL = 0.01
_WINDOW = 0.0003
# A look costs more on a slow machine, or with many threads, and is then taken less often.
_MOST_OF_A_CORE = 0.03
# Python's switch interval while the GIL is taken by force, and the rest of the time. That must be
# longer, or the sampler would get nowhere beside a program whose calls hold the GIL for long.
_EAGER_SWITCH, _BRISK_SWITCH = 2e-6, 237e-6

# Takes a thread's id, its frames, the seconds that the look stands for, and the share of
# them in which the thread was computing and not waiting.
Observer = Callable[[int, list[stacks.Frame], float, float], None]


class Sampler:
    """`guarded` wraps a function so that its faults are noted, and not raised."""

    def __init__(
        self, observe: Observer, guarded: Callable[[Callable[..., None]], Callable[..., None]]
    ) -> None:
        self._observe, self._guarded_look = guarded(observe), guarded(self._look)
        self._last_look, self.why_stopped = 0.0, ""
        self._usual_switch = sys.getswitchinterval()
        self._running, self._finished = threading.Lock(), threading.Lock()
        self._jitter = random.Random()  # a fixed pace could fall in step with the program's loop

    def start(self) -> None:
        if not self._is_safe():
            return
        self._running.acquire()
        self._finished.acquire()
        # Not a threading.Thread, which a script that joins all its threads would wait for.
        _thread.start_new_thread(self._run, ())

    def stop(self) -> None:
        if self._running.locked():
            self._running.release()
            self._finished.acquire(timeout=1)

    def _is_safe(self) -> bool:
        self.why_stopped = stacks.why_unsafe()
        return not self.why_stopped

    def _run(self) -> None:
        try:
            with suppress(OSError):  # Linux would otherwise round each of our waits up by 50 µs
                Path(f"/proc/{threading.get_native_id()}/timerslack_ns").write_text("1")
            self._last_look = time.perf_counter()
            # The least of a few, since a look that meets new code also reads its source.
            costs = deque([0.0], maxlen=3)
            while self._rest(min(costs)) and self._is_safe():
                start = time.thread_time()
                self._guarded_look()
                costs.append(time.thread_time() - start)
        finally:
            self._switch_every(None)
            self._finished.release()

    def _rest(self, cost: float) -> bool:
        """Waits until the next look is due, and says whether one is still wanted."""
        interval = max(_INTERVAL, cost / _MOST_OF_A_CORE)
        return not self._running.acquire(timeout=interval * self._jitter.uniform(0.5, 1.5))

    def _switch_every(self, interval: float | None) -> None:
        """With None, as often as the program would."""
        current = sys.getswitchinterval()
        if all(abs(current - ours) > 1.5e-6 for ours in (_EAGER_SWITCH, _BRISK_SWITCH)):
            self._usual_switch = current  # the program may have set its own
        sys.setswitchinterval(interval or self._usual_switch)

    def _look(self) -> None:
        # This thread gets its turn when another lets go of the GIL, which JAX does in every call.
        # Looking then would find the program in those calls every time, and never in its Python.
        # So sleep once more, and take the GIL back by force.
        self._switch_every(_EAGER_SWITCH)
        clocks, earlier = _cpu_clocks(), stacks.positions()
        before: list[float] = []
        after: list[float] = []
        # All built-ins, so that the program cannot move on between the sleep and the copy.
        window = (
            partial(before.extend, _readings(clocks)),
            partial(time.sleep, _WINDOW * self._jitter.uniform(0.5, 1.5)),
            partial(after.extend, _readings(clocks)),
            partial(sys.setswitchinterval, _BRISK_SWITCH),
        )
        try:
            threads = stacks.copy_all(first=window)
        except OSError:  # a thread has ended, and its clock with it
            threads = {}
        now = time.perf_counter()
        # The program's own threads must not interrupt each other that often.
        self._switch_every(_BRISK_SWITCH if threading.active_count() == 1 else None)
        if not threads:
            return
        seconds, self._last_look = now - self._last_look, now
        if any(map(is_parsing, threads.values())):
            return
        *spent, elapsed = map(sub, after, before)
        computing = dict(zip(clocks, spent, strict=True))
        for ident, frames in threads.items():
            if ident in computing:
                busy = min(1.0, computing[ident] / elapsed)
            else:
                busy = float(earlier.get(ident) != frames[0][:2])
            if ident != threading.get_ident():
                self._observe(ident, frames, seconds, busy)


def _cpu_clocks() -> dict[int, int]:
    """Linux's clock for each thread. pthread_getcpuclockid could crash on one that has ended."""
    if sys.platform != "linux":
        return {}
    clocks = {}
    for thread in threading.enumerate():
        if thread.ident and thread.native_id:
            clock = ~thread.native_id << 3 | 6
            with suppress(OSError):
                time.clock_gettime(clock)
                clocks[thread.ident] = clock
    return clocks


def _readings(clocks: dict[int, int]) -> Iterator[float]:
    """Each of the clocks, and then the time, read only when they are asked for."""
    readers: list[Any] = [partial(time.clock_gettime, clock) for clock in clocks.values()]
    return map(call, [*readers, time.perf_counter])
