"""The recompile rules: why a function was compiled again, and whether that is a fault."""

import weakref
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field

from jax_cookbook import jax_internals
from jax_cookbook.diagnosis import source
from jax_cookbook.diagnosis.report import Finding, format_seconds, measured, mention
from jax_cookbook.diagnosis.signatures import (
    Cause,
    Change,
    Signature,
    changes_between,
    code_of,
    is_model,
)
from jax_cookbook.diagnosis.source import Place, Site

# docs/doctor/rules/ gives the reason for each.
LEAST_SECONDS = 0.01
LEAST_SHARE = 0.02
FEW = {"new-function": 4, "other": 6}
MANY = 13
SHARE_WHEN_NOT_MANY = 0.2
BUCKET = 16
_REUSE_FACTOR = 5
_REMEMBERED = 8
_SHOWN = 3

_RECIPES = {
    "new-function": "hoist-jit",
    "shape": "bucket-shapes",
    "static": "static-arguments",
    "dtype": "stable-types",
    "placement": "stable-types",
    "structure": "stable-types",
}


@dataclass
class Repeats:
    """The compilations of one function that had one cause."""

    first: Change
    loop: Site | None
    began: float
    ended: float = 0.0
    count: int = 0
    seconds: float = 0.0
    values: dict[str, None] = field(default_factory=dict)
    sites: Counter[Site] = field(default_factory=Counter)
    is_drift: bool = False
    is_bucketed: bool = True

    def add_time(self, seconds: float, now: float) -> None:
        self.seconds += seconds
        self.ended = now


@dataclass
class _Earlier:
    function: Callable[[], object]
    signature: Signature
    callers: tuple[Site, ...]


@dataclass
class History:
    """One function's compilations. Only the latest are remembered, so memory stays flat."""

    name: str
    definition: Site | None
    is_operation: bool
    earlier: deque[_Earlier] = field(default_factory=lambda: deque(maxlen=_REMEMBERED))
    repeats: dict[tuple[Cause, Site | None], Repeats] = field(default_factory=dict)


class Recompiles:
    def __init__(self) -> None:
        self.histories: dict[Hashable, History] = {}

    def note(
        self,
        call: jax_internals.JitCall,
        signature: Signature,
        stack: tuple[Place, ...],
        now: float,
    ) -> Repeats | None:
        """Records a compilation. If it is not the function's first, returns what to charge."""
        if (site := source.first_own(stack)) is None:
            return None
        code = code_of(call.function)
        is_operation = code is None or jax_internals.is_jax(code)
        name = str(getattr(call.function, "__name__", code.co_name if code else "a function"))
        key: Hashable = (code, code and code.co_filename)
        if is_operation:
            if source.is_set_up(stack) or any(jax_internals.is_tree_map(c) for c, _ in stack):
                return None
            # jnp.add is one function for the whole program, so each use of it counts apart.
            key = (name, tuple(place for place in stack if source.is_own(place[0])))
        own = Site(code.co_filename, code.co_firstlineno) if code and source.is_own(code) else None
        history = self.histories.setdefault(key, History(name, own, is_operation))
        function = type(call.function) if is_model(call) else call.function
        change, closest = _explain(history, call, function, signature)
        callers = tuple(source.site_of(place) for place in stack if source.is_own(place[0]))
        history.earlier.append(_Earlier(_weak(function), signature, callers))
        if change is None or closest is None:
            return None
        repeats = history.repeats.setdefault(
            (change.cause, site if change.cause == "new-function" else None),
            Repeats(change, source.outermost_loop(stack), began=now, ended=now),
        )
        repeats.count += 1
        repeats.sites[site] += 1
        repeats.is_drift |= not is_operation and _is_drift(change, closest.callers == callers)
        repeats.is_bucketed &= change.cause == "shape" and _is_round(change.sizes)
        if change.name == repeats.first.name and len(repeats.values) <= _SHOWN:
            repeats.values |= dict.fromkeys((change.before, change.after))
        return repeats

    def findings(
        self, run_seconds: float, warm_seconds: float, last_seen: Mapping[Site, float]
    ) -> Iterator[Finding]:
        """`last_seen` is when each loop was last found running."""
        operations: dict[tuple[Site, Cause], list[Finding]] = {}
        for history in list(self.histories.values()):
            for repeats in list(history.repeats.values()):
                if _is_fault(repeats, history, run_seconds, warm_seconds, last_seen):
                    found = describe(history, repeats)
                    if history.is_operation:
                        place = (Site(found.file, found.line), repeats.first.cause)
                        operations.setdefault(place, []).append(found)
                    else:
                        yield found
        for (site, _), group in operations.items():
            lead, *others = sorted(group, key=lambda each: -(each.seconds or 0))
            more = f" So did {len(others)} more of this line's operations." * bool(others)
            seconds = sum(each.seconds or 0 for each in group)
            yield measured(lead.rule, site, seconds, lead.recipe, lead.message + more)


