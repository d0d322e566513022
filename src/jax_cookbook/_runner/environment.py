"""Describes the machine and the settings that a run happens under."""

import os
import platform
import re
from collections.abc import Mapping
from contextlib import closing, suppress
from importlib import metadata

from jax_cookbook._results.formatting import describe_settings
from jax_cookbook._results.schema import Environment
from jax_cookbook._runner.process import Worker, WorkerFailure
from jax_cookbook._runner.protocol import GetHost
from jax_cookbook._spec.process_config import TIMEOUT, ProcessConfig
from jax_cookbook._system import cpu
from jax_cookbook._text import scrub
from jax_cookbook.errors import UsageError

_PRIVATE_SETTING = re.compile("ADDRESS|HOST|SERVER|URL|TOKEN|SECRET|PASSWORD|_KEY$|_DIR$")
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


def find_environment(*, verbose: bool = False) -> Environment:
    """Returns the machine, the package versions and the JAX settings of this run.

    It asks a worker, because a backend started in this process would hold most of a GPU's memory.
    """
    if os.environ.get("JAX_DISABLE_JIT", "").lower() in ("y", "yes", "t", "true", "on", "1"):
        raise UsageError(
            "JAX_DISABLE_JIT is set, so nothing would be compiled. Unset it to check claims."
        )
    settings = public_settings(os.environ)
    with closing(Worker(ProcessConfig(), TIMEOUT, verbose=verbose)) as worker:
        try:
            host = worker.ask(GetHost())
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
        cpu_model=cpu.cpu_model(),
        usable_cores=host.cores,
        settings=settings,
    )


def public_settings(environ: Mapping[str, str]) -> dict[str, str]:
    """Returns the environment variables that configure JAX and XLA, without private values."""
    return {
        name: "<set>" if _PRIVATE_SETTING.search(name) else scrub(value)
        for name, value in sorted(environ.items())
        if name.startswith(("JAX_", "XLA_")) or name in ("NPROC", "PJRT_NPROC")
    }
