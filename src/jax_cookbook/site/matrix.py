"""Renders the tables that show recorded runs side by side."""

from collections import Counter

from jax_cookbook._results import formatting
from jax_cookbook._results.formatting import describe_settings
from jax_cookbook._results.schema import NEEDS_LARGE, ClaimResult, Results
from jax_cookbook._spec.recipes import Recipe
from jax_cookbook.site.markup import badge, cell, folded, link, table, text
from jax_cookbook.site.recorded import Column, Entry, checks_on, current_entries

ACCELERATORS = ("gpu", "tpu")
_NOT_YET = badge("not yet run", "skipped")
_OUTDATED = badge("outdated", "inconclusive")


def heading(column: Column) -> str:
    return cell(f"JAX {column.jax}", column.machine)


def figure(claim: ClaimResult | None) -> str:
    """Renders one claim's figure and verdict as a table cell."""
    if claim is None:
        return "–"
    measured = text(formatting.measured(claim, interval=False))
    return (f"{measured}<br>" if measured else "") + badge(claim.verdict, claim.verdict)


def runs_table(recorded: list[Column]) -> str:
    """Renders the list of recorded runs."""
    rows = [
        (
            cell(str(run.environment), describe_settings(run.environment.settings)),
            text(run.created[:10]),
            cell(formatting.tally(run.claims), *_extent(run)),
        )
        for column in recorded
        for run in column.runs
    ]
    return table(("Machine", "Date", "Claims"), rows, "claims")


def _extent(run: Results) -> list[str]:
    """Describes how many recipes a run has, and how many were merged in from other runs."""
    notes = [f"{run.mode} run, recipes: {len(run.recipes)}"]
    if merged := sum(bool(recipe.created) for recipe in run.recipes):
        notes.append(f"{merged} of them measured separately")
    return notes


def coverage(recorded: list[Column]) -> str:
    """Renders the warning that no GPU or TPU run has been recorded, while that is true."""
    backends = {run.environment.backend for column in recorded for run in column.runs}
    missing = " or ".join(name.upper() for name in ACCELERATORS if name not in backends)
    return f"**No run on a {missing} has been recorded.**" if missing else ""


def matrix(recipes: list[Recipe], recorded: list[Column]) -> str:
    """Renders each recipe's leading claim in each recorded run."""
    rows = []
    for recipe in recipes:
        lead = _lead(current_entries(recipe, recorded))
        name = link(recipe.id, recipe.chapter, recipe.id, "../") + cell("", lead)
        rows.append((name, *(_summary(column.entry(recipe), lead) for column in recorded)))
    return table(("Recipe", *map(heading, recorded)), rows, "matrix")


def _lead(entries: list[Entry]) -> str:
    """Returns the name of the first claim that no run left out for being large."""
    claims = [claim for entry in entries for claim in entry.claims]
    large = {claim.claim for claim in claims if claim.reason == NEEDS_LARGE}
    return next((claim.claim for claim in claims if claim.metric and claim.claim not in large), "")


def _summary(entry: Entry | None, lead_name: str) -> str:
    """Renders a recipe's leading claim, and counts its other claims that did not hold."""
    if entry is None:
        return _NOT_YET
    lead = entry.claim(lead_name) or entry.claims[0]
    failed = (claim for claim in entry.claims if claim is not lead and claim.fails(strict=True))
    troubles = Counter(claim.verdict for claim in failed)
    notes = [figure(lead), *(badge(f"{count} {name}", name) for name, count in troubles.items())]
    if lead.backend == "cpu" != entry.run.environment.backend:
        notes.append("<small>on the host's CPU</small>")
    if entry.is_outdated:
        notes.append(_OUTDATED)
    return "<br>".join(notes)


def of_recipe(recipe: Recipe, claims: list[ClaimResult], recorded: list[Column]) -> str:
    """Renders every claim of a recipe in every recorded run, and the backends not yet run."""
    current = current_entries(recipe, recorded)
    unrun = [
        backend
        for backend in (() if recipe.process.backend else ACCELERATORS)
        if not all(checks_on(backend, claim.claim, current) for claim in claims)
    ]
    entries = [column.entry(recipe) for column in recorded]
    headings = [
        heading(column) + (f"<br>{_OUTDATED}" if entry and entry.is_outdated else "")
        for column, entry in zip(recorded, entries, strict=True)
    ]
    rows = [
        (
            text(claim.claim),
            *(figure(entry.claim(claim.claim) if entry else None) for entry in entries),
            *(_status(backend, claim, current) for backend in unrun),
        )
        for claim in claims
    ]
    names = [backend.upper() for backend in unrun]
    title = "In the recorded runs"
    if names:
        title += f" ({' and '.join(names)}: not yet run)"
    return folded(title, ("Claim", *headings, *names), rows)


def _status(backend: str, claim: ClaimResult, current: list[Entry]) -> str:
    checks = checks_on(backend, claim.claim, current)
    return text(formatting.tally(checks)) if checks else _NOT_YET


def of_backend(
    backend: str, recipes: list[Recipe], results: Results, recorded: list[Column]
) -> str:
    """Renders the statements that name this backend, each with its recorded verdicts."""
    rows = []
    for recipe in recipes:
        current = current_entries(recipe, recorded)
        for claim in results.claims_of(recipe.id):
            checks = checks_on(backend, claim.claim, current)
            name = link(recipe.id, recipe.chapter, recipe.id, "../") + cell("", claim.claim)
            for each in (each for each in claim.statements if each.backend == backend):
                found = [check for check in checks if check.conditions == each.conditions]
                stated = cell(each.stated, each.conditions.partition(", ")[2])
                rows.append((name, stated, text(formatting.tally(found)) if found else _NOT_YET))
    return table(("Claim", "Stated", "Recorded runs"), rows, "claims")
