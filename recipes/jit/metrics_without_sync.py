"""Return metrics from the step, and fetch them later."""

# --8<-- [start:code]
import jax
import jax.numpy as jnp
import optax

optimizer = optax.sgd(0.1, momentum=0.9)


def loss_fn(params: dict, x: jax.Array, labels: jax.Array) -> tuple[jax.Array, jax.Array]:
    logits = jnp.tanh(x @ params["hidden"]) @ params["out"]
    loss = optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()
    accuracy = jnp.mean(logits.argmax(-1) == labels)
    return loss, jnp.stack([loss, accuracy])  # one array is one fetch


@jax.jit
def step(state: tuple, batch: tuple) -> tuple[tuple, jax.Array]:
    params, opt_state = state
    grads, metrics = jax.grad(loss_fn, has_aux=True)(params, *batch)
    updates, opt_state = optimizer.update(grads, opt_state)
    return (optax.apply_updates(params, updates), opt_state), metrics


# Slow: Python waits for each step before it prepares the next.
def train_fetching_each_step(state: tuple, batches: list) -> tuple[tuple, list]:
    history = []
    for batch in batches:
        state, metrics = step(state, batch)
        history.append(metrics.tolist())  # float(loss) and print(loss) wait too
    return state, history


# Fast: Python runs ahead of the device, and fetches when the work is done.
def train_fetching_later(state: tuple, batches: list) -> tuple[tuple, list]:
    history = []
    for batch in batches:
        state, metrics = step(state, batch)
        history.append(metrics)
    if jax.default_backend() != "cpu":
        history = jax.device_get(history)  # starts all the copies before it waits for any
    return state, [metrics.tolist() for metrics in history]


# --8<-- [end:code]

import numpy as np

from jax_cookbook import Claim, Variant, Variants, When, at_least, check_file

logged: list = []


@jax.jit
def step_with_callback(state: tuple, batch: tuple) -> tuple:
    state, metrics = step(state, batch)
    jax.debug.callback(lambda metrics: logged.append(metrics.tolist()), metrics, ordered=True)
    return state


def train_with_callback(state: tuple, batches: list) -> tuple[tuple, list]:
    logged.clear()
    for batch in batches:
        state = step_with_callback(state, batch)
    jax.effects_barrier()
    return state, list(logged)


def variants() -> Variants:
    rng = np.random.default_rng(0)
    shapes = {"hidden": (64, 64), "out": (64, 10)}
    params = jax.device_put({k: rng.standard_normal(s, np.float32) / 8 for k, s in shapes.items()})
    # With a much smaller batch, dispatch is the whole step, and there is nothing to overlap.
    batches = [
        (rng.random((128, 64), np.float32), rng.integers(10, size=128, dtype=np.int32))
        for _ in range(100)
    ]
    args = ((params, optimizer.init(params)), batches)
    return {
        "fetch each step": Variant(train_fetching_each_step, *args),
        "debug callback": Variant(train_with_callback, *args),
        "fetch later": Variant(train_fetching_later, *args),
    }


CLAIMS = [
    Claim(
        "fetch each step",
        "fetch later",
        at_least(1.15, when=When(backend="cpu", cores=2)),
        at_least(1.1, when=When(backend="gpu")),
        at_least(1.1, when=When(backend="tpu")),
    ),
    Claim("debug callback", "fetch later", at_least(3)),
]


if __name__ == "__main__":
    check_file(__file__)
