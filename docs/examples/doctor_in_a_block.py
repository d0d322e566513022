import jax
import numpy as np

import jax_cookbook

with jax_cookbook.doctor() as report:
    for _ in range(20):
        jax.jit(lambda x: x + 1)(np.ones(3))

assert report.findings[0].recipe == "hoist-jit"
