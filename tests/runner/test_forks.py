"""Workers that are forked from a process which has imported JAX."""

import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from conftest import eventually, is_gone, write_recipe

from jax_cookbook._runner.pool import WorkerPool
from jax_cookbook._runner.protocol import GetHost
from jax_cookbook._runner.recipe_check import check_recipe
from jax_cookbook._runner.scheduler import run_alone
from jax_cookbook._spec.process_config import ProcessConfig
from jax_cookbook._spec.recipes import read_recipe

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks only on Linux")

NOTE = """
    import tempfile
    with open(__file__ + ".log", "a") as log:
        print(os.getpid(), os.getppid(), tempfile.mkdtemp(), file=log)
"""


@pytest.fixture(scope="module")
def pool():
    with closing(WorkerPool(300, forks=True)) as pool:
        yield pool


def check(pool, path, **recipe):
    """Gives the first claim's result, and the id, parent and temporary folder of each worker."""
    write_recipe(path, **recipe | {"setup": NOTE + recipe.get("setup", "")})
    claim = run_alone(check_recipe(read_recipe(path), "standard", pool)).claims[0]
    lines = path.with_suffix(".py.log").read_text().splitlines()
    return claim, [(int(a), int(b), c) for a, b, c in map(str.split, lines)]


def test_recipes_share_a_server_and_the_processes_of_one_claim_do_not(pool, tmp_path):
    claim, near = check(pool, tmp_path / "a.py", claims='Claim("slow", "fast", at_least(8))')
    _, (far,) = check(pool, tmp_path / "b.py")
    parents = [parent for _, parent, _ in near]
    assert (claim.verdict, len(set(parents))) == ("held", 3)
    assert os.getpid() not in parents
    assert far[1] == parents[0]
    assert not any(psutil.pid_exists(pid) or Path(folder).exists() for pid, _, folder in near)


@pytest.mark.parametrize(
    ("fault", "words"),
    [("(print('last words', flush=True), os._exit(3))", "status 3"), ("os.abort()", "Aborted")],
)
def test_the_cause_of_a_forks_death_is_reported(pool, tmp_path, fault, words):
    claim, _ = check(pool, tmp_path / "a.py", fast=f"costing(0.01, first=lambda: {fault})")
    assert (claim.verdict, words in claim.reason) == ("error", True)
    assert ("last words" in claim.reason) == ("last words" in fault)


def test_a_recipe_with_its_own_variables_gets_a_new_interpreter(pool, tmp_path):
    setup = """
    PROCESS = {"env": {"JAX_ENABLE_X64": "1"}}
    assert jax.config.jax_enable_x64
    """
    claim, [(_, parent, _)] = check(pool, tmp_path / "a.py", setup=setup)
    assert (claim.verdict, parent) == ("held", os.getpid())


def test_peak_memory_is_read_in_new_interpreters(pool, tmp_path):
    claims = 'Claim("slow", "fast", metric=PEAK_MEMORY)'
    setup = "    from jax_cookbook import PEAK_MEMORY\n"
    claim, workers = check(pool, tmp_path / "a.py", claims=claims, setup=setup)
    assert claim.verdict == "measured"
    assert [parent == os.getpid() for _, parent, _ in workers] == [False, True, True]


def test_the_check_goes_on_if_its_server_is_killed(tmp_path):
    with closing(WorkerPool(300, forks=True)) as pool:
        _, [(_, server, _)] = check(pool, tmp_path / "a.py")
        psutil.Process(server).kill()
        with closing(pool.take(ProcessConfig())) as worker:
            assert worker.ask(GetHost()).devices >= 1


def test_a_parent_that_is_killed_outright_leaves_no_server_and_no_fork():
    script = """
from jax_cookbook._runner.pool import ProcessConfig, WorkerPool
pool = WorkerPool(300, forks=True)
worker = pool.take(ProcessConfig())
worker.finish()
print(flush=True)
input()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as parent:
        parent.stdout.readline()
        family = [child.pid for child in psutil.Process(parent.pid).children(recursive=True)]
        parent.kill()
    assert len(family) == 2
    eventually(lambda: all(map(is_gone, family)))
