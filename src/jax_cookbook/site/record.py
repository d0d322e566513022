"""Files a run in runs/, under the name of its machine and JAX version."""

import re
from pathlib import Path
from typing import Annotated

import typer

from jax_cookbook import cli, storage
from jax_cookbook.errors import UsageError
from jax_cookbook.site.gate import Book
from jax_cookbook.site.recorded import jax_of, machine_of

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.command()
def record(path: Annotated[Path, typer.Argument(metavar="FILE.json")]) -> None:
    """Copy a results file into runs/. Exits with 1 if it holds a failed claim, which is kept."""
    run, book = storage.load(path), Book(Path.cwd())
    if not run.complete or run.mode == "quick":
        raise UsageError(f"{path} is from a quick or interrupted run, and only full ones are kept")
    name = f"{machine_of(run)} jax {jax_of(run)}"
    if len(run.recipes) == 1:
        name += f" {run.recipes[0].id}"
    elif missing := {each.id for each in book.recipes} - {each.id for each in run.recipes}:
        raise UsageError(f"{path} lacks {min(missing)}: record the whole book, or a single recipe")
    target = book.runs_folder / f"{'-'.join(re.findall(r'[a-z0-9.]+', name.lower()))[-120:]}.json"
    book.runs_folder.mkdir(exist_ok=True)
    storage.save(run, target)
    print(f"Recorded as runs/{target.name}")
    raise typer.Exit(any(claim.fails() for claim in run.claims))


if __name__ == "__main__":
    cli.run(app, "python -m jax_cookbook.site.record")
