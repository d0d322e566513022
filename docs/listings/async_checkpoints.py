"""Shows that donating the state straight after a background save does not change the checkpoint."""

import jax.numpy as jnp
from async_checkpoints import make_manager, restore, save_in_background, step

x = jnp.ones((8, 1000))
# --8<-- [start:donation]
layers = [jnp.eye(1000)]
with make_manager("checkpoints") as manager:
    save_in_background(manager, 0, layers)
    for _ in range(10):
        layers = step(layers, x)

(saved,) = restore("checkpoints", like=layers)
print("The weights have changed:", not jnp.array_equal(layers[0], jnp.eye(1000)))
print("The checkpoint has the old ones:", jnp.array_equal(saved, jnp.eye(1000)))
# --8<-- [end:donation]

assert jnp.array_equal(saved, jnp.eye(1000)) and not jnp.array_equal(saved, layers[0])
