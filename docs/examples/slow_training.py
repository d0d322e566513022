import jax
import jax.numpy as jnp
import numpy as np
import optax

optimizer = optax.adam(1e-2)


@jax.jit
@jax.grad
def gradient(params: dict, batch: dict) -> jax.Array:
    features = params["table"][batch["tokens"]].mean(axis=1)
    return jnp.mean((features @ params["out"] - batch["labels"]) ** 2)


rng = np.random.default_rng(0)
params = {"table": jnp.ones((100, 16)), "out": jnp.ones(16)}
opt_state = optimizer.init(params)
for _ in range(1500):
    batch = {"tokens": rng.integers(100, size=(32, rng.integers(10, 30))), "labels": rng.random(32)}
    updates, opt_state = optimizer.update(gradient(params, batch), opt_state)
    params = optax.apply_updates(params, updates)
