"""Defines the records of what Python does around compiled programs: its time, calls and memory."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from jax_cookbook.diagnosis.evidence.compiled import Site

Shape = tuple[int, ...]
# "calling" is inside a call of a compiled program. A CPU may run that in the calling thread.
TimeKind = Literal["tracing", "compiling", "waiting", "calling", "dispatch", "python"]


class LibraryCall(NamedTuple):
    """The library that a user's line called, such as "flax.nnx", and its function."""

    package: str = ""
    function: str = ""


class CallToJit(NamedTuple):
    """The user's outermost call that jit could cover, around an operation that ran outside jit.

    Attributes:
        site: The line of the call.
        callee: What it calls, as the source writes it, or "" if it is just the operation.
        library: The library that runs the operation, if one does.
        is_setup: It builds a model or an optimizer's state.
        is_model: It calls a model or a transformation, and not a plain function.
        frameworks: The imported libraries whose models need a jit of their own.
    """

    site: Site
    callee: str = ""
    library: LibraryCall = LibraryCall()
    is_setup: bool = False
    is_model: bool = False
    frameworks: tuple[str, ...] = ()


@dataclass
class EagerWork:
    """The operations that ran outside jit under one line.

    Attributes:
        call: The call on that line.
        programs: How many were compiled.
        names: Their distinct names.
        compiling: The time to trace and compile them.
        dispatching: The sampled time of the Python around them.
    """

    call: CallToJit
    programs: int = 0
    names: set[str] = field(default_factory=set)
    compiling: float = 0.0
    dispatching: float = 0.0

    @property
    def seconds(self) -> float:
        return self.compiling + self.dispatching


class Spent(NamedTuple):
    """Where the main thread spent some of its time.

    Attributes:
        site: The innermost of the user's lines.
        kind: What it was doing there.
        loop: The user's outermost loop around the line. It is not recorded for compilations.
        package: The library that the line had called, for time in Python.
    """

    site: Site
    kind: TimeKind
    loop: Site | None = None
    package: str = ""


class UndonatedState(NamedTuple):
    """Arguments that are the results of the call before, and that the call does not donate.

    `wrapper` is the library whose jit the user called, or "" for JAX's own.
    """

    names: tuple[str, ...]
    bytes: int
    wrapper: str = ""


@dataclass
class Calls:
    """The calls of one compiled program from one line.

    Attributes:
        name: The function's name.
        site: The innermost of the user's lines behind the calls.
        first_shape: The shape of the first argument, if that is one array.
        result_shape: The shape of the result, if that is one array.
        is_operation: It is known to be one of JAX's own operations.
        count: How many calls there were.
        began: The clock's reading after the first.
        ended: Its reading after the last.
        loop: The user's outermost loop around them.
        library: The library through which the line made them.
        differenced_at: The user's line whose call of SciPy was seen making them to estimate a
            derivative.
        results: The dtype and shape of each array that a call returns.
        keeper: The line of the loop that adds those results to a list or a dictionary.
        undonated: The state that passes from one call to the next in new memory.
    """

    name: str
    site: Site
    first_shape: Shape | None = None
    result_shape: Shape | None = None
    is_operation: bool = False
    count: int = 0
    began: float = 0.0
    ended: float = 0.0
    loop: Site | None = None
    library: LibraryCall = field(default_factory=LibraryCall)
    differenced_at: Site | None = None
    results: frozenset[tuple[str, Shape]] = frozenset()
    keeper: Site | None = None
    undonated: UndonatedState | None = None


class Pile(NamedTuple):
    """Many live arrays of one dtype and shape."""

    dtype: str
    shape: Shape
    arrays: int
    bytes: int


class MemoryReading(NamedTuple):
    """What the process held at one moment. `pile` is the largest one, if there is any."""

    time: float
    resident_bytes: int
    array_bytes: int
    programs: int
    pile: Pile | None = None
