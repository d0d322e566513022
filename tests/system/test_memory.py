from types import SimpleNamespace

import pytest

from jax_cookbook._runner import scheduler
from jax_cookbook._system import memory

GB = 10**9
V2 = {"a/memory.max": 4 * GB, "a/memory.current": 3 * GB, "a/b/memory.max": "max"}
V1 = {"memory/memory.limit_in_bytes": 2 * GB, "memory/memory.usage_in_bytes": GB // 2}


@pytest.mark.parametrize(
    ("groups", "files", "free", "jobs", "words"),
    [
        ("0::/", {"memory.max": "max"}, 60 * GB, 8, ""),
        ("0::/a/b", V2 | {"a/memory.stat": f"anon 1\ninactive_file {2 * GB}"}, 3 * GB, 2, "4 GB"),
        ("4:memory:/docker/1", V1, 1.5 * GB, 1, "2 GB"),
        ("4:memory:/", V1 | {"memory/memory.limit_in_bytes": 2**63 - 4096}, 60 * GB, 8, ""),
    ],
)
def test_the_number_of_workers_follows_a_containers_memory_limit(
    tmp_path, monkeypatch, groups, files, free, jobs, words
):
    machine = SimpleNamespace(total=64 * GB, available=60 * GB)
    monkeypatch.setattr(memory.psutil, "virtual_memory", lambda: machine)
    tree = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (tree | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(scheduler, "usable_cores", lambda: 16)
    monkeypatch.setattr(scheduler, "available_memory", lambda: memory.available_memory(tmp_path))
    assert (memory.available_memory(tmp_path), scheduler.default_jobs()) == (free, jobs)
    assert memory.describe_limits(tmp_path).rpartition(" is ")[2] == words
