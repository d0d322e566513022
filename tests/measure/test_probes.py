"""Timers and probes, in this process."""

import dataclasses
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jax_cookbook import COMPILE_TIME, OutputMismatch, Variant
from jax_cookbook._measure import probes, timing
from jax_cookbook._measure.arrays import to_host
from jax_cookbook._measure.outputs import check_outputs
from jax_cookbook._measure.samplers import make_sampler
from jax_cookbook._spec.metrics import Metric, Probe
from jax_cookbook._xla import jax_internals
from jax_cookbook.errors import MeasurementError


def scripted(monkeypatch, costs):
    """A function whose calls take these times, and the list of calls made."""
    spent = []
    monkeypatch.setattr(timing, "clock", lambda: sum(spent))
    return lambda *args: spent.append(next(costs)), spent


def test_a_slow_moment_while_warming_up_does_not_fix_the_loop_count(monkeypatch):
    function, spent = scripted(monkeypatch, itertools.chain([1.0], itertools.repeat(1e-4)))
    assert timing.SteadyTimer(Variant(function)).sample() == pytest.approx(1e-4)
    assert len(spent) > 40


def test_a_donating_function_gets_fresh_arguments_outside_the_timing(monkeypatch):
    spend, _ = scripted(monkeypatch, itertools.cycle([100.0, 1.0]))
    copy = timing.copy_arrays
    monkeypatch.setattr(timing, "copy_arrays", lambda args: (spend(), copy(args))[1])
    consume = jax.jit(lambda x: x + 1, donate_argnums=0)
    x = jnp.ones(4)
    timer = timing.SteadyTimer(Variant(lambda x: (spend(), consume(x)), x, donates=True))
    assert timer.sample() == 1.0
    assert not x.is_deleted()


def test_jax_still_reports_compilations_under_the_event_name_that_is_counted():
    double = jax.jit(lambda x: 2 * x)
    variant = Variant(lambda: [double(np.ones(n, np.float32)) for n in (1, 2, 2, 3)])
    variant.function()
    assert timing.compilations_from_cold(variant) == 3


def test_every_compile_time_sample_compiles():
    variant = Variant(jax.jit(jnp.sin), np.ones(3, np.float32))
    with timing.count_compilations() as compilations:
        timing.time_compilation(variant), timing.time_compilation(variant)
    assert compilations.count == 2


def test_the_compiler_is_loaded_before_the_first_cold_sample():
    jax.clear_caches()
    with timing.count_compilations() as compilations:
        make_sampler(COMPILE_TIME, Variant(jax.jit(jnp.cos), np.ones(3, np.float32)))
    assert compilations.count == 1


def test_memory_and_instructions_are_read_from_the_compiled_program():
    x = np.ones((64, 64), np.float32)
    assert probes.compiled_memory(Variant(jnp.sin, x)) == 2 * x.nbytes
    assert probes.hlo_instructions(Variant(jnp.sin, x), "sine") == 1
    assert probes.hlo_instructions(Variant(jnp.cos, x), "sine") == 0


@dataclasses.dataclass
class Box:
    content: object


@pytest.mark.parametrize(
    ("expected", "actual", "words"),
    [
        ({"w": np.ones(3)}, {"w": np.array([1, 1, 1.01])}, r"output\['w'\] differs by 0.01"),
        ([1e6, 1e-6], [1e6, 2e-6], r"output\[1\] differs"),
        (np.zeros(2), np.full(2, 1e-9), "differs"),
        (np.ones(3), np.ones((3, 1)), "shape"),
        ((1.0, 2.0), (1.0,), "leaves"),
        (10**9, 10**9 + 1, "1 of 1 elements"),
        (np.ones(2), np.array([1, np.nan]), "NaN"),
        (np.inf, -np.inf, "infinite"),
        (1j, 1.1j, "differs"),
        (Box(np.ones(2)), Box(np.zeros(2)), r"output\.content"),
        ("yes", "no", "'yes'"),
    ],
)
def test_outputs_that_differ(expected, actual, words):
    with pytest.raises(OutputMismatch, match=words):
        check_outputs(to_host(expected), to_host(actual), 1e-4)


def test_outputs_that_agree_across_containers_and_dtypes():
    expected = (np.ones(2), jax.random.key(1), -np.inf, np.zeros(0), jax.nn.relu)
    actual = [jnp.ones(2, jnp.bfloat16), jax.random.key(1), -jnp.inf, jnp.zeros(0), jax.nn.relu]
    check_outputs(to_host(expected), to_host(actual), 0)
    with pytest.raises(OutputMismatch):
        check_outputs(to_host(jax.random.key(1)), to_host(jax.random.key(2)), 1e-4)


def test_costly_copies_keep_the_loop_count_down(monkeypatch):
    spend, spent = scripted(monkeypatch, itertools.cycle([0.1, 1e-5]))
    monkeypatch.setattr(timing, "copy_arrays", lambda args: (spend(), args)[1])
    assert timing.SteadyTimer(Variant(spend, donates=True)).sample() == pytest.approx(1e-5)
    assert sum(spent) < 0.5


def test_arithmetic_and_custom_metrics_are_read_and_nonsense_is_refused():
    x = np.ones((64, 64), np.float32)
    assert probes.flops(Variant(jnp.matmul, x, x)) == 2 * 64**3
    assert probes.custom(Variant(abs, x), lambda variant: variant.args[0].size) == 4096
    with pytest.raises(MeasurementError, match="finite"):
        probes.custom(Variant(abs), lambda variant: float("nan"))


def test_cores_in_use_are_cpu_time_over_elapsed_time(monkeypatch):
    function, spent = scripted(monkeypatch, itertools.repeat(0.01))
    monkeypatch.setattr(timing, "cpu_clock", lambda: 3 * sum(spent))
    assert timing.CoreMeter(Variant(function)).sample() == pytest.approx(3)


@pytest.mark.parametrize("probe", Probe)
def test_every_probe_has_a_sampler(probe):
    assert callable(make_sampler(Metric("any", "", "exact", probe), Variant(lambda: 1.0)))


def test_flops_are_counted_for_the_cpu_when_the_arguments_are_on_another_device(monkeypatch):
    def lowered_for(variant):
        (x,) = variant.args
        assert isinstance(x, jax.ShapeDtypeStruct) and x.sharding is None
        assert jax.config.jax_default_device == jax.devices("cpu")[0]
        return lower(variant)

    lower = timing.lower
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(timing, "lower", lowered_for)
    x = jax.device_put(np.ones((8, 8), np.float32), jax.devices()[1])
    assert probes.flops(Variant(lambda x: x @ x, x)) == 2 * 8**3


def test_a_fetch_is_never_timed_from_the_host_copy_that_jax_keeps():
    # Only a fetch that copies is kept. On a CPU, that takes an array in several shards.
    split = jax.NamedSharding(jax.make_mesh((4,), ("x",)), jax.P("x"))
    fetched, left = (jax.device_put(np.ones(8, np.float32), split) for _ in range(2))
    seen = []

    def fetch(x, other):
        seen.append((jax_internals.has_host_copy(x), other is left))
        return jax.device_get(x)

    timer = timing.SteadyTimer(Variant(fetch, fetched, left))
    timer.sample()
    assert jax_internals.has_host_copy(fetched)
    assert len(seen) > 2 and set(seen) == {(False, True)}
