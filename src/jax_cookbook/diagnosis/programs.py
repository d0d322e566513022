"""Reads a jaxpr for unrolled loops, embedded arrays and callbacks."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from jax_cookbook import jax_internals
from jax_cookbook.diagnosis import source, stacks
from jax_cookbook.diagnosis.report import Finding, estimated, format_bytes, mention
from jax_cookbook.diagnosis.source import Place, Site

# docs/doctor/rules/ gives the reason for each.
LEAST_SECONDS = 0.1
LEAST_SHARE = 0.02
LEAST_EQUATIONS = 200
LEAST_COPIES = 40
LEAST_LIBRARY_COPIES = 300
LEAST_PART = 0.4
LEAST_SECONDS_OF_UNFINISHED_TRACE = 1.0
LEAST_BYTES = 4_000_000


class Suspect(NamedTuple):
    """A fault in one program, and its part of that program's time to trace and compile."""

    rule: str
    site: Site
    part: float
    recipe: str
    message: str


class Callback(NamedTuple):
    site: Site
    primitive: str
    identity: int
    is_in_loop: bool


@dataclass
class Programs:
    costs: defaultdict[tuple[str, Site], float] = field(default_factory=lambda: defaultdict(float))
    suspects: dict[tuple[str, Site], Suspect] = field(default_factory=dict)
    callbacks: dict[tuple[Site, str], Callback] = field(default_factory=dict)
    # Sampled seconds in each line of a loop, in tracing that has not yet produced a program.
    unfinished: defaultdict[Site, float] = field(default_factory=lambda: defaultdict(float))

    def note_tracing(self, stack: tuple[Place, ...], seconds: float) -> None:
        entries = [i for i, (code, _) in enumerate(stack) if jax_internals.is_tracing_entry(code)]
        found = _repeater(stack[: entries[-1]]) if entries else None
        if found and (found[1] == "tree-map" or found[0] != found[2]):
            self.unfinished[found[2]] += seconds

    def inspect(
        self, program: Any, name: str, function: object, site: Site | None
    ) -> list[Suspect]:
        entries = list(_equations(program))
        for equation, outer, is_in_loop in entries:
            primitive = equation.primitive.name
            is_callback = primitive in jax_internals.CALLBACK_PRIMITIVES
            if is_callback and (where := source.first_own(_stack(equation, outer)) or site):
                identity = stacks.identity(equation.params.get("callback"))
                self.callbacks[where, primitive] = Callback(where, primitive, identity, is_in_loop)
        found = list(_unrolled(entries, name)) if len(entries) >= LEAST_EQUATIONS else []
        if jax_internals.embeds_constants():
            found += _captured(program, entries, name, function, site)
        self.unfinished.clear()
        self.suspects |= {(each.rule, each.site): each for each in found}
        return found

    def charge(self, suspects: list[Suspect], seconds: float) -> None:
        for each in suspects:
            self.costs[each.rule, each.site] += each.part * seconds

    def findings(self, run_seconds: float) -> Iterator[Finding]:
        for key, seconds in list(self.costs.items()):
            if seconds >= max(LEAST_SECONDS, LEAST_SHARE * run_seconds):
                rule, site, _, recipe, message = self.suspects[key]
                yield estimated(rule, site, seconds, recipe, message)
        if self.unfinished:
            site, seconds = (
                max(self.unfinished, key=self.unfinished.__getitem__),
                sum(self.unfinished.values()),
            )
            if seconds >= LEAST_SECONDS_OF_UNFINISHED_TRACE:
                message = "The loop around this line was still being unrolled when the run ended."
                yield estimated("unrolled-loop", site, seconds, "scan-long-loops", message)


# An equation, the equations that it is nested in, and whether one of those is a loop.
_Entry = tuple[Any, tuple[Any, ...], bool]


def inner_programs(equation: Any) -> Iterator[Any]:
    for value in equation.params.values():
        for each in value if isinstance(value, tuple | list) else (value,):
            if hasattr(each, "eqns"):
                yield each


def _equations(
    program: Any, outer: tuple[Any, ...] = (), is_in_loop: bool = False
) -> Iterator[_Entry]:
    for equation in program.eqns:
        yield equation, outer, is_in_loop
        is_loop = is_in_loop or equation.primitive.name in ("scan", "while")
        for inner in inner_programs(equation):
            yield from _equations(inner, (equation, *outer), is_loop)


def may_run_inline(program: Any) -> bool:
    """Whether, on a CPU, real work could pass for dispatch. See `may_be_computing`."""
    inline = {"scan", "while", *jax_internals.CALLBACK_PRIMITIVES}
    return any(equation.primitive.name in inline for equation, _, _ in _equations(program))


def _stack(equation: Any, outer: tuple[Any, ...]) -> tuple[Place, ...]:
    """The frames inside the outermost jit. A nested jit's own stack is that of its first caller."""
    stack: tuple[Place, ...] = ()
    for each in (equation, *outer):
        frames = jax_internals.stack_of(each)
        entries = [i for i, (code, _) in enumerate(frames) if jax_internals.is_tracing_entry(code)]
        is_outermost = each is (outer[-1] if outer else equation)
        stack += frames[: entries[-1 if is_outermost else 0]] if entries else frames
    return stack


