"""Looks at every thread's stack about a hundred times a second."""

import _thread
import random
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from jax_cookbook.diagnosis import stacks
from jax_cookbook.diagnosis.source import is_parsing

_INTERVAL = 0.01
_WINDOW = 0.0003
_EAGER_SWITCH = 2e-6

# Takes a thread's id, its frames, the seconds that the look stands for, and the share of
# them in which the thread was computing and not waiting.
Observer = Callable[[int, list[stacks.Frame], float, float], None]


class Sampler:
    """`guarded` wraps a function so that its faults are noted, and not raised."""

    def __init__(
        self, observe: Observer, guarded: Callable[[Callable[..., None]], Callable[..., None]]
    ) -> None:
        self._observe, self._guarded_look = guarded(observe), guarded(self._look)
        self._last_look = 0.0
        self._usual_switch = sys.getswitchinterval()
        self._running, self._finished = threading.Lock(), threading.Lock()
        self._jitter = random.Random()  # a fixed pace could fall in step with the program's loop

    def start(self) -> None:
        self._running.acquire()
        self._finished.acquire()
        # Not a threading.Thread, which a script that joins all its threads would wait for.
        _thread.start_new_thread(self._run, ())

    def stop(self) -> None:
        if self._running.locked():
            self._running.release()
            self._finished.acquire(timeout=1)

    def _run(self) -> None:
        try:
            with suppress(OSError):  # Linux would otherwise round each of our waits up by 50 µs
                Path(f"/proc/{threading.get_native_id()}/timerslack_ns").write_text("1")
            self._last_look = time.perf_counter()
            while not self._running.acquire(timeout=_INTERVAL * self._jitter.uniform(0.5, 1.5)):
                self._guarded_look()
        finally:
            self._switch_eagerly(False)
            self._finished.release()

    def _switch_eagerly(self, is_eager: bool) -> None:
        if (current := sys.getswitchinterval()) > 2 * _EAGER_SWITCH:
            self._usual_switch = current  # the program may have set its own
        sys.setswitchinterval(_EAGER_SWITCH if is_eager else self._usual_switch)

    def _look(self) -> None:
        # This thread gets its turn when another lets go of the GIL, which JAX does in every call.
        # Looking then would find the program in those calls every time, and never in its Python.
        # So sleep once more, and take the GIL back by force.
        self._switch_eagerly(True)
        clocks = _cpu_clocks()
        before, start = _read(clocks), time.perf_counter()
        earlier = stacks.positions()
        time.sleep(_WINDOW * self._jitter.uniform(0.5, 1.5))
        threads, after, now = stacks.copy_all(), _read(clocks), time.perf_counter()
        seconds, self._last_look = now - self._last_look, now
        # The program's own threads must not interrupt each other that often.
        self._switch_eagerly(threading.active_count() == 1)
        if any(map(is_parsing, threads.values())):
            return
        for ident, frames in threads.items():
            if ident in before and ident in after:
                busy = min(1.0, (after[ident] - before[ident]) / (now - start))
            else:
                busy = float(earlier.get(ident) != frames[0][:2])
            if ident != threading.get_ident():
                self._observe(ident, frames, seconds, busy)


def _cpu_clocks() -> dict[int, int]:
    """Linux's clock for each thread. pthread_getcpuclockid could crash on one that has ended."""
    if sys.platform != "linux":
        return {}
    threads = (each for each in threading.enumerate() if each.ident and each.native_id)
    return {each.ident or 0: ~(each.native_id or 0) << 3 | 6 for each in threads}


def _read(clocks: dict[int, int]) -> dict[int, float]:
    readings = {}
    for ident, clock in clocks.items():
        try:
            readings[ident] = time.clock_gettime(clock)
        except OSError:
            continue
    return readings
