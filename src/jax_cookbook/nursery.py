"""Starts workers ahead of need, so that importing JAX overlaps work that is not timed."""

from jax_cookbook.needs import ProcessNeeds
from jax_cookbook.process import Worker, WorkerFailure


class Nursery:
    """Keeps a spare of each kind of worker in use. A spare has imported JAX and holds no device."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._spares: dict[ProcessNeeds, Worker] = {}

    def take(self, needs: ProcessNeeds) -> Worker:
        """A worker that has run nothing yet. The caller closes it."""
        if needs not in self._spares:
            self._start(needs)
        worker = self._spares.pop(needs)
        try:
            self._start(needs)
        except BaseException:
            worker.close()
            raise
        return worker

    def settle(self) -> None:
        """Returns once every spare is idle. Nothing may be timed before that."""
        for needs, spare in list(self._spares.items()):
            try:
                spare.finish()
            except WorkerFailure:
                self._spares.pop(needs).close()  # whoever needs one will meet the same failure

    def close(self, keep: ProcessNeeds | None = None) -> None:
        for needs in self._spares.keys() - {keep}:
            self._spares.pop(needs).close()

    def _start(self, needs: ProcessNeeds) -> None:
        spare = self._spares[needs] = Worker(needs, self._timeout)
        spare.send("start", needs.cores)
