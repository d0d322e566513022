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


@pytest.mark.parametrize(
    ("files", "allowed", "expected"),
    [
        ({"cpu_atom/cpus": "2-4,7"}, range(8), [0, 1, 5, 6]),
        ({"cpu_atom/cpus": "2-7"}, (4, 5), [4, 5]),
        (
            {f"system/cpu/cpu{n}/cpu_capacity": size for n, size in enumerate((400, 870, 1024))},
            range(3),
            [1, 2],
        ),
    ],
)
def test_efficiency_cores_count_only_if_there_are_no_others(
    tmp_path, monkeypatch, files, allowed, expected
):
    monkeypatch.setattr(cpu, "allowed_cpus", lambda: list(allowed))
    siblings = {f"system/cpu/cpu{n}/topology/thread_siblings_list": n for n in allowed}
    for name, text in (files | siblings).items():
        (path := tmp_path / "sys/devices" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
    assert cpu.one_cpu_per_core(tmp_path) == expected


def test_a_mac_counts_its_performance_cores(tmp_path, monkeypatch):
    monkeypatch.setattr(cpu, "allowed_cpus", lambda: list(range(10)))
    monkeypatch.setattr(cpu, "_sysctl", {"hw.perflevel0.physicalcpu": "4"}.get)
    assert cpu.usable_cores(tmp_path) == 4


@pytest.mark.parametrize(
    ("name", "suffix"), [("AMD EPYC", " family 25 model 1"), ("AMD EPYC 7R13", "")]
)
def test_a_cpu_name_without_a_number_gets_its_generation(monkeypatch, name, suffix):
    monkeypatch.setattr(cpu, "_sysctl", lambda _: "")
    monkeypatch.setattr(cpu, "_cpuinfo", {"model name": name, "cpu family": "25", "model": "1"}.get)
    assert cpu.cpu_model() == name + suffix
