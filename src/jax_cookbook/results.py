"""The results file's contents. docs/reference/results-file.md describes each field."""

from dataclasses import dataclass, field
from typing import Literal

from jax_cookbook.verdicts import Verdict

FORMAT = 1
NEEDS_LARGE = "needs --large"

Mode = Literal["quick", "standard", "large"]


@dataclass(frozen=True, kw_only=True)
class Environment:
    versions: dict[str, str] = field(default_factory=dict)
    backend: str = "unknown"
    device_kind: str = "unknown"
    devices: int = 1
    system: str = "unknown"
    cpu_model: str = "unknown"
    usable_cores: int = 1
    settings: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        cpu = f"{self.cpu_model}, {self.usable_cores} core{'s' * (self.usable_cores != 1)}"
        hardware = f"CPU ({cpu})"
        if self.backend != "cpu":
            hardware = f"{self.backend.upper()} ({self.devices} × {self.device_kind}; host {cpu})"
        jax, python = (self.versions.get(name, "unknown") for name in ("jax", "python"))
        return f"{hardware}, JAX {jax}, Python {python}, {self.system}"


@dataclass(frozen=True, kw_only=True)
class RecipeResult:
    id: str
    chapter: str
    title: str
    source_hash: str
    seconds: float


@dataclass(frozen=True, kw_only=True)
class Stated:
    """One of a claim's statements, whether or not it applied. No backend means every one."""

    stated: str
    conditions: str
    backend: str | None


@dataclass(frozen=True, kw_only=True)
class ClaimResult:
    recipe: str
    claim: str
    metric: str
    stated: str | None
    ratio: float | None
    low: float | None
    high: float | None
    verdict: Verdict
    reason: str
    conditions: str = ""
    stated_elsewhere: list[str] = field(default_factory=list)
    statements: list[Stated] = field(default_factory=list)
    floor: float | None = None
    ceiling: float | None = None
    backend: str | None = None
    unit: str = ""
    baseline: str | None = None
    candidate: str | None = None
    baseline_value: float | None = None
    candidate_value: float | None = None
    baseline_error: float | None = None
    candidate_error: float | None = None
    myth: str = ""
    processes: int = 0
    samples: list[list[list[float]]] = field(default_factory=list)

    @property
    def is_timed(self) -> bool:
        return self.unit in ("s", "cores")

    def fails(self, *, strict: bool = False) -> bool:
        return self.verdict in ("refuted", "error") or (strict and self.verdict == "inconclusive")


@dataclass(frozen=True, kw_only=True)
class Point:
    size: int
    ratio: float
    low: float
    high: float
    baseline_value: float
    candidate_value: float


@dataclass(frozen=True, kw_only=True)
class Curve:
    """One candidate against its baseline, on one metric, at each size of a sweep."""

    recipe: str
    parameter: str
    metric: str
    unit: str
    baseline: str
    candidate: str
    points: list[Point]


@dataclass(kw_only=True)
class Results:
    format: int = FORMAT
    created: str = ""
    mode: Mode = "standard"
    complete: bool = True
    environment: Environment
    recipes: list[RecipeResult] = field(default_factory=list)
    claims: list[ClaimResult]
    curves: list[Curve] = field(default_factory=list)

    def curves_of(self, recipe_id: str) -> list[Curve]:
        return [curve for curve in self.curves if curve.recipe == recipe_id]

    def claims_of(self, recipe_id: str) -> list[ClaimResult]:
        return [claim for claim in self.claims if claim.recipe == recipe_id]
