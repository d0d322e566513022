"""Decides whether the site may be built."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from jax_cookbook import storage
from jax_cookbook.errors import UsageError
from jax_cookbook.index import Recipe, all_recipes
from jax_cookbook.results import Results

_REMEDY = "Run 'nox -s docs', or 'nox -s docs -- serve' to measure only what changed."


@dataclass(frozen=True)
class Book:
    """The folders of a checkout."""

    root: Path

    @property
    def recipes(self) -> list[Recipe]:
        return all_recipes(self.root / "recipes")

    @property
    def results_path(self) -> Path:
        return self.root / "build" / "results.json"

    @property
    def generated(self) -> Path:
        return self.root / "build" / "generated"

    @property
    def stamp_path(self) -> Path:
        """Holds the digest of the results that the generated files were made from."""
        return self.generated / "stamp"

    @property
    def runs_folder(self) -> Path:
        return self.root / "runs"

    def recorded_runs(self) -> list[Results]:
        return [storage.load(path) for path in sorted(self.runs_folder.glob("*.json"))]

    def page(self, recipe: Recipe) -> Path:
        return self.root / "docs" / "recipes" / recipe.chapter / f"{recipe.id}.md"


def digest(book: Book, results: Results) -> str:
    return hashlib.sha256(ascii([results, book.recorded_runs()]).encode()).hexdigest()


def checked_results(book: Book) -> Results:
    """The book's results, if they are a complete, full and passing run of today's recipes."""
    if not book.results_path.exists():
        raise UsageError(f"there are no results to build the site from. {_REMEDY}")
    try:
        results = storage.load(book.results_path)
    except UsageError as error:
        raise UsageError(f"{error}. {_REMEDY}") from None
    if not results.complete:
        raise UsageError(f"the results are partial: their run was interrupted. {_REMEDY}")
    if results.mode != "large":
        raise UsageError(f"the results are from a {results.mode} run, not a full one. {_REMEDY}")
    measured = {each.id: each.source_hash for each in results.recipes if results.claims_of(each.id)}
    current = {recipe.id: recipe.source_hash for recipe in book.recipes}
    if changed := sorted({recipe_id for recipe_id, _ in measured.items() ^ current.items()}):
        raise UsageError(f"the results do not match the source of {', '.join(changed)}. {_REMEDY}")
    if failed := [claim for claim in results.claims if claim.fails()]:
        listed = "; ".join(f"{claim.recipe} | {claim.claim} ({claim.verdict})" for claim in failed)
        raise UsageError(
            f"the site is built only from claims that pass, and these did not: {listed}. "
            f"Find the cause with 'nox -s recipes -- {failed[0].recipe} --large', "
            "then run 'nox -s docs'."
        )
    return results


def check_pages(book: Book) -> None:
    """Every recipe's page must show the code that was measured, and what was measured."""
    for recipe in book.recipes:
        page = book.page(recipe)
        name = page.relative_to(book.root).as_posix()
        if not page.exists():
            raise UsageError(f"{recipe.id} has no page: write {name}")
        code = recipe.path.relative_to(book.root.resolve()).as_posix()
        figures = f"build/generated/{recipe.id}"
        needed = [f"{code}:code", f"{figures}.md", f"{figures}.evidence.md"]
        if re.search(r"^SWEEPS\b", recipe.source, re.M):
            needed.append(f"{figures}.sweeps.md")
        for included in needed:
            if f'--8<-- "{included}"' not in page.read_text(encoding="utf-8"):
                raise UsageError(f'{name} lacks the line --8<-- "{included}"')


def check_generated(book: Book) -> None:
    current = digest(book, checked_results(book))
    if not book.stamp_path.exists() or book.stamp_path.read_text() != current:
        raise UsageError(f"the generated figures are not from the current results. {_REMEDY}")
