"""Write a small stencil with shifted slices."""

# --8<-- [start:code]
import jax
import jax.numpy as jnp
from jax.scipy import signal

# `field` has two axes, and is zero outside its edges. The sides of `kernel` have odd lengths.


# Slow on a CPU: uses a routine that is made for convolutions with many channels.
@jax.jit
def by_convolution(field: jax.Array, kernel: jax.Array) -> jax.Array:
    # --8<-- [start:before]
    return signal.convolve2d(field, kernel, mode="same")
    # --8<-- [end:before]


# Fast: XLA fuses the slices and the sum into one loop over the field.
@jax.jit
def by_slices(field: jax.Array, kernel: jax.Array) -> jax.Array:
    (rows, columns), (height, width) = field.shape, kernel.shape
    if height % 2 == 0 or width % 2 == 0:
        raise ValueError(f"the kernel's sides must have odd lengths, not {kernel.shape}")
    field = field.astype(jnp.result_type(field, kernel, float))  # Or a uint8 image would overflow.
    # --8<-- [start:after]
    padded = jnp.pad(field, [(height // 2,) * 2, (width // 2,) * 2])
    terms = [
        kernel[-1 - i, -1 - j] * padded[i : i + rows, j : j + columns]
        for i in range(height)
        for j in range(width)
    ]
    return sum(terms[1:], start=terms[0])
    # --8<-- [end:after]


# A batch in which each field has its own kernel.
@jax.jit
def each_with_vmap(fields: jax.Array, kernels: jax.Array) -> jax.Array:
    return jax.vmap(by_convolution)(fields, kernels)


@jax.jit
def each_in_a_loop(fields: jax.Array, kernels: jax.Array) -> jax.Array:
    return jax.lax.map(lambda pair: by_convolution(*pair), (fields, kernels))


def main() -> None:
    laplacian = jnp.array([[0.0, 1, 0], [1, -4, 1], [0, 1, 0]])
    field = jnp.zeros((5, 5)).at[2, 2].set(1)
    for name, apply in {"by_convolution": by_convolution, "by_slices": by_slices}.items():
        print(f"{name}: middle row", apply(field, laplacian)[2])
    for name, apply_to_each in {
        "each_with_vmap": each_with_vmap,
        "each_in_a_loop": each_in_a_loop,
    }.items():
        results = apply_to_each(jnp.stack([field, field]), jnp.stack([laplacian, -laplacian]))
        print(f"{name}: centers", results[:, 2, 2])


# --8<-- [end:code]

from jax_cookbook import (
    Claim,
    Sweep,
    Variant,
    Variants,
    When,
    at_least,
    check_file,
    exactly,
    hlo_count,
    normal_arrays,
    worse_by,
)

PROCESS = {"reuse_memory": True}


def variants(width: int = 3) -> Variants:
    normal = normal_arrays()
    args, batch = (
        (normal(1024, 1024), normal(width, width)),
        (normal(16, 128, 128), normal(16, 3, 3)),
    )
    return {
        "convolution": Variant(by_convolution, *args),
        "slices": Variant(by_slices, *args),
        "vmap": Variant(each_with_vmap, *batch),
        "loop": Variant(each_in_a_loop, *batch),
    }


CLAIMS = [
    Claim("convolution", "slices", at_least(2, when=When(backend="cpu", threads=1))),
    Claim(
        "convolution",
        "slices",
        exactly(baseline=1, candidate=0, when=When(backend="cpu")),
        metric=hlo_count("convolutions", "convolution"),
    ),
    Claim("loop", "vmap", worse_by(1.3, when=When(backend="cpu")), myth="vmap-only-branches"),
]
SWEEPS = [Sweep("weights on each side", (3, 5, 9, 15), variants, "convolution", "slices")]


if __name__ == "__main__":
    check_file(__file__)
