"""The collectors and rules together, on programs that lose time or memory outside compiled code."""

import inspect
from functools import partial

import diffrax
import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
from conftest import nnx
from drivers import COMPILE_SECONDS, modelled, scripted
from numpyro import distributions, infer
from programs import normal, steps
from scipy.optimize import minimize

from jax_cookbook import doctor, profile
from jax_cookbook._xla import jax_internals
from jax_cookbook.diagnosis import functions
from jax_cookbook.diagnosis.collectors.compiled.collector import CompiledCollector
from jax_cookbook.diagnosis.collectors.monitor import Monitor
from jax_cookbook.diagnosis.report import Report
from jax_cookbook.diagnosis.report.build import fill_report
from jax_cookbook.diagnosis.rules import RULES
from jax_cookbook.diagnosis.rules._libraries import how_to_jit


def marked(function, mark="here"):
    text, first = inspect.getsourcelines(function)
    return next(first + i for i, line in enumerate(text) if line.rstrip().endswith(f"# {mark}"))


def report_on(run, *args, driver=scripted):
    report = fill_report(Report(), driver(run, *args))
    assert not report.notes, report
    return report


def statistics(x):
    centered = (x - x.mean()) / jnp.sqrt(jnp.var(x) + 1)
    waves = jnp.sin(centered) * jnp.cos(x) + jnp.tanh(x) ** 2
    return jnp.log(jnp.exp(jnp.abs(waves)).sum()) + jnp.maximum(x, 0).min()


def vmap_outside_jit(slow):
    def evaluate(rows):
        return jax.vmap(statistics)(rows)

    print((evaluate if slow else jax.jit(evaluate))(normal(4, 8)))  # here


class Network(nn.Module):
    @nn.compact
    def __call__(self, x):
        return statistics(nn.Dense(4, kernel_init=nn.initializers.ones)(x))


def linen_init(slow):
    init = Network().init if slow else jax.jit(Network().init)
    init(jax.random.key(0), normal(2, 4))  # here


def linen_apply_in_a_loop(slow):
    model = nn.Sequential([nn.Dense(4, kernel_init=nn.initializers.ones)])
    params, x = jax.jit(model.init)(jax.random.key(0), normal(4)), normal(4)
    predict = model.apply if slow else jax.jit(model.apply)
    for _ in steps():
        predict(params, x)  # here


def equinox_model(slow):
    class Model(eqx.Module):
        scale: jax.Array

        def __call__(self, x):
            return statistics(self.scale * x)

    (Model(normal(4)) if slow else eqx.filter_jit(Model(normal(4))))(normal(4))  # here


def batches_from_a_jax_array(slow):
    data, step = (normal(8, 4) if slow else np.ones((8, 4), np.float32)), jax.jit(jnp.sum)
    for _ in steps():
        step(data[2:4])  # here


def searching_a_list(slow):
    words, step = list("abcdefghij"), jax.jit(jnp.sum)
    batch = np.arange(10)
    for _ in steps():
        batch = np.array([words.index(word) for word in words]) if slow else batch  # here
        step(batch)


def scipy_without_a_gradient(slow):
    def loss(x):
        return jnp.sum((x - 1) ** 2)

    function = jax.jit(loss if slow else jax.value_and_grad(loss))
    for _ in steps():
        minimize(function, np.zeros(60), jac=not slow, method="L-BFGS-B")  # here


def history_of_outputs(slow):
    step, history = jax.jit(lambda x: {"loss": x, "logits": jnp.full((4000, 1000), x)}), []
    for number in steps():
        metrics = step(float(number))
        history.append(metrics if slow else metrics["loss"])  # here


def state_in_new_memory(slow):
    step = jax.jit(lambda params, x: params + x, donate_argnums=() if slow else 0)
    params = jnp.zeros(26_000_000)
    for _ in range(4):
        params = step(params, 1.0)  # here


def nnx_state_in_new_memory(slow):
    @partial(nnx.jit, donate_argnums=() if slow else 0)
    def step(model):
        model.kernel[...] *= 0.5

    model = nnx.Linear(26_000, 1000, kernel_init=nnx.initializers.ones, rngs=nnx.Rngs(0))
    for _ in range(4):
        step(model)  # here


