"""What every report says about the run, and what it admits that it could not see."""

import dis
import gc
import json
import weakref
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from conftest import assert_refused, cookbook
from drivers import scripted
from programs import normal, recompiling

from jax_cookbook import Recompiled, doctor, no_recompiles
from jax_cookbook._xla import jax_internals
from jax_cookbook._xla.work import is_transposing_copy
from jax_cookbook.diagnosis.collectors import source
from jax_cookbook.diagnosis.collectors.compiled.executables import Executable
from jax_cookbook.diagnosis.collectors.compiled.origins import site_of
from jax_cookbook.diagnosis.collectors.sampling.account import Account
from jax_cookbook.diagnosis.collectors.sampling.activities import Callees
from jax_cookbook.diagnosis.collectors.sampling.stacks import Frame
from jax_cookbook.diagnosis.evidence import Evidence
from jax_cookbook.diagnosis.evidence.compiled import Profile
from jax_cookbook.diagnosis.evidence.lines import ProgramCost
from jax_cookbook.diagnosis.evidence.run import Activity
from jax_cookbook.diagnosis.report import Report
from jax_cookbook.diagnosis.report.build import fill_report
from jax_cookbook.diagnosis.report.notes import notes_on
from jax_cookbook.diagnosis.report.tables import programs_table


def work():
    step, x = jax.jit(lambda x: jnp.tanh(x @ x) @ x), normal(300, 300)
    for _ in range(30):
        step(x).block_until_ready()


FIRST_LINE = work.__code__.co_firstlineno


def test_a_healthy_run_gets_its_programs_lines_memory_and_a_next_step():
    with doctor(quiet=True) as report:
        work()
    (program,) = report.programs
    assert (program.name, program.line, program.compilations) == ("<lambda>", FIRST_LINE + 3, 1)
    assert report.hotspots[0].line == report.memory[0].line == FIRST_LINE + 1
    assert report.peak_bytes >= 2 * 300 * 300 * 4
    assert report.largest_program == program.name
    assert report.next_step and not report.findings


def test_a_long_path_or_name_does_not_split_a_line_number():
    cost = ProgramCost("step" * 12, "experiments/language_models/train.py", 1234, 1, 1.0, 1.0, 1.0)
    assert "train.py:1234" in programs_table([cost])


@pytest.mark.parametrize(
    ("operation", "expected"), [("STORE_FAST", {"threading": 3.0, "": 1.0}), ("CALL", {"": 4.0})]
)
def test_a_wait_while_assigning_is_for_another_thread_and_one_in_a_call_is_not(operation, expected):
    def read(file):
        batch = file.read()
        return batch

    offset = next(each.offset for each in dis.get_instructions(read) if each.opname == operation)
    account = Account(evidence := Evidence(), None, Callees(), now=0.0)
    account.advance(4.0)
    account.charge([Frame(read.__code__, offset, {})], Activity("other", None, ""), busy=0.25)
    assert {spent.package: seconds for spent, seconds in evidence.spent.items()} == expected


def instructions_of(function, *args):
    compiled = jax.jit(function).lower(*args).compile()
    return Executable.describe(compiled.runtime_executable()).module.by_name.values()


@pytest.mark.parametrize("is_in_loop", [False, True])
def test_what_xla_rewrites_without_a_stack_is_charged_to_its_own_line_and_not_the_next(is_in_loop):
    def step(x):
        x = jnp.cumsum(x, axis=0)
        return jnp.sin(x)

    whole = (lambda xs: jax.lax.map(step, xs)) if is_in_loop else jax.vmap(step)
    instructions = instructions_of(whole, normal(3, 512, 512))
    lines = {site_of(each).line for each in instructions if each.opcode == "reduce-window"}
    assert lines == {step.__code__.co_firstlineno + 1}


def test_a_long_sum_is_not_charged_to_a_cumulative_sum_on_another_line():
    def step(x, y):
        running = jnp.cumsum(x)
        return running, jnp.sum(y)

    instructions = instructions_of(step, normal(64), jnp.ones(100_000, jnp.int32))
    windows = [each for each in instructions if each.opcode == "reduce-window"]
    lines = {(each.largest.dtype, site_of(each).line) for each in windows}
    first = step.__code__.co_firstlineno
    assert lines == {("f32", first + 1), ("i32", first + 2)}


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_an_operation_that_jax_lowers_once_is_charged_to_each_line_that_uses_it(is_wrapped):
    def step(x, key):
        x = jax.scipy.special.erfinv(x)
        return x + jax.random.normal(key, x.shape)

    whole = (lambda x, key: step(x, key)) if is_wrapped else step
    found = instructions_of(whole, normal(64, 64), jax.random.key(0))
    logs = [each for each in found if each.opcode in ("log", "log-plus-one")]
    first = step.__code__.co_firstlineno
    lines = {("_normal" in each.op_name, site_of(each).line) for each in logs}
    assert lines == {(False, first + 1), (True, first + 2)}


def test_a_recursive_function_keeps_its_own_line():
    def nested(x, depth=3):
        if depth:
            return nested(x, depth - 1)
        return jnp.sin(x)

    found = instructions_of(nested, normal(64))
    lines = {site_of(each).line for each in found if each.opcode == "sine"}
    assert lines == {nested.__code__.co_firstlineno + 3}


