"""The runs that are kept in runs/, arranged as a column for each machine and JAX version."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

from jax_cookbook.index import Recipe
from jax_cookbook.results import ClaimResult, Results


@dataclass(frozen=True)
class Entry:
    """What one run found for one recipe."""

    run: Results
    claims: list[ClaimResult]
    is_outdated: bool

    @property
    def measured(self) -> list[ClaimResult]:
        return [claim for claim in self.claims if claim.verdict != "skipped"]

    def claim(self, name: str) -> ClaimResult | None:
        return next((claim for claim in self.claims if claim.claim == name), None)


@dataclass(frozen=True)
class Column:
    """Several files share a column when one adds a recipe that the other had to skip."""

    machine: str
    jax: str
    runs: list[Results]

    def entry(self, recipe: Recipe) -> Entry | None:
        entries = [
            Entry(run, claims, each.source_hash != recipe.source_hash)
            for run in self.runs
            for each in run.recipes
            if each.id == recipe.id and (claims := run.claims_of(recipe.id))
        ]
        return max(entries, key=_worth, default=None)


def _worth(entry: Entry) -> tuple[bool, bool, int, str]:
    return bool(entry.measured), not entry.is_outdated, len(entry.measured), entry.run.created


def machine_of(run: Results) -> str:
    found = run.environment
    if found.backend != "cpu":
        return f"{found.devices} × {found.device_kind}"
    return f"{found.cpu_model}, {found.usable_cores} core{'s' * (found.usable_cores != 1)}"


def jax_of(run: Results) -> str:
    return run.environment.versions.get("jax", "unknown")


def columns(runs: Iterable[Results]) -> list[Column]:
    def order(run: Results) -> tuple:
        # Not packaging's Version, which raises on whatever else a file may hold there.
        numbers = [int(part) for part in re.findall(r"[0-9]{1,9}", jax_of(run))]
        return run.environment.backend, machine_of(run), numbers, jax_of(run)

    groups = groupby(sorted(runs, key=order), lambda run: (machine_of(run), jax_of(run)))
    return [Column(machine, jax, list(members)) for (machine, jax), members in groups]


def current_entries(recipe: Recipe, recorded: list[Column]) -> list[Entry]:
    entries = (column.entry(recipe) for column in recorded)
    return [entry for entry in entries if entry and not entry.is_outdated]


def checks_on(backend: str, claim: str, entries: list[Entry]) -> list[ClaimResult]:
    found = (entry.claim(claim) for entry in entries)
    return [
        each for each in found if each and each.backend == backend and each.verdict != "skipped"
    ]
