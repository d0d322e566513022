"""Classifies what a thread is doing, from one sample of its stack."""

import ast
import sys
from collections.abc import Container
from pathlib import Path
from types import FrameType, ModuleType

import jax
import numpy as np

from jax_cookbook._text import format_value
from jax_cookbook._xla import jax_internals
from jax_cookbook.diagnosis.collectors import source
from jax_cookbook.diagnosis.collectors.sampling import stacks
from jax_cookbook.diagnosis.collectors.sampling.stacks import Frame
from jax_cookbook.diagnosis.collectors.signatures import Array, Signature
from jax_cookbook.diagnosis.collectors.source import Place
from jax_cookbook.diagnosis.evidence import Site
from jax_cookbook.diagnosis.evidence.run import Activity

# docs/doctor/rules/ gives the reason for each.
MIN_HOST_BYTES = 250_000
MIN_LEAVES = 100

_TREE_METHODS = ("flatten", "flatten_with_keys", "unflatten")
_PROTOCOL = {
    *("__eq__", "__hash__", "__init__", "__new__", "__post_init__"),
    *(f"tree_{method}" for method in _TREE_METHODS),
}
_NUMPY_CONVERSIONS = (np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.copy, np.stack)


_OTHER = Activity("other")


class Callees:
    """What is known of the jitted functions that the user calls, by their names in the source.

    A warm call is all native code, so its arguments are known only from when it was compiled.
    """

    def __init__(self, call_places: Container[tuple[int, int]] = ()) -> None:
        self._call_places = call_places
        self._known: dict[tuple[str, str], Activity] = {}
        self._given_arrays: set[Place] = set()

    def note(self, caller: FrameType | None, signature: Signature, may_run_inline: bool) -> None:
        """Records what a compiled call's arguments will cost in each warm call.

        Nothing is charged with `may_run_inline`, since the calling thread may then do real work.
        """
        if not (caller and source.is_user_code(caller.f_code) and (key := _callee_key(caller))):
            return
        if _is_jax_function(_global_callee(caller)):
            return
        arrays = {name: each for name, each in signature.items() if isinstance(each, Array)}
        largest = max(arrays, key=lambda name: arrays[name].host_bytes, default="")
        activity = _OTHER
        if may_run_inline:
            pass
        elif largest and (size := arrays[largest].host_bytes) >= MIN_HOST_BYTES:
            amount = format_value(size, "B")
            detail = f"`{largest}` is a NumPy array of {amount} that is transferred on every call"
            activity = Activity("transfer", None, detail, "numpy argument")
        elif len(arrays) >= MIN_LEAVES:
            detail = f"`{key[1]}` takes {len(arrays):,} separate arrays (pytree leaves)"
            activity = Activity("pytree", None, detail, "many leaves")
        self._known[key] = activity

    def called_by(self, frame: Frame) -> Activity | None:
        """Returns the activity of the jitted function that a frame is calling, if it calls one."""
        return self._known.get(key) if (key := _callee_key(frame)) else None

    def is_calling(self, frame: Frame) -> bool:
        """Tests whether a frame is at an instruction that has called a compiled program."""
        return (id(frame.f_code), frame.f_lasti) in self._call_places

    def is_given_an_array(self, frame: Frame, names: list[str]) -> bool:
        """Tests whether one of these variables holds a JAX array.

        A yes is remembered, since the thread may have moved on when its variables are read.
        """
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
    """Classifies a stack, listed from the outside in, by its first frame that does costly work."""
    codes = [frame.f_code for frame in frames]
    roles = ["user" if source.is_user_code(code) else jax_internals.role_of(code) for code in codes]
    if "callback" in roles:
        return _callback(frames, roles)
    if jax_internals.may_be_computing(codes):
        return _OTHER
    caller: Frame | None = None
    fallback = _OTHER
    for index, (frame, role) in enumerate(zip(frames, roles, strict=True)):
        if caller is None:
            caller = frame if role == "user" else None
            continue
        place = (caller.f_code, caller.f_lasti)
        site = source.site_of(place)
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            if "user" not in roles[index:]:
                return Activity("import")
        elif role == "wrapper" or (
            role in ("user", "") and _is_tree_work(frames[index:], frames[index - 1], callees)
        ):
            return _pytree(site, frames[index:])
        elif role == "user":
            caller, fallback = frame, fallback if fallback.kind == "eager" else _OTHER
        elif role in ("tree", "layer") and fallback.kind != "eager":
            fallback = Activity("pytree" if role == "tree" else "eager", site)
        elif role == "operation":
            if source.is_being_converted(place):
                return Activity("fetch", site, "an array is read one element at a time", "element")
            if jax_internals.is_random(frame.f_code):
                return Activity("eager", site, "a few random numbers are drawn per call", "random")
            if jax_internals.is_indexing(frame.f_code) and fallback.kind != "eager":
                return Activity("eager", site, "a JAX array is indexed", "indexing")
            is_transformed = "user" in roles[index:] or jax_internals.is_transforming(codes)
            detail = "a transformation such as grad or vmap runs eagerly" if is_transformed else ""
            return Activity("eager", site, detail)
        elif role == "transfer" and fallback.kind == "eager":
            # An optimizer or a layer calls asarray on what is already an array.
            return fallback
        elif role == "transfer" and frame.f_code.co_name == "device_put":
            return Activity("transfer", site, subkind="device_put")
        elif role in ("fetch", "transfer", "slow call"):
            return Activity(role, site)  # type: ignore[arg-type]
        elif role == "idle":
            return _OTHER
    return (_native_call(caller, callees) if caller is frames[-1] else None) or fallback


