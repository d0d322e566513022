"""Each rule's thresholds, from both sides, on evidence that is written out here."""

from collections import Counter
from copy import deepcopy
from pathlib import Path

import pytest

from jax_cookbook.diagnosis.collectors.sampling.samples import Sample, add_sample
from jax_cookbook.diagnosis.evidence import Site
from jax_cookbook.diagnosis.evidence.compiled import Loop, Operation, Profile
from jax_cookbook.diagnosis.evidence.host import (
    Calls,
    CallToJit,
    EagerWork,
    LibraryCall,
    MemoryReading,
    Spent,
    UndonatedState,
)
from jax_cookbook.diagnosis.evidence.run import (
    Activity,
    BatchedCond,
    Callback,
    Change,
    Constant,
    Evidence,
    LoopSamples,
    Program,
    Recompilations,
    RepeatedCode,
    UnfinishedStage,
)
from jax_cookbook.diagnosis.report import Report
from jax_cookbook.diagnosis.report.build import fill_report
from jax_cookbook.diagnosis.rules import RULES, apply_rules

LOOP, LINE, OTHER = (Site("/project/train.py", line) for line in (10, 11, 12))


def run(seconds=10.0, **fields):
    return Evidence(seconds=seconds, seconds_with_jax=seconds, has_jax=True, **fields)


def findings_of(evidence):
    faults = []
    findings = apply_rules(evidence, faults)
    assert not faults
    return findings


def rules(evidence):
    return [finding.rule for finding in findings_of(evidence)]


def recompiled(programs, seconds=2.4, cause="shape", **fields):
    defaults = {
        "function": "step",
        "first": Change(cause, "x", "f32[3]", "f32[5]"),
        "values": dict.fromkeys(["f32[3]", "f32[5]"]),
        "sites": Counter({LINE: programs - 1}),
        "loop": LOOP,
        "is_bucketed": False,
    }
    return Recompilations(count=programs - 1, seconds=seconds, **defaults | fields)


@pytest.mark.parametrize(
    ("group", "is_reported"),
    [
        (recompiled(2, seconds=9.0), False),
        (recompiled(3, seconds=2.4), False),
        (recompiled(3, seconds=2.6), True),
        (recompiled(3, seconds=2.6, is_bucketed=True), False),
        (recompiled(6), False),
        (recompiled(7), True),
        (recompiled(7, seconds=1.9), False),
        (recompiled(7, seconds=2.1), True),
        (recompiled(12, is_bucketed=True), False),
        (recompiled(13, is_bucketed=True), True),
        (recompiled(12, is_operation=True), False),
        (recompiled(13, is_operation=True), True),
        (recompiled(99, seconds=0.19), False),
        (recompiled(99, seconds=0.21), True),
        (recompiled(4, cause="new-function"), False),
        (recompiled(5, cause="new-function"), True),
        (recompiled(2, cause="dtype"), False),
        (recompiled(2, cause="dtype", is_drift=True), True),
    ],
)
def test_recompiling_is_a_fault_by_its_count_and_its_cost(group, is_reported):
    evidence = run(recompilations=[group], compiling=group.seconds)
    assert rules(evidence) == [f"recompile-{group.first.cause}"] * is_reported


@pytest.mark.parametrize(("last_seen", "expected"), [(4.4, ["recompile-shape"]), (4.6, [])])
def test_programs_are_being_reused_if_their_loop_runs_on_for_long(last_seen, expected):
    group = recompiled(11, seconds=3.0, began=0.0, ended=4.0)  # 0.1 s between compilations
    loops = {LOOP: LoopSamples(last_seen=last_seen)}
    assert rules(run(recompilations=[group], compiling=3.0, loops=loops)) == expected


def test_the_operations_of_one_line_share_a_finding():
    groups = [
        recompiled(20, seconds, function=name, is_operation=True)
        for name, seconds in (("add", 1.0), ("_pad", 2.0))
    ]
    (finding,) = findings_of(run(recompilations=groups))
    assert (finding.seconds, finding.is_estimate) == (3.0, False)
    assert finding.message.startswith("`pad`, called outside jit, was compiled 20 times")
    assert finding.message.endswith("line 10 also recompiled 1 other operation, 19 times in all.")


def unrolled(kind="loop", copies=40, equations=400, of=1000, name="f"):
    return Program(name, of, (RepeatedCode(kind, LOOP, LINE, LINE, copies, equations),))


