"""Pick the Jacobian's mode by its shape."""

# --8<-- [start:code]
import jax
import jax.numpy as jnp


# Tall: a few parameters in, and a residual for each of many points out.
def residuals(params: jax.Array, times: jax.Array, observed: jax.Array) -> jax.Array:
    height, decay, frequency, phase = params
    return height * jnp.exp(-decay * times) * jnp.cos(frequency * times + phase) - observed


tall_in_reverse = jax.jit(jax.jacrev(residuals))  # slow: a pass for each output
tall_forward = jax.jit(jax.jacfwd(residuals))  # fast: a pass for each input


# Wide: many pixels in, and a few class scores out.
def scores(pixels: jax.Array, layers: list) -> jax.Array:
    for weights in layers:
        pixels = jnp.tanh(pixels @ weights)
    return pixels


wide_forward = jax.jit(jax.jacfwd(scores))  # slow: a pass for each input
wide_in_reverse = jax.jit(jax.jacrev(scores))  # fast: a pass for each output
# --8<-- [end:code]

from jax_cookbook import FLOPS, Claim, Variant, Variants, at_least, check_file, normal_arrays


def variants() -> Variants:
    normal = normal_arrays()
    fit = (normal(4, scale=0.5), normal(2000), normal(2000))
    saliency = (normal(1024), [normal(1024, 256, scale=0.03), normal(256, 10, scale=0.06)])
    return {
        "tall, jacrev": Variant(tall_in_reverse, *fit),
        "tall, jacfwd": Variant(tall_forward, *fit),
        "wide, jacfwd": Variant(wide_forward, *saliency),
        "wide, jacrev": Variant(wide_in_reverse, *saliency),
    }


CLAIMS = [
    Claim("tall, jacrev", "tall, jacfwd", at_least(100)),
    Claim("wide, jacfwd", "wide, jacrev", at_least(6)),
    Claim("tall, jacrev", "tall, jacfwd", at_least(150), metric=FLOPS),
    Claim("wide, jacfwd", "wide, jacrev", at_least(30), metric=FLOPS),
]


if __name__ == "__main__":
    check_file(__file__)
