"""Choose the matmul precision on purpose."""

# --8<-- [start:code]
import jax
import jax.numpy as jnp


# Full float32 accuracy on every backend: the slow choice on a GPU or TPU.
@jax.jit
def matmul_highest(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.matmul(a, b, precision="highest")


# The backend's own choice, which on an accelerator rounds the inputs.
@jax.jit
def matmul_default(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.matmul(a, b, precision="default")


# For every matmul in a block that names no precision of its own, in libraries too.
@jax.jit
def matmul_in_context(a: jax.Array, b: jax.Array) -> jax.Array:
    with jax.default_matmul_precision("tensorfloat32"):
        return a @ b


# A named algorithm: bfloat16 inputs, summed in float32.
@jax.jit
def matmul_with_algorithm(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.matmul(a, b, precision=jax.lax.DotAlgorithmPreset.BF16_BF16_F32)


# --8<-- [end:code]

import numpy as np

from jax_cookbook import ERROR, RUN_TIME, Claim, Variant, Variants, When, check_file, within


def variants() -> Variants:
    a, b = np.random.default_rng(0).standard_normal((2, 1024, 1024), np.float32)
    args, exact = jax.device_put((a, b)), a.astype(np.float64) @ b
    return {
        "highest": Variant(matmul_highest, *args, reference=lambda: exact),
        "default": Variant(matmul_default, *args, reference=lambda: exact),
        "tensorfloat32": Variant(matmul_in_context, *args, reference=lambda: exact),
        "BF16_BF16_F32": Variant(matmul_with_algorithm, *args, reference=lambda: exact),
    }


CPU = When(backend="cpu")
CLAIMS = [
    Claim(
        "highest",
        name,
        stated,
        metric=metric,
        tolerance=2e-2,
        myth="precision-on-cpu" * (metric is RUN_TIME),
    )
    for metric, stated in ((RUN_TIME, within(0.25, when=CPU)), (ERROR, within(0, when=CPU)))
    for name in ("default", "tensorfloat32", "BF16_BF16_F32")
]


if __name__ == "__main__":
    check_file(__file__)
