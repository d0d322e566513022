"""How the runner behaves when it is told that there is a GPU or a TPU."""

from contextlib import closing

import pytest
from conftest import write_recipe

from jax_cookbook._runner import process
from jax_cookbook._runner.pool import WorkerPool
from jax_cookbook._runner.protocol import GetHost
from jax_cookbook._runner.recipe_check import check_recipe
from jax_cookbook._runner.scheduler import run_alone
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


ROUNDING = """
    import dataclasses
    worker = sys.modules["__main__"].RequestHandler
    host = worker.host
    worker.host = lambda self: dataclasses.replace(host(self), backend={backend!r})
    steps = iter(range(1, 99))

    def rounded():
        return 1 + ({at_highest} if jax.config.jax_default_matmul_precision == "highest" else 1e-3)
"""


@pytest.mark.parametrize(
    ("backend", "at_highest", "verdict"),
    [("gpu", 0, "measured"), ("gpu", 1e-3, "error"), ("cpu", 0, "error")],
)
def test_an_accelerators_rounding_is_excused_even_with_state_and_a_wrong_answer_is_not(
    tmp_path, check, backend, at_highest, verdict
):
    path = write_recipe(
        tmp_path / "tf32.py",
        slow="Variant(lambda: float(next(steps)))",
        fast="Variant(rounded)",
        claims='Claim("slow", "fast", metric=PYTHON_CALLS)',
        setup=ROUNDING.format(backend=backend, at_highest=at_highest),
    )
    assert check(path).verdicts == [verdict]


def test_a_cpu_only_worker_starts_although_the_user_selected_a_gpu(monkeypatch):
    monkeypatch.setenv("JAX_PLATFORM_NAME", "gpu")
    monkeypatch.setenv("JAX_DEFAULT_DEVICE", "gpu")
    with closing(process.Worker(ProcessConfig(backend="cpu"), 300)) as worker:
        assert worker.ask(GetHost()).backend == "cpu"


@pytest.mark.parametrize("has_tpu", [False, True])
def test_libtpu_is_kept_from_the_metadata_server_unless_there_is_a_tpu(monkeypatch, has_tpu):
    monkeypatch.setattr(process, "has_tpu", lambda: has_tpu)
    assert ("TPU_SKIP_MDS_QUERY" in process.worker_environment(ProcessConfig(), {})) != has_tpu
