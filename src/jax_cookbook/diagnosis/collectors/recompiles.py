"""Records each compilation of a function after its first, with the change that caused it."""

import math
import weakref
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

import jax

from jax_cookbook._xla import jax_internals
from jax_cookbook.diagnosis.collectors import source
from jax_cookbook.diagnosis.collectors.callers import library_called
from jax_cookbook.diagnosis.collectors.signatures import (
    Array,
    Signature,
    changes_between,
    code_of,
    is_model,
    to_keep,
)
from jax_cookbook.diagnosis.collectors.source import Place
from jax_cookbook.diagnosis.evidence import Site
from jax_cookbook.diagnosis.evidence.run import (
    KEPT_VALUES,
    Cause,
    Change,
    Evidence,
    Recompilations,
)

# docs/doctor/rules/recompile-shape.md says which sizes count as padded.
BUCKET = 16
_KEPT_CALLS = 8
_GROWING_OPERATIONS = {"append", "concatenate", "hstack", "vstack"}


@dataclass
class _Earlier:
    """An earlier compiled call. `function` is a weak reference."""

    function: Callable[[], object]
    signature: Signature
    callers: tuple[Site, ...]


@dataclass
class _History:
    """One function's compilations. Only the latest calls are kept, so memory stays flat."""

    name: str
    first_result_size: int | None
    earlier: deque[_Earlier] = field(default_factory=lambda: deque(maxlen=_KEPT_CALLS))
    groups: dict[tuple[Cause, Site | None], Recompilations] = field(default_factory=dict)


class RecompileTracker:
    """Compares each compiled call with the earlier ones of the same function."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._histories: dict[Hashable, _History] = {}
        # The history of the first loop or cond with each name, line and size.
        self._control_flow: dict[tuple[str, Site, int], Hashable] = {}

    def note(
        self,
        call: jax_internals.JitCall,
        signature: Signature,
        stack: tuple[Place, ...],
        now: float,
        result_size: int | None,
    ) -> Recompilations | None:
        """Records a compilation. If it is a recompilation, returns the entry to add its time to.

        `result_size` is the number of elements in the program's largest result, if it is known.
        """
        if (site := source.first_user_site(stack)) is None:
            return None
        code = code_of(call.function)
        is_operation = code is None or jax_internals.is_jax(code)
        name = str(getattr(call.function, "__name__", code.co_name if code else "a function"))
        user_stack = tuple(place for place in stack if source.is_user_code(place[0]))
        key: Hashable = (code, code and code.co_filename)
        is_control_flow = is_operation and name in jax_internals.CONTROL_FLOW
        if is_operation:
            is_setup = source.is_setup_code(stack) and not is_control_flow
            if is_setup or any(jax_internals.is_tree_map(c) for c, _ in stack):
                return None
            # jnp.add is one function for the whole program, so each use of it counts apart.
            key = (name, user_stack)
        first_use = key
        if is_control_flow and result_size is not None:
            first_use = self._control_flow.setdefault((name, site, result_size), key)
        history = self._histories.setdefault(first_use, _History(name, result_size))
        function = type(call.function) if is_model(call) else call.function
        change, closest = _explain(history, call, function, signature)
        if first_use != key:  # under jit, all callers of the function would share one program
            change, closest = Change("new-function", "", "", ""), history.earlier[-1]
        callers = tuple(map(source.site_of, user_stack))
        history.earlier.append(_Earlier(_weak(function), to_keep(signature), callers))
        if change is None or closest is None:
            return None
        group_key = (change.cause, site if change.cause == "new-function" else None)
        if group_key not in history.groups:
            definition = None
            if code and source.is_user_code(code):
                definition = Site(code.co_filename, code.co_firstlineno)
            history.groups[group_key] = Recompilations(
                history.name,
                change,
                definition=definition,
                is_operation=is_operation,
                is_control_flow=is_control_flow,
                is_growth=is_operation and history.name in _GROWING_OPERATIONS,
                fills_a_model=is_operation and _takes_no_data(signature),
                loop=source.outermost_loop(stack),
                began=now,
                ended=now,
            )
            if definition is None:
                history.groups[group_key].library = library_called(stack)
            self._evidence.recompilations.append(history.groups[group_key])
        group = history.groups[group_key]
        group.count += 1
        group.sites[site] += 1
        group.fills_a_model = group.fills_a_model and _is_alive(history.first_result_size)
        group.is_drift |= not is_operation and _is_drift(change, closest.callers == callers)
        group.is_bucketed &= change.cause == "shape" and _is_round(change.sizes)
        if change.name == group.first.name and len(group.values) <= KEPT_VALUES:
            group.values |= dict.fromkeys((change.before, change.after))
        return group


def _takes_no_data(signature: Signature) -> bool:
    """Tests whether an operation makes an array from nothing but scalars or a random key."""
    arrays = (entry for entry in signature.values() if isinstance(entry, Array))
    return all(math.prod(array.shape) <= 2 for array in arrays)


def _is_alive(size: int | None) -> bool:
    """Tests whether the program holds an array with this many elements."""
    return size is not None and any(array.size == size for array in jax.live_arrays())


def _weak(function: object) -> Callable[[], object]:
    """Returns a weak reference where it can, since a strong one would keep programs alive."""
    try:
        return weakref.ref(function)
    except TypeError:
        return lambda: function


def _explain(
    history: _History, call: jax_internals.JitCall, function: object, signature: Signature
) -> tuple[Change | None, _Earlier | None]:
    """Returns the change that caused a compilation, and the earlier call that is most like it."""
    if not history.earlier:
        return None, None
    same = [each for each in history.earlier if each.function() is function]
    if not same and not call.is_primitive:
        return Change("new-function", "", "", ""), history.earlier[-1]
    options = [
        (changes_between(each.signature, signature), each) for each in same or history.earlier
    ]
    changes, closest = min(reversed(options), key=lambda option: len(option[0]))
    if changes:
        return changes[0], closest
    if same:
        return None, None  # a setting changed, or the caches were cleared
    is_control_flow = call.is_primitive and history.name in jax_internals.CONTROL_FLOW
    return Change("new-function" if is_control_flow else "shape", "", "", ""), closest


def _is_drift(change: Change, is_same_line: bool) -> bool:
    """Tests whether a change looks like a mistake between two steps, and not like a second use."""
    is_never_meant = "uncommitted" in (change.before, change.after) or (
        change.cause == "dtype"
        and change.before.removeprefix("weak ") == change.after.removeprefix("weak ")
    )
    return change.cause in ("dtype", "placement", "structure") and (is_same_line or is_never_meant)


def _is_round(sizes: tuple[int, ...]) -> bool:
    return bool(sizes) and all(size % BUCKET == 0 or size.bit_count() == 1 for size in sizes)
