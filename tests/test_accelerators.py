"""Detection and the choice of claims, from descriptions of GPU and TPU machines.

They follow the formats of nvidia-smi, sysfs and JAX, and were not captured from hardware.
"""

import os
import runpy
import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from conftest import ROOT, write_recipe

from jax_cookbook import Claim, accelerators, by_backend, process, readings
from jax_cookbook.conditions import Host
from jax_cookbook.index import all_recipes, read_recipe
from jax_cookbook.needs import ProcessNeeds
from jax_cookbook.nursery import Nursery
from jax_cookbook.runner import check_recipe
from jax_cookbook.schedule import run_alone
from jax_cookbook.trial import Trial

NETWORK = ("0x1ae0", "0x0042", "0x020000")
H100 = "NVIDIA H100 80GB HBM3, 580.65.06, 9.0\n"


@pytest.mark.parametrize(
    ("gpus", "pci", "platform", "expected"),
    [
        (H100 * 8, [NETWORK], "linux", ("gpu", "cuda13")),
        ("NVIDIA A100-SXM4-40GB, 535.104.05, 8.0", [], "linux", ("gpu", "cuda12")),
        ("Tesla T4, 580.82.07, 7.5", [], "linux", ("gpu", "cuda13")),
        (H100 + "Tesla V100-SXM2-16GB, 580.65.06, 7.0", [], "linux", ("gpu", "cuda12")),
        ("NVIDIA L4, 580.65.06, [N/A]", [], "linux", ("gpu", "cuda12")),
        ("Tesla T4, 470.82.01", [], "linux", ("gpu", "upgrade its driver from 470 to 525")),
        ("Tesla K80, 530.1, 3.7", [], "linux", ("gpu", "JAX needs compute capability 5.2")),
        (H100, [], "win32", ("gpu", "JAX's CUDA builds need Linux, so run this in WSL 2")),
        ("", [NETWORK, ("0x1ae0", "0x0063", "0xff0000")], "linux", ("tpu", "tpu")),
        (
            "",
            [("0x1002", "0x74a1", "0x120000")],
            "linux",
            ("gpu", "install JAX's ROCm build, by AMD's guide"),
        ),
        ("", [NETWORK, ("0x1002", "0x1638", "0x030000")], "linux", None),
        ("No devices were found", [], "linux", None),
        ("NVIDIA-SMI has failed, because it could not reach the driver", [], "linux", None),
        ("", [], "darwin", None),
    ],
)
def test_the_build_follows_the_hardware_and_its_driver(gpus, pci, platform, expected):
    found = accelerators.identify(gpus, pci, platform)
    assert (found and (found.backend, found.build or found.obstacle)) == expected


def test_pci_devices_are_read_from_sysfs(tmp_path):
    for address, values in (("0000:00:04.0", NETWORK), ("0000:00:05.0", ("0x1ae0",))):
        (folder := tmp_path / "sys/bus/pci/devices" / address).mkdir(parents=True)
        for name, value in zip(("vendor", "device", "class"), values, strict=False):
            (folder / name).write_text(f"{value}\n")
    assert accelerators.pci_devices(tmp_path) == [NETWORK]


@pytest.mark.parametrize(
    ("backend", "environ", "ending"),
    [
        ("cpu", {}, 'pip install --upgrade "jax[cuda13]"'),
        ("cpu", {"JAX_PLATFORMS": "cpu"}, "unset JAX_PLATFORMS"),
        ("cpu", {"CUDA_VISIBLE_DEVICES": ""}, "unset CUDA_VISIBLE_DEVICES"),
        ("cpu", {"COOKBOOK_JAX": "cpu"}, "unset COOKBOOK_JAX"),
        ("gpu", {}, ""),
    ],
)
def test_an_idle_accelerator_gets_its_fix(backend, environ, ending):
    warning = accelerators.unused_warning(
        accelerators.identify(H100, [], "linux"), backend, environ
    )
    assert warning.endswith(ending) and bool(warning) == bool(ending)


@pytest.fixture
def with_a_gpu(tmp_path):
    if sys.platform != "linux":
        pytest.skip("needs Linux")
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{H100}'")
    (tmp_path / "nvidia-smi").chmod(0o755)
    environ = {name: value for name, value in os.environ.items() if not name.startswith("COOKBOOK")}
    return environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}


def test_check_says_first_that_the_gpu_is_idle(tmp_path, check, with_a_gpu):
    run = check(write_recipe(tmp_path / "demo.py"), env=with_a_gpu | {"JAX_PLATFORMS": "cpu"})
    assert run.output.startswith("Warning: This machine's NVIDIA H100 80GB HBM3 is not in use")


@pytest.mark.parametrize(
    ("chosen", "output"), [("", "jax[cuda13]"), ("cuda12", "jax[cuda12]"), ("rocm", "")]
)
def test_nox_installs_the_build_that_fits_or_the_one_chosen(with_a_gpu, chosen, output):
    script = (
        "import noxfile; from unittest.mock import MagicMock; "
        "noxfile.recipes.func(MagicMock(install=lambda *args: print(args[-1])))"
    )
    env = with_a_gpu | {"COOKBOOK_JAX": chosen}
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, env=env, capture_output=True, text=True
    )
    assert (done.stdout.strip(), done.returncode) == (output, 0 if output else 2), done.stderr


def gpu(kind, capability):
    return Host("gpu", kind, 1, "0.12.1", 16, frozenset({"avx512_bf16"}), capability)


