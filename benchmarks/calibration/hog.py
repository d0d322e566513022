"""A CPU hog that switches on and off, on every core at once."""

import multiprocessing
import os
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager

from jax_cookbook._system.cpu import allowed_cpus

SPELL_SECONDS = (0.1, 1.0)


def _hog(start: float, parent: int) -> None:
    schedule = random.Random(0)
    until = start
    while os.getppid() == parent:
        until += schedule.uniform(*SPELL_SECONDS)
        while time.time() < until:
            pass
        until += schedule.uniform(*SPELL_SECONDS)
        time.sleep(max(0, until - time.time()))


@contextmanager
def hogging() -> Iterator[None]:
    spawn, args = multiprocessing.get_context("spawn"), (time.time(), os.getpid())
    hogs = [spawn.Process(target=_hog, args=args, daemon=True) for _ in allowed_cpus()]
    for hog in hogs:
        hog.start()
    try:
        yield
    finally:
        for hog in hogs:
            hog.kill()
            hog.join()
