"""An eager function against its jitted form: a ratio that moves between processes."""

import os

import jax
import jax.numpy as jnp
import numpy as np

from jax_cookbook import Claim, Variant, Variants, at_least


def normalize(x: jax.Array) -> jax.Array:
    centred = x - x.mean(-1, keepdims=True)
    return centred * jax.lax.rsqrt(jnp.square(centred).mean(-1, keepdims=True) + 1e-5)


def variants() -> Variants:
    shape = (int(os.environ["CALIBRATION_ROWS"]), 128)
    x = jax.device_put(np.random.default_rng(0).standard_normal(shape, np.float32))
    return {"eager": Variant(normalize, x), "jitted": Variant(jax.jit(normalize), x)}


FLOOR = os.environ.get("CALIBRATION_FLOOR")
CLAIMS = [Claim("eager", "jitted", *([at_least(float(FLOOR))] if FLOOR else []))]
