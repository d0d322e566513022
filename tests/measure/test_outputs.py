"""Which outputs count as the same."""

import threading
from collections import OrderedDict, deque, namedtuple
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jax_cookbook import Claim, OutputMismatch, Sweep
from jax_cookbook._measure.arrays import to_host
from jax_cookbook._measure.outputs import check_meaningful, check_outputs

Stats = namedtuple("Stats", "var mean")


def check(expected, actual, tolerance=1e-4, atol=0.0):
    check_outputs(to_host(expected), to_host(actual), tolerance, atol)


@pytest.mark.parametrize(
    ("expected", "actual", "words"),
    [
        ({"mean": 1.0, "var": 2.0}, {"mean": 1.0, "std": 2.0}, "'var'.* on one side only"),
        (OrderedDict(mean=1.0, var=2.0), OrderedDict(var=1.0, mean=2.0), "'mean'.* differs"),
        ({"mean": 1.0, "var": 2.0}, Stats(1.0, 2.0), "'mean'.* differs"),
        ({"a": 1.0, "b": None}, {"a": None, "b": 1.0}, "'a'.* has 1 leaves on one side and 0"),
        ((1.0, None), (None, 1.0), r"\[0\] has 1 leaves on one side and 0"),
        ({1: 1.0}, {2: 1.0}, "on one side only"),
        ([{"var": 1.0}], {"std": 1.0}, "where the other has"),
        ([{"encoder": {"w": 1.0}}], {"decoder": {"w": 1.0}}, "where the other has"),
    ],
)
def test_leaves_are_paired_by_name(expected, actual, words):
    with pytest.raises(OutputMismatch, match=words):
        check(expected, actual)


@pytest.mark.parametrize(
    ("expected", "actual"),
    [
        (OrderedDict(mean=1.0, var=2.0), OrderedDict(var=2.0, mean=1.0)),
        ({"mean": 1.0, "var": 2.0}, Stats(var=2.0, mean=1.0)),
        ({"a": 1.0, "b": None}, {"a": 1.0}),
        (({"w": 1.0, "b": {"c": 2.0}}, {"loss": 3.0}), ([2.0, 1.0], {"loss": 3.0})),
        (3, 3.0),
    ],
)
def test_the_same_values_in_other_containers_agree(expected, actual):
    check(expected, actual)


class Model:
    def __init__(self, w):
        self.w, self.itself = w, self

    def __call__(self, x):
        return x @ self.w


class Metrics(dict):
    pass


class History(list):
    pass


@dataclass(slots=True)
class Slotted:
    w: object


class Child(Slotted):
    __slots__ = ("unused",)


class Tensor:
    def __init__(self, values):
        self._values = values

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self._values)


def in_object_array(array):
    holder = np.empty(1, object)
    holder[0] = array
    return holder


def with_attribute(container, array):
    container.best = array
    return container


def closure_of(inner):
    return lambda x: inner(x)


WRAPPERS = {
    "attribute of a list": lambda a: with_attribute(History([1.0]), a),
    "attribute of a dict": lambda a: with_attribute(Metrics(loss=1.0), a),
    "default argument": lambda a: lambda x, w=a: x @ w,
    "nested closure": lambda a: closure_of(lambda x: x @ a),
    "callable": Model,
    "dict subclass": lambda a: Metrics(a=a),
    "list subclass": lambda a: History([a]),
    "deque": lambda a: deque([a]),
    "inherited slots": Child,
    "method": lambda a: Model(a).__call__,
    "partial": lambda a: partial(jnp.dot, a),
    "closure": lambda a: lambda x: x @ a,
    "jitted closure": lambda a: jax.jit(lambda x: x @ a),
    "foreign array": Tensor,
    "object array": in_object_array,
    "Ref": jax.new_ref,
    "set": lambda a: set(a.tolist()),
}


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=list(WRAPPERS))
def test_a_wrong_array_is_found_inside_any_object(wrap):
    right = jnp.zeros(5000)
    check(wrap(right), wrap(right + 0))
    with pytest.raises(OutputMismatch):
        check(wrap(right), wrap(right.at[2500].set(9.0)))


