"""Pad inputs to a few shapes."""

# --8<-- [start:code]
import jax
import jax.numpy as jnp
import numpy as np


@jax.jit
def embed(table: jax.Array, tokens: jax.Array, length: int) -> jax.Array:
    """The mean embedding of tokens[:length]. The rest is padding, which the mask leaves out."""
    is_real = jnp.arange(len(tokens)) < length
    return jnp.sum(table[tokens], axis=0, where=is_real[:, None]) / length


# Slow: every new length is a new compilation.
def embed_as_they_come(table: jax.Array, texts: list[np.ndarray]) -> list[jax.Array]:
    return [embed(table, tokens, len(tokens)) for tokens in texts]


# Fast: lengths round up to a power of two, so a few programs serve them all.
def pad_to_bucket(tokens: np.ndarray, smallest: int = 64) -> np.ndarray:
    # With NumPy: jnp.pad would itself compile once for each length.
    padded = np.zeros(max(smallest, 1 << (len(tokens) - 1).bit_length()), tokens.dtype)
    padded[: len(tokens)] = tokens
    return padded


def embed_in_buckets(table: jax.Array, texts: list[np.ndarray]) -> list[jax.Array]:
    return [embed(table, pad_to_bucket(tokens), len(tokens)) for tokens in texts]


# --8<-- [end:code]

from jax_cookbook import (
    COLD_TIME,
    COMPILATIONS,
    Claim,
    Sweep,
    Variant,
    Variants,
    at_least,
    check_file,
    exactly,
    normal_arrays,
)


def variants(count: int = 60) -> Variants:
    rng = np.random.default_rng(0)
    table = jax.device_put(rng.standard_normal((8000, 256), np.float32))
    lengths = rng.choice(np.arange(10, 257), count, replace=False)
    texts = [rng.integers(8000, size=length, dtype=np.int32) for length in lengths]
    return {
        "as they come": Variant(embed_as_they_come, table, texts),
        "buckets": Variant(embed_in_buckets, table, texts),
    }


def over_long_texts(passes: int) -> Variants:
    """Six lengths just above a bucket's edge, where padding wastes the most."""
    table = normal_arrays()(8000, 256)
    texts = [np.arange(length, dtype=np.int32) for length in range(4200, 4800, 100)] * passes
    return {
        "as they come": Variant(embed_as_they_come, table, texts),
        "buckets": Variant(embed_in_buckets, table, texts),
    }


CLAIMS = [
    Claim("as they come", "buckets", at_least(6), metric=COLD_TIME),
    Claim("as they come", "buckets"),
    Claim("as they come", "buckets", exactly(baseline=60, candidate=3), metric=COMPILATIONS),
]
SWEEPS = [
    Sweep(parameter, sizes, build, "as they come", "buckets", metrics=(COLD_TIME,))
    for parameter, sizes, build in (
        ("distinct lengths", (1, 3, 10, 30), variants),
        ("passes over long texts", (1, 4, 16, 64, 256), over_long_texts),
    )
]


if __name__ == "__main__":
    check_file(__file__)
