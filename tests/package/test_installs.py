"""The package, built and then installed in a clean environment, used from another folder."""

import json
import subprocess
import sys
import zipfile

import pytest
from conftest import ROOT

from jax_cookbook._spec.recipes import all_recipes

SLOW_SCRIPT = "import jax\nfor _ in range(20):\n    jax.jit(lambda x: x + 1)(1.0)\n"


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The wheel is built from the sdist, so it can hold only what that does."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT)
    return folder


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    run(sys.executable, "-m", "venv", folder)
    return folder / ("Scripts" if sys.platform == "win32" else "bin")


def test_the_wheel_adds_one_top_level_name(built):
    with zipfile.ZipFile(next(built.glob("*.whl"))) as wheel:
        names = {name.partition("/")[0] for name in wheel.namelist()}
    assert {name for name in names if not name.endswith(".dist-info")} == {"jax_cookbook"}


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_check_show_and_doctor_work_outside_the_checkout(built, programs, tmp_path, source):
    pip = (programs / "python", "-m", "pip")
    run(*pip, "uninstall", "--yes", "jax-performance-cookbook")
    target = next(built.glob("*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}"
    run(*pip, "install", "--constraint", ROOT / "constraints.txt", target)

    def cookbook(*args):
        return run(programs / "jax-cookbook", *args, cwd=tmp_path)

    recipes = {recipe.id: recipe for recipe in all_recipes()}
    assert [row["id"] for row in json.loads(cookbook("list", "--json").stdout)] == list(recipes)
    assert cookbook("show", "hoist-jit").stdout == recipes["hoist-jit"].code
    assert "3 held" in cookbook("check", "multi-host").stdout
    (tmp_path / "train.py").write_text(SLOW_SCRIPT)
    assert "train.py:3: recompile-new-function" in cookbook("doctor", "train.py").stderr
