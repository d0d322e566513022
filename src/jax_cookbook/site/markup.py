"""Markdown for text and figures that come from a results file."""

import re
import textwrap
from collections.abc import Iterable, Sequence

from jax_cookbook import wording
from jax_cookbook.results import ClaimResult

# Also "<", which keeps text from becoming a --8<-- inclusion.
_MARKUP = re.compile(r"[&<>\"\\`*_\[\]{}|]")


def text(words: str) -> str:
    """Makes words safe for Markdown and HTML, whatever they hold."""
    return _MARKUP.sub(lambda found: f"&#{ord(found[0])};", wording.one_line(words))


def cell(main: str, *notes: str) -> str:
    return text(main) + "".join(f"<br><small>{text(note)}</small>" for note in notes if note)


def badge(words: str, style: str) -> str:
    return f'<span class="verdict {style}">{words}</span>'


def verdict(claim: ClaimResult) -> str:
    reason = cell("", claim.reason) if claim.verdict != "measured" else ""
    return badge(claim.verdict, claim.verdict) + reason


def table(headings: Sequence[str], rows: Iterable[Sequence[str]], style: str) -> str:
    body = wording.markdown_table(headings, rows)
    return f'<div class="{style}" data-search-exclude markdown>\n\n{body}\n\n</div>'


def folded(title: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    body = textwrap.indent(wording.markdown_table(headings, rows), "    ")
    return f'??? figures "{text(title)}"\n\n{body}'


def link(title: str, chapter: str, recipe_id: str, root: str = "") -> str:
    return f"[{text(title)}]({root}recipes/{chapter}/{recipe_id}.md)"
