"""Renders which advice changed between JAX versions, from the recorded runs of each machine."""

from itertools import combinations, groupby

from jax_cookbook._results.changes import figure_changed
from jax_cookbook._results.schema import ClaimResult
from jax_cookbook._spec.recipes import Recipe
from jax_cookbook.site.markup import cell, link, table, text
from jax_cookbook.site.matrix import figure
from jax_cookbook.site.recorded import Column


def version_changes(recipes: list[Recipe], recorded: list[Column]) -> str:
    sections = []
    for machine, members in groupby(recorded, lambda column: column.machine):
        if len(versions := list(members)) > 1:
            sections += [f"## On {text(machine)}", *_tables(recipes, versions)]
    return "\n\n".join(sections) or "No machine has been recorded with two versions of JAX."


def _tables(recipes: list[Recipe], versions: list[Column]) -> list[str]:
    """Renders one machine's changed advice, and then its changed figures."""
    advice, figures, steady, outdated = [], [], 0, []
    for recipe in recipes:
        entries = [column.entry(recipe) for column in versions]
        current = [entry if entry and not entry.is_outdated else None for entry in entries]
        if current != entries:
            outdated.append(recipe.id)
        for name in dict.fromkeys(c.claim for entry in current if entry for c in entry.measured):
            claims = [entry.claim(name) if entry else None for entry in current]
            pairs = list(combinations((c for c in claims if c and c.verdict != "skipped"), 2))
            label = link(recipe.id, recipe.chapter, recipe.id, "../") + cell("", name)
            if any(_advice_differs(*pair) for pair in pairs):
                advice.append((label, *map(_with_statement, claims)))
            elif any(old.unit in ("s", "B") and figure_changed(old, new) for old, new in pairs):
                figures.append((label, *map(figure, claims)))
            else:
                steady += bool(pairs)
    headings = ("Claim", *(text(f"JAX {column.jax}") for column in versions))
    parts = [
        "### Advice that differs",
        table(headings, advice, "matrix") if advice else "None.",
        "### The same advice, with another figure",
        table(headings, figures, "matrix") if figures else "None.",
        f"For the other {steady} claims, no time or size moved by more than its noise.",
    ]
    if outdated:
        parts.append(text(f"Left out where outdated: {', '.join(outdated)}."))
    return parts


def _advice_differs(old: ClaimResult, new: ClaimResult) -> bool:
    return old.stated != new.stated or (old.verdict == "refuted") != (new.verdict == "refuted")


def _with_statement(claim: ClaimResult | None) -> str:
    return figure(claim) + (cell("", f"stated: {claim.stated or 'nothing'}") if claim else "")
