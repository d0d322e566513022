"""Waits for, fetches and copies the arrays in a result."""

from collections.abc import Iterator
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jax_cookbook._measure.outputs import Leaves


def wait_for(result: Any) -> None:
    """Blocks until every array is ready, including those inside objects that are not pytrees."""
    if isinstance(result, jax.Array):  # the common case, where flattening would be timed too
        result.block_until_ready()
        return
    for leaf in jax.tree.leaves(result):
        if isinstance(leaf, jax.Array):
            leaf.block_until_ready()
        elif _attributes(leaf):
            jax.block_until_ready([inner for _, inner in _leaves(leaf)])


def to_host(result: Any) -> Leaves:
    """Fetches a result as NumPy arrays and plain values, each with its path."""
    return [(path, _host_value(leaf)) for path, leaf in _leaves(result)]


def copy_arrays(tree: Any) -> Any:
    copies = jax.tree.map(lambda leaf: leaf.copy() if isinstance(leaf, jax.Array) else leaf, tree)
    return jax.block_until_ready(copies)


def _leaves(tree: Any, prefix: str = "", seen: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Yields each leaf with its path, and also walks the attributes of plain objects."""
    for keys, leaf in jax.tree.leaves_with_path(tree):
        path = prefix + jax.tree_util.keystr(keys)
        if not (attributes := _attributes(leaf)):
            yield path, leaf
        elif id(leaf) not in seen:
            for name, value in attributes.items():
                yield from _leaves(value, f"{path}.{name}", (*seen, id(leaf)))


def _attributes(leaf: Any) -> dict[str, Any]:
    if isinstance(leaf, jax.Array | np.ndarray | np.generic | ModuleType) or callable(leaf):
        return {}
    slots = getattr(type(leaf), "__slots__", ())
    return getattr(leaf, "__dict__", None) or {
        s: getattr(leaf, s) for s in slots if hasattr(leaf, s)
    }


def _host_value(leaf: Any) -> Any:
    """Converts a leaf into a value that can be pickled and compared."""
    if isinstance(leaf, jax.Array) and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key):
        leaf = jax.random.key_data(leaf)
    if isinstance(leaf, jax.Array | np.ndarray | np.generic | bool | int | float | complex):
        array = np.array(leaf)
        # bfloat16 and float8 are opaque to NumPy, and exact in float32.
        is_narrow = jnp.issubdtype(array.dtype, jnp.floating) and array.dtype.itemsize < 4
        return array.astype(np.float32) if is_narrow else array
    if isinstance(leaf, str | bytes):
        return leaf
    # Text, because it may travel between processes, and a function's repr holds its address.
    return getattr(leaf, "__name__", type(leaf).__name__) if callable(leaf) else repr(leaf)
