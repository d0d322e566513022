"""Finds out what a function does to its arguments, by calling it on a copy of them."""

from copy import deepcopy
from typing import Any

import jax
import numpy as np

from jax_cookbook._measure.arrays import copy_arrays


class ArgumentCopy:
    """A copy of some arguments, which shows whether a call donated or changed them.

    Call the function once on `copy`. Then `reusable()` gives the arguments for later calls.
    """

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
        """Whether the call donated one of the arrays."""
        leaves = jax.tree.leaves(self.copy)
        return any(isinstance(leaf, jax.Array) and leaf.is_deleted() for leaf in leaves)

    def reusable(self) -> tuple[Any, ...]:
        """Returns the originals if that is safe, so that both functions read the same memory."""
        return self.copy if not self.is_consumed and self._is_changed() else self._originals

    def _is_changed(self) -> bool:
        now, originals = jax.tree.leaves(self.copy), jax.tree.leaves(self._originals)
        if list(map(id, now)) != list(map(id, self._leaves)):
            return True
        return any(
            isinstance(leaf, np.ndarray) and leaf.tobytes() != np.asarray(original).tobytes()
            for leaf, original in zip(now, originals, strict=False)
        )