def _unrolled(entries: list[_Entry], name: str) -> Iterator[Suspect]:
    copies: defaultdict[tuple[int, ...], list[_Entry]] = defaultdict(list)
    keys: dict[int, int] = {}
    for entry in entries:  # an equation comes before those that it holds
        equation, outer, _ = entry
        if id(equation) not in keys:
            keys[id(equation)] = hash(jax_internals.origin_key(equation))
        copies[tuple(keys[id(each)] for each in (equation, *outer))].append(entry)
    groups: defaultdict[tuple[Site, str], list[tuple[Site, Site, int]]] = defaultdict(list)
    for same in copies.values():
        count = len(same)
        if count > 1 and (found := _repeater(stack := _stack(*same[0][:2]))):
            groups[found[:2]].append((found[2], source.first_own(stack) or found[2], count))
    for (origin, kind), members in groups.items():
        total = sum(count for *_, count in members)
        repeats = sorted(count for *_, count in members)[len(members) // 2]
        least = LEAST_LIBRARY_COPIES if kind == "library" else LEAST_COPIES
        if total < max(LEAST_EQUATIONS, LEAST_PART * len(entries)) or repeats < least:
            continue
        site = _heaviest([(in_loop, count) for in_loop, _, count in members])
        deepest = _heaviest([(innermost, count) for _, innermost, count in members])
        cause, recipe = {
            "loop": (f"The Python loop at {mention(origin, site)}", "scan-long-loops"),
            "tree-map": (f"The tree-map at {mention(origin, site)}", "ragged-groups"),
            "library": ("A library's loop over leaves, called here,", "pack-leaves"),
        }[kind]
        message = (
            f"{cause} is unrolled into about {repeats:,} copies, which are {total:,} of the "
            f"{len(entries):,} equations in `{name}`."
        )
        message += f" Most come from {mention(deepest, site)}." * (deepest != site)
        yield Suspect("unrolled-loop", site, total / len(entries), recipe, message)


def _repeater(stack: tuple[Place, ...]) -> tuple[Site, str, Site] | None:
    """The outermost loop or tree-map on a stack, its kind, and the reader's line in it."""
    for index in reversed(range(len(stack))):
        place, caller = stack[index], source.first_own(stack[index:])
        if source.is_own(place[0]) and (loop := source.loop_around(place)):
            return loop, "loop", source.site_of(place)
        if caller and jax_internals.is_tree_map(place[0]):
            return caller, "tree-map" if source.first_own(stack[:index]) else "library", caller
    site = source.first_own(stack)
    return site and (site, _kind_below(stack), site)


def _kind_below(stack: tuple[Place, ...]) -> str:
    """With no loop in sight, it is recursion or `map` in the reader's code, or a library's."""
    innermost = next(code for code, _ in stack if not jax_internals.is_jax(code))
    return "loop" if source.is_own(innermost) else "library"


def _heaviest(weighted: list[tuple[Site, int]]) -> Site:
    totals: Counter[Site] = Counter()
    for site, weight in weighted:
        totals[site] += weight
    return totals.most_common(1)[0][0]


def _captured(
    program: Any, entries: list[_Entry], name: str, function: object, site: Site | None
) -> Iterator[Suspect]:
    programs = [program, *(inner for entry in entries for inner in inner_programs(entry[0]))]
    large = {
        id(array): (variable, array)
        for each in programs
        for variable, array in jax_internals.constants_of(each)
        if _size(variable) >= LEAST_BYTES
    }
    total = sum(_size(variable) for variable, _ in large.values())
    for variable, array in large.values():
        uses = (
            _stack(*entry[:2]) for entry in entries if any(v is variable for v in entry[0].invars)
        )
        if where := source.first_own(next(uses, ())) or site:
            kind = f"{variable.aval.dtype}[{','.join(map(str, variable.aval.shape))}]"
            message = (
                f"`{name}` closes over {_name_of(array, function)}, {kind}. This version of JAX "
                f"copies all {format_bytes(_size(variable))} of it into the program."
            )
            yield Suspect(
                "captured-constant",
                where,
                _size(variable) / total,
                "pass-data-as-argument",
                message,
            )


def _size(variable: Any) -> int:
    return variable.aval.size * variable.aval.dtype.itemsize


def _name_of(array: Any, function: Any) -> str:
    while hasattr(function, "__wrapped__"):
        function = function.__wrapped__
    if not (code := getattr(function, "__code__", None)):
        return "an array"
    cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
    known = {name: cell.cell_contents for name, cell in cells} | dict(function.__globals__)
    # A NumPy array is converted on its way in, so it can be matched only by its shape.
    same = [name for name, value in known.items() if value is array]
    alike = [
        name
        for name in (*code.co_freevars, *code.co_names)
        if type(value := known.get(name)).__name__ == "ndarray" and value.shape == array.shape  # type: ignore[union-attr]
    ]
    return f"`{(same or alike)[0]}`" if same or len(alike) == 1 else "an array"