MACHINES = {
    "V100": gpu("Tesla V100-SXM2-16GB", "7.0"),
    "A100": gpu("NVIDIA A100-SXM4-40GB", "8.0"),
    "RTX 4090": gpu("NVIDIA GeForce RTX 4090", "8.9"),
    "H100": gpu("NVIDIA H100 80GB HBM3", "9.0"),
    "B200": gpu("NVIDIA B200", "10.0"),
    "RTX 5090": gpu("NVIDIA GeForce RTX 5090", "12.0"),
    "MI300X": gpu("AMD Instinct MI300X", "gfx942"),
    "v5e": Host("tpu", "TPU v5 lite", 4, "0.12.1", 56, frozenset()),
}


@pytest.mark.parametrize(
    ("recipe", "claim", "expected"),
    [
        (
            "precision/matmul_precision",
            "run time: default vs highest",
            {
                "V100": "the same within 25%",
                "RTX 4090": "at most 1.25x slower",
                "RTX 5090": "at most 1.25x slower",
                "MI300X": None,
                **dict.fromkeys(("A100", "H100", "B200", "v5e"), "at least 2x faster"),
            },
        ),
        (
            "precision/low_precision",
            "run time: bfloat16 vs float32",
            {"V100": None, "H100": "at least 1.2x faster", "v5e": None},
        ),
        (
            "operations/loop_overhead",
            "run time: associative_scan vs scan",
            {"A100": "at least 10x faster", "v5e": None},
        ),
        ("memory/remat", "run time: remat vs keep everything", {"H100": "at most 1.5x slower"}),
        ("vectorize/vmap_of_cond", "run time: map of cond vs vmap of cond", {"H100": None}),
    ],
)
def test_each_machine_gets_its_own_statement(recipe, claim, expected):
    claims = runpy.run_path(str(ROOT / f"recipes/{recipe}.py"))["CLAIMS"]
    (found,) = [each for each in claims if each.name == claim]
    statements = {name: found.statement_for(MACHINES[name]) for name in expected}
    assert {name: each and each.describe("s") for name, each in statements.items()} == expected


@pytest.mark.parametrize(("backend", "size"), [("cpu", 1), ("gpu", 2), ("tpu", 2)])
def test_workloads_follow_the_backend(monkeypatch, backend, size):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    assert by_backend(1, 2) == size


def test_on_an_accelerator_no_two_workers_run_a_recipe_at_once(tmp_path):
    setup = f"""
        import psutil
        from pathlib import Path
        PROCESS = {{"variants": {{"fast": {{"env": {{"OWN": "1"}}}}}}}}
        holder = Path({str(tmp_path / "holder")!r})
        assert not (holder.exists() and psutil.pid_exists(int(holder.read_text()))), "device in use"
        holder.write_text(str(os.getpid()))
    """
    recipe = read_recipe(write_recipe(tmp_path / "two.py", setup=setup))
    for has_accelerator, verdict in ((True, "held"), (False, "error")):
        with closing(Nursery(300, has_accelerator)) as nursery:
            (claim,) = run_alone(check_recipe(recipe, "quick", nursery)).claims
        assert claim.verdict == verdict, claim.reason


@pytest.mark.parametrize(
    ("backend", "at_highest", "fails"),
    [("gpu", 1.0, False), ("gpu", 1.001, True), ("cpu", 1.0, True)],
)
def test_an_accelerators_rounding_is_excused_and_a_wrong_answer_is_not(backend, at_highest, fails):
    def outputs(request, name, precise):
        value = 1.0 if name == "a" else at_highest if precise else 1.001
        return [("", np.array(value))], None

    trial = Trial(Claim("a", "b"), Host(backend, "", 1, "0.12.1", 1, frozenset()), quick=True)
    readings.compare_outputs(SimpleNamespace(ask_variant=outputs), [trial])
    assert bool(trial.failure) == fails


@pytest.mark.parametrize("has_tpu", [False, True])
def test_libtpu_is_kept_from_the_metadata_server_unless_there_is_a_tpu(monkeypatch, has_tpu):
    monkeypatch.setattr(process, "has_tpu", lambda: has_tpu)
    assert ("TPU_SKIP_MDS_QUERY" in process.worker_environment(ProcessNeeds(), {})) != has_tpu


@pytest.mark.parametrize(
    ("recipe", "change", "words"),
    [
        ("custom-call", "COMPILER[:] = ['no-such-compiler']", "needs a C++ compiler"),
        ("custom-call", "sys = type('', (), {'platform': 'win32'})", "on Linux or macOS"),
        ("limit-cpu-threads", "os = type('', (), {'environ': os.environ})", "needs Linux"),
        (
            "multi-host",
            "import jax_cookbook.peers as p; p.sys = type('', (), {'platform': 'win32'})",
            "needs Linux or macOS",
        ),
        ("tpu-padding", "find_spec = lambda name: None", "nox -s tpu"),
    ],
)
def test_what_cannot_run_on_a_machine_is_skipped_with_the_reason(
    tmp_path, check, recipe, change, words
):
    (source,) = [each.source for each in all_recipes() if each.id == recipe]
    only_one = "CLAIMS = [each for each in CLAIMS if not each.large][:1]; PROCESS = {}"
    source = source.replace("PROCESS = {", "UNUSED = {")
    (tmp_path / "copy_of.py").write_text(f"{source}{change}\n{only_one}\n")
    run = check("copy_of.py", "--quick")
    assert (run.status, run.verdicts) == (0, ["skipped"]), run.output
    assert words in run.claims[0]["reason"]
