"""Finds the CPU model, and how many of its cores this process may use."""

import os
import platform
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from jax_cookbook._system.cgroups import folders, read

# Linux rates each core's speed. One below this share of the fastest is an efficiency core.
_MIN_CAPACITY = 0.75


def allowed_cpus() -> list[int]:
    """Returns the logical CPUs that this process may run on."""
    if sys.platform == "linux":
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def usable_cores(root: Path = Path("/")) -> int:
    """Counts the physical cores that this process may use, within its container's CPU quota.

    Two hyperthreads of a core count once, because they do not double a numerical program's speed.
    Efficiency cores do not count, because equal shares of work finish when the slowest does.
    """
    cores = len(one_cpu_per_core(root))
    quota = cpu_quota(root)
    return cores if quota is None else max(1, min(cores, int(quota)))


def one_cpu_per_core(root: Path = Path("/")) -> list[int]:
    """Returns one allowed logical CPU for each physical core, apart from efficiency cores."""
    cpus = _performance_cpus(allowed_cpus(), root)
    by_core = {
        read(root / f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"): cpu
        for cpu in cpus
    }
    if "" not in by_core:
        return list(by_core.values())
    return cpus[: int(_sysctl("hw.perflevel0.physicalcpu") or 0) or psutil.cpu_count(logical=False)]


def _performance_cpus(cpus: list[int], root: Path) -> list[int]:
    """Leaves out the efficiency cores of an Intel or Arm CPU on Linux, if there are any others."""
    efficient: set[int] = set()
    for first, last in re.findall(r"(\d+)(?:-(\d+))?", read(root / "sys/devices/cpu_atom/cpus")):
        efficient.update(range(int(first), int(last or first) + 1))
    capacities = {
        cpu: int(read(root / f"sys/devices/system/cpu/cpu{cpu}/cpu_capacity") or 0) for cpu in cpus
    }
    least = _MIN_CAPACITY * max(capacities.values())
    return [cpu for cpu in cpus if cpu not in efficient and capacities[cpu] >= least] or cpus


def cpu_quota(root: Path = Path("/")) -> float | None:
    """Returns the tightest cgroup (v1 or v2) CPU quota on this process, in cores."""
    quotas = []
    for folder in folders("cpu", root):
        limit = read(folder / "cpu.max").split() or [
            read(folder / "cpu.cfs_quota_us"),
            read(folder / "cpu.cfs_period_us"),
        ]
        if all(part.isdigit() for part in limit):  # "max" and -1 mean no limit
            quotas.append(int(limit[0]) / int(limit[1]))
    return min(quotas, default=None)


def cpu_model() -> str:
    """Returns a name that tells this processor from others."""
    name = _sysctl("machdep.cpu.brand_string") or _cpuinfo("model name")
    # A hypervisor may give several generations one name, such as "AMD EPYC".
    if not re.search(r"\d", name) and (family := _cpuinfo("cpu family")):
        name += f" family {family} model {_cpuinfo('model')}"
    return name or platform.processor() or platform.machine()


def _sysctl(name: str) -> str:
    """Returns a value of macOS's sysctl, or "" if there is none."""
    if sys.platform == "darwin":
        with suppress(OSError, subprocess.CalledProcessError):
            command = ["sysctl", "-n", name]
            return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()
    return ""


def cpu_features() -> frozenset[str]:
    """Returns the feature flags in /proc/cpuinfo. Other systems report none."""
    return frozenset((_cpuinfo("flags") or _cpuinfo("Features")).split())


def _cpuinfo(key: str) -> str:
    for line in read(Path("/proc/cpuinfo")).splitlines():
        name, _, value = line.partition(":")
        if name.strip() == key:
            return value.strip()
    return ""