@pytest.mark.parametrize(
    ("programs", "expected"),
    [
        ({unrolled(): 1.0}, [("scan-long-loops", 0.4)]),
        ({unrolled(copies=39): 1.0}, []),
        ({unrolled(equations=399): 1.0}, []),
        ({unrolled(equations=199, of=200): 1.0}, []),
        ({unrolled(): 0.4}, []),
        ({unrolled(): 0.4, unrolled(name="g"): 0.4}, [("scan-long-loops", 0.32)]),
        ({unrolled("tree-map"): 1.0}, [("ragged-groups", 0.4)]),
        ({unrolled("library", copies=299): 1.0}, []),
        ({unrolled("library", copies=300): 1.0}, [("pack-leaves", 0.4)]),
    ],
)
def test_an_unrolled_loop_costs_its_share_of_each_program(programs, expected):
    assert [(each.recipe, each.seconds) for each in findings_of(run(programs=programs))] == expected


@pytest.mark.parametrize(("seconds", "lines"), [(0.5, []), (0.7, [LINE.line])])
def test_a_second_of_unfinished_tracing_names_its_costliest_line(seconds, lines):
    found = findings_of(run(unfinished_tracing={OTHER: 0.4, LINE: seconds}))
    assert [finding.line for finding in found] == lines


def test_constants_share_their_programs_time_by_size():
    table = Constant("table", "float32[9,1000000]", 36_000_000, LINE)
    small = Constant("", "float32[1000000]", 4_000_000, OTHER)
    (finding,) = findings_of(run(programs={Program("f", 3, constants=(table, small)): 1.0}))
    assert (finding.rule, finding.line, finding.seconds) == ("captured-constant", LINE.line, 0.9)
    assert "closes over `table` of type float32[9,1000000]" in finding.message
    assert "36 MB" in finding.message


@pytest.mark.parametrize(
    ("batch", "cheapest", "is_reported"), [(100, 1000, True), (99, 1000, False), (100, 1001, False)]
)
def test_a_batched_cond_needs_unequal_branches_and_enough_work(batch, cheapest, is_reported):
    conds = {BatchedCond(LINE, batch, cheapest, 10_000): None}
    assert rules(run(batched_conds=conds)) == ["batched-cond"] * is_reported


def sampled(*, loop=LOOP, seconds=1.0, each=0.01, busy=1.0, **counts):
    """Evidence with this many samples of each kind of activity."""
    evidence = run(seconds)
    for kind, count in counts.items():
        for _ in range(count):
            add_sample(evidence, Sample(loop, Activity(kind, LINE), each, busy))
    return evidence


@pytest.mark.parametrize(
    ("evidence", "expected"),
    [
        (sampled(eager=31, other=69), ["eager-ops"]),
        (sampled(eager=29, other=71), []),
        (sampled(fetch=31, other=69), ["host-sync"]),
        (sampled(transfer=31, other=69), ["host-to-device"]),
        (sampled(pytree=31, other=69), ["pytree-overhead"]),
        (sampled(eager=45, fetch=16, other=39), ["eager-ops", "host-sync"]),
        (sampled(eager=43, fetch=16, other=41), ["eager-ops"]),
        (sampled(eager=100, seconds=9), ["eager-ops"]),
        (sampled(eager=100, seconds=11), []),
        (sampled(eager=7, each=0.2), []),
        (sampled(eager=9, each=0.2), ["eager-ops"]),
        (sampled(eager=9, seconds=0.09), []),
        (sampled(eager=90, loop=None), []),
        (sampled(eager=110, loop=None), ["eager-ops"]),
    ],
)
def test_overhead_is_a_fault_by_its_share_of_the_loop_and_of_the_run(evidence, expected):
    assert rules(evidence) == expected


@pytest.mark.parametrize(
    ("kind", "busy", "seconds"),
    [("fetch", 0.02, []), ("fetch", 0.25, [0.333]), ("fetch", 0.5, [1]), ("eager", 0.25, [])],
)
def test_a_wait_costs_only_as_much_as_python_could_have_worked_meanwhile(kind, busy, seconds):
    assert [each.seconds for each in findings_of(sampled(busy=busy, **{kind: 100}))] == seconds


def test_a_pytree_method_that_waits_for_numpy_loses_all_its_time():
    evidence = run(1.0)
    for _ in range(100):
        add_sample(evidence, Sample(LOOP, Activity("pytree", LINE, "", "method"), 0.01, 0.1))
    assert [finding.seconds for finding in findings_of(evidence)] == [1]


def test_time_spent_importing_does_not_dilute_a_fault():
    evidence = sampled(seconds=11, eager=100)
    evidence.importing = 9
    assert rules(evidence) == ["eager-ops"]


def test_a_line_that_jits_a_new_function_is_not_also_blamed_for_its_python_time():
    evidence = sampled(seconds=4, eager=100)
    evidence.recompilations.append(recompiled(20, cause="new-function"))
    assert rules(evidence) == ["recompile-new-function"]


