"""Finds the CPU model, and how many of its cores this process may use."""

import os
import platform
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil


def allowed_cpus() -> list[int]:
    """Returns the logical CPUs that this process may run on."""
    if sys.platform == "linux":
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def usable_cores(root: Path = Path("/")) -> int:
    """Counts the physical cores that this process may use, within its container's CPU quota.

    Two hyperthreads of a core count once, because they do not double a numerical program's speed.
    """
    cores = len(one_cpu_per_core(root))
    quota = cpu_quota(root)
    return cores if quota is None else max(1, min(cores, int(quota)))


def one_cpu_per_core(root: Path = Path("/")) -> list[int]:
    """Returns one allowed logical CPU for each physical core."""
    cpus = allowed_cpus()
    by_core = {
        _read(root / f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"): cpu
        for cpu in cpus
    }
    return cpus[: psutil.cpu_count(logical=False)] if "" in by_core else list(by_core.values())


def cpu_quota(root: Path = Path("/")) -> float | None:
    """Returns the tightest cgroup (v1 or v2) CPU quota on this process, in cores."""
    quotas = []
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        mount = root / "sys/fs/cgroup" / ("cpu" if controllers else "")
        own = Path(group.lstrip("/"))
        for folder in (mount / level for level in (own, *own.parents)):
            limit = _read(folder / "cpu.max").split() or [
                _read(folder / "cpu.cfs_quota_us"),
                _read(folder / "cpu.cfs_period_us"),
            ]
            if all(part.isdigit() for part in limit):  # "max" and -1 mean no limit
                quotas.append(int(limit[0]) / int(limit[1]))
    return min(quotas, default=None)


def cpu_model() -> str:
    if sys.platform == "darwin":
        with suppress(OSError, subprocess.CalledProcessError):
            command = ["sysctl", "-n", "machdep.cpu.brand_string"]
            return subprocess.check_output(command, text=True).strip()
    return _cpuinfo("model name") or platform.processor() or platform.machine()


def cpu_features() -> frozenset[str]:
    """Returns the feature flags in /proc/cpuinfo. Other systems report none."""
    return frozenset((_cpuinfo("flags") or _cpuinfo("Features")).split())


def _cpuinfo(key: str) -> str:
    for line in _read(Path("/proc/cpuinfo")).splitlines():
        name, _, value = line.partition(":")
        if name.strip() == key:
            return value.strip()
    return ""


def _read(path: Path) -> str:
    """Returns the text of a system file, or "" if this system does not have it."""
    try:
        return path.read_text().strip()
    except OSError:
        return ""
