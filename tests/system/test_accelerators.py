"""Detection of accelerators, from descriptions of GPU and TPU machines.

They follow the formats of nvidia-smi, sysfs and JAX, and were not captured from hardware.
"""

import os
import subprocess
import sys

import pytest
from conftest import ROOT, write_recipe

from jax_cookbook._system import accelerators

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
