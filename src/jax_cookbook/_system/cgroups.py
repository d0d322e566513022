"""Reads Linux's system files, and finds the control groups that limit this process."""

from collections.abc import Iterator
from pathlib import Path


def read(path: Path) -> str:
    """Returns the text of a system file, or "" if this system does not have it."""
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def folders(controller: str, root: Path) -> Iterator[Path]:
    """Yields the folder of each cgroup (v1 or v2) that holds this process, and of its parents."""
    for line in read(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount = root / "sys/fs/cgroup" / (controller if controllers else "")
            own = Path(group.lstrip("/"))
            yield from (mount / level for level in (own, *own.parents))
