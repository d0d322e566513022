import itertools

from jax_cookbook._measure.interleaving import interleave
from jax_cookbook._stats.sampling import STEADY, Series
from jax_cookbook._system.free_cores import CoreGate


class Machine:
    """A clock that only drawing a sample and sleeping move."""

    def __init__(self, costs, capacity=lambda now: 2):
        self.now, self.costs, self.drawn = 0.0, costs, []
        self.gate = CoreGate(lambda cores: capacity(self.now), lambda: self.now, self.sleep)

    def sleep(self, seconds):
        self.now += seconds

    def draw(self, side):
        self.drawn.append(side)
        self.now += (cost := self.costs(side, self.now))
        return cost

    def run(self, *seriess):
        interleave(seriess, self.draw, STEADY, self.gate, lambda: self.now)


def clear(estimate):
    return True


def test_a_shared_baseline_is_sampled_once_a_round_and_settled_sides_drop_out():
    machine = Machine(lambda side, now: 0.001)
    machine.run(Series("a", "b", clear), Series("a", "c", lambda estimate: False))
    first, last = STEADY.checkpoints[0], STEADY.checkpoints[-1]
    assert [machine.drawn.count(side) for side in "abc"] == [last, first, last]
    rounds = [tuple(machine.drawn[i : i + 2]) for i in range(3 * first, len(machine.drawn), 2)]
    assert set(rounds) == set(itertools.permutations("ac"))


def test_slow_calls_stop_at_the_budget_with_enough_pairs_for_an_interval():
    series = Series("a", "b", lambda estimate: False)
    Machine(lambda side, now: 60.0).run(series)
    assert len(series.pairs) == 3


def test_rounds_on_busy_cores_are_dropped():
    def is_busy(now):
        return 0.1 < now < 3

    machine = Machine(
        lambda side, now: 0.02 if side == "a" or is_busy(now) else 0.01,
        capacity=lambda now: 1.1 if is_busy(now) else 2,
    )
    series = Series("a", "b", clear, cores=2)
    machine.run(series)
    assert (set(series.pairs), series.busy_rounds) == ({(0.02, 0.01)}, 0)


def test_cores_that_stay_busy_are_waited_for_once_and_then_reported():
    machine = Machine(lambda side, now: 0.01, capacity=lambda now: 1)
    parallel, serial = Series("a", "b", clear, cores=2), Series("a", "c", clear)
    machine.run(parallel, serial)
    assert (parallel.busy_rounds, serial.busy_rounds) == (len(parallel.pairs), 0)
    waited = machine.now
    machine.run(Series("a", "b", clear, cores=2))
    assert machine.now - waited < 1 < waited
