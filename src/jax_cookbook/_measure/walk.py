"""Finds the leaves of any result or argument, also inside objects that are not pytrees."""

import inspect
from collections import deque
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from datetime import date, time, timedelta
from enum import Enum
from functools import partial
from numbers import Number
from pathlib import PurePath
from types import FunctionType, MethodType, ModuleType
from typing import Any

import jax
import numpy as np
from jax.tree_util import DictKey, GetAttrKey

from jax_cookbook._measure.outputs import Key, KeyPath

# Values that their repr describes in full.
PLAIN_VALUES = (Number, Enum, PurePath, date, time, timedelta, range, slice, np.dtype)
CONTAINERS = (Mapping, Set, list, tuple, deque)
_ENDS = (jax.Array, jax.Ref, np.generic, str, bytes, type, ModuleType, type(None), *PLAIN_VALUES)


def leaves(tree: Any) -> Iterator[tuple[KeyPath, Any]]:
    """Yields each leaf with its path. A reference back to an enclosing object is left out."""
    return _leaves(tree, (), ())


def _leaves(tree: Any, prefix: KeyPath, parents: tuple[int, ...]) -> Iterator[tuple[KeyPath, Any]]:
    for keys, leaf in jax.tree_util.tree_leaves_with_path(tree, is_leaf=_is_kept_whole):
        path = (*prefix, *map(_key, keys))
        if not (parts := _parts(leaf)):
            yield path, leaf
        elif id(leaf) not in parents:
            for key, part in parts:
                yield from _leaves(part, (*path, key), (*parents, id(leaf)))


def _is_kept_whole(value: Any) -> bool:
    return value is None or isinstance(value, Iterator)


def _key(step: Any) -> Key:
    """Converts one of JAX's keys. An attribute and a dict entry of the same name are equal."""
    if isinstance(step, GetAttrKey):
        return Key(step.name, str(step))
    if isinstance(step, DictKey):
        return Key(str(step.key), str(step))
    index = getattr(step, "idx", getattr(step, "key", None))
    return Key(index if isinstance(index, int) else str(step), str(step))


def _parts(value: Any) -> list[tuple[Key, Any]]:
    """Returns the items and attributes of an object that JAX takes for a leaf."""
    if isinstance(value, _ENDS) or (isinstance(value, np.ndarray) and value.dtype != object):
        return []
    if isinstance(value, Mapping):
        return [(_key(DictKey(key)), value[key]) for key in sorted(value, key=str)]
    if isinstance(value, Set):
        value = sorted(value, key=repr)
    elif isinstance(value, np.ndarray):
        value = [value.tolist()]
    if isinstance(value, list | tuple | deque):
        return [(Key(index, f"[{index}]"), item) for index, item in enumerate(value)]
    return [(Key(name, f".{name}"), part) for name, part in sorted(_attributes(value).items())]


def _attributes(value: Any) -> dict[str, Any]:
    if isinstance(value, partial):
        return {"func": value.func, "args": value.args, "keywords": value.keywords}
    if isinstance(value, MethodType):
        return {"__name__": value.__name__, "__self__": value.__self__}
    if is_function(value):
        captured = _captured(inspect.unwrap(value))
        return {"__name__": value.__name__, **captured} if captured else {}
    if hasattr(value, "__array__"):
        return {}
    state: Any = object.__getstate__(value)  # None, a __dict__, or a __dict__ and the slots
    return {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else dict(state or {})


def is_function(value: Any) -> bool:
    """Tests for a function, or for a wrapper of one, such as `jax.jit` makes."""
    return inspect.isroutine(value) or (
        hasattr(value, "__wrapped__") and hasattr(value, "__name__")
    )


def _captured(function: Any) -> dict[str, Any]:
    """Returns the variables that a function closes over, apart from other functions."""
    found = {}
    if isinstance(function, FunctionType):
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            with suppress(ValueError):  # not assigned yet
                found[name] = cell.cell_contents
    return {name: value for name, value in found.items() if not is_function(value)}
