"""Runs a Typer application with the error handling that all the package's commands share."""

import io
import sys
from collections.abc import Callable, Sequence

import typer

from jax_cookbook._text import one_line
from jax_cookbook.errors import UsageError


class HandOver(Exception):
    """Raised by a command to run `action` outside Typer, which would catch its exceptions."""

    def __init__(self, action: Callable[[], None]) -> None:
        self.action = action


def run_app(application: typer.Typer, name: str, args: Sequence[str] | None = None) -> None:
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
    """Runs the application. Returns the action that a command handed over, if it did."""
    output = sys.stdout if isinstance(sys.stdout, io.TextIOWrapper) else None
    errors, hook = output.errors if output else None, sys.excepthook
    if output:
        output.reconfigure(errors="replace")  # a log in a legacy encoding must not end a run
    try:
        application(args, prog_name=name)
    except HandOver as hand_over:
        sys.excepthook = hook
        if output:
            output.reconfigure(errors=errors)
        return hand_over.action
    return None