def _weak(function: object) -> Callable[[], object]:
    """Holding on to it would keep its compiled programs alive."""
    try:
        return weakref.ref(function)
    except TypeError:
        return lambda: function


def _explain(
    history: History, call: jax_internals.JitCall, function: object, signature: Signature
) -> tuple[Change | None, _Earlier | None]:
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
    is_control_flow = history.name in jax_internals.CONTROL_FLOW
    return Change("new-function" if is_control_flow else "shape", "", "", ""), closest


def _is_drift(change: Change, is_same_line: bool) -> bool:
    """Whether a single recompilation is already a mistake, and not a second use of the function."""
    is_never_meant = "uncommitted" in (change.before, change.after) or (
        change.cause == "dtype"
        and change.before.removeprefix("weak ") == change.after.removeprefix("weak ")
    )
    return change.cause in ("dtype", "placement", "structure") and (is_same_line or is_never_meant)


def _is_round(sizes: tuple[int, ...]) -> bool:
    return bool(sizes) and all(size % BUCKET == 0 or size.bit_count() == 1 for size in sizes)


def _is_fault(
    repeats: Repeats,
    history: History,
    run_seconds: float,
    warm_seconds: float,
    last_seen: Mapping[Site, float],
) -> bool:
    if repeats.seconds < max(LEAST_SECONDS, LEAST_SHARE * run_seconds):
        return False
    programs = repeats.count + 1
    if repeats.is_drift or programs >= MANY:
        return True
    is_new_function = repeats.first.cause == "new-function"
    if programs <= FEW["new-function" if is_new_function else "other"] or repeats.is_bucketed:
        return False
    if history.is_operation and not is_new_function:
        return False
    # Calls that hit the cache cannot be counted cheaply. But if the loop went on for long after
    # the last compilation, as against its pace until then, the programs were being reused.
    pace = max(0.0, repeats.ended - repeats.began - repeats.seconds) / repeats.count
    afterwards = last_seen.get(repeats.loop, 0.0) - repeats.ended if repeats.loop else 0.0
    is_reused = afterwards > max(_REUSE_FACTOR * pace, LEAST_SECONDS / 2)
    return not is_reused and repeats.seconds >= SHARE_WHEN_NOT_MANY * (
        warm_seconds + repeats.seconds
    )


def describe(history: History, repeats: Repeats) -> Finding:
    change, site = repeats.first, repeats.sites.most_common(1)[0][0]
    subject = f"`{history.name}`"
    if history.is_operation:
        subject = f"`{history.name.lstrip('_')}`, outside jit,"
    opening = f"{subject} compiled {repeats.count + 1} times, {format_seconds(repeats.seconds)}"
    message = f"{opening}: {_reason(history, repeats, site)}"
    message += "." * (not message.endswith("."))
    rule, recipe = f"recompile-{change.cause}", _RECIPES[change.cause]
    return measured(rule, site, repeats.seconds, recipe, message)


def _reason(history: History, repeats: Repeats, site: Site) -> str:
    change = repeats.first
    if change.cause == "new-function":
        if change.name:
            return f"`{change.name}` is a new function object in each call"
        if history.name in jax_internals.CONTROL_FLOW:
            return "each call gives it a new function object, or a new length"
        made = f", made at {mention(history.definition, site)}" if history.definition else ""
        return f"each call jits a new function object{made}"
    if not change.name:
        return "the size of its result changed"
    values = list(repeats.values)
    shown = ", ".join(values[:_SHOWN] + ["..."] * (repeats.count + 1 > min(len(values), _SHOWN)))
    if repeats.count == 1 and len(values) == 2:
        shown = "from {} to {}".format(*values)
    what = "value" if change.cause == "static" else change.cause
    prefix, _, name = change.name.rpartition(" of ")
    subject = f"{prefix} of `{name}`" if prefix else f"`{name}`"
    if change.cause == "static" and not prefix:
        subject += " is static, and"
    return f"{subject} changed {what}, {shown}"
