"""The `check` command: runs recipes, reports on them and stores the results."""

import os
import shlex
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from jax_cookbook import storage
from jax_cookbook.accelerators import find_accelerator, unused_warning
from jax_cookbook.environment import find_environment
from jax_cookbook.index import Recipe, book_directory
from jax_cookbook.needs import TIMEOUT
from jax_cookbook.nursery import Nursery
from jax_cookbook.report import reporter_for_output
from jax_cookbook.results import Environment, Mode, RecipeResult, Results
from jax_cookbook.runner import check_recipe
from jax_cookbook.schedule import Job, room_for_jobs, run_jobs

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
    reporter.warn(unused_warning(find_accelerator(), results.environment.backend, os.environ))
    has_accelerator = results.environment.backend != "cpu"
    with _one_interrupt() as stop_listening:
        with (
            suppress(KeyboardInterrupt),
            closing(Nursery(timeout, has_accelerator, keeps_spare=len(pending) > 2)) as nursery,
            reporter.running(results, len(pending)),
        ):
            by_id = {recipe.id: recipe for recipe in pending}
            jobs = (Job(recipe.id, check_recipe(recipe, mode, nursery)) for recipe in pending)
            at_once = room_for_jobs() if _may_overlap(pending, results.environment) else 1
            for job in run_jobs(jobs, at_once, reporter.step, nursery.close):
                assert job.result is not None
                results.recipes.append(_entry(by_id[job.name], job.seconds))
                results.claims += job.result.claims
                results.curves += job.result.curves
                reporter.end(job.name, job.result.claims, _rerun_command(by_id[job.name], mode))
            results.complete = True
            stop_listening()
        _put_in_order(results, [recipe.id for recipe in recipes])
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


def _may_overlap(recipes: Sequence[Recipe], environment: Environment) -> bool:
    """Workers cannot share an accelerator, and a reader's own recipe may need all the memory."""
    return environment.backend == "cpu" and all(map(_is_in_book, recipes))


def _is_in_book(recipe: Recipe) -> bool:
    return recipe.path.parent.parent == book_directory()


def _put_in_order(results: Results, ids: list[str]) -> None:
    results.recipes.sort(key=lambda recipe: ids.index(recipe.id))
    results.claims.sort(key=lambda claim: ids.index(claim.recipe))
    results.curves.sort(key=lambda curve: ids.index(curve.recipe))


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
    results.curves += earlier.curves_of(recipe.id)
    return True


def _entry(recipe: Recipe, seconds: float) -> RecipeResult:
    return RecipeResult(
        id=recipe.id,
        # Any other folder's name is the reader's own business.
        chapter=recipe.chapter if recipe.path.parent.parent.name == "recipes" else "",
        title=recipe.title,
        source_hash=recipe.source_hash,
        seconds=round(seconds, 1),
    )


def _rerun_command(recipe: Recipe, mode: Mode) -> str:
    path = recipe.path
    target = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
    words = [recipe.id if _is_in_book(recipe) else str(target)]
    # nox sets this, because its users have no jax-cookbook on their PATH.
    command = os.environ.get("COOKBOOK_CHECK_COMMAND", "jax-cookbook check")
    return f"{command} {shlex.join(words + ['--large'] * (mode == 'large'))}"


@contextmanager
def _one_interrupt() -> Iterator[Callable[[], None]]:
    """Takes a CI time-out or a closed terminal as Ctrl-C, and ignores a second one."""
    names = ("SIGINT", "SIGTERM", "SIGHUP")
    handlers = {each: signal.getsignal(each) for each in signal.Signals if each.name in names}
    previous = {number: old for number, old in handlers.items() if old != signal.SIG_IGN}

    def stop_listening() -> None:
        for number in previous:
            signal.signal(number, signal.SIG_IGN)

    def interrupt(*_: object) -> None:
        stop_listening()
        raise KeyboardInterrupt

    for number in previous:
        signal.signal(number, interrupt)
    try:
        yield stop_listening
    finally:
        for number, old in previous.items():
            signal.signal(number, old)