@pytest.mark.parametrize(("samples", "lines"), [(9, []), (11, [LINE.line])])
def test_a_callback_is_charged_for_the_samples_taken_inside_it(samples, lines):
    evidence = sampled(other=100)
    for site, identity in ((LINE, 1), (OTHER, 2)):
        evidence.callbacks[site, "io_callback"] = Callback(site, "io_callback", identity, True)
    for identity in [1] * samples + [2]:
        add_sample(evidence, Sample(None, Activity("callback", identity=identity), 0.01, 1.0))
    assert [finding.line for finding in findings_of(evidence)] == lines


def three_faults():
    return run(
        recompilations=[recompiled(20, seconds=1.0)],
        programs={unrolled(): 5.0},
        batched_conds={BatchedCond(LINE, 1000, 1, 10_000): None},
    )


def test_findings_are_ranked_by_cost_with_unknown_costs_last():
    found = [(finding.rule, finding.cost) for finding in findings_of(three_faults())]
    assert found == [
        ("unrolled-loop", "about 2 s"),
        ("recompile-shape", "1.0 s"),
        ("batched-cond", "cost unknown"),
    ]


def test_the_rules_leave_the_evidence_unchanged():
    evidence = three_faults()
    evidence.loops = sampled(eager=200).loops
    before = deepcopy(evidence)
    assert findings_of(evidence) == findings_of(evidence)
    assert evidence == before


def test_a_report_names_files_from_the_runs_folder_and_cells_by_their_number():
    evidence = three_faults()
    evidence.folder = Path("/project")
    evidence.unfinished_stages = [UnfinishedStage("compiling", "f", LINE, 7.0)]
    report = fill_report(Report(), evidence)
    assert {finding.file for finding in report.findings} == {"train.py"}
    assert report.notes == [
        "When the run ended, JAX had been compiling `f` for 7.0 s. It was called at train.py:11."
    ]
    evidence.cell_names = {LINE.file: "In[3]"}
    assert "In[3]:11: unrolled-loop" in str(fill_report(Report(), evidence))


def test_a_rule_that_raises_loses_only_its_own_findings(monkeypatch):
    monkeypatch.setattr(RULES["batched-cond"], "check", lambda evidence: 1 / 0)
    report = fill_report(Report(), three_faults())
    assert [finding.rule for finding in report.findings] == ["unrolled-loop", "recompile-shape"]
    assert "ZeroDivisionError" in report.notes[0]


def eager_work(*sizes, programs=15, names=10):
    calls = [CallToJit(Site(LINE.file, line)) for line in range(len(sizes))]
    works = [
        EagerWork(call, programs, set(map(str, range(names))), seconds)
        for call, seconds in zip(calls, sizes, strict=True)
    ]
    return run(eager_work={work.call.site: work for work in works})


def in_python(seconds, waiting=0.0, calls=100, **fields):
    spent = {Spent(LINE, "python", LOOP): seconds, Spent(OTHER, "waiting", LOOP): waiting}
    return run(
        spent=spent, calls=[Calls("step", OTHER, count=calls, loop=LOOP, ended=10)], **fields
    )


def differencing(seconds, calls=100):
    made = Calls("loss", LINE, count=calls, differenced_at=LINE)
    return run(differencing={(LINE, "minimize"): seconds}, calls=[made])


def fit(seconds, calls=500):
    made = Calls("body_fn", LINE, count=calls, library=LibraryCall("numpyro", "SVI.run"))
    return run(spent={Spent(LINE, "python"): seconds}, calls=[made])


def solving(seconds, steps=0, calls=10, is_explicit=True):
    loop = Loop("solve", OTHER, LINE, seconds, 0, steps * calls, is_explicit)
    return run(profile=Profile(loops=[loop]), calls=[Calls("solve", OTHER, count=calls)])


def test_the_causes_inside_a_library_call_share_one_span_of_time():
    fit = {"library": LibraryCall("numpyro", "MCMC.run"), "function": "_body_fn"}
    groups = [
        recompiled(5, 3.0, "new-function", began=2.0, ended=8.0, **fit),
        recompiled(6, 4.0, "dtype", began=1.0, ended=9.0, **fit),
    ]
    evidence = run(recompilations=groups, loops={LOOP: LoopSamples(last_seen=9.1)})
    assert rules(evidence) == ["recompile-new-function"]


def growing(resident=(0, 0, 0), arrays=(0, 0, 0), programs=(0, 0, 0), seconds=10, repeats=5):
    figures = zip((0, seconds / 2, seconds), resident, arrays, programs, strict=True)
    readings = [MemoryReading(time, a * 10**6, b * 10**6, count) for time, a, b, count in figures]
    return run(memory_by_loop={LOOP: readings}, recompilations=[recompiled(repeats + 1, 0.1)])


