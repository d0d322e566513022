"""Finds how much memory this process may use, within its container's limit."""

import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

from jax_cookbook._system.cgroups import folders, read
from jax_cookbook._text import format_value

# Each version's names for the limit, the usage, and the part of the usage that can be reclaimed.
_CGROUP_FILES = (
    ("memory.max", "memory.current", "inactive_file"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)


def available_memory(root: Path = Path("/")) -> int:
    """Returns the bytes that can still be allocated, on the machine and in the container."""
    free = (max(0, limit - used) for limit, used in _container_limits(root))
    return min([psutil.virtual_memory().available, *free])


def describe_limits(root: Path = Path("/")) -> str:
    """Names the limits on memory that are below the machine's own, or returns ""."""
    found = []
    if (limit := min(_container_limits(root), default=None)) is not None:
        found.append(f"the container's memory limit is {format_value(limit[0], 'B')}")
    if sys.platform != "win32":
        import resource

        for flag, kind in (("-v", resource.RLIMIT_AS), ("-d", resource.RLIMIT_DATA)):
            if (size := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                found.append(f"'ulimit {flag}' limits memory to {format_value(size, 'B')}")
    return " and ".join(found)


def _container_limits(root: Path) -> Iterator[tuple[int, int]]:
    """Yields each cgroup's limit and usage, if the limit is below the machine's memory."""
    for folder in folders("memory", root):
        for limit_file, usage_file, cache in _CGROUP_FILES:
            limit = read(folder / limit_file)
            if limit.isdigit() and int(limit) < psutil.virtual_memory().total:
                stats = dict(line.split() for line in read(folder / "memory.stat").splitlines())
                yield int(limit), int(read(folder / usage_file) or 0) - int(stats.get(cache, 0))
