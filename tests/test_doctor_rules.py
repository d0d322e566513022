"""Each rule, on several slow programs and on their fixed twins."""

import ast
import gc
import subprocess
import sys
import weakref
from collections import Counter
from pathlib import Path

import jax
import pytest
from conftest import ROOT
from patients import PATIENTS, hot_loops, large_programs, recompiling

from jax_cookbook import Recompiled, doctor, jax_internals, no_recompiles
from jax_cookbook.diagnosis import sampler, source
from jax_cookbook.diagnosis.activities import Activity
from jax_cookbook.diagnosis.hot_loops import HotLoops
from jax_cookbook.index import all_recipes

pytestmark = pytest.mark.sampled
SLOW = [patient for patient in PATIENTS if patient.rule]
RECIPES = {recipe.id for recipe in all_recipes()}


@pytest.fixture(autouse=True)
def as_many_samples_on_a_slow_machine(monkeypatch):
    monkeypatch.setattr(sampler, "_MOST_OF_A_CORE", 1.0)


def each(patients):
    return pytest.mark.parametrize("patient", patients, ids=lambda each: each.run.__name__)


def examine(run, *args):
    jax.clear_caches()
    with doctor(quiet=True) as report:
        run(*args)
    assert not report.notes
    return report


@each(SLOW)
def test_a_slow_program_gets_its_rule_line_and_recipe(patient):
    report = examine(patient.run, True)
    if patient.rule == "captured-constant" and not jax_internals.embeds_constants():
        assert not report.findings, report
        return
    # In a busy second, a thread looks idle and the sampler misses. A wrong finding gets no retry.
    if not report.findings and patient.run.__module__ == hot_loops.__name__:
        report = examine(patient.run, True)
    assert [finding.rule for finding in report.findings] == [patient.rule], report
    (finding,) = report.findings
    assert Path(finding.file).resolve() == Path(patient.run.__code__.co_filename), report
    assert finding.line in patient.lines, report
    assert all(words in finding.message for words in patient.words), report
    assert finding.recipe in ({patient.recipe} if patient.recipe else RECIPES), report


@each(SLOW)
def test_its_fixed_twin_gets_no_finding(patient):
    assert not (report := examine(patient.run, False)).findings, report


@each([patient for patient in PATIENTS if not patient.rule])
def test_a_healthy_program_gets_no_finding(patient):
    assert not (report := examine(patient.run)).findings, report


def test_every_rule_has_a_page_and_several_programs():
    programs = Counter(patient.rule for patient in SLOW)
    assert set(programs) == {page.stem for page in ROOT.glob("docs/doctor/rules/*.md")}
    assert min(programs.values()) >= 3


def test_findings_are_ranked_by_cost_with_unknown_costs_last():
    def three_faults():
        large_programs.rare_refinement(True)
        recompiling.fresh_lambda(True)
        large_programs.loop_over_time(True)

    *timed, last = examine(three_faults).findings
    assert (len(timed), last.seconds, last.cost) == (2, None, "cost unknown")
    assert timed[0].seconds >= timed[1].seconds


@pytest.mark.parametrize(("samples", "rules"), [(5, []), (20, ["eager-ops"])])
def test_a_few_long_samples_are_no_evidence(samples, rules):
    loops, site = HotLoops(), source.Site("train.py", 1)
    for _ in range(samples):
        loops.add(site, Activity("eager", site), 1 / samples, 1.0)
    assert [finding.rule for finding in loops.findings(1.0, ())] == rules


def test_a_block_that_raises_still_gets_its_report(capsys):
    with pytest.raises(ZeroDivisionError), doctor() as report:
        recompiling.fresh_lambda(True)
        raise ZeroDivisionError
    assert report.compilations == 10
    assert "recompile-new-function" in capsys.readouterr().err
    assert "`&lt;lambda&gt;`" in report._repr_html_()


@pytest.mark.parametrize(
    "target",
    ["compiles.signature_of", "activities.classify", "programs._equations", "branches.operations"],
)
def test_a_fault_in_the_doctor_is_a_note_and_the_program_goes_on(monkeypatch, target):
    monkeypatch.setattr(f"jax_cookbook.diagnosis.{target}", lambda *args: 1 / 0)
    with doctor(quiet=True) as report:
        large_programs.rare_refinement(True)
        hot_loops.numpy_work_of_its_own()
        assert jax.jit(lambda x: x + 1)(1) == 2
    assert "fault of its own" in report.notes[0]


def test_no_recompiles_passes_a_warm_block_and_names_what_compiles():
    double = jax.jit(lambda x: 2 * x)
    double(recompiling.ones(2))
    with no_recompiles():
        double(recompiling.ones(2))
    first = r"test_doctor_rules.py:\d+: `<lambda>` compiled"
    with pytest.raises(AssertionError, match=first), no_recompiles():
        double(recompiling.ones(3))
    with no_recompiles(allow_first=True):
        double(recompiling.ones(4))
    second = r"`x` changed shape, from f32\[5\] to f32\[6\]"
    with pytest.raises(Recompiled, match=second), no_recompiles(allow_first=True):
        double(recompiling.ones(5)), double(recompiling.ones(6))


def test_the_doctor_keeps_none_of_the_programs_locals_alive():
    def work():
        local = recompiling.ones(3)
        jax.jit(lambda x: x + 1)(recompiling.ones(3))
        return weakref.ref(local)

    gc.disable()
    try:
        with no_recompiles(allow_first=True):
            assert work()() is None
    finally:
        gc.enable()


def test_in_a_notebook_a_finding_names_the_cell():
    cell = (ROOT / "docs/examples/doctor_in_a_block.py").read_text()
    script = (
        "from IPython import InteractiveShell as Shell; "
        "from ipykernel.compiler import XCachingCompiler; "
        f"Shell.instance(compiler_class=XCachingCompiler).run_cell({cell!r}, store_history=True)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "In[1]:8: recompile-new-function" in done.stderr, done.stdout + done.stderr


def test_the_sampler_keeps_away_while_the_program_parses_python():
    class Name:
        def __fspath__(self):
            seen.append(source.is_parsing(source.frames_from(sys._getframe())))
            return "name"

    seen = []
    ast.parse("1", Name())
    assert (seen, source.is_parsing(source.frames_from(sys._getframe()))) == ([True], False)
