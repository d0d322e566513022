"""The process that a recipe asks for in its PROCESS literal."""

from dataclasses import dataclass, replace
from typing import Any, Literal

# Seconds that a worker may take over one request.
TIMEOUT = 300.0


@dataclass(frozen=True)
class ProcessNeeds:
    """What must be arranged before JAX starts. Variants with equal needs share a worker."""

    backend: str | None = None
    cpu_devices: int | Literal["cores"] | None = None
    cores: int | None = None
    xla_flags: str = ""
    env: tuple[tuple[str, str], ...] = ()


def _is_count(value: object) -> bool:
    return type(value) is int and value > 0


def _is_text_mapping(value: object) -> bool:
    return isinstance(value, dict) and all(isinstance(x, str) for x in (*value, *value.values()))


_KEYS = {
    "backend": (lambda value: value == "cpu", '"cpu"'),
    "cpu_devices": (lambda value: value == "cores" or _is_count(value), 'a count or "cores"'),
    "cores": (_is_count, "a count"),
    "xla_flags": (lambda value: isinstance(value, str), "a string"),
    "env": (_is_text_mapping, "a dict of strings"),
}


def parse_needs(literal: object) -> tuple[ProcessNeeds, dict[str, ProcessNeeds]]:
    """The recipe's needs, and those of the variants that override them."""
    settings = _as_dict(literal)
    overrides = _as_dict(settings.pop("variants", {}))
    shared = _override(ProcessNeeds(), settings)
    return shared, {name: _override(shared, _as_dict(own)) for name, own in overrides.items()}


def _as_dict(value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"needs a dict where it has {value!r}")
    return dict(value)


def _override(needs: ProcessNeeds, settings: dict[str, Any]) -> ProcessNeeds:
    for key, value in settings.items():
        if key not in _KEYS:
            raise ValueError(f"has the unknown key {key!r}; use {', '.join(_KEYS)} or variants")
        is_valid, expected = _KEYS[key]
        if not is_valid(value):
            raise ValueError(f"needs {expected} for {key!r}, not {value!r}")
    env = dict(needs.env) | settings.pop("env", {})
    return replace(needs, env=tuple(sorted(env.items())), **settings)
