"""Builds Markdown from text and figures that come from a results file."""

import re
import textwrap
from collections.abc import Iterable, Sequence

from jax_cookbook._results import formatting
from jax_cookbook._results.schema import ClaimResult
from jax_cookbook._text import one_line

# Also "<", which keeps text from becoming a --8<-- inclusion.
_MARKUP = re.compile(r"[&<>\"\\`*_\[\]{}|]")


def text(words: str) -> str:
    """Escapes text for Markdown and HTML."""
    return _MARKUP.sub(lambda found: f"&#{ord(found[0])};", one_line(words))


def cell(main: str, *notes: str) -> str:
    """Renders a table cell: escaped text, with notes in small type below it."""
    return text(main) + "".join(f"<br><small>{text(note)}</small>" for note in notes if note)


def badge(words: str, style: str) -> str:
    return f'<span class="verdict {style}">{words}</span>'


def verdict(claim: ClaimResult) -> str:
    reason = cell("", claim.reason) if claim.verdict != "measured" else ""
    return badge(claim.verdict, claim.verdict) + reason


def table(headings: Sequence[str], rows: Iterable[Sequence[str]], style: str) -> str:
    body = formatting.markdown_table(headings, rows)
    return f'<div class="{style}" data-search-exclude markdown>\n\n{body}\n\n</div>'


def folded(title: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Renders a table inside a collapsed block."""
    body = textwrap.indent(formatting.markdown_table(headings, rows), "    ")
    return f'??? figures "{text(title)}"\n\n{body}'


def link(title: str, chapter: str, recipe_id: str, root: str = "") -> str:
    """Renders a link to a recipe's page."""
    return f"[{text(title)}]({root}recipes/{chapter}/{recipe_id}.md)"
