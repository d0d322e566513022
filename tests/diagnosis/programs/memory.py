"""Programs that need too much memory. They are compiled and never run, unless they must crash."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from programs import finds, healthy, mlp


def plan(function, *shapes):
    jax.jit(function).lower(*(jax.ShapeDtypeStruct(each, np.float32) for each in shapes)).compile()


def ones(*shape):
    return np.ones(shape, np.float32)


@finds("large-intermediate", "f32[30000,30000]", recipe="vmap-map-loop")
def nearest_neighbours(slow):
    def nearest(rows, points):
        similarity = rows @ points.T  # here
        return jnp.argmax(similarity, axis=-1)

    def search(points):
        if slow:
            return nearest(points, points)
        return lax.map(lambda row: nearest(row, points), points, batch_size=100)

    plan(search, (30_000, 16))


@finds("large-intermediate", "attention", recipe="fused-attention")
def attention_over_a_long_sequence(slow):
    def attend(q, k, v):
        scores = jnp.einsum("hqd,hkd->hqk", q, k)  # here
        weights = jax.nn.softmax(scores / 8)  # here
        return jnp.einsum("hqk,hkd->hqd", weights, v).sum()

    def attend_in_chunks(q, k, v):
        chunks = q.reshape(4, -1, 128, 64).swapaxes(0, 1)
        return lax.map(jax.checkpoint(lambda chunk: attend(chunk, k, v)), chunks).sum()

    plan(jax.grad(attend if slow else attend_in_chunks, (0, 1, 2)), *[(4, 8192, 64)] * 3)


@finds("large-intermediate", "attention", recipe="fused-attention")
def attention_that_is_written_out(slow):
    def attend(q, k, v):
        scores = jnp.einsum("hqd,hkd->hqk", q, k)  # here
        weights = jnp.exp(scores - scores.max(-1, keepdims=True))  # here
        return (weights @ v / weights.sum(-1, keepdims=True)).sum()  # here

    def attend_in_chunks(q, k, v):
        chunks = q.reshape(4, -1, 128, 64).swapaxes(0, 1)
        return lax.map(jax.checkpoint(lambda chunk: attend(chunk, k, v)), chunks).sum()

    plan(jax.grad(attend if slow else attend_in_chunks, (0, 1, 2)), *[(4, 8192, 64)] * 3)


@finds("large-intermediate", "Jacobian", recipe="vmap-map-loop")
def jacobian_through_a_wide_layer(slow):
    def model(x):
        hidden = jnp.tanh(jnp.outer(x, x))
        return jnp.sort(hidden @ hidden)[0]

    def sensitivities(x):
        if slow:
            return jax.jacfwd(model)(x)  # here
        return lax.map(lambda v: jax.jvp(model, (x,), (v,))[1], jnp.eye(len(x)), batch_size=10)

    plan(sensitivities, (600,))


@healthy
def a_large_model_whose_memory_is_its_weights():
    plan(jax.grad(mlp), (16_384, 16_384), (512, 16_384))


def diffuse(field, _):
    return field + 0.1 * jnp.sin(jnp.roll(field, 1) - field), None


@finds("scan-memory", "10,000 steps", "checkpoint", recipe="long-simulation-gradients")
def gradient_of_a_simulation(slow):
    def block(field, _):
        return lax.scan(diffuse, field, length=100)

    def loss(field):
        if slow:
            return lax.scan(diffuse, field, length=10_000)[0].sum()  # here
        return lax.scan(jax.checkpoint(block), field, length=100)[0].sum()

    plan(jax.grad(loss), (20_000,))


@finds("scan-memory", "5,000 steps", recipe="long-simulation-gradients")
def gradient_of_a_fori_loop(slow):
    def advance(_, field):
        return diffuse(field, None)[0]

    @jax.checkpoint
    def block(_, field):
        return lax.fori_loop(0, 100, advance, field)

    def loss(field):
        if slow:
            return lax.fori_loop(0, 5000, advance, field).sum()  # here
        return lax.fori_loop(0, 50, block, field).sum()

    plan(jax.grad(loss), (50_000,))


@finds("scan-memory", "stacks its outputs", recipe="scan-outputs")
def every_state_kept_for_a_mean(slow):
    def advance(field, _):
        field = diffuse(field, None)[0]
        return field, field if slow else field.mean()

    def simulate(field):
        _, history = lax.scan(advance, field, length=4000)  # here
        return history.mean()

    plan(simulate, (50_000,))


# Each of these asks for more than a process can address, so it fails at once on any machine.
# Their twins would fit in memory but run for days, so they are only compiled.
HUGE = 10_000_000


@finds("out-of-memory", "RESOURCE_EXHAUSTED", "400,000 GB", recipe="vmap-map-loop")
def contrastive_loss(slow):
    def loss(h):
        similarity = jnp.exp(h @ h.T)  # here
        return jnp.log(similarity.sum(1)).mean()

    def loss_in_chunks(h):
        row_loss = jax.checkpoint(lambda row: jnp.log(jnp.exp(h @ row).sum()))
        return lax.map(row_loss, h, batch_size=4).mean()

    if slow:
        jax.jit(jax.grad(loss))(ones(HUGE, 2)).block_until_ready()
    else:
        plan(jax.grad(loss_in_chunks), (HUGE, 2))


@finds("out-of-memory", "backward pass", recipe="long-simulation-gradients")
def gradient_of_an_endless_simulation(slow):
    def loss(field):
        return lax.scan(diffuse, field, length=80**4)[0].sum()  # here

    def in_blocks(field, levels):
        def block(field, _):
            return in_blocks(field, levels - 1), None

        return lax.scan(jax.checkpoint(block) if levels > 1 else diffuse, field, length=80)[0]

    if slow:
        jax.jit(jax.grad(loss))(ones(2_500_000)).block_until_ready()
    else:
        plan(jax.grad(lambda field: in_blocks(field, 4).sum()), (2_500_000,))


@finds("out-of-memory", "far larger than the arguments", recipe="vmap-map-loop")
def all_pairs_outside_jit(slow):
    def share_of_wins(x):
        return lax.map(lambda value: jnp.mean(value > x), x, batch_size=4).mean()

    if slow:
        x = jnp.asarray(ones(2 * HUGE))
        wins = x[:, None] > x  # here
        float(wins.mean())
    else:
        plan(share_of_wins, (2 * HUGE,))
