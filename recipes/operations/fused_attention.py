"""Do not hold all of attention's scores at once."""

# --8<-- [start:code]
from functools import partial

import jax
import jax.numpy as jnp

# q, k and v have the axes (position, head, feature).


# Large: a score for every pair of positions, in every head.
@jax.jit
def written_out(q: jax.Array, k: jax.Array, v: jax.Array) -> jax.Array:
    scores = jnp.einsum("qhd,khd->hqk", q, k) / q.shape[-1] ** 0.5
    return jnp.einsum("hqk,khd->qhd", jax.nn.softmax(scores), v)


# Small on any backend: a chunk of queries at a time. `chunk` must divide the length.
@partial(jax.jit, static_argnames="chunk")
def in_chunks(q: jax.Array, k: jax.Array, v: jax.Array, chunk: int = 128) -> jax.Array:
    attend = jax.checkpoint(lambda q: written_out(q, k, v))  # so that it stays small under grad
    return jax.lax.map(attend, q.reshape(-1, chunk, *q.shape[1:])).reshape(q.shape)


# Fused only with implementation="cudnn", on an NVIDIA GPU, in bfloat16 or float16.
built_in = jax.jit(jax.nn.dot_product_attention, static_argnames="implementation")
# --8<-- [end:code]

import re
from collections.abc import Callable

from jax_cookbook import (
    COMPILED_MEMORY,
    Claim,
    Skip,
    Variant,
    Variants,
    When,
    at_least,
    by_backend,
    check_file,
    no_better_than,
    normal_arrays,
)


def variants() -> Variants:
    normal = normal_arrays()
    args = [normal(*by_backend((2048, 2, 32), (4096, 8, 64))) for _ in "qkv"]

    def training(attend: Callable, dtype: jax.typing.DTypeLike = jnp.float32) -> Variant:
        gradient = jax.grad(lambda *qkv: jnp.sum(attend(*qkv) ** 2), argnums=(0, 1, 2))
        return Variant(jax.jit(gradient), *(array.astype(dtype) for array in args))

    def on_gpu(implementation: str) -> Variant:
        if not re.fullmatch(r"([89]|1\d)\.\d", getattr(jax.devices()[0], "compute_capability", "")):
            raise Skip("needs an NVIDIA GPU, Ampere or later")
        return training(partial(built_in, implementation=implementation), jnp.bfloat16)

    return {
        "written out": training(written_out),
        "chunks": training(in_chunks),
        "built in": training(built_in),
        "forward, written out": Variant(written_out, *args),
        "forward, built in": Variant(built_in, *args),
        "XLA in bfloat16": lambda: on_gpu("xla"),
        "cuDNN": lambda: on_gpu("cudnn"),
    }


AMPERE = When(backend="gpu", capability=">=8.0")
CLAIMS = [
    Claim("written out", "chunks", at_least(3.5), metric=COMPILED_MEMORY),
    Claim(
        "written out",
        "built in",
        no_better_than(1.25, when=When(backend="cpu")),
        metric=COMPILED_MEMORY,
    ),
    Claim(
        "XLA in bfloat16", "cuDNN", at_least(3, when=AMPERE), metric=COMPILED_MEMORY, tolerance=5e-2
    ),
    Claim("written out", "chunks"),
    Claim("written out", "built in", large=True),
    Claim("forward, written out", "forward, built in", large=True),
    Claim("XLA in bfloat16", "cuDNN", at_least(1.3, when=AMPERE), tolerance=5e-2),
]


if __name__ == "__main__":
    check_file(__file__)
