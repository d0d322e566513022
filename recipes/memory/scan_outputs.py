"""Keep only the steps that you will look at."""

# --8<-- [start:code]
import jax
import jax.numpy as jnp

STEPS, EVERY = 2000, 50


def diffuse(heat: jax.Array) -> jax.Array:
    return 0.5 * heat + 0.25 * (jnp.roll(heat, 1) + jnp.roll(heat, -1))


# Large: scan stacks the state of every step, and most are then thrown away.
@jax.jit
def stack_then_thin(heat: jax.Array) -> jax.Array:
    def step(heat: jax.Array, _: None) -> tuple:
        heat = diffuse(heat)
        return heat, heat

    return jax.lax.scan(step, heat, length=STEPS)[1][EVERY - 1 :: EVERY]


# Small: an inner loop that keeps nothing, in an outer one that keeps a frame.
@jax.jit
def thin_as_you_go(heat: jax.Array) -> jax.Array:
    def frame(heat: jax.Array, _: None) -> tuple:
        heat = jax.lax.fori_loop(0, EVERY, lambda _, heat: diffuse(heat), heat)
        return heat, heat

    return jax.lax.scan(frame, heat, length=STEPS // EVERY)[1]


# --8<-- [end:code]

from jax_cookbook import (
    COMPILED_MEMORY,
    Claim,
    Variant,
    Variants,
    at_least,
    by_backend,
    check_file,
    normal_arrays,
)


def variants() -> Variants:
    heat = normal_arrays()(by_backend(8192, 131072))
    return {"stack": Variant(stack_then_thin, heat), "thin": Variant(thin_as_you_go, heat)}


CLAIMS = [Claim("stack", "thin", at_least(15), metric=COMPILED_MEMORY), Claim("stack", "thin")]


if __name__ == "__main__":
    check_file(__file__)
