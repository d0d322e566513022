"""The steps before `mkdocs build`. Run them in the root of a checkout."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from jax_cookbook import cli, storage
from jax_cookbook.check import INTERRUPTED, run_check
from jax_cookbook.errors import UsageError
from jax_cookbook.site.gate import Book, check_pages, checked_results
from jax_cookbook.site.publish import write_generated

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.command()
def prepare(
    changed: Annotated[bool, typer.Option("--changed", help="Measure only what changed.")] = False,
) -> None:
    """Check every claim, then generate the figures that the pages include."""
    book = Book(Path.cwd())
    if not book.recipes:
        raise UsageError("there is no recipes/ folder here: run this in the root of a checkout")
    check_pages(book)
    book.recorded_runs()  # so that a bad file is refused before the measuring
    earlier = None
    if changed:
        with suppress(UsageError):  # without readable results, everything has changed
            earlier = storage.load(book.results_path)
    book.generated.mkdir(parents=True, exist_ok=True)
    results = run_check(book.recipes, "large", results_path=book.results_path, earlier=earlier)
    if not results.complete:
        raise typer.Exit(INTERRUPTED)
    try:
        write_generated(book, checked_results(book))
    except UsageError as error:
        typer.echo(f"error: {error}", err=True)
        raise typer.Exit(1) from None


if __name__ == "__main__":
    cli.run(app, "python -m jax_cookbook.site")
