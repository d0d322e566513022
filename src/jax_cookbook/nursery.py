"""Starts workers, one ahead of need, and can end them all from any thread."""

import threading
from weakref import WeakSet

from jax_cookbook.needs import ProcessNeeds
from jax_cookbook.process import Worker, WorkerFailure

_PLAIN = ProcessNeeds()


class Nursery:
    """Keeps a spare plain worker, which has imported JAX and holds no device.

    Args:
        timeout: Seconds that a worker may take over one request.
        has_accelerator: A worker takes most of a GPU's memory and all of a TPU, so each one that
            may use the device ends the one before it.
        keeps_spare: For a recipe or two, the spare would most often be started for nothing.
    """

    def __init__(
        self, timeout: float, has_accelerator: bool = False, keeps_spare: bool = True
    ) -> None:
        self._keeps_spare = keeps_spare
        self._has_accelerator = has_accelerator
        self._on_device: Worker | None = None
        self._timeout = timeout
        self._lock = threading.Lock()
        self._spare: Worker | None = None
        self._started: WeakSet[Worker] = WeakSet()
        self._is_closed = False

    def take(self, needs: ProcessNeeds) -> Worker:
        """A worker that has run nothing yet. The caller closes it."""
        with self._lock:
            if self._is_closed:
                raise WorkerFailure("the check was stopped")
            if needs == _PLAIN and self._keeps_spare:
                worker, self._spare = self._spare or self._start(needs), self._start(needs)
            else:
                worker = self._start(needs)
            if self._has_accelerator and needs.backend != "cpu":
                if self._on_device:
                    self._on_device.close()
                self._on_device = worker
            return worker

    def settle(self) -> None:
        """Returns once the spare is idle. Nothing may be timed before that."""
        if self._spare:
            try:
                self._spare.finish()
            except WorkerFailure:
                self._spare.close()  # whoever needs one will meet the same failure
                self._spare = None

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        for worker in list(self._started):
            worker.close()

    def _start(self, needs: ProcessNeeds) -> Worker:
        worker = Worker(needs, self._timeout)
        self._started.add(worker)
        worker.send("start", needs.cores)
        return worker
