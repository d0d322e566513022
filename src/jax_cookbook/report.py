"""Shows a run: progress and a table in a terminal, plain lines in a log."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from jax_cookbook import break_even, wording
from jax_cookbook.environment import describe_settings
from jax_cookbook.results import NEEDS_LARGE, ClaimResult, Results
from jax_cookbook.wording import one_line

_STYLES = {
    "held": "green",
    "refuted": "bold red",
    "error": "bold red",
    "inconclusive": "yellow",
    "measured": "cyan",
    "skipped": "dim",
}


class LogReporter:
    """One line for each claim, as soon as its recipe is done."""

    def __init__(self, console: Console) -> None:
        self.console = console
        self._reruns: dict[str, str] = {}
        self._warning = ""

    def warn(self, warning: str) -> None:
        """Says it now, and again at the end, when the top of the report has scrolled away."""
        self._warning = warning
        if warning:
            self._say(f"Warning: {warning}", "bold yellow")

    @contextmanager
    def running(self, results: Results, recipes: int) -> Iterator[None]:
        self._say(f"Checking {recipes} recipe{'s' * (recipes != 1)} on {results.environment}")
        if results.environment.settings:
            self._say(f"Settings: {describe_settings(results.environment.settings)}")
        yield

    def step(self, step: str) -> None:
        pass

    def end(self, recipe_id: str, claims: list[ClaimResult], rerun: str) -> None:
        self._reruns[recipe_id] = rerun
        for claim in claims:
            measured = wording.measured(claim)
            parts = [
                claim.stated and f"stated {claim.stated}",
                measured and f"measured {measured}",
                measured and claim.is_timed and wording.processes(claim),
                wording.errors(claim),
                claim.reason,
            ]
            details = "; ".join(part for part in parts if part)
            self._say(f"{claim.verdict:<12} {claim.recipe} | {claim.claim} | {details}")

    def conclude(self, results: Results) -> None:
        for curve in results.curves:
            name = f"{curve.metric}: {curve.candidate} vs {curve.baseline}"
            self._say(f"{'sweep':<12} {curve.recipe} | {name} | {break_even.describe(curve)}")
        for claim in results.claims:
            if claim.fails(strict=True):
                self._explain(claim, results)
        seconds = sum(recipe.seconds for recipe in results.recipes)
        self.console.print()
        self._say(
            f"{wording.tally(results.claims)} in {seconds:.0f} s on {results.environment}", "bold"
        )
        if not results.complete:
            self._say("Interrupted: these results are partial.", "yellow")
        self.warn(self._warning)

    def _explain(self, claim: ClaimResult, results: Results) -> None:
        measured = wording.measured(claim)
        details = {
            "stated": claim.stated,
            "this machine": measured and f"{measured}, in {wording.processes(claim)}",
            "reason": claim.reason,
            "your settings": describe_settings(results.environment.settings),
            "rerun": self._reruns.get(claim.recipe),
        }
        self.console.print()
        self._say(f"{claim.verdict.upper()} {claim.recipe} | {claim.claim}", _STYLES[claim.verdict])
        for label, detail in details.items():
            if detail:
                self._say(f"  {label + ':':<14} {detail}")

    def _say(self, line: str, style: str = "") -> None:
        self.console.print(Text(one_line(line), style), soft_wrap=True)


class TerminalReporter(LogReporter):
    """A progress bar while measuring, and one table at the end."""

    def __init__(self, console: Console) -> None:
        super().__init__(console)
        # Drawn between steps only: a refresh thread would compete with what is being timed.
        self._progress = Progress(
            BarColumn(bar_width=20),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False),
            console=console,
            auto_refresh=False,
            transient=True,
        )
        self._task = self._progress.add_task("")

    @contextmanager
    def running(self, results: Results, recipes: int) -> Iterator[None]:
        self._progress.update(self._task, total=recipes)
        with super().running(results, recipes), self._progress:
            yield

    def step(self, step: str) -> None:
        self._progress.update(self._task, description=one_line(step), refresh=True)

    def end(self, recipe_id: str, claims: list[ClaimResult], rerun: str) -> None:
        self._reruns[recipe_id] = rerun
        self._progress.advance(self._task)
        self._say(f"  {recipe_id}: {wording.tally(claims)}", "dim")

    def conclude(self, results: Results) -> None:
        if results.claims:
            self.console.print(_table(results))
        super().conclude(results)


def _table(results: Results) -> Table:
    table = Table(
        box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, caption_justify="left"
    )
    for heading in ("claim", "stated", "measured (95% interval)"):
        table.add_column(heading, overflow="fold")
    table.add_column("verdict", no_wrap=True)
    for recipe in results.recipes:
        table.add_row(Text(one_line(recipe.id), "bold"))
        claims = results.claims_of(recipe.id)
        for claim in claims:
            if claim.reason == NEEDS_LARGE:
                continue
            measured = Text(wording.measured(claim))
            if measured and claim.is_timed and claim.processes == 1:
                measured.append("*")
                table.caption = "* from one process: it leaves out the spread between processes"
            if note := claim.reason if claim.verdict == "skipped" else wording.errors(claim):
                measured.append("\n" * bool(measured) + one_line(note), "dim")
            table.add_row(
                Text(one_line(claim.claim)),
                Text(claim.stated or "–"),
                measured,
                Text(claim.verdict, _STYLES[claim.verdict]),
            )
        if large := sum(claim.reason == NEEDS_LARGE for claim in claims):
            table.add_row(f"{large} more", "", NEEDS_LARGE, "skipped", style="dim")
        table.add_section()
    return table


def reporter_for_output() -> LogReporter:
    console = Console(highlight=False)
    return TerminalReporter(console) if console.is_interactive else LogReporter(console)
