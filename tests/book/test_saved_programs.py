"""The code of export-and-reload never runs a saved program that is out of date."""

import os
import subprocess
import sys

import jax
import numpy as np
import pytest
from pasting import paste

from jax_cookbook._spec.recipes import select

SCRIPT = """
import os, sys
from pathlib import Path
import jax, numpy as np
from reloading import load_executable, load_exported

@jax.jit
def function(x):
    from helper import SCALE
    print("traced")
    return jax.numpy.linalg.cholesky(x)[0, 0] * SCALE + int(sys.argv[1]) + int(os.getenv("BIAS", 0))

x = np.eye(2, dtype=np.float32)
print(globals()[sys.argv[2]](Path("program"), function, x, settings={})(x))
"""
each_form = pytest.mark.parametrize("form", ["load_executable", "load_exported"])


@pytest.fixture
def run(tmp_path):
    (tmp_path / "reloading.py").write_text(select(["export-and-reload"])[0].code)
    (tmp_path / "helper.py").write_text("SCALE = 2")
    (tmp_path / "script.py").write_text(SCRIPT)

    def run(offset=0, form="load_executable", **variables):
        """Returns a new process's result, and whether it traced the function."""
        command = [sys.executable, "-B", "script.py", str(offset), form]
        printed = subprocess.check_output(command, cwd=tmp_path, env=os.environ | variables)
        return float(printed.split()[-1]), b"traced" in printed

    return run


@each_form
def test_a_new_process_loads_a_program_that_calls_lapack(run, form):
    assert [run(form=form), run(form=form)] == [(2, True), (2, False)]


def test_a_diffrax_solve_can_be_exported_without_its_error_checks_and_then_fails_with_nan():
    script = """
import diffrax, jax
term = diffrax.ODETerm(lambda t, y, args: -y)
solve = lambda end: diffrax.diffeqsolve(term, diffrax.Euler(), 0, end, 0.5, 1.0, max_steps=4).ys[0]
loaded = jax.export.deserialize(jax.export.export(jax.jit(solve))(1.0).serialize())
print(loaded.call(1.0), loaded.call(9.0))
"""
    variables = os.environ | {"EQX_ON_ERROR": "nan"}
    assert subprocess.check_output([sys.executable, "-c", script], env=variables) == b"0.25 nan\n"


def test_a_change_to_a_module_a_flag_or_a_variable_rebuilds_the_program(run, tmp_path):
    run()
    (tmp_path / "helper.py").write_text("SCALE = 3")
    assert run() == (3, True)
    assert run(10) == (13, True)
    assert run(10, BIAS="100") == (113, True)


def test_a_program_that_came_from_the_persistent_cache_can_be_saved(run, tmp_path):
    cache = {
        "JAX_ENABLE_COMPILATION_CACHE": "true",
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path / "cache"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    run(**cache)
    (tmp_path / "program").unlink()
    assert [run(**cache), run(**cache)] == [(2, True), (2, False)]


@each_form
def test_other_settings_rebuild_the_program_and_another_function_is_refused(tmp_path, form):
    load, path = getattr(paste("export-and-reload"), form), tmp_path / "program"
    settings = {"scale": 2}
    function = jax.jit(lambda x: x * settings["scale"])
    for settings["scale"] in (2, 3):
        jax.clear_caches()
        assert load(path, function, 1, settings=settings)(1) == settings["scale"]
    with pytest.raises(ValueError, match="its own file"):
        load(path, jax.jit(lambda x: -x), 1, settings=settings)


@each_form
def test_a_program_for_some_of_the_devices_is_loaded_onto_them(tmp_path, form):
    mesh = jax.sharding.Mesh(np.array(jax.devices())[[3, 1]], ("data",))
    x = jax.device_put(np.arange(4), jax.NamedSharding(mesh, jax.P("data")))
    load = getattr(paste("export-and-reload"), form)
    result = load(tmp_path / "program", jax.jit(lambda x: x.cumsum()), x, settings={})(x)
    assert result.tolist() == [0, 1, 3, 6] and result.devices() == x.devices()


def test_nothing_is_saved_if_a_module_was_edited_after_the_start(tmp_path, monkeypatch):
    load = paste("export-and-reload").load_executable
    monkeypatch.setitem(load.__globals__, "STARTED", 0)
    assert load(tmp_path / "program", jax.jit(lambda x: -x), 1, settings={})(1) == -1
    assert not list(tmp_path.iterdir())


def test_a_notebook_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "ps1", ">>> ", raising=False)
    with pytest.raises(RuntimeError, match="from a script"):
        paste("export-and-reload").load_executable(tmp_path, jax.jit(abs), 1, settings={})