@pytest.mark.parametrize(
    ("run", "rule", "recipe", "words"),
    [
        (vmap_outside_jit, "eager-compile", "startup-time", "`jax.jit`"),
        (linen_init, "eager-compile", "jit-init", "`jax.jit(model.init)`"),
        (equinox_model, "eager-compile", "startup-time", "`eqx.filter_jit`"),
        (linen_apply_in_a_loop, "eager-ops", "jit-whole-step", "`jax.jit(model.apply)`"),
        (batches_from_a_jax_array, "eager-ops", "jit-whole-step", "Keep the data in NumPy"),
        (searching_a_list, "slow-python", "input-pipeline", "outside JAX"),
        (scipy_without_a_gradient, "finite-differences", "scipy-optimize", "`minimize`"),
        (history_of_outputs, "growing-memory", "memory-growth", "float32[4000,1000]"),
        (state_in_new_memory, "undonated-state", "donate-buffers", "(`params`)"),
        (nnx_state_in_new_memory, "undonated-state", "donate-buffers", "104 MB"),
    ],
)
def test_a_program_gets_its_finding_and_its_twin_does_not(run, rule, recipe, words):
    report = report_on(run, True)
    assert [(f.rule, f.line, f.recipe) for f in report.findings] == [(rule, marked(run), recipe)]
    assert words in report.findings[0].message
    assert not report_on(run, False).findings


def test_an_argument_that_is_used_again_is_not_state():
    def run():
        double, x = jax.jit(lambda x: 2 * x), jnp.zeros(26_000_000)
        return [double(x).shape for _ in range(4)]

    assert not report_on(run).findings


def test_a_library_for_numpy_arrays_is_not_to_be_jitted():
    def run():
        np.polynomial.polynomial.polyval(normal(3), [1.0, 2.0, 3.0], tensor=False)

    (work,) = scripted(run).eager_work.values()
    assert not work.call.is_setup and "`jax.device_get`" in how_to_jit(work.call)


def test_a_loop_outside_jit_is_one_function_for_all_its_callers():
    def solve(x):
        return jax.lax.while_loop(lambda y: y < x, lambda y: y + 1, 0.0)  # here

    def run():
        solve(1.0)
        solve(2.0)
        solve(3.0)
        jax.vmap(solve)(np.ones(4))  # another size, which needs another program under jit too

    evidence = scripted(run)
    (group,) = evidence.recompilations
    group.seconds = 2.0
    (finding,) = RULES["recompile-new-function"].check(evidence)
    assert finding.line == marked(solve) and "compiled 3 times" in finding.message


def test_tracing_without_an_event_is_in_the_total_and_in_the_cost_of_recompiling():
    def run():
        for _ in steps():
            jax.lax.while_loop(lambda y: y < 1, lambda y: y + 1, 0.0)

    evidence = scripted(run)
    (group,) = evidence.recompilations
    by_line = sum(seconds for spent, seconds in evidence.spent.items() if spent.kind == "tracing")
    assert evidence.tracing == pytest.approx(by_line) and by_line > 0
    assert group.seconds > group.count * COMPILE_SECONDS + by_line / 2


def test_waiting_for_the_doctor_is_not_compile_time(monkeypatch):
    now = 0.0

    def wait(*args, **kwargs):
        nonlocal now
        now += 2.0

    monkeypatch.setattr(CompiledCollector, "_watch", wait)
    monitor = Monitor(clock=lambda: now)
    monitor.attach(sample=False)
    jax.jit(lambda x: x + 1)(1.0)
    evidence = monitor.finish()
    assert (evidence.own_seconds, evidence.compiling, evidence.seconds) == (2.0, 0.0, 0.0)
    assert not evidence.spent


