"""Lets a check stop cleanly, and save its results, when it receives a signal."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def single_interrupt() -> Iterator[Callable[[], None]]:
    """Raises KeyboardInterrupt at the first SIGINT, SIGTERM or SIGHUP, and ignores later ones.

    It yields a function that ignores them from then on, for work that must not be cut short.
    """
    names = ("SIGINT", "SIGTERM", "SIGHUP")
    handlers = {each: signal.getsignal(each) for each in signal.Signals if each.name in names}
    previous = {number: old for number, old in handlers.items() if old != signal.SIG_IGN}

    def ignore_signals() -> None:
        for number in previous:
            signal.signal(number, signal.SIG_IGN)

    def interrupt(*_: object) -> None:
        ignore_signals()
        raise KeyboardInterrupt

    for number in previous:
        signal.signal(number, interrupt)
    try:
        yield ignore_signals
    finally:
        for number, old in previous.items():
            signal.signal(number, old)
