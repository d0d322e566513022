"""How the doctor's accuracy benchmark scores a profiler."""

import pytest

from benchmarks.doctor_accuracy.scoring import Score, meets_targets, score
from benchmarks.doctor_accuracy.truth import Case, confirm

CASE = Case("jit", {"sort": 0.6, "fft": 0.3, "sine": 0.1})


@pytest.mark.parametrize(
    ("found", "is_first", "error"),
    [((0.55, 0.3, 0.15), True, 0.05), ((0.3, 0.6, 0.1), False, 0.3), ((0, 0, 0), False, 0.6)],
)
def test_a_tie_is_not_first_and_the_error_is_that_of_the_worst_line(found, is_first, error):
    result = score(CASE, dict(zip(CASE.shares, found, strict=True)))
    assert (result.is_first, result.error) == (is_first, pytest.approx(error))


def test_one_wrong_line_in_ten_is_allowed_but_no_share_that_is_far_off():
    right, second, far_off = Score(True, 0.02), Score(False, 0.08), Score(True, 0.11)
    assert meets_targets([right] * 9 + [second])
    assert not meets_targets([right] * 8 + [second] * 2)
    assert not meets_targets([right] * 9 + [far_off])


def test_true_shares_are_the_mean_of_two_measurements_that_agree():
    case = Case("jit", {"sort": 0.75, "sine": 0.25})
    assert confirm(case, {"sort": 0.71875, "sine": 0.28125}, 0.0).shares["sort"] == 0.734375
    assert confirm(case, {"sort": 0.65, "sine": 0.35}, 0.0) is None
