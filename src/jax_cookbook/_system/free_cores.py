"""Tests whether several cores are really free, with a control experiment.

The kernel's accounts cannot tell: a hypervisor may put two idle virtual CPUs on one physical core
for seconds at a time, and then nothing runs twice as fast on them.
"""

import hashlib
import math
import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from jax_cookbook._system.cpu import one_cpu_per_core

T = TypeVar("T")

MAX_WAIT = 15.0
QUICK_MAX_WAIT = 2.0
_PAUSE = 0.1
# Below 1, because a CPU clocks lower when all its cores work.
_MIN_EFFICIENCY = 0.75


def parallel_capacity(cores: int) -> float:
    """Measures how many cores' worth of work that many threads get done right now."""
    cpus = one_cpu_per_core()[:cores]
    data = bytes(5_000_000)  # longer than a time slice; hashing keeps a core full, without the GIL

    def work(cpu: int, barrier: threading.Barrier) -> tuple[float, float]:
        if sys.platform == "linux":
            os.sched_setaffinity(0, [cpu])  # this thread only
        barrier.wait()
        start = time.perf_counter()
        hashlib.blake2b(data)
        return start, time.perf_counter()

    def seconds(team: list[int]) -> float:
        with ThreadPoolExecutor(len(team)) as pool:
            spans = list(pool.map(work, team, [threading.Barrier(len(team))] * len(team)))
        return max(end for _, end in spans) - min(start for start, _ in spans)

    return len(cpus) * min(seconds([cpu]) for cpu in cpus[:2]) / seconds(cpus)


class CoreGate:
    """Delays sampling while the cores are busy, for at most `max_wait` seconds in total.

    It looks only at the control, never at the samples, so it cannot favour either side.
    """

    def __init__(
        self,
        capacity: Callable[[int], float] = parallel_capacity,
        clock: Callable[[], float] = time.monotonic,
        sleep: Callable[[float], None] = time.sleep,
        max_wait: float = MAX_WAIT,
    ) -> None:
        self._capacity, self._clock, self._sleep = capacity, clock, sleep
        self._wait_left = max_wait
        self._last_free = (0, -math.inf)

    def run(self, cores: int, take: Callable[[], T]) -> tuple[T, bool]:
        """Calls `take`. Returns its result, and whether the cores were free before and after."""
        while True:
            start = self._clock()
            # The check after one round also serves as the check before the next.
            known, when = self._last_free
            is_free = (known >= cores and start - when < _PAUSE / 2) or self._is_free(cores)
            if is_free or self._wait_left <= 0:
                taken = take()
                is_free = is_free and self._is_free(cores)
                if is_free or self._wait_left <= 0:
                    return taken, is_free
            self._sleep(_PAUSE)
            self._wait_left -= self._clock() - start

    def _is_free(self, cores: int) -> bool:
        is_free = cores == 1 or self._capacity(cores) >= _MIN_EFFICIENCY * cores
        self._last_free = (cores if is_free else 0, self._clock())
        return is_free
