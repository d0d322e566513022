"""One fresh set of workers for one recipe, and the readings that can be taken from it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from jax_cookbook.free_cores import CoreGate
from jax_cookbook.index import Recipe
from jax_cookbook.metrics import Metric
from jax_cookbook.needs import ProcessNeeds
from jax_cookbook.nursery import Nursery
from jax_cookbook.process import Worker, WorkerFailure


class VariantFailure(WorkerFailure):
    """A failure that costs only the claims about one variant."""

    def __init__(self, variant: str, cause: WorkerFailure) -> None:
        super().__init__(
            f"'{variant}': {cause}" if cause.verdict == "error" else str(cause), cause.verdict
        )
        self.variant = variant


class Bench:
    """Starts a worker for each distinct set of needs, when it is first asked for."""

    def __init__(self, recipe: Recipe, nursery: Nursery, gate: CoreGate) -> None:
        self.recipe = recipe
        self.nursery = nursery
        self.gate = gate
        self._point: tuple[int, int] | None = None
        self._workers: dict[ProcessNeeds, Worker] = {}

    def ask_recipe(self, request: str) -> Any:
        return self._worker(self.recipe.needs).ask(request)

    def ask_variant(self, request: str, variant: str, *args: Any) -> Any:
        with _blaming(variant):
            return self._worker(self.recipe.needs_of(variant)).ask(request, variant, *args)

    def read_once(self, variant: str, metric: Metric) -> float:
        if metric.kind == "process":
            self.close()  # frees the device, and nothing else may raise the high-water mark
        self.ask_variant("prepare", variant, metric.name)
        return self.ask_variant("sample", variant, metric.name)

    def move_to(self, sweep: int, size: int) -> None:
        """From now on, variants are those of this sweep at this size."""
        self._point = (sweep, size)
        for worker in self._workers.values():
            if worker.is_alive:
                worker.ask("move_to", *self._point)

    def close(self) -> None:
        while self._workers:
            self._workers.popitem()[1].close()

    def _worker(self, needs: ProcessNeeds) -> Worker:
        if needs in self._workers and not self._workers[needs].is_alive:
            self._workers.pop(needs).close()
        if needs not in self._workers:
            worker = self._workers[needs] = self.nursery.take(needs)
            try:
                worker.ask("load", self.recipe.path)
                if self._point:
                    worker.ask("move_to", *self._point)
            except WorkerFailure:
                worker.close()
                raise
        return self._workers[needs]


@contextmanager
def _blaming(variant: str) -> Iterator[None]:
    try:
        yield
    except WorkerFailure as failure:
        raise VariantFailure(variant, failure) from None
