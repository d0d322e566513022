from dataclasses import replace

import pytest

from jax_cookbook import Claim, When, at_least, exactly, within
from jax_cookbook._spec import statements
from jax_cookbook._spec.conditions import Host

HOST = Host("cpu", "cpu", 1, "0.12.1", 4, frozenset({"avx2"}))


@pytest.mark.parametrize(("cores", "floor"), [(1, None), (2, 1.27), (4, 1.87), (64, 3.07)])
def test_the_multi_core_floor_follows_the_usable_cores(monkeypatch, cores, floor):
    monkeypatch.setattr(statements, "usable_cores", lambda: cores)
    stated = Claim("a", "b", statements.scales_with_cores()).statement_for(
        replace(HOST, cores=cores)
    )
    assert (stated and round(stated.floor, 2)) == floor


@pytest.mark.parametrize(
    ("when", "is_met"),
    [
        (When(backend="cpu", jax=">=0.12", cores=4, cpu_has=("avx2",), cpu_lacks=("amx",)), True),
        (When(backend="gpu"), False),
        (When(jax="<0.11"), False),
        (When(cores=5), False),
        (When(devices=2), False),
        (When(cpu_has=("amx",)), False),
        (When(cpu_lacks=("avx2",)), False),
    ],
)
def test_conditions(when, is_met):
    assert when.met_by(HOST) == is_met


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: When(backend="cuda"),
        lambda: When(jax="0.12"),
        lambda: When(capability=">=8.0"),
        lambda: When(cpu_has="avx2"),
        lambda: at_least(0.5),
        lambda: within(25),
        lambda: Claim("a", "a"),
        lambda: Claim("a", "b", 5),
        lambda: Claim(None, "b", at_least(2)),
        lambda: Claim("a", "b", exactly(candidate=1)),
    ],
)
def test_a_claim_that_cannot_mean_what_it_says_is_refused(mistake):
    with pytest.raises((ValueError, TypeError)):
        mistake()
