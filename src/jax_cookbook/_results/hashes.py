"""Decides whether stored results came from the same code as a recipe, or as other results."""

import json
from functools import cache
from pathlib import Path

from jax_cookbook._results.schema import RecipeResult
from jax_cookbook._spec.recipes import Recipe


def is_same_code(one: Recipe | RecipeResult, other: Recipe | RecipeResult) -> bool:
    """Compares code hashes, or the hashes of the text if either code hash is unknown."""
    hashes = [each.code_hash or _released().get(each.source_hash) for each in (one, other)]
    return hashes[0] == hashes[1] if all(hashes) else one.source_hash == other.source_hash


@cache
def _released() -> dict[str, str]:
    """Maps the source hash of each recipe in the first release to its code hash.

    That release stored only source hashes. The table is a fact about its files, and never changes.
    """
    return json.loads(Path(__file__).with_name("released_hashes.json").read_bytes())
