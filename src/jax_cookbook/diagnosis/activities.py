"""Says what a thread is doing, from one look at its stack."""

import ast
import sys
from pathlib import Path
from types import FrameType, ModuleType
from typing import Literal, NamedTuple

import jax
import numpy as np

from jax_cookbook import jax_internals
from jax_cookbook.diagnosis import source, stacks
from jax_cookbook.diagnosis.report import format_bytes
from jax_cookbook.diagnosis.signatures import Array, Signature
from jax_cookbook.diagnosis.source import Place, Site
from jax_cookbook.diagnosis.stacks import Frame

Kind = Literal["eager", "fetch", "transfer", "pytree", "callback", "slow call", "import", "other"]

# docs/doctor/rules/ gives the reason for each.
LEAST_HOST_BYTES = 250_000
LEAST_LEAVES = 100

_TREE_METHODS = ("flatten", "flatten_with_keys", "unflatten")
_OBJECT_METHODS = ("__eq__", "__hash__", "__init__", "__new__", "__post_init__")
_NUMPY_CONVERSIONS = (np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.copy, np.stack)


class Activity(NamedTuple):
    """`detail` is for the message. `recipe` is given where the rule's usual one is not the fix."""

    kind: Kind
    site: Site | None = None
    detail: str = ""
    recipe: str = ""
    identity: int = 0


_OTHER = Activity("other")


class Callees:
    """What is known of the jitted functions that the reader calls, by the name in the source.

    A warm call is all native code, so its arguments are known only from when it was compiled.
    """

    def __init__(self) -> None:
        self._known: dict[tuple[str, str], Activity] = {}
        self._given_arrays: set[Place] = set()

    def note(self, caller: FrameType | None, signature: Signature, may_run_inline: bool) -> None:
        """With `may_run_inline`, the calling thread may be doing the program's real work."""
        if not (caller and source.is_own(caller.f_code) and (key := _callee_key(caller))):
            return
        if _is_jax_function(_global_callee(caller)):
            return
        arrays = {name: each for name, each in signature.items() if isinstance(each, Array)}
        largest = max(arrays, key=lambda name: arrays[name].host_bytes, default="")
        activity = _OTHER
        if may_run_inline:
            pass
        elif largest and (size := arrays[largest].host_bytes) >= LEAST_HOST_BYTES:
            detail = f"`{largest}` is a NumPy array of {format_bytes(size)}, sent in every call"
            activity = Activity("transfer", None, detail, "pass-data-as-argument")
        elif len(arrays) >= LEAST_LEAVES:
            detail = f"`{key[1]}` takes {len(arrays):,} separate leaves"
            activity = Activity("pytree", None, detail, "pack-leaves")
        self._known[key] = activity

    def called_by(self, frame: Frame) -> Activity | None:
        return self._known.get(key) if (key := _callee_key(frame)) else None

    def is_given_an_array(self, frame: Frame, names: list[str]) -> bool:
        """The answer is kept, since the thread may have moved on when its variables are read."""
        place = (frame.f_code, frame.f_lasti)
        if place not in self._given_arrays:
            code = frame.f_code
            local = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}.intersection(names)
            types = stacks.types_in(code, local) if local else set()
            if any(issubclass(each, jax.Array) for each in types) or any(
                _holds_array(frame.f_globals.get(name)) for name in set(names) - local
            ):
                self._given_arrays.add(place)
        return place in self._given_arrays

    def __contains__(self, name: str) -> bool:
        return any(name == known for _, known in list(self._known))


def classify(frames: list[Frame], callees: Callees) -> Activity:
    """`frames` are listed from the outside in. The first that does something costly decides."""
    codes = [frame.f_code for frame in frames]
    roles = ["own" if source.is_own(code) else jax_internals.role_of(code) for code in codes]
    if "callback" in roles:
        return _callback(frames, roles)
    if jax_internals.may_be_computing(codes):
        return _OTHER
    own: Frame | None = None
    fallback = _OTHER
    for index, (frame, role) in enumerate(zip(frames, roles, strict=True)):
        if own is None:
            own = frame if role == "own" else None
            continue
        place = (own.f_code, own.f_lasti)
        site = source.site_of(place)
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            if "own" not in roles[index:]:
                return Activity("import")
        elif role == "wrapper" or (
            role in ("own", "") and _is_tree_work(frames[index:], frames[index - 1], callees)
        ):
            return _pytree(site, frames[index:])
        elif role == "own":
            own, fallback = frame, fallback if fallback.kind == "eager" else _OTHER
        elif role in ("tree", "layer") and fallback.kind != "eager":
            fallback = Activity("pytree" if role == "tree" else "eager", site)
        elif role == "operation":
            if source.is_being_converted(place):
                return Activity("fetch", site, "it reads one element at a time", "host-arrays")
            is_transformed = "own" in roles[index:] or jax_internals.is_transforming(codes)
            return Activity("eager", site, "a transformation runs outside jit" * is_transformed)
        elif role == "transfer" and fallback.kind == "eager":
            return (
                fallback  # an optimizer or a layer that calls asarray on what is already an array
            )
        elif role == "transfer" and frame.f_code.co_name == "device_put":
            return Activity("transfer", site, recipe="prefetch")
        elif role in ("fetch", "transfer", "slow call"):
            return Activity(role, site)  # type: ignore[arg-type]
        elif role == "idle":
            return _OTHER
    return (_native_call(own, callees) if own is frames[-1] else None) or fallback


