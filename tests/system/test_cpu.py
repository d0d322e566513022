import pytest

from jax_cookbook._system import cpu


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 4),
        ("0::/", {"cpu.max": "250000 100000"}, 2),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "300000 100000"}, 3),
        (
            "2:cpu,cpuacct:/docker/1",
            {"cpu/cpu.cfs_quota_us": "2000", "cpu/cpu.cfs_period_us": "1000"},
            2,
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "1000"}, 4),
    ],
)
def test_usable_cores_follow_quotas_and_count_hyperthreads_once(
    tmp_path, monkeypatch, groups, files, cores
):
    monkeypatch.setattr(cpu, "allowed_cpus", lambda: list(range(8)))
    tree = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for number in range(8):
        tree[f"sys/devices/system/cpu/cpu{number}/topology/thread_siblings_list"] = (
            f"{number % 4},{number % 4 + 4}"
        )
    for name, text in (tree | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cpu.usable_cores(tmp_path) == cores
