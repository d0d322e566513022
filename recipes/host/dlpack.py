"""Share arrays with other libraries without a copy."""

# --8<-- [start:code]
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


# Slow: `array` always copies, in both libraries.
def copy_to_numpy(x: jax.Array) -> np.ndarray:
    return np.array(x)


def copy_to_jax(x: np.ndarray) -> jax.Array:
    return jnp.array(x)


# Fast: both sides look at the same memory. torch.from_dlpack and cupy.from_dlpack work alike.
def share_with_numpy(x: Any) -> np.ndarray:
    return np.from_dlpack(x)


def share_with_jax(x: Any) -> jax.Array:
    return jnp.from_dlpack(x)


def aligned_empty(count: int, dtype: type = np.float32, alignment: int = 64) -> np.ndarray:
    """XLA on a CPU can use only memory that is aligned like this. NumPy does not promise it."""
    size = count * np.dtype(dtype).itemsize
    spare = np.empty(size + alignment, np.uint8)
    start = -spare.ctypes.data % alignment
    return spare[start : start + size].view(dtype)


# --8<-- [end:code]

from jax_cookbook import (
    Claim,
    Variant,
    Variants,
    at_least,
    check_file,
    custom_metric,
    exactly,
    normal_arrays,
)

PROCESS = {"backend": "cpu"}


def variants() -> Variants:
    count = 4_000_000
    in_jax, buffer = normal_arrays()(count), aligned_empty(count + 4)
    buffer[:] = np.arange(count + 4) % 4
    aligned, unaligned = buffer[:count], buffer[4:]
    return {
        "np.array": Variant(copy_to_numpy, in_jax),
        "np.from_dlpack": Variant(share_with_numpy, in_jax),
        "jnp.array": Variant(copy_to_jax, aligned),
        "jnp.from_dlpack": Variant(share_with_jax, aligned),
        "unaligned jnp.from_dlpack": Variant(share_with_jax, unaligned),
    }


def copies(variant: Variant) -> int:
    result = variant.function(*variant.args)
    return int(not np.shares_memory(np.asarray(result), np.asarray(variant.args[0])))


COPIES, SAVED = custom_metric("copies", copies), exactly(baseline=1, candidate=0)
CLAIMS = [
    Claim("np.array", "np.from_dlpack", at_least(60)),
    Claim("jnp.array", "jnp.from_dlpack", at_least(9)),
    Claim("np.array", "np.from_dlpack", SAVED, metric=COPIES),
    Claim("jnp.array", "jnp.from_dlpack", SAVED, metric=COPIES),
    Claim("unaligned jnp.from_dlpack", "jnp.from_dlpack", SAVED, metric=COPIES),
]


if __name__ == "__main__":
    check_file(__file__)
