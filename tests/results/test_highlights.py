from conftest import claim_result, results_of

from jax_cookbook._results.highlights import highlights


def timed(recipe, ratio, low, **fields):
    figures = {"ratio": ratio, "low": low, "high": 2 * ratio, "baseline_value": 1.0}
    return claim_result(recipe=recipe, **figures | fields)


MODEST = [timed(f"modest-{number}", 2.0, 1.5) for number in range(9)]


def test_gains_are_ranked_by_what_is_certain_and_those_in_doubt_are_listed_apart():
    claims = timed("noisy", 90.0, 3.0), timed("sure", 10.0, 9.0), timed("doubtful", 1.2, 0.9)
    lines = highlights(results_of(*MODEST, *claims))
    assert [line.split(":")[0] for line in lines[1:3]] == ["  sure", "  noisy"]
    assert "saves 900 ms" in lines[1]
    assert lines[6] == "No clear speedup on this machine: doubtful"


def test_a_recipe_is_summarized_by_its_first_comparison_at_a_size_that_ran():
    skipped = claim_result(recipe="a", verdict="skipped", ratio=None, low=None, high=None)
    claims = skipped, timed("a", 500.0, 400.0, candidate="another"), timed("a", 7.0, 6.0)
    assert highlights(results_of(*MODEST, *claims))[1].startswith("  a: 7.00x faster")


def test_a_noisy_row_gives_way_to_a_clear_one_of_the_same_size_only():
    claims = timed("a", 3.0, 0.8), timed("a", 5.0, 4.0), timed("b", 1.0, 0.9, size="10 million")
    lines = highlights(results_of(*MODEST, *claims, timed("b", 50.0, 40.0)))
    assert lines[1].startswith("  a: 5.00x faster") and lines[6].endswith("machine: b")


def test_a_small_check_has_no_summary():
    assert highlights(results_of(*MODEST)) == []
