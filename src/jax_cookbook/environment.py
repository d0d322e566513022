"""Describes the machine and the settings that a run happens under."""

import os
import platform
from contextlib import closing, suppress
from importlib import metadata

from jax_cookbook import machine
from jax_cookbook.conditions import Host
from jax_cookbook.errors import UsageError
from jax_cookbook.needs import TIMEOUT, ProcessNeeds
from jax_cookbook.privacy import public_settings
from jax_cookbook.process import Worker, WorkerFailure
from jax_cookbook.results import Environment

_PACKAGES = (
    "jax",
    "jaxlib",
    "libtpu",
    "flax",
    "equinox",
    "optax",
    "numpy",
    "jax-performance-cookbook",
)


def find_environment() -> Environment:
    """Asks a worker, because a backend started here would hold most of a GPU's memory."""
    if os.environ.get("JAX_DISABLE_JIT", "").lower() in ("y", "yes", "t", "true", "on", "1"):
        raise UsageError(
            "JAX_DISABLE_JIT is set, so nothing would be compiled. Unset it to check claims."
        )
    settings = public_settings(os.environ)
    with closing(Worker(ProcessNeeds(), TIMEOUT)) as worker:
        try:
            host: Host = worker.ask("host")
        except WorkerFailure as failure:
            under = f" with {describe_settings(settings)}" if settings else ""
            raise UsageError(f"JAX does not start{under}: {failure}") from None
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return Environment(
        versions=versions,
        backend=host.backend,
        device_kind=host.device_kind,
        devices=host.devices,
        system=f"{platform.system()} {platform.machine()}",
        cpu_model=machine.cpu_model(),
        usable_cores=host.cores,
        settings=settings,
    )


def describe_settings(settings: dict[str, str]) -> str:
    return ", ".join(f"{name}={value}" for name, value in settings.items())