def test_a_change_of_layout_is_charged_to_the_operation_that_needs_it():
    def step(x, lower):
        x = jnp.tanh(x)
        x = jax.scipy.linalg.solve_triangular(lower, x, lower=True)
        return jnp.sin(x)

    found = instructions_of(step, normal(256, 256), normal(256, 256))
    lines = {site_of(each).line for each in found if is_transposing_copy(each)}
    assert lines == {step.__code__.co_firstlineno + 2}


def test_a_cumulative_sum_is_charged_for_its_transposes_and_not_for_its_neighbours():
    def step(x, weights):
        x = x @ weights
        x = jnp.linalg.cholesky(x)
        x = jnp.arctan2(x, 0.5)
        return jnp.cumsum(x, axis=0)

    found = instructions_of(step, normal(256, 256), normal(256, 256))
    lines = {site_of(each).line for each in found if is_transposing_copy(each)}
    assert lines == {step.__code__.co_firstlineno + 2, step.__code__.co_firstlineno + 4}


def test_the_report_says_why_compiling_is_most_of_a_run():
    report = fill_report(Report(), scripted(recompiling.fresh_lambda, True))
    assert "`<lambda>`, compiled 10 times" in report.why_compiling


@pytest.mark.parametrize("starts_first", [True, False])
def test_the_doctor_gives_way_to_the_programs_own_profiler(tmp_path, starts_first):
    managers = [doctor(quiet=True), jax.profiler.trace(tmp_path)]
    outer, inner = managers[::-1] if starts_first else managers
    with outer as first:
        work()
        with inner as second:
            work()
    assert any("gave way" in note for note in (second if starts_first else first).notes)
    assert list(tmp_path.rglob("*.xplane.pb"))


@pytest.mark.parametrize(
    ("name", "moved", "words"),
    [
        ("jit_call", lambda frames: None, "the arguments of its calls"),
        ("is_tracing_entry", lambda code: False, "where tracing begins"),
        ("watch_executables", lambda listener: lambda: None, "its compiled programs"),
        ("serialized_module", lambda executable: executable.renamed(), "internal error"),
    ],
)
def test_the_report_says_when_jax_has_moved_something(monkeypatch, name, moved, words):
    monkeypatch.setattr(jax_internals, name, moved)
    with doctor(quiet=True) as report:
        for size in (2, 3):
            jax.jit(lambda x: jax.jit(lambda y: y * y)(x) + 1)(np.ones(size))
    assert any(words in note for note in report.notes), report


@pytest.mark.parametrize(
    ("evidence", "words"),
    [
        (Evidence(other_load=0.5), "Other processes used 50%"),
        (Evidence(profile=Profile(platform="gpu", is_off=True)), "not been tested on a GPU"),
        (Evidence(profile=Profile(platform="tpu")), "not been tested on a TPU"),
        (Evidence(profile=Profile(platform="cpu"), waiting=5), "time has no lines"),
        (Evidence(own_seconds=2.0), "waited 2.0 s for the doctor"),
        (Evidence(programs_without_lines=2), "persistent compilation cache"),
    ],
)
def test_what_limits_the_figures_is_a_note(evidence, words):
    evidence.has_jax = True
    (note,) = notes_on(evidence, [])
    assert words in note


def test_static_arguments_are_not_kept_alive():
    class Model:
        @partial(jax.jit, static_argnums=0)
        def step(self, x):
            return x + 1

    with doctor(quiet=True):
        references = []
        for _ in range(3):
            (model := Model()).step(1.0)
            references.append(weakref.ref(model))
        del model
        jax.clear_caches()
        gc.collect()
        assert [each() for each in references] == [None] * 3


def test_after_a_warm_up_no_recompiles_says_what_changed():
    double = jax.jit(lambda x: 2 * x)
    double(np.ones(2, np.float32))
    with pytest.raises(Recompiled, match=r"f32\[3\].*f32\[2\]") as raised, no_recompiles():
        double(np.ones(3, np.float32))
    assert "allow_first" not in str(raised.value)


def test_an_editable_jax_is_not_the_users_code():
    assert not source.is_user_file("/home/me/code/jax/jax/_src/numpy/lax_numpy.py")
    assert source.is_user_file("/home/me/code/jax/train.py")


def test_a_script_among_the_installed_packages_is_the_users_code(tmp_path):
    folder = tmp_path / "lib/site-packages"
    folder.mkdir(parents=True)
    script = "import jax, numpy\nfor n in range(20):\n    jax.jit(jax.numpy.sin)(numpy.ones(n))\n"
    (folder / "train.py").write_text(script)
    done = cookbook("doctor", folder / "train.py", cwd=tmp_path)
    assert "train.py:3: recompile-shape" in done.stderr


def test_a_notebook_file_is_refused(tmp_path):
    (tmp_path / "train.ipynb").write_text(json.dumps({"cells": [], "nbformat": 4}))
    assert_refused(cookbook("doctor", "train.ipynb", cwd=tmp_path), "notebook")
