"""The scientific recipes' code, as a user would paste it, on inputs that the harness omits."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pasting import assert_close, few, normal, paste
from scipy import signal, sparse


@pytest.mark.parametrize("steps", [0, 11])
def test_blocks_need_not_divide_the_steps(steps):
    code, args = paste("long-simulation-gradients"), (normal(5), (normal(5), normal(5, seed=1)))
    found, expected = (code.gradient(each, steps)(*args) for each in (code.in_blocks, code.plain))
    assert_close(1e6 * found, 1e6 * expected, 1e-3)


@few
@given(st.integers(1, 9), st.integers(1, 9), st.integers(0, 1000))
def test_coloring_finds_every_entry_of_any_pattern(rows, columns, seed):
    rng = np.random.default_rng(seed)
    matrix = rng.standard_normal((rows, columns), np.float32) * (rng.random((rows, columns)) < 0.4)
    pattern, u = sparse.csr_array(matrix), normal(columns)
    entries = paste("sparse-jacobians").sparse_jacobian(lambda u: matrix @ u**2, pattern)(u)
    assert_close(entries, (2 * matrix * np.asarray(u))[pattern.nonzero()])


def test_a_neighbor_list_that_overflows_grows_and_is_exact_in_three_dimensions():
    code, x, v = paste("neighbor-lists"), 10 * normal(3, 100), 3 * normal(3, 100, seed=1)
    assert code.with_list(x, v, 4.5, 30, 16)[1]
    assert_close(code.simulate(x, v, 4.5, 30), code.all_pairs(x, v, 4.5, 30), 1e-3)


def test_a_box_of_too_few_cells_is_refused():
    with pytest.raises(ValueError, match="use all_pairs"):
        paste("neighbor-lists").simulate(normal(2, 9), normal(2, 9), 4.0, 1)


@pytest.mark.parametrize("shape", [(1, 1), (3, 5)])
def test_slices_match_scipy_for_a_kernel_with_no_symmetry(shape):
    field, kernel = normal(6, 7), normal(*shape)
    expected = signal.convolve2d(field, kernel, mode="same")
    assert_close(paste("stencils").by_slices(field, kernel), expected)


def test_a_uint8_image_does_not_overflow():
    image, kernel = np.full((3, 3), 200, np.uint8), np.ones((3, 3), np.uint8)
    assert paste("stencils").by_slices(image, kernel)[1, 1] == 1800


def test_particles_along_the_first_axis_are_refused():
    code = paste("neighbor-lists")
    for run in (code.all_pairs, code.simulate):
        with pytest.raises(ValueError, match="first axis"):
            run(normal(50, 3), normal(50, 3), 9.0, 1)


def test_the_closed_form_refuses_other_sizes_and_takes_large_integers():
    code = paste("small-matrices")
    with pytest.raises(ValueError, match="3 by 3"):
        code.closed_form(normal(1, 4, 4), normal(1, 4))
    assert_close(code.closed_form(2000 * np.eye(3, dtype=int), np.full(3, 4000)), np.full(3, 2))


def test_a_kernel_with_no_center_is_refused():
    with pytest.raises(ValueError, match="odd lengths"):
        paste("stencils").by_slices(normal(6, 7), normal(2, 3))


def test_the_closed_form_solves_a_system_that_needs_pivoting():
    a, b = jnp.array([[[0.0, 2, 0], [0, 0, 4], [1, 0, 0]]]), jnp.array([[4.0, 12, 1]])
    assert paste("small-matrices").closed_form(a, b).tolist() == [[1, 2, 3]]


@pytest.mark.parametrize("dtype", [np.uint8, jnp.bfloat16])
def test_distances_of_narrow_types_neither_wrap_nor_round(dtype):
    x, y = np.array([[0, 0], [200, 200]], dtype), np.array([[3, 4], [200, 200]], dtype)
    expected = np.array([[25, 80_000], [197**2 + 196**2, 0]])
    assert_close(paste("pairwise-distances").by_matmul(x, y), expected, 1e-6)


@pytest.mark.parametrize(("population", "count"), [(5, 0), (5, 5), (2**31 - 2, 4)])
def test_floyd_draws_different_items_within_the_population(population, count):
    items = paste("cheap-sampling").by_floyd(jax.random.key(0), population, count).tolist()
    assert len(set(items)) == count and all(0 <= each < population for each in items)


def test_choice_never_draws_a_masked_category():
    logits = jnp.array([-jnp.inf, 0, -jnp.inf, 1, -jnp.inf], jnp.bfloat16)
    draws = paste("cheap-sampling").by_choice(jax.random.key(0), logits, 1000)
    assert set(draws.tolist()) == {1, 3}
