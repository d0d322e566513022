"""How the runner behaves when it is told that there is a GPU or a TPU."""

from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import write_recipe

from jax_cookbook import Claim
from jax_cookbook._runner import measurements, process
from jax_cookbook._runner.benchmark import Benchmark
from jax_cookbook._runner.pool import WorkerPool
from jax_cookbook._runner.protocol import Outputs
from jax_cookbook._runner.recipe_check import check_recipe
from jax_cookbook._runner.scheduler import run_alone
from jax_cookbook._spec.conditions import Host
from jax_cookbook._spec.process_config import ProcessConfig
from jax_cookbook._spec.recipes import read_recipe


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
        with closing(WorkerPool(300, has_accelerator)) as pool:
            (claim,) = run_alone(check_recipe(recipe, "quick", pool)).claims
        assert claim.verdict == verdict, claim.reason


@pytest.mark.parametrize(
    ("backend", "at_highest", "fails"),
    [("gpu", 1.0, False), ("gpu", 1.001, True), ("cpu", 1.0, True)],
)
def test_an_accelerators_rounding_is_excused_and_a_wrong_answer_is_not(backend, at_highest, fails):
    def outputs(name, request):
        value = 1.0 if name == "a" else at_highest if request.precise else 1.001
        return Outputs([("", np.array(value))], None)

    benchmark = Benchmark(
        Claim("a", "b"), Host(backend, "", 1, "0.12.1", 1, frozenset()), quick=True
    )
    measurements.compare_outputs(SimpleNamespace(ask_variant=outputs), [benchmark])
    assert bool(benchmark.failure) == fails


@pytest.mark.parametrize("has_tpu", [False, True])
def test_libtpu_is_kept_from_the_metadata_server_unless_there_is_a_tpu(monkeypatch, has_tpu):
    monkeypatch.setattr(process, "has_tpu", lambda: has_tpu)
    assert ("TPU_SKIP_MDS_QUERY" in process.worker_environment(ProcessConfig(), {})) != has_tpu
