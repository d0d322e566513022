"""Renders the results of recipes, sweeps and myths as Markdown fragments."""

from itertools import groupby

from jax_cookbook._results import break_even, formatting
from jax_cookbook._results.formatting import describe_settings
from jax_cookbook._results.schema import ClaimResult, Curve, RecipeResult, Results
from jax_cookbook._text import format_value, ratio_and_interval
from jax_cookbook.site.charts import overview_chart, ratio_chart
from jax_cookbook.site.markup import badge, cell, folded, link, table, text, verdict
from jax_cookbook.site.sweep_chart import sweep_chart


def timings(claims: list[ClaimResult], results: Results) -> str:
    """Renders a recipe's timed claims: the machine, a chart and a table."""
    timed = [claim for claim in claims if claim.is_timed or not claim.metric]
    parts = [machine(results)]
    if plotted := [claim for claim in timed if claim.ratio]:
        parts.append(ratio_chart(plotted))
    if timed:
        parts.append(_claim_table(timed, "Measured (95% interval)"))
    if claims and not claims[0].is_timed and claims[0].metric:
        # The leading claim is the recipe's point, so it cannot wait for the section on evidence.
        parts.insert(1, _lead(claims[0]))
    return "\n\n".join(parts)


def evidence(claims: list[ClaimResult]) -> str:
    """Renders a recipe's exact claims as a table."""
    exact = [claim for claim in claims if claim.metric and not claim.is_timed]
    return _claim_table(exact, "Baseline → candidate") if exact else ""


def _lead(claim: ClaimResult) -> str:
    measured = formatting.measured(claim) or "not measured"
    return f"**{text(claim.claim)}:** {text(measured)}. {verdict(claim)}"


def sweeps(curves: list[Curve]) -> str:
    """Renders a recipe's sweeps: for each, a summary, a chart and a table."""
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
            gain, interval = ratio_and_interval(point.ratio, point.low, point.high, curve.unit)
            values = (
                format_value(v, curve.unit) for v in (point.baseline_value, point.candidate_value)
            )
            if point.low < point.high:
                gain += f" ({interval})"
            rows.append((f"{point.size:,}", text(curve.candidate), " → ".join(values), gain))
    headings = (text(curves[0].parameter.capitalize()), "Candidate", "Baseline → candidate", "Gain")
    return folded("The figures, from one process", headings, rows)


def myth(claims: list[ClaimResult]) -> str:
    """Renders the verdict on a myth. One counterexample that held makes the myth false."""
    if any(claim.verdict == "held" for claim in claims):
        opening = f"{badge('False.', 'held')} The evidence:"
    else:
        opening = f"{badge('Not settled by this run.', 'inconclusive')} No claim held:"
    return f"{opening}\n\n{_claim_table(claims, 'Measured')}"


def overview(results: Results) -> str:
    """Renders every recipe with its leading claim, as a chart and tables."""
    # Only the first claim may lead: a later one that held could be about something else.
    leads = {claim.recipe: claim for claim in reversed(results.claims)}
    sections = [f"{machine(results)} Claims: {formatting.tally(results.claims)}."]
    if others := [recipe.id for recipe in results.recipes if recipe.environment]:
        sections[0] += text(
            f" Measured in another setup, which its page names: {', '.join(others)}."
        )
    if plotted := [lead for lead in leads.values() if _is_headline(lead) and lead.ratio]:
        sections.append(overview_chart(plotted))
    recipes = sorted(results.recipes, key=lambda recipe: (recipe.chapter, recipe.id))
    for chapter, members in groupby(recipes, lambda recipe: recipe.chapter):
        rows = [_overview_row(recipe, results.claims_of(recipe.id)) for recipe in members]
        sections.append(f"## {text(chapter.replace('-', ' ').capitalize())}")
        sections.append(table(("Recipe", "Measured"), rows, "overview"))
    return "\n\n".join(sections)


def _is_headline(lead: ClaimResult) -> bool:
    return lead.verdict in ("held", "measured")


def headlines(claims: list[ClaimResult]) -> list[ClaimResult]:
    """Returns a recipe's first claim, and the same comparison at each other named size."""
    lead, *others = claims
    name = lead.claim.removesuffix(f", at {lead.size}")
    return [lead, *(claim for claim in others if claim.claim == f"{name}, at {claim.size}")]


def _overview_row(recipe: RecipeResult, claims: list[ClaimResult]) -> tuple[str, str]:
    figures = [
        cell(formatting.measured(claim), claim.claim, formatting.saving(claim))
        if _is_headline(claim)
        else verdict(claim)
        for claim in headlines(claims)
    ]
    return link(recipe.title, recipe.chapter, recipe.id), "<br>".join(figures)


def machine(results: Results) -> str:
    """Renders the sentence that says where and when a run was measured."""
    settings = describe_settings(results.environment.settings)
    under = f", with {settings}" if settings else ""
    return text(f"Measured on {results.environment}{under}, on {results.created[:10]}.")


def _claim_table(claims: list[ClaimResult], heading: str) -> str:
    rows = []
    for claim in claims:
        # What is stated for other backends is on their own pages.
        elsewhere = [
            f"elsewhere: {each.stated} ({each.conditions})"
            for each in claim.statements
            if each.conditions not in ("", claim.conditions)
            and (each.backend in (None, claim.backend) or not claim.stated)
        ]
        details = [
            formatting.values(claim),
            formatting.saving(claim),
            formatting.errors(claim),
            formatting.processes(claim),
        ]
        measured = formatting.measured(claim)
        rows.append(
            (
                text(claim.claim),
                cell(claim.stated or "–", claim.conditions, *elsewhere),
                cell(measured or "–", *(details if claim.is_timed and measured else ())),
                verdict(claim),
            )
        )
    return table(("Claim", "Stated", heading, "Verdict"), rows, "claims")
