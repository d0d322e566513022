"""The jax-cookbook command. Heavy imports wait until a command needs them."""

import io
import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from jax_cookbook import index
from jax_cookbook.errors import UsageError
from jax_cookbook.needs import TIMEOUT
from jax_cookbook.results import Mode
from jax_cookbook.wording import one_line

app = typer.Typer(
    help="Recipes for faster JAX code, and a check of their claims on this machine.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command("list")
def list_recipes(
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """List the recipes."""
    recipes = index.all_recipes()
    if as_json:
        rows = [{"id": each.id, "chapter": each.chapter, "title": each.title} for each in recipes]
        print(json.dumps(rows, indent=2))
        return
    width = max((len(recipe.id) for recipe in recipes), default=0)
    for recipe in recipes:
        print(f"{recipe.chapter:<14} {recipe.id:<{width}}  {recipe.title}")


@app.command()
def show(recipe_id: Annotated[str, typer.Argument(metavar="ID")]) -> None:
    """Print a recipe's code, ready to copy."""
    recipes = index.select([recipe_id])
    if not recipe_id.endswith(".py") and recipes[0].chapter == recipe_id.replace("_", "-"):
        ids = ", ".join(recipe.id for recipe in recipes)
        raise UsageError(f"'{recipe_id}' is a chapter. Its recipes: {ids}")
    print(recipes[0].code, end="")


@app.command()
def check(
    targets: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ID | CHAPTER | FILE.py]...", help="By default, the whole book."),
    ] = None,
    results_path: Annotated[
        Path | None, typer.Option("--json", metavar="FILE", help="Write the results to this file.")
    ] = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="Take fewer samples, in one process.")
    ] = False,
    large: Annotated[bool, typer.Option("--large", help="Include large sizes and sweeps.")] = False,
    strict: Annotated[
        bool, typer.Option("--strict", help="Fail on inconclusive claims too.")
    ] = False,
    timeout: Annotated[
        float, typer.Option(min=1, metavar="SECONDS", help="The longest that one step may take.")
    ] = TIMEOUT,
) -> None:
    """Check claims on this machine. Exits with 1 if one is refuted or in error."""
    if quick and large:
        raise UsageError("--quick and --large cannot be combined")
    recipes = index.select(targets or [])

    from jax_cookbook.check import exit_status, run_check

    mode: Mode = "quick" if quick else "large" if large else "standard"
    results = run_check(recipes, mode, timeout=timeout, results_path=results_path)
    raise typer.Exit(exit_status(results, strict=strict))


@app.command()
def diff(
    before: Annotated[Path, typer.Argument(metavar="A.json")],
    after: Annotated[Path, typer.Argument(metavar="B.json")],
) -> None:
    """Show what changed between two runs that `check --json` wrote."""
    from jax_cookbook import storage
    from jax_cookbook.diff import describe_changes

    print(describe_changes(storage.load(before), storage.load(after)))


class _HandOver(Exception):
    """Leaves Typer before the reader's script starts, so that it catches none of its errors."""

    def __init__(self, action: Callable[[], None]) -> None:
        self.action = action


@app.command(context_settings={"allow_interspersed_args": False})
def doctor(
    target: Annotated[str, typer.Argument(metavar="SCRIPT", help="With -m, a module's name.")],
    args: Annotated[
        list[str] | None, typer.Argument(metavar="[ARGS]...", help="For the script.")
    ] = None,
    is_module: Annotated[bool, typer.Option("-m", help="Run a module, as python -m does.")] = False,
    report_path: Annotated[
        Path | None,
        typer.Option("--json", metavar="FILE", help="Also write the report to this file."),
    ] = None,
    duration: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Stop the script after this long.")
    ] = None,
) -> None:
    """Run a script, and report the lines that make it slow. Exits as the script does."""
    if duration is not None and not 0 < duration < 1e9:
        raise UsageError(f"--duration takes a positive number of seconds, not {duration:g}")

    from jax_cookbook.diagnosis.command import run_doctor

    options: dict[str, Any] = {
        "is_module": is_module,
        "report_path": report_path,
        "duration": duration,
    }
    raise _HandOver(lambda: run_doctor(target, args or [], **options))


def run(application: typer.Typer, name: str, args: Sequence[str] | None = None) -> None:
    """Runs a command line, and turns bad input into one line and exit status 2."""
    try:
        if action := _parse_and_run(application, name, args):
            action()
    except UsageError as error:
        print(f"error: {one_line(str(error))}", file=sys.stderr)
        sys.exit(2)


def _parse_and_run(
    application: typer.Typer, name: str, args: Sequence[str] | None
) -> Callable[[], None] | None:
    output = sys.stdout if isinstance(sys.stdout, io.TextIOWrapper) else None
    errors, hook = output.errors if output else None, sys.excepthook
    if output:
        output.reconfigure(errors="replace")  # a log in a legacy encoding must not end a run
    try:
        application(args, prog_name=name)
    except _HandOver as hand_over:
        sys.excepthook = hook
        if output:
            output.reconfigure(errors=errors)
        return hand_over.action
    return None


def main() -> None:
    run(app, "jax-cookbook")
