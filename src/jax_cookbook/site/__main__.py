"""Prepares the files that `mkdocs build` includes. Run it in the root of a checkout."""

from contextlib import suppress
from typing import Annotated

import typer

from jax_cookbook._results import storage
from jax_cookbook._results.merge import join
from jax_cookbook._results.schema import Results
from jax_cookbook._runner.check import (
    INTERRUPTED,
    CheckOptions,
    run_check,
    setup_differences,
    start_run,
)
from jax_cookbook._runner.command_line import run_app
from jax_cookbook._text import one_line
from jax_cookbook.errors import UsageError
from jax_cookbook.site.book import Book
from jax_cookbook.site.gate import check_pages
from jax_cookbook.site.publish import write_generated

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.command()
def prepare(
    changed: Annotated[bool, typer.Option("--changed", help="Measure only what changed.")] = False,
    recorded: Annotated[
        bool, typer.Option("--recorded", help="Use the runs in runs/, and check no claim.")
    ] = False,
) -> None:
    """Check every claim, then generate the figures that the pages include."""
    if changed and recorded:
        raise UsageError("--changed and --recorded cannot be combined")
    book = Book.in_current_folder()
    check_pages(book)
    book.recorded_runs()  # so that a bad file is refused before the measuring
    if not recorded:
        options = CheckOptions(mode="large", results_path=book.results_path)
        run = start_run(options)
        if changed:
            run = _with_earlier_passes(run, book)
        if not run_check(book.recipes, run, options).complete:
            raise typer.Exit(INTERRUPTED)
    try:
        write_generated(book, "recorded" if recorded else "measured")
    except UsageError as error:
        typer.echo(f"error: {one_line(str(error))}", err=True)
        raise typer.Exit(1) from None


def _with_earlier_passes(run: Results, book: Book) -> Results:
    """Adds to a new run the recipes that passed in the last build, if that had the same setup."""
    with suppress(UsageError):  # without readable results, everything has changed
        earlier = storage.load(book.results_path)
        if not setup_differences(earlier, run):
            ids = {recipe.id for recipe in book.recipes}
            passed = [
                part
                for name, part in earlier.by_recipe().items()
                if name in ids and not any(claim.fails() for claim in part.claims)
            ]
            return join(passed, run)
    return run


if __name__ == "__main__":
    run_app(app, "python -m jax_cookbook.site")
