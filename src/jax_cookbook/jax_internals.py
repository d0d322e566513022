"""What this package uses of JAX beyond its public API. A test fails when JAX moves any of it."""

from functools import partial
from importlib import import_module
from typing import Any


def bind_cpu_collectives_to(address: str) -> None:
    """Gloo listens on whatever the host's name resolves to, and JAX has no setting for that."""
    native: Any = import_module("jaxlib._jax")
    native.make_gloo_tcp_collectives = partial(native.make_gloo_tcp_collectives, hostname=address)
