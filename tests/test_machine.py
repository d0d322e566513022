from dataclasses import replace

import pytest

from jax_cookbook import Claim, When, at_least, exactly, machine, statements, within
from jax_cookbook.conditions import Host

HOST = Host("cpu", "cpu", 1, "0.12.1", 4, frozenset({"avx2"}))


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
    monkeypatch.setattr(machine, "allowed_cpus", lambda: list(range(8)))
    tree = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for cpu in range(8):
        tree[f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"] = (
            f"{cpu % 4},{cpu % 4 + 4}"
        )
    for name, text in (tree | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert machine.usable_cores(tmp_path) == cores


@pytest.mark.parametrize(("cores", "floor"), [(1, None), (2, 1.27), (4, 1.87), (64, 3.07)])
def test_the_multi_core_floor_follows_the_usable_cores(monkeypatch, cores, floor):
    monkeypatch.setattr(statements, "usable_cores", lambda: cores)
    stated = Claim("a", "b", statements.scales_with_cores()).statement_for(
        replace(HOST, cores=cores)
    )
    assert (stated and round(stated.floor, 2)) == floor


@pytest.mark.parametrize(
    ("when", "is_met"),
    [
        (When(backend="cpu", jax=">=0.12", cores=4, cpu_has=("avx2",), cpu_lacks=("amx",)), True),
        (When(backend="gpu"), False),
        (When(jax="<0.11"), False),
        (When(cores=5), False),
        (When(devices=2), False),
        (When(cpu_has=("amx",)), False),
        (When(cpu_lacks=("avx2",)), False),
    ],
)
def test_conditions(when, is_met):
    assert when.met_by(HOST) == is_met


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: When(backend="cuda"),
        lambda: When(jax="0.12"),
        lambda: When(capability=">=8.0"),
        lambda: When(cpu_has="avx2"),
        lambda: at_least(0.5),
        lambda: within(25),
        lambda: Claim("a", "a"),
        lambda: Claim("a", "b", 5),
        lambda: Claim(None, "b", at_least(2)),
        lambda: Claim("a", "b", exactly(candidate=1)),
    ],
)
def test_a_claim_that_cannot_mean_what_it_says_is_refused(mistake):
    with pytest.raises((ValueError, TypeError)):
        mistake()
