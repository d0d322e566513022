"""Turns a Matplotlib figure into inline SVG that takes its colors from the page's theme."""

import html
import io
import re
from contextlib import AbstractContextManager
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from jax_cookbook._text import format_factor, one_line

# Matplotlib wants real colors, so these stand in for CSS until the SVG is written.
INK, POINT, STATED, SECOND = "#010101", "#020202", "#030303", "#040404"
_CSS = {
    INK: "currentColor",
    POINT: "var(--chart-point)",
    STATED: "var(--chart-stated)",
    SECOND: "var(--chart-second)",
}
_STYLE: Any = {
    "svg.fonttype": "none",
    "font.size": 10,
    "text.parse_math": False,
    "text.color": INK,
    "axes.edgecolor": INK,
    "axes.labelcolor": INK,
    "xtick.color": INK,
    "ytick.color": INK,
}


def style(name: str) -> AbstractContextManager[None]:
    """Applies the settings for a chart. `name` keeps its element ids unique on a page."""
    return matplotlib.rc_context(_STYLE | {"svg.hashsalt": name})


def ratio_ticks(low: float, high: float) -> tuple[list[float], list[str]]:
    """Returns the positions and labels of the ticks on a logarithmic axis of ratios."""
    span = high / low
    steps = (1, 1.25, 1.5, 2, 3, 5, 8) if span < 6 else (1, 2, 5) if span < 150 else (1,)
    ticks = [t for p in range(-2, 8) for step in steps if low <= (t := step * 10.0**p) <= high]
    return ticks, [format_factor(tick) for tick in ticks]


def inline(figure: Figure, description: str) -> str:
    """Renders a figure as inline SVG, with `description` as its text alternative."""
    svg = io.StringIO()
    figure.savefig(svg, format="svg", transparent=True)
    body = "<svg" + svg.getvalue().partition("<svg")[2]
    # Its style sheet would apply to the whole page, and its metadata names other hosts.
    body = re.sub(r"<metadata>.*?</metadata>|<style.*?</style>", "", body, flags=re.S)
    body = re.sub(r'<g id="[^"]*"', "<g", body)
    for stand_in, css in _CSS.items():
        body = body.replace(f": {stand_in}", f": {css}")
    label = html.escape(one_line(description))
    body = re.sub(r'<a xlink:href="([^"]*)"[^>]*>', r'<a href="\1">', body)
    role = "group" if "<a href" in body else "img"  # a screen reader hides what is inside an image
    body = " ".join(body.replace("<svg", f'<svg role="{role}" aria-label="{label}"', 1).split())
    return f'<figure class="chart" data-search-exclude>{body}</figure>'