def is_waiting_for_jax(innermost: Frame, callees: Callees) -> bool:
    """Tests whether a thread that is idle in this frame is waiting for a compiled program."""
    if not source.is_user_code(innermost.f_code):
        role = jax_internals.role_of(innermost.f_code)
        return role == "wrapper" or jax_internals.is_jax(innermost.f_code)
    call = source.call_at((innermost.f_code, innermost.f_lasti))
    is_blocking = call is not None and getattr(call.func, "attr", "") == "block_until_ready"
    return is_blocking or _native_call(innermost, callees) is not None


def _callback(frames: list[Frame], roles: list[str]) -> Activity:
    """Classifies a stack inside a callback. What the user's function computes is real work."""
    inside = [each.f_code for each in frames[roles.index("callback") :]]
    is_computing = any(
        jax_internals.is_pure_callback(code) or source.is_user_code(code) for code in inside
    )
    if is_computing and not jax_internals.is_jax(inside[-1]):
        return _OTHER
    return Activity("callback", identity=next((f.callback for f in frames if f.callback), 0))


def _is_tree_work(frames: list[Frame], caller: Frame, callees: Callees) -> bool:
    """Tests whether these frames flatten, rebuild or hash the arguments of a jitted call."""
    if jax_internals.is_jax(frames[0].f_code):
        return False
    name = frames[0].f_code.co_name
    if not source.is_user_code(caller.f_code):
        return jax_internals.role_of(caller.f_code) == "tree" and name.endswith(_TREE_METHODS)
    # JAX calls a class's methods by these names, and other functions because they are registered.
    is_method = name in _PROTOCOL or source.is_registered_for_pytrees(frames[0].f_code)
    return is_method and callees.called_by(caller) is not None


def _pytree(site: Site, frames: list[Frame]) -> Activity:
    """Describes pytree work, and names the user's method if one is running."""
    if code := next((each.f_code for each in frames if source.is_user_code(each.f_code)), None):
        name = code.co_qualname.rpartition("<locals>.")[2]
        is_hashing = code.co_name in ("__hash__", "__eq__")
        detail = f"`{name}` runs on every call"
        return Activity("pytree", site, detail, "hashing" if is_hashing else "method")
    if "nnx" in Path(frames[0].f_code.co_filename).parts:
        return Activity("pytree", site, "NNX traverses the whole model on every call", "nnx")
    return Activity("pytree", site)


def _native_call(frame: Frame, callees: Callees) -> Activity | None:
    """Classifies a user's line that has called something without a Python frame."""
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
    """Tests whether a value, or its first item, is a JAX array."""
    if type(value) in (list, tuple, dict) and value:
        value = next(iter(value.values() if isinstance(value, dict) else value))  # type: ignore[call-overload]
    return isinstance(value, jax.Array)


def _callee_key(frame: Frame | FrameType) -> tuple[str, str] | None:
    """Returns the file and the name by which a frame is calling a function."""
    call = source.call_at((frame.f_code, frame.f_lasti))
    if call is None:
        return None
    return frame.f_code.co_filename, ".".join(_dotted(call.func)) or f"line {call.lineno}"


def _dotted(node: ast.expr) -> list[str]:
    if isinstance(node, ast.Attribute) and (owner := _dotted(node.value)):
        return [*owner, node.attr]
    return [node.id] if isinstance(node, ast.Name) else []


def _global_callee(frame: Frame | FrameType) -> object:
    """Returns the global that a frame is calling. It reads only modules, so no user code runs."""
    call = source.call_at((frame.f_code, frame.f_lasti))
    first, *rest = (_dotted(call.func) if call else []) or [""]
    found = frame.f_globals.get(first)
    for name in rest:
        found = vars(found).get(name) if isinstance(found, ModuleType) else None
    return found


def _is_jax_function(callee: object) -> bool:
    """Tests for one of JAX's own functions, and not a user's jit of it, which has the same name."""
    if not type(callee).__module__.startswith("jax"):
        return False
    module = str(getattr(callee, "__module__", ""))
    public = vars(sys.modules.get(module, sys)).get(getattr(callee, "__name__", ""))
    return module.startswith("jax.") and public is callee
