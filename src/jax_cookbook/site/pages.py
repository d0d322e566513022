"""The generated parts of pages, as plain Markdown."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from itertools import groupby

from jax_cookbook import break_even, wording
from jax_cookbook.environment import describe_settings
from jax_cookbook.results import ClaimResult, Curve, RecipeResult, Results
from jax_cookbook.site.charts import ratio_chart
from jax_cookbook.site.gate import Book, digest
from jax_cookbook.site.sweep_chart import sweep_chart
from jax_cookbook.storage import write_atomically
from jax_cookbook.units import format_value

# Also "<", which keeps text from becoming a --8<-- inclusion.
_MARKUP = re.compile(r"[&<>\"\\`*_\[\]{}|]")


def write_fragments(book: Book, results: Results) -> None:
    fragments = {"overview.md": overview(results), "machine.md": _machine(results)}
    for recipe in results.recipes:
        claims = results.claims_of(recipe.id)
        fragments[f"{recipe.id}.md"] = timings(claims, results)
        fragments[f"{recipe.id}.evidence.md"] = evidence(claims)
        fragments[f"{recipe.id}.sweeps.md"] = sweeps(results.curves_of(recipe.id))
    for name in {claim.myth for claim in results.claims} - {""}:
        fragments[f"myth.{name}.md"] = myth([c for c in results.claims if c.myth == name])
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
        parts.append(ratio_chart(plotted))
    if timed:
        parts.append(_claim_table(timed, "Measured (95% interval)"))
    if claims and not claims[0].is_timed and claims[0].metric:
        # The leading claim is the recipe's point, so it cannot wait for the section on evidence.
        parts.insert(1, _lead(claims[0]))
    return "\n\n".join(parts)


def evidence(claims: list[ClaimResult]) -> str:
    exact = [claim for claim in claims if claim.metric and not claim.is_timed]
    return _claim_table(exact, "Baseline → candidate") if exact else ""


def _lead(claim: ClaimResult) -> str:
    measured = wording.measured(claim) or "not measured"
    return f"**{text(claim.claim)}:** {text(measured)}. {_verdict(claim)}"


def sweeps(curves: list[Curve]) -> str:
    parts = []
    drawable = [curve for curve in curves if curve.points]
    for _, members in groupby(drawable, lambda curve: (curve.parameter, curve.metric)):
        group = list(members)
        for curve in group:
            name = f"{curve.metric.capitalize()}, {curve.candidate} vs {curve.baseline}"
            parts.append(f"**{text(name)}:** {text(break_even.describe(curve))}.")
        parts += [sweep_chart(group), _sweep_table(group)]
    return "\n\n".join(parts)


def _sweep_table(curves: list[Curve]) -> str:
    rows = []
    for curve in curves:
        for point in curve.points:
            gain, interval = wording.ratio_and_interval(
                point.ratio, point.low, point.high, curve.unit
            )
            values = (
                format_value(v, curve.unit) for v in (point.baseline_value, point.candidate_value)
            )
            gain += f" ({interval})" * (point.low < point.high)
            rows.append((f"{point.size:,}", text(curve.candidate), " → ".join(values), gain))
    headings = (text(curves[0].parameter.capitalize()), "Candidate", "Baseline → candidate", "Gain")
    table = textwrap.indent(wording.markdown_table(headings, rows), "    ")
    return f'??? note "The figures, from one process"\n\n{table}'


def myth(claims: list[ClaimResult]) -> str:
    """One counterexample that held is enough to make a general belief false."""
    if any(claim.verdict == "held" for claim in claims):
        verdict = '<span class="verdict held">False.</span> The evidence:'
    else:
        verdict = (
            '<span class="verdict inconclusive">Not settled by this run.</span> No claim held:'
        )
    return f"{verdict}\n\n{_claim_table(claims, 'Measured')}"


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
