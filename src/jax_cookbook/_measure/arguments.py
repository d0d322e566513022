"""Copies arguments, so that a function which donates or changes them cannot harm the originals."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import jax

from jax_cookbook._measure import walk


def private_copy(args: tuple[Any, ...], *, share_arrays: bool = False) -> tuple[Any, ...]:
    """Copies everything that can be changed. JAX's own arrays cannot, and may be shared."""
    return _deep_copy(args, (lambda array: array) if share_arrays else _copy)


def copy_arrays(args: tuple[Any, ...]) -> tuple[Any, ...]:
    """Copies the JAX arrays, for one call that donates them.

    Objects that hold none are shared, because as a static argument each copy might compile again.
    """

    def copy_leaf(leaf: Any) -> Any:
        if isinstance(leaf, jax.Array):
            return _copy(leaf)
        holds_arrays = any(isinstance(inner, jax.Array) for _, inner in walk.leaves(leaf))
        return _deep_copy(leaf, _copy) if holds_arrays else leaf

    return jax.tree.map(copy_leaf, args)


def was_donated(args: tuple[Any, ...]) -> Callable[[], bool]:
    """Returns a function that tells, after a call, whether it donated one of these arrays."""
    arrays = [leaf for _, leaf in walk.leaves(args) if isinstance(leaf, jax.Array)]
    return lambda: any(array.is_deleted() for array in arrays)


def _copy(array: jax.Array) -> jax.Array:
    return array.copy().block_until_ready()


def _deep_copy(tree: Any, copy_array: Callable[[jax.Array], jax.Array]) -> Any:
    """Unlike a tree-map, this keeps the order of dicts and the sharing of parts."""
    copies: dict[int, Any] = {}
    found = [leaf for _, leaf in walk.leaves(tree)]  # kept alive, so that their ids stay theirs
    for leaf in found:
        if isinstance(leaf, jax.Array):
            copies[id(leaf)] = copy_array(leaf)
        elif isinstance(leaf, jax.Ref):
            copies[id(leaf)] = jax.new_ref(leaf[...])
        else:
            try:
                deepcopy(leaf, copies)
            except TypeError:  # a lock, a module or an open file
                copies[id(leaf)] = leaf
    return deepcopy(tree, copies)
