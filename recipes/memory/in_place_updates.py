"""Keep a conditional write to a large buffer in place."""

# --8<-- [start:code]
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

# A replay buffer with the axes (slot, feature). Each function writes `item` only if `keep` is true.


# Slow: selects between two whole buffers.
def with_where(buffer: jax.Array, slot: Any, item: jax.Array, keep: Any) -> jax.Array:
    # --8<-- [start:before]
    return jnp.where(keep, buffer.at[slot].set(item), buffer)
    # --8<-- [end:before]


# Slow under vmap, where it becomes `with_where`.
def with_cond(buffer: jax.Array, slot: Any, item: jax.Array, keep: Any) -> jax.Array:
    return jax.lax.cond(keep, lambda: buffer.at[slot].set(item), lambda: buffer)


# Fast: sends an unwanted write past the end of the buffer, where it is dropped.
def with_drop(buffer: jax.Array, slot: Any, item: jax.Array, keep: Any) -> jax.Array:
    slot = jnp.asarray(slot, int)  # A narrower type may not hold the buffer's length.
    # --8<-- [start:after]
    return buffer.at[jnp.where(keep, slot, len(buffer))].set(item, mode="drop")
    # --8<-- [end:after]


# Fast: a Ref is a mutable array. This selects between two rows.
def with_ref(buffer: jax.Array, slot: Any, item: jax.Array, keep: Any) -> jax.Array:
    ref = jax.new_ref(buffer)
    ref[slot] = jnp.where(keep, item, ref[slot])
    return jax.freeze(ref)


def for_each_environment(write: Callable) -> Any:
    return jax.jit(jax.vmap(write), donate_argnums=0)


# Slow: reads the old buffer, which must therefore survive the write.
@jax.jit(donate_argnames="buffer")
def read_old(buffer: jax.Array, slot: Any, item: jax.Array, sampled: jax.Array) -> tuple:
    return buffer.at[slot].set(item), buffer[sampled]


# Fast: writes first. It differs only in that a sample can include the new item.
@jax.jit(donate_argnames="buffer")
def read_new(buffer: jax.Array, slot: Any, item: jax.Array, sampled: jax.Array) -> tuple:
    buffer = buffer.at[slot].set(item)
    return buffer, buffer[sampled]


def main() -> None:
    slots, items, keep = jnp.array([1, 2]), jnp.ones((2, 1)), jnp.array([True, False])
    for write in (with_where, with_cond, with_drop, with_ref):
        buffers = for_each_environment(write)(jnp.zeros((2, 3, 1)), slots, items, keep)
        print(f"{write.__name__}:", buffers[..., 0].tolist())
    for name, read in {"read_old": read_old, "read_new": read_new}.items():
        _, batch = read(jnp.zeros((3, 1)), 1, jnp.ones(1), jnp.array([0, 1]))
        print(f"{name}:", batch[:, 0].tolist())


# --8<-- [end:code]

import numpy as np

from jax_cookbook import (
    COMPILED_MEMORY,
    Claim,
    Variant,
    Variants,
    When,
    at_least,
    check_file,
    normal_arrays,
)

PROCESS = {"reuse_memory": True}


def variants() -> Variants:
    normal, envs = normal_arrays(), np.arange(8)
    args = normal(8, 10_000, 64), jnp.asarray(envs), normal(8, 64), jnp.asarray(envs % 2 == 0)
    sampling = normal(80_000, 64), 0, normal(64), jnp.arange(1, 257)

    def writing(write: Callable) -> Variant:
        return Variant(for_each_environment(write), *args, donates=True, output=lambda b: b[:, :16])

    def reading(read: Callable) -> Variant:
        return Variant(read, *sampling, donates=True, output=lambda out: (out[0][:16], out[1]))

    return {
        "where": writing(with_where),
        "cond": writing(with_cond),
        "drop": writing(with_drop),
        "Ref": writing(with_ref),
        "read old": reading(read_old),
        "read new": reading(read_new),
    }


CPU, ONE_THREAD = When(backend="cpu"), When(backend="cpu", threads=1)
CLAIMS = [
    Claim("where", "drop", at_least(5, when=ONE_THREAD)),
    Claim("cond", "drop", large=True),
    Claim("where", "Ref", large=True),
    Claim("read old", "read new", at_least(5, when=ONE_THREAD)),
    Claim("where", "drop", at_least(1.8, when=CPU), metric=COMPILED_MEMORY),
    Claim("read old", "read new", at_least(1.8, when=CPU), metric=COMPILED_MEMORY),
]


if __name__ == "__main__":
    check_file(__file__)