def _callback(frames: list[Frame], roles: list[str]) -> Activity:
    """Only the cost of calling counts. What the reader's function then does is real work."""
    inside = [each.f_code for each in frames[roles.index("callback") :]]
    is_computing = any(
        jax_internals.is_pure_callback(code) or source.is_own(code) for code in inside
    )
    if is_computing and not jax_internals.is_jax(inside[-1]):
        return _OTHER
    return Activity("callback", identity=next((f.callback for f in frames if f.callback), 0))


def _is_tree_work(frames: list[Frame], caller: Frame, callees: Callees) -> bool:
    if jax_internals.is_jax(frames[0].f_code):
        return False
    name = frames[0].f_code.co_name
    if not source.is_own(caller.f_code):
        return jax_internals.role_of(caller.f_code) == "tree" and name.endswith(_TREE_METHODS)
    # A registered lambda has no telling name, but the constructor that it calls has.
    names = [name, *(frame.f_code.co_name for frame in frames[1:2] if name == "<lambda>")]
    is_method = any(each.endswith(_TREE_METHODS) or each in _OBJECT_METHODS for each in names)
    return is_method and callees.called_by(caller) is not None


def _pytree(site: Site, frames: list[Frame]) -> Activity:
    if code := next((each.f_code for each in frames if source.is_own(each.f_code)), None):
        name = code.co_qualname.rpartition("<locals>.")[2]
        is_hashing = code.co_name in ("__hash__", "__eq__")
        recipe = "static-arguments" if is_hashing else "cheap-unflatten"
        return Activity("pytree", site, f"`{name}` runs in every call", recipe)
    if "nnx" in Path(frames[0].f_code.co_filename).parts:
        return Activity("pytree", site, "NNX walks the model in every call", "nnx-split-merge")
    return Activity("pytree", site)


def _native_call(frame: Frame, callees: Callees) -> Activity | None:
    """The reader's line has called something that has no Python frame."""
    place = (frame.f_code, frame.f_lasti)
    site, call = source.site_of(place), source.call_at(place)
    if call is None:
        return None
    if known := callees.called_by(frame):
        return known._replace(site=site)
    callee = _global_callee(frame)
    if _is_jax_function(callee):
        return Activity("eager", site)
    if any(callee is each for each in _NUMPY_CONVERSIONS):
        names = [
            node.id for arg in call.args for node in ast.walk(arg) if isinstance(node, ast.Name)
        ]
        if any(name in callees for name in names) or callees.is_given_an_array(frame, names):
            return Activity("fetch", site, "NumPy converts a JAX array")
    return None


def _holds_array(value: object) -> bool:
    if type(value) in (list, tuple, dict) and value:
        value = next(iter(value.values() if isinstance(value, dict) else value))  # type: ignore[call-overload]
    return isinstance(value, jax.Array)


def _callee_key(frame: Frame | FrameType) -> tuple[str, str] | None:
    call = source.call_at((frame.f_code, frame.f_lasti))
    if call is None:
        return None
    return frame.f_code.co_filename, ".".join(_dotted(call.func)) or f"line {call.lineno}"


def _dotted(node: ast.expr) -> list[str]:
    if isinstance(node, ast.Attribute) and (owner := _dotted(node.value)):
        return [*owner, node.attr]
    return [node.id] if isinstance(node, ast.Name) else []


def _global_callee(frame: Frame | FrameType) -> object:
    """Looks only into modules, so that none of the reader's code is run."""
    call = source.call_at((frame.f_code, frame.f_lasti))
    first, *rest = (_dotted(call.func) if call else []) or [""]
    found = frame.f_globals.get(first)
    for name in rest:
        found = vars(found).get(name) if isinstance(found, ModuleType) else None
    return found


def _is_jax_function(callee: object) -> bool:
    """As opposed to the reader's jit of one, which has the same module and name."""
    if not type(callee).__module__.startswith("jax"):
        return False
    module = str(getattr(callee, "__module__", ""))
    public = vars(sys.modules.get(module, sys)).get(getattr(callee, "__name__", ""))
    return module.startswith("jax.") and public is callee
