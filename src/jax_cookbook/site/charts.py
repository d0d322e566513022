"""Charts, as inline SVG that takes its colours from the page's theme."""

import html
import io
import re
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from jax_cookbook import wording
from jax_cookbook.results import ClaimResult
from jax_cookbook.units import format_factor

# Matplotlib wants real colours, so these stand in for CSS until the SVG is written.
_INK, _POINT, _STATED = "#010101", "#020202", "#030303"
_CSS = {_INK: "currentColor", _POINT: "var(--chart-point)", _STATED: "var(--chart-stated)"}
_STYLE: Any = {
    "svg.fonttype": "none",
    "font.size": 10,
    "text.parse_math": False,
    "text.color": _INK,
    "axes.edgecolor": _INK,
    "axes.labelcolor": _INK,
    "xtick.color": _INK,
}


def ratio_chart(claims: list[ClaimResult]) -> str:
    """A row for each claim: its ratio and interval, over the range that it states."""
    ends = [end for c in claims for end in (c.low, c.high, c.floor, c.ceiling, 1.0) if end]
    margin = max((max(ends) / min(ends)) ** 0.06, 1.15)
    left, right = min(ends) / margin, max(ends) * margin
    with matplotlib.rc_context(_STYLE | {"svg.hashsalt": claims[0].recipe}):
        figure = Figure(figsize=(5.6, 0.65 + 0.52 * len(claims)), layout="constrained")
        axes = figure.add_subplot(xscale="log", xlim=(left, right), ylim=(len(claims) - 0.6, -0.7))
        for row, claim in enumerate(claims):
            assert claim.ratio is not None and claim.low is not None and claim.high is not None
            if claim.floor or claim.ceiling:
                stated = (claim.floor or left, claim.ceiling or right)
                axes.fill_between(stated, row - 0.15, row + 0.15, color=_STATED, linewidth=0)
            axes.plot((1, 1), (row - 0.22, row + 0.22), color=_INK, linewidth=0.8)
            axes.plot((left, right), (row, row), color=_INK, linewidth=0.5, alpha=0.25)
            axes.plot((claim.low, claim.high), (row, row), "|-", color=_POINT, markersize=8)
            fill = "none" if claim.verdict == "inconclusive" else _POINT
            axes.plot(claim.ratio, row, "o", color=_POINT, markerfacecolor=fill, markersize=5)
            axes.text(left, row - 0.3, wording.one_line(claim.claim), in_layout=False)
        ticks = _ticks(left, right)
        axes.set_xticks(ticks, [format_factor(tick) for tick in ticks])
        axes.xaxis.set_minor_locator(NullLocator())
        axes.set_yticks([])
        axes.spines[["left", "right", "top"]].set_visible(False)
        axes.set_xlabel("speed-up with its 95% interval; shaded: what is stated", fontsize=9)
        svg = io.StringIO()
        figure.savefig(svg, format="svg", transparent=True)
    summary = "; ".join(f"{claim.claim}, {wording.measured(claim)}" for claim in claims)
    return _inline(svg.getvalue(), f"Chart of speed-ups. {summary}")


def _ticks(left: float, right: float) -> list[float]:
    span = right / left
    steps = (1, 1.25, 1.5, 2, 3, 5, 8) if span < 6 else (1, 2, 5) if span < 150 else (1,)
    ticks = (step * 10.0**power for power in range(-2, 8) for step in steps)
    return [tick for tick in ticks if left <= tick <= right]


def _inline(svg: str, description: str) -> str:
    body = svg[svg.index("<svg") :]
    # Its style sheet would apply to the whole page, and its metadata names other hosts.
    body = re.sub(r"<metadata>.*?</metadata>|<style.*?</style>", "", body, flags=re.S)
    body = re.sub(r'<g id="[^"]*"', "<g", body)
    for stand_in, css in _CSS.items():
        body = body.replace(f": {stand_in}", f": {css}")
    label = html.escape(wording.one_line(description))
    return " ".join(body.replace("<svg", f'<svg role="img" aria-label="{label}"', 1).split())
