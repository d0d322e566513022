"""The training recipes' code, as a user would paste it, on inputs that the harness does not try."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from pasting import assert_close, normal, paste


@pytest.mark.parametrize("optimizer", [optax.sgd(0.1), optax.adagrad(0.1)], ids=["sgd", "adagrad"])
def test_a_sparse_step_is_exact_with_repeated_ids_narrow_ids_and_the_last_row(optimizer):
    code, targets = paste("sparse-embedding-updates"), normal(2, 3)
    results = []
    for step in (code.dense_step, code.sparse_step):
        table = normal(256, 3)
        state = optimizer.init(table)
        for ids in ([[255, 255], [0, 255]], [[1, 2], [3, 0]]):
            table, state = step(optimizer, table, state, np.array(ids, np.uint8), targets)
        results.append((table, state))
    assert_close(*results)
    assert_close(table[4:255], normal(256, 3)[4:255], 0)


def test_grain_keeps_the_order_and_drops_the_same_incomplete_batch():
    code = paste("input-pipeline")
    records = code.make_records(7)
    expected = list(code.batches_in_loop(records, 2))
    np.testing.assert_array_equal(list(code.batches_from_grain(records, 2)), expected)
    assert len(expected) == 3 and expected[0].dtype == np.uint8


def test_a_background_save_holds_the_state_of_its_own_step(tmp_path):
    code, x = paste("async-checkpoints"), normal(4, 64)
    last = code.train([jnp.eye(64)], x, tmp_path, code.save_in_background, steps=9, every=3)
    expected = [jnp.eye(64)]
    for _ in range(6):
        expected = code.step(expected, x)
    assert_close(code.restore(tmp_path, like=last), expected, 0)
    assert not np.array_equal(last[0], expected[0])
    with pytest.raises(FileExistsError, match="another run"):
        code.train(last, x, tmp_path, code.save_in_background, steps=1, every=1)


def test_offloaded_momentum_stays_on_the_host_and_gives_the_same_steps():
    code, x = paste("host-offload"), normal(4, 2)

    def weights():
        return {"up": normal(3, 2, 8), "down": normal(3, 8, 2)}

    expected = weights(), weights()
    found = weights(), jax.device_put(weights(), code.on_host(weights()))
    for _ in range(2):
        expected, found = code.momentum_step(*expected, x), code.offloading_step(*found, x)
    assert found[1]["up"].sharding.memory_kind == "pinned_host"
    assert_close(found, expected)


@pytest.mark.parametrize("keep", [True, False])
@pytest.mark.parametrize("slot", [np.uint8(255), np.int32(-1)], ids=["narrow", "negative"])
def test_every_conditional_write_gives_the_same_buffer(slot, keep):
    code, args = paste("in-place-updates"), (normal(256, 2), slot, normal(2), keep)
    for write in (code.with_cond, code.with_drop, code.with_ref):
        assert_close(jax.jit(write)(*args), code.with_where(*args), 0)