def test_numpyro_is_told_in_its_own_terms(monkeypatch):
    def model(readings):
        level = numpyro.sample("level", distributions.Normal())
        numpyro.sample("readings", distributions.Normal(level), obs=readings)

    def run():
        guide = infer.autoguide.AutoDelta(model)
        svi = infer.SVI(model, guide, numpyro.optim.SGD(0.01), infer.Trace_ELBO())
        for day in range(13):
            svi.run(jax.random.key(0), 40, np.full(3, day, np.float32))  # here

    evidence = scripted(run)
    (first,) = RULES["recompile-new-function"].check(evidence)
    assert (first.line, first.recipe) == (marked(run), "mcmc-chains")
    assert first.message.startswith("NumPyro's `SVI.run` compiled its program 13 times")
    calls = [finding.message for finding in RULES["eager-compile"].check(evidence)]
    assert any("you cannot jit that step alone" in message for message in calls)
    # No time passes in these steps, so the rule sees only their count.
    monkeypatch.setattr(RULES["progress-bar"], "MIN_SECONDS", 0)
    monkeypatch.setattr(RULES["progress-bar"], "MIN_SHARE_OF_RUN", 0)
    (finding,) = RULES["progress-bar"].check(evidence)
    assert "ran 520 steps" in finding.message


@pytest.mark.parametrize(
    ("solver", "rules"), [(diffrax.Tsit5(), ["solver-steps"]), (diffrax.Kvaerno3(), [])]
)
def test_a_solver_that_takes_long_is_reported_if_it_is_explicit(solver, rules):
    def step(y):
        term, control = diffrax.ODETerm(lambda t, y, _: -y), diffrax.PIDController(1e-3, 1e-3)
        solve = partial(diffrax.diffeqsolve, stepsize_controller=control)
        return solve(term, solver, 0, 1, 0.1, y).ys  # here

    def run():
        for _ in steps():
            jax.jit(step)(normal(2))

    evidence = modelled(run)
    # The model of time takes a loop of unknown length for one step.
    evidence.profile.loops = [loop._replace(seconds=100) for loop in evidence.profile.loops]
    found = list(RULES["solver-steps"].check(evidence))
    assert [(finding.rule, finding.line) for finding in found] == [(r, marked(step)) for r in rules]


def test_every_scripted_second_has_a_line():
    report = report_on(searching_a_list, True)
    assert sum(line.seconds for line in report.lines) == pytest.approx(report.seconds, rel=0.01)
    assert report.python[0].line == report.lines[0].line == marked(searching_a_list)
    assert report.process_peak_bytes > 50e6


def test_an_operation_is_charged_to_each_line_by_its_calls_and_its_shape():
    def run():
        large, small = normal(600, 600), normal(2, 2)
        (large @ large).block_until_ready()  # first
        for _ in range(40):
            (small @ small).block_until_ready()  # small
            (large @ large).block_until_ready()  # here

    with doctor(quiet=True) as report:
        run()
    lines = {hotspot.line: hotspot for hotspot in report.hotspots}
    assert lines[marked(run)].seconds / lines[marked(run, "first")].seconds == pytest.approx(
        40, 0.01
    )
    assert "[600,600]" in lines[marked(run)].operation
    assert {program.line: program.calls for program in report.programs} == {
        marked(run, "first"): 1,
        marked(run, "small"): 40,
        marked(run): 40,
    }


def test_a_program_has_its_calls_from_every_line_and_the_steps_of_its_scan():
    @jax.jit
    def simulate(x):
        return jax.lax.scan(lambda x, _: (jnp.tanh(x @ x), None), x, length=150)[0]

    with doctor(quiet=True) as report:
        x = simulate(normal(64, 64))
        for _ in range(9):
            x = simulate(x).block_until_ready()
    (program,) = (each for each in report.programs if each.name == "simulate")
    assert (program.calls, program.iterations) == (10, 1500)
    assert "Memory at the peak" not in str(report)


def test_on_a_gpu_the_doctor_starts_no_profiler_and_profile_starts_one(monkeypatch):
    opened, start = [], jax_internals.ProfilerAccess.open
    monkeypatch.setattr(jax_internals, "running_platform", lambda: "gpu")
    monkeypatch.setattr(
        jax_internals.ProfilerAccess, "open", lambda s: opened.append(1) or start(s)
    )
    monkeypatch.setattr(functions, "_PROFILED_SECONDS", 0.2)
    square, x = jax.jit(lambda x: x @ x), normal(300, 300)
    with doctor(quiet=True) as report:
        square(x).block_until_ready()
    assert not opened and any("does not start the profiler" in note for note in report.notes)
    assert profile(square, x).lines and opened == [1]
