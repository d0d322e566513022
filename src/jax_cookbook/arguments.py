"""Finds out what a function does to its arguments, without putting the real ones at risk."""

from copy import deepcopy
from typing import Any

import jax
import numpy as np

from jax_cookbook.arrays import copy_arrays


class ArgumentTrial:
    """Call the function once on `copy`, and then ask what to call it on from there on."""

    def __init__(self, args: tuple[Any, ...]) -> None:
        self._originals = args
        try:
            # Unlike a tree-map, this keeps the order of dicts and the sharing of parts.
            self.copy = jax.block_until_ready(deepcopy(args))
        except Exception:  # a lock or an open file, say: the arrays can still be copied
            self.copy = copy_arrays(args)
        self._leaves = jax.tree.leaves(self.copy)

    @property
    def is_consumed(self) -> bool:
        leaves = jax.tree.leaves(self.copy)
        return any(isinstance(leaf, jax.Array) and leaf.is_deleted() for leaf in leaves)

    def reusable(self) -> tuple[Any, ...]:
        """The originals where that is safe, so that both functions read the very same memory."""
        return self.copy if not self.is_consumed and self._is_changed() else self._originals

    def _is_changed(self) -> bool:
        now, originals = jax.tree.leaves(self.copy), jax.tree.leaves(self._originals)
        if list(map(id, now)) != list(map(id, self._leaves)):
            return True
        return any(
            isinstance(leaf, np.ndarray) and leaf.tobytes() != np.asarray(original).tobytes()
            for leaf, original in zip(now, originals, strict=False)
        )
