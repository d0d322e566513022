"""Locates the recipes, pages, results and recorded runs of a checkout."""

from dataclasses import dataclass
from pathlib import Path

from jax_cookbook._results import storage
from jax_cookbook._results.schema import Results
from jax_cookbook._spec.recipes import Recipe, all_recipes
from jax_cookbook.errors import UsageError


@dataclass(frozen=True)
class Book:
    """The files of one checkout."""

    root: Path

    @classmethod
    def in_current_folder(cls) -> "Book":
        """Returns the checkout that a command was started in, and refuses any other folder."""
        book = cls(Path.cwd())
        if not book.recipes:
            raise UsageError("there is no recipes/ folder here: run this in the root of a checkout")
        return book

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
        """The file that identifies what the generated files were made from."""
        return self.generated / "stamp"

    @property
    def runs_folder(self) -> Path:
        return self.root / "runs"

    def recorded_runs(self) -> list[Results]:
        return [storage.load(path) for path in sorted(self.runs_folder.glob("*.json"))]

    def page(self, recipe: Recipe) -> Path:
        return self.root / "docs" / "recipes" / recipe.chapter / f"{recipe.id}.md"
