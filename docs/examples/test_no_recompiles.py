import jax
import numpy as np

import jax_cookbook

step = jax.jit(lambda weights: 0.9 * weights)


def test_the_step_compiles_once() -> None:
    weights = step(np.ones(3, np.float32))
    with jax_cookbook.no_recompiles():
        for _ in range(3):
            weights = step(weights)
