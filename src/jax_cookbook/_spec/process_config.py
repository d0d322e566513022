"""Parses a recipe's PROCESS literal, which configures its worker processes."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from jax_cookbook._spec.targets import TARGET_VARIABLE, Target

# The default limit, in seconds, on one request to a worker.
TIMEOUT = 300.0


@dataclass(frozen=True)
class ProcessConfig:
    """Settings that apply before JAX starts. Variants with equal settings share a worker."""

    backend: str | None = None
    cpu_devices: int | Literal["cores"] | None = None
    cores: int | None = None
    threads: int | None = None
    reuse_memory: bool = False
    xla_flags: str = ""
    env: tuple[tuple[str, str], ...] = ()

    def compiling_for(self, target: Target | None) -> "ProcessConfig":
        """Returns the settings with which CPU devices stand in for those of a target."""
        if target is None:
            return self
        # Equinox's run-time checks use a callback, which cannot be lowered without the device.
        env = (("EQX_ON_ERROR", "nan"), *self.env, (TARGET_VARIABLE, target.name))
        return replace(self, backend="cpu", cpu_devices=target.devices, env=env)


def _is_count(value: object) -> bool:
    return type(value) is int and value > 0


def _is_text_mapping(value: object) -> bool:
    return isinstance(value, dict) and all(isinstance(x, str) for x in (*value, *value.values()))


_KEYS = {
    "backend": (lambda value: value == "cpu", '"cpu"'),
    "cpu_devices": (lambda value: value == "cores" or _is_count(value), 'a count or "cores"'),
    "cores": (_is_count, "a count"),
    "reuse_memory": (lambda value: isinstance(value, bool), "True or False"),
    "xla_flags": (lambda value: isinstance(value, str), "a string"),
    "env": (_is_text_mapping, "a dict of strings"),
}


def parse_process(literal: object) -> tuple[ProcessConfig, dict[str, ProcessConfig]]:
    """Returns the recipe's settings, and those of each variant that overrides them."""
    settings = _as_dict(literal)
    overrides = _as_dict(settings.pop("variants", {}))
    shared = _override(ProcessConfig(), settings)
    return shared, {name: _override(shared, _as_dict(own)) for name, own in overrides.items()}


def _as_dict(value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"needs a dict where it has {value!r}")
    return dict(value)


def _override(config: ProcessConfig, settings: dict[str, Any]) -> ProcessConfig:
    for key, value in settings.items():
        if key not in _KEYS:
            raise ValueError(f"has the unknown key {key!r}; use {', '.join(_KEYS)} or variants")
        is_valid, expected = _KEYS[key]
        if not is_valid(value):
            raise ValueError(f"needs {expected} for {key!r}, not {value!r}")
    env = dict(config.env) | settings.pop("env", {})
    return replace(config, env=tuple(sorted(env.items())), **settings)
