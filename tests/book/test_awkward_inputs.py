"""The code that users copy, on uneven sizes, masks, empty inputs and bfloat16."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from pasting import assert_close, few, normal, paste

bfloat16 = jnp.bfloat16


@few
@given(st.lists(st.booleans(), min_size=1, max_size=21), st.integers(1, 8))
@example([False, False, False], 2)
def test_accumulated_gradients_match_those_of_the_real_examples(mask, parts):
    code, mask = paste("accumulate-gradients"), np.array(mask)
    layers, x, y = [normal(3, 5), normal(5, 1)], normal(len(mask), 3), normal(len(mask))
    real = (np.asarray(x)[mask], np.asarray(y)[mask], mask[mask])
    y = np.where(mask, y, np.nan)
    assert_close(code.accumulated(layers, (x, y, mask), parts), code.whole_batch(layers, real))


def test_bfloat16_gradients_are_accumulated_in_float32():
    code = paste("accumulate-gradients")
    layers = [jnp.full((2, 1), 0.25, bfloat16)]
    batch = (jnp.ones((1024, 2), bfloat16), jnp.zeros(1024, bfloat16), np.ones(1024, bool))
    (found,) = code.accumulated(layers, batch, 1024)
    assert found.dtype == bfloat16
    assert_close(found, code.whole_batch([np.float32(layers[0])], batch), 2e-2)


@few
@given(
    st.integers(1, 20), st.integers(1, 9), st.booleans(), st.sampled_from([np.float32, bfloat16])
)
def test_chunked_attention_matches_jaxs_with_masks_and_any_length(length, chunk, is_causal, dtype):
    q, k, v = (normal(2, length, 3, 4, dtype=dtype, seed=seed) for seed in range(3))
    key_mask = np.arange(length) < np.array([[length], [1 + length // 2]])
    expected = jax.jit(jax.nn.dot_product_attention, static_argnames="is_causal")(
        q, k, v, mask=key_mask[:, None, None, :], is_causal=is_causal
    )
    found = paste("fused-attention").in_chunks(q, k, v, key_mask, is_causal, chunk)
    assert found.dtype == dtype
    assert_close(found, expected, 1e-4 if dtype == np.float32 else 3e-2)


def test_attention_over_nothing_but_padding_has_a_finite_gradient():
    q, nothing = normal(1, 5, 1, 2), np.zeros((1, 5), bool)
    attend = paste("fused-attention").in_chunks
    assert not attend(q, q, q, nothing, chunk=2).any()
    assert np.isfinite(jax.grad(lambda q: attend(q, q, q, nothing, chunk=2).sum())(q)).all()


@few
@given(st.integers(0, 70))
@example(0)
def test_bucketing_changes_neither_value_nor_gradient_when_the_padding_row_is_zero(length):
    code = paste("bucket-shapes")
    params = {"table": normal(9, 4).at[0].set(0), "layers": [normal(4, 4)]}
    tokens = 1 + np.arange(length, dtype=np.int32) % 8
    loss = jax.jit(jax.value_and_grad(lambda params, t: code.embed(params, t, length).sum()))
    assert_close(loss(params, code.pad_to_bucket(tokens)), loss(params, tokens))


@few
@given(st.lists(st.integers(1, 9), min_size=1, max_size=4), st.integers(1, 5), st.integers(1, 3))
def test_padded_groups_give_the_right_gradient_of_a_loss_that_is_nan_at_zero(sizes, block, chunk):
    code = paste("ragged-groups")
    groups = [(1 + np.abs(normal(n, 2)), np.asarray(normal(n))) for n in sizes]
    params = {"hidden": [], "out": normal(2), "offsets": normal(len(sizes))}
    data, names = code.concatenate(groups, block), code.group_sums.__globals__

    def with_log(params, x, *rest):
        return code.row_losses(params, jnp.log(x), *rest)

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(names, "row_losses", with_log)
        expected = jax.jit(jax.grad(code.loss_with_tree_map))(params, groups)
        for loss, arranged in (
            (code.loss_with_segment_sum, data),
            (code.loss_in_chunks, code.in_chunks(data, chunk)),
        ):
            assert_close(jax.jit(jax.grad(loss))(params, arranged), expected)


def test_a_large_bfloat16_group_is_summed_accurately():
    code = paste("ragged-groups")
    groups = [(np.zeros((4000, 1), bfloat16), np.ones(4000, bfloat16))]
    params = {"hidden": [], "out": jnp.ones(1, bfloat16), "offsets": jnp.zeros(1, bfloat16)}
    assert_close(code.loss_in_chunks(params, code.in_chunks(code.concatenate(groups, 1), 8)), 1.0)


@few
@given(st.lists(st.integers(1, 4), max_size=3), st.sampled_from([np.float32, bfloat16]))
def test_mixed_dot_takes_any_leading_axes_and_saves_only_bfloat16(leading, dtype):
    x, weights = normal(*leading, 6, dtype=dtype), normal(6, 5)
    found, backward = jax.vjp(paste("low-precision").mixed_dot, x, weights)
    expected, exact_backward = jax.vjp(jnp.matmul, x, weights)
    assert {leaf.dtype for leaf in jax.tree.leaves(backward)} == {np.dtype(bfloat16)}
    assert_close((found, backward(expected)), (expected, exact_backward(expected)), 3e-2)


@given(st.floats(1e-3, 1e3))
def test_quantizing_bfloat16_does_not_overflow(largest):
    values, _ = paste("low-precision").quantize(np.array([largest, -largest], bfloat16), 0)
    assert values.tolist() == [127, -127]


@few
@given(st.integers(1, 40), st.integers(1, 9), st.sampled_from([np.float32, bfloat16, np.int32]))
def test_fft_convolution_matches_numpy(length, taps, dtype):
    signal, kernel = ((8 * np.asarray(normal(n))).astype(dtype) for n in (length, taps))
    expected = np.convolve(signal.astype(float), kernel.astype(float))
    assert_close(paste("fft-convolution").convolve_by_fft(signal, kernel), expected)


@given(st.lists(st.integers(-50, 90), min_size=3, max_size=3))
def test_windows_that_cross_an_edge_are_the_same_both_ways(starts):
    code, args = paste("scatter-gather"), (normal(50), np.int32(starts))
    assert_close(code.windows_at_once(*args), code.windows_one_by_one(*args))


@few
@given(st.integers(1, 4), st.integers(1, 4))
def test_thinning_keeps_the_right_frames(frames, every):
    code, args = paste("scan-outputs"), (normal(7), frames * every, every)
    assert_close(code.thin_as_you_go(*args), code.stack_then_thin(*args))


def test_scans_take_a_batch_of_bfloat16_activations_with_float32_weights():
    layers, rnn = paste("scan-over-layers"), paste("scan-long-loops")
    blocks = [{"qkv": normal(4, 12), "up": normal(4, 8), "down": normal(8, 4)}] * 2
    x = normal(2, 3, 4, dtype=bfloat16)
    assert_close(
        layers.loss_with_scan(layers.stack(blocks), x), layers.loss_with_loop(blocks, x), 3e-2
    )
    assert_close(rnn.rnn_scanned(normal(4, 4), x), rnn.rnn_unrolled(normal(4, 4), x), 3e-2)


@pytest.mark.parametrize(
    ("recipe", "call"),
    [
        ("vmap-of-cond", lambda c, x: c.cond_under_map(4 * x[None])),
        ("multi-core-cpu", lambda c, x: c.solve_on_one_device(x)),
        ("custom-call", lambda c, x: c.simulate(c.friction, x)),
    ],
)
def test_a_simulations_small_steps_are_not_rounded_away_in_bfloat16(recipe, call):
    assert_close(call(paste(recipe), ones(2, dtype=bfloat16)), call(paste(recipe), ones(2)))


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


@pytest.mark.parametrize(
    ("recipe", "call", "words"),
    [
        ("scan-outputs", lambda c: c.thin_as_you_go(ones(4), 10, 3), "every=3 does not divide"),
        ("scan-outputs", lambda c: c.stack_then_thin(ones(4), 10, 3), "every=3 does not divide"),
        ("accumulate-gradients", lambda c: c.accumulated([], (ones(0),) * 3), "is empty"),
        ("ragged-groups", lambda c: c.concatenate([(ones(0, 2), ones(0))]), "group 0 is empty"),
        ("fft-convolution", lambda c: c.convolve_by_fft(ones(2, 8), ones(3)), "use vmap"),
        ("scatter-gather", lambda c: c.overwrite_in_place(ones(2, 1), ones(3, 1)), "do not fit"),
        ("static-arguments", lambda c: c.smooth(ones(5), 1.0, c.FrozenConfig(2)), "not divide"),
        ("pack-leaves", lambda c: c.pack([ones(2), ones(2, dtype=bfloat16)]), "one dtype"),
        ("custom-call", lambda c: c.friction_by_ffi(ones(2, dtype=bfloat16)), "takes float32"),
        ("low-precision", lambda c: c.mixed_dot(ones(2, 2), ones(2, 2, 2)), "one matrix"),
        ("vmap-to-pmap", lambda c: c.spread(ones(6)), "6 chains cannot be split over 4"),
    ],
)
def test_what_cannot_be_handled_raises_a_clear_error(recipe, call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call(paste(recipe))