def keeping(megabytes, wrapper=""):
    state = UndonatedState(("params",), megabytes * 10**6, wrapper)
    return run(calls=[Calls("step", LINE, undonated=state)])


@pytest.mark.parametrize(
    ("rule", "reported", "spared"),
    [
        (
            "eager-compile",
            [eager_work(2.6), eager_work(*[0.9] * 4), eager_work(1.1, *[0.8] * 3)],
            [eager_work(2.4), eager_work(9, programs=14), eager_work(9, names=9)],
        ),
        (
            "slow-python",
            [in_python(3.4), in_python(4, waiting=1.9), in_python(4, calls=3900)],
            [
                in_python(3.2),
                in_python(4, waiting=2.1),
                in_python(4, calls=4),
                in_python(4, calls=4100),
                in_python(9, profile=Profile(seconds=8)),
            ],
        ),
        ("finite-differences", [differencing(2.6)], [differencing(2.4), differencing(9, 99)]),
        ("progress-bar", [fit(2.6)], [fit(2.4), fit(9, calls=499)]),
        (
            "solver-steps",
            [solving(2.6), solving(9, steps=20_000), solving(9, calls=440)],
            [
                solving(2.4),
                solving(9, steps=19_999),
                solving(9, calls=460),
                solving(9, is_explicit=False),
            ],
        ),
        (
            "growing-memory",
            [
                growing(arrays=(0, 100, 200)),
                growing(resident=(0, 250, 500)),
                growing(resident=(0, 100, 200), programs=(0, 10, 20)),
            ],
            [
                growing(arrays=(0, 100, 199)),
                growing(arrays=(0, 900, 1000)),
                growing(arrays=(0, 500, 1000), seconds=2),
                growing(resident=(0, 250, 499), programs=(0, 10, 19)),
                growing(resident=(0, 100, 200), programs=(0, 100, 200), repeats=4),
            ],
        ),
        ("undonated-state", [keeping(100)], [keeping(99), keeping(900, "numpyro")]),
    ],
)
def test_the_thresholds_of_the_rules_about_the_whole_run(rule, reported, spared):
    assert [rules(evidence) for evidence in reported] == [[rule]] * len(reported)
    assert [rules(evidence) for evidence in spared] == [[]] * len(spared)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"compiling": 6.0}, "cache its compilations, to save up to 6.0 s"),
        ({"compiling": 2.0, "tracing": 5.0}, "export-and-reload"),
        ({"compiling": 3.0, "tracing": 4.0}, "cache its compilations, to save up to 3.0 s"),
        ({"compiling": 3.0, "waiting": 4.0}, "cache its compilations, to save up to 3.0 s"),
        (
            {"tracing": 5.0, "callbacks": {0: Callback(LINE, "pure_callback", 0, False)}},
            "callback at train.py:11 cannot be exported",
        ),
        ({"compiling": 6.0, "reading_cache": 6.0}, "3.0 s of it at train.py:11"),
        ({"compiling": 6.0, "recompilations": [recompiled(20, 0.5)]}, "cache its compilations"),
        ({"compiling": 6.0, "recompilations": [recompiled(20, 4.0)]}, "to save up to 4.0 s"),
    ],
)
def test_the_next_step_is_the_largest_saving_with_its_size(fields, words):
    spent = {Spent(LINE, "python"): 3.0, Spent(OTHER, "tracing"): 1.0}
    assert words in fill_report(Report(), run(spent=spent, **fields)).next_step


@pytest.mark.parametrize(
    ("running", "inside", "waiter"),
    [(0, 0, 6), (2, 2, 4), (5, 5, 1), (9, 6, 0)],
    ids=["unseen", "partly seen", "run in the calling thread", "beside Python"],
)
def test_waiting_is_moved_to_the_lines_inside_and_no_time_counts_twice(running, inside, waiter):
    spent = {Spent(LINE, "waiting"): 4, Spent(LINE, "calling"): 2, Spent(LOOP, "python"): 4}
    profile = Profile(running, [Operation("f", LINE, OTHER, (), "add", "f32", running)])
    report = fill_report(Report(), run(spent=spent, profile=profile))
    expected = {LOOP.line: 4, OTHER.line: inside, LINE.line: waiter}
    found = {line.line: line.seconds for line in report.lines}
    assert found == {line: seconds for line, seconds in expected.items() if seconds}
    assert [(line.line, line.seconds) for line in report.python] == [(LOOP.line, 4)]
