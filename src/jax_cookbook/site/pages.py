"""The generated parts of pages, as plain Markdown."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

from jax_cookbook import wording
from jax_cookbook.environment import describe_settings
from jax_cookbook.results import ClaimResult, RecipeResult, Results
from jax_cookbook.site.charts import ratio_chart
from jax_cookbook.site.gate import Book, digest
from jax_cookbook.storage import write_atomically

# Also "<", which keeps text from becoming a --8<-- inclusion.
_MARKUP = re.compile(r"[&<>\"\\`*_\[\]{}|]")


def write_fragments(book: Book, results: Results) -> None:
    fragments = {"overview.md": overview(results)}
    for recipe in results.recipes:
        claims = results.claims_of(recipe.id)
        fragments[f"{recipe.id}.md"] = timings(claims, results)
        fragments[f"{recipe.id}.evidence.md"] = evidence(claims)
    book.generated.mkdir(parents=True, exist_ok=True)
    book.stamp_path.unlink(missing_ok=True)
    for name, markdown in fragments.items():
        write_atomically(book.generated / name, markdown + "\n")
    for stale in book.generated.glob("*.md"):
        if stale.name not in fragments:
            stale.unlink()
    write_atomically(book.stamp_path, digest(results))


def timings(claims: list[ClaimResult], results: Results) -> str:
    timed = [claim for claim in claims if claim.is_timed or not claim.metric]
    parts = [_machine(results)]
    if plotted := [claim for claim in timed if claim.ratio]:
        parts.append(f'<figure class="chart">{ratio_chart(plotted)}</figure>')
    if timed:
        parts.append(_claim_table(timed, "Measured (95% interval)"))
    return "\n\n".join(parts)


def evidence(claims: list[ClaimResult]) -> str:
    exact = [claim for claim in claims if claim.metric and not claim.is_timed]
    return _claim_table(exact, "Baseline → candidate") if exact else ""


def overview(results: Results) -> str:
    """For the home page: each recipe with its leading claim."""
    sections = [f"{_machine(results)} Claims: {wording.tally(results.claims)}."]
    recipes = sorted(results.recipes, key=lambda recipe: (recipe.chapter, recipe.id))
    for chapter, members in groupby(recipes, lambda recipe: recipe.chapter):
        rows = [_overview_row(recipe, results.claims_of(recipe.id)) for recipe in members]
        sections.append(f"### {text(chapter.replace('-', ' ').capitalize())}")
        sections.append(_table(("Recipe", "Measured"), rows, "overview"))
    return "\n\n".join(sections)


def _overview_row(recipe: RecipeResult, claims: list[ClaimResult]) -> tuple[str, str]:
    link = f"[{text(recipe.title)}](recipes/{recipe.chapter}/{recipe.id}.md)"
    # Only the first claim may lead: a later one that held could be about something else.
    lead = claims[0]
    if lead.verdict not in ("held", "measured"):
        return link, _verdict(lead)
    return link, _cell(wording.measured(lead), lead.claim)


def _machine(results: Results) -> str:
    settings = describe_settings(results.environment.settings)
    under = f", with {settings}" if settings else ""
    return text(f"Measured on {results.environment}{under}, on {results.created[:10]}.")


def _claim_table(claims: list[ClaimResult], heading: str) -> str:
    rows = []
    for claim in claims:
        elsewhere = [f"elsewhere: {stated}" for stated in claim.stated_elsewhere]
        details = [wording.values(claim), wording.errors(claim), wording.processes(claim)]
        measured = wording.measured(claim)
        rows.append(
            (
                text(claim.claim),
                _cell(claim.stated or "–", claim.conditions, *elsewhere),
                _cell(measured or "–", *(details if claim.is_timed and measured else ())),
                _verdict(claim),
            )
        )
    return _table(("Claim", "Stated", heading, "Verdict"), rows, "claims")


def _verdict(claim: ClaimResult) -> str:
    badge = f'<span class="verdict {claim.verdict}">{claim.verdict}</span>'
    return badge + (_cell("", claim.reason) if claim.verdict != "measured" else "")


def _cell(main: str, *notes: str) -> str:
    return text(main) + "".join(f"<br><small>{text(note)}</small>" for note in notes if note)


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]], style: str) -> str:
    return f'<div class="{style}" markdown>\n\n{wording.markdown_table(headings, rows)}\n\n</div>'


def text(words: str) -> str:
    """Makes words safe for Markdown and HTML, whatever they hold."""
    return _MARKUP.sub(lambda found: f"&#{ord(found[0])};", wording.one_line(words))
