"""The `check` command: runs recipes one after another, reports on them and stores the results."""

import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from jax_cookbook import storage
from jax_cookbook.environment import find_environment
from jax_cookbook.index import Recipe, book_directory
from jax_cookbook.needs import TIMEOUT, ProcessNeeds
from jax_cookbook.nursery import Nursery
from jax_cookbook.privacy import scrub
from jax_cookbook.report import reporter_for_output
from jax_cookbook.results import Mode, RecipeResult, Results
from jax_cookbook.runner import check_recipe

INTERRUPTED = 130


def run_check(
    recipes: Sequence[Recipe],
    mode: Mode,
    *,
    timeout: float = TIMEOUT,
    results_path: Path | None = None,
    earlier: Results | None = None,
) -> Results:
    """Checks the recipes, except those that passed in `earlier`, unchanged and on this machine."""
    if results_path:
        storage.check_writable(results_path)
    results = Results(
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        mode=mode,
        complete=False,
        environment=find_environment(),
        claims=[],
    )
    pending = [recipe for recipe in recipes if not (earlier and _reuse(recipe, earlier, results))]
    reporter = reporter_for_output()
    with (
        suppress(KeyboardInterrupt),
        _terminate_as_interrupt(),
        closing(Nursery(timeout)) as nursery,
        reporter.running(results, len(pending)),
    ):
        for recipe in pending:
            start = time.monotonic()
            reporter.begin(recipe.id)
            claims = check_recipe(recipe, mode, nursery, reporter.step)
            nursery.close(keep=ProcessNeeds())
            results.claims += claims
            results.recipes.append(_entry(recipe, time.monotonic() - start))
            reporter.end(claims)
        results.complete = True
    try:
        if results_path:
            storage.save(results, results_path)
    finally:
        reporter.conclude(results)
    return results


def exit_status(results: Results, *, strict: bool = False) -> int:
    if not results.complete:
        return INTERRUPTED
    return int(any(claim.fails(strict=strict) for claim in results.claims))


def _reuse(recipe: Recipe, earlier: Results, results: Results) -> bool:
    claims = earlier.claims_of(recipe.id)
    entries = [
        e for e in earlier.recipes if (e.id, e.source_hash) == (recipe.id, recipe.source_hash)
    ]
    is_comparable = (earlier.environment, earlier.mode) == (results.environment, results.mode)
    if not (entries and is_comparable) or any(claim.fails() for claim in claims):
        return False
    results.recipes += entries
    results.claims += claims
    return True


def _entry(recipe: Recipe, seconds: float) -> RecipeResult:
    shelf = recipe.path.parent.parent
    if shelf == book_directory():
        target = recipe.id
    elif recipe.path.is_relative_to(Path.cwd()) and Path.cwd() not in Path.home().parents:
        target = recipe.path.relative_to(Path.cwd()).as_posix()
    else:
        target = scrub(str(recipe.path))
    return RecipeResult(
        id=recipe.id,
        chapter=recipe.chapter if shelf.name == "recipes" else "",
        title=recipe.title,
        source_hash=recipe.source_hash,
        target=target,
        seconds=round(seconds, 1),
    )


@contextmanager
def _terminate_as_interrupt() -> Iterator[None]:
    """A CI time-out sends SIGTERM, and should leave as little behind as Ctrl-C does."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