@pytest.mark.parametrize("value", [threading.Lock(), iter([1]), bytearray(3), memoryview(b"a")])
def test_what_cannot_be_read_is_refused(value):
    with pytest.raises(OutputMismatch, match=r"output\[1\] is a \w+, which cannot be compared"):
        check((1.0, value), (1.0, value))


@pytest.mark.parametrize(
    ("one", "other"), [(Path("a"), Path("b")), (Decimal(1), Decimal(2)), (jnp.float32, jnp.int32)]
)
def test_plain_values_are_compared(one, other):
    check(one, one)
    with pytest.raises(OutputMismatch):
        check(one, other)


@pytest.mark.parametrize("wrong", [np.float32(20_001_000), np.float32(20_000_000)])
def test_a_float_must_equal_an_integer_exactly(wrong):
    for pair in ((np.int32(20_000_001), wrong), (wrong, np.int32(20_000_001))):
        with pytest.raises(OutputMismatch, match="int32"):
            check(*pair)


@pytest.mark.parametrize("fill", [-1e4, -1e9, 1e9, -1e30, np.finfo(np.float32).min, -np.inf])
def test_a_mask_value_hides_no_other_error(fill):
    logits = np.float32([fill, 7, 14, 21])
    check(logits, logits * np.float32([1, 1, 1, 1 + 1e-6]))
    with pytest.raises(OutputMismatch):
        check(logits, logits + np.float32([0, 0, 0.1, 0]))


def test_large_real_values_beside_a_mask_keep_their_own_scale():
    check(np.array([-5000.0, 0]), np.array([-5000.0, 1e-7]))
    for values in (np.array([-1e9, -2000, -3000]), np.array([-1e9, -2000, 50])):
        with pytest.raises(OutputMismatch):
            check(values, values + np.array([0, 0, 1]))


def test_a_graph_of_objects_is_walked_in_reasonable_time():
    nodes = [Model(float(number)) for number in range(15)]
    for node in nodes:
        node.neighbours = nodes
    assert len(to_host(nodes[0])) <= 15 * 100


@given(st.integers(-20, 20), st.integers(0, 99))
def test_rounding_is_allowed_at_every_scale(exponent, seed):
    values, noise = np.random.default_rng(seed).standard_normal((2, 200)) * 10.0**exponent
    check(values, values + 1e-6 * noise)
    with pytest.raises(OutputMismatch):
        check(values, values + 1e-2 * noise)


@pytest.mark.parametrize("output", [np.inf, (1.0, np.full(3, -np.inf))])
def test_infinities_alone_are_no_result(output):
    with pytest.raises(OutputMismatch, match="only infinities"):
        check_meaningful(to_host(output))
    check_meaningful(to_host({"best": np.inf, "logits": np.array([-np.inf, 1])}))


def test_atol_allows_noise_in_a_leaf_that_should_be_zero():
    with pytest.raises(OutputMismatch, match="set atol"):
        check((5.0, 1e-9), (5.0, -2e-9))
    check((5.0, 1e-9), (5.0, -2e-9), atol=1e-7)
    with pytest.raises(OutputMismatch):
        check((5.0, 1e-9), (5.1, -2e-9), atol=1e-7)


@pytest.mark.parametrize("name", ["tolerance", "atol"])
@pytest.mark.parametrize("value", [float("nan"), -1])
def test_a_tolerance_that_would_switch_the_check_off_is_refused(name, value):
    with pytest.raises(ValueError, match=name):
        Claim("a", "b", **{name: value})
    with pytest.raises(ValueError, match=name):
        Sweep("rows", (1, 2), dict, "a", "b", **{name: value})
