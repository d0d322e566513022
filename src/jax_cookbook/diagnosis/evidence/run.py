"""Defines the record of a watched run. Collectors fill it in, and rules only read it."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from jax_cookbook._spec.targets import Target
from jax_cookbook.diagnosis.evidence.compiled import Plan, Profile, Site
from jax_cookbook.diagnosis.evidence.host import (
    Calls,
    CallToJit,
    EagerWork,
    LibraryCall,
    MemoryReading,
    Spent,
)

# Smaller programs are not searched for repeated code, and smaller constants are not recorded.
MIN_PROGRAM_EQUATIONS = 200
MIN_CONSTANT_BYTES = 4_000_000
# How many of a changing argument's values are kept.
KEPT_VALUES = 3

Cause = Literal["new-function", "structure", "shape", "static", "dtype", "placement"]
RepeaterKind = Literal["loop", "tree-map", "library"]
ActivityKind = Literal[
    "eager", "fetch", "transfer", "pytree", "callback", "slow call", "import", "other"
]
ActivitySubkind = Literal[
    "",
    "element",
    "device_put",
    "numpy argument",
    "many leaves",
    "hashing",
    "indexing",
    "method",
    "nnx",
    "random",
]


class Compilation(NamedTuple):
    """One compiled program, and the user's line that caused it."""

    name: str
    site: Site | None


@dataclass
class CompileCost:
    """What it cost to build the programs of one name that one line called.

    Attributes:
        compilations: How many programs there were.
        tracing: Their time to trace and lower.
        compiling: Their time in the compiler.
        equations: The number of operations in the largest of their jaxprs.
        results: The most arrays that one of them returns.
        is_operation: It is a JAX operation that was called outside jit.
        library: The package that wrote most of the largest jaxpr, if the user did not.
        origin: The user's line behind most of that jaxpr.
    """

    compilations: int = 0
    tracing: float = 0.0
    compiling: float = 0.0
    equations: int = 0
    results: int = 0
    is_operation: bool = False
    library: str = ""
    origin: Site | None = None

    @property
    def seconds(self) -> float:
        return self.tracing + self.compiling


class Widening(NamedTuple):
    """A float64 value that type promotion spread to a float32 array.

    Attributes:
        program: The function that it happened in.
        origin: The line that made the float64 value.
        site: The line that combined the two.
        type: The float32 array's type.
        cause: Where the float64 value came from.
    """

    program: str
    origin: Site
    site: Site
    type: str
    cause: Literal["integer", "argument", "value"]


class UnfinishedStage(NamedTuple):
    """Tracing, lowering or compiling that was still under way when the run ended."""

    stage: str
    name: str
    site: Site | None
    seconds: float


class Change(NamedTuple):
    """How one argument differs between two calls. `sizes` are those of the axes that changed."""

    cause: Cause
    name: str
    before: str
    after: str
    sizes: tuple[int, ...] = ()


@dataclass
class Recompilations:
    """The compilations of one function, after its first, that had the same cause.

    Attributes:
        function: The function's name.
        first: The change behind the first recompilation.
        definition: Where the user defined the function.
        is_operation: It is a JAX operation that was called outside jit.
        is_control_flow: That operation is `scan`, `cond` or the like.
        is_growth: That operation joins arrays into a longer one.
        fills_a_model: That operation makes arrays from no data, and the program keeps them.
        loop: The user's outermost loop around the first recompilation.
        began: The clock's reading when the first recompilation began.
        ended: Its reading when the last one ended.
        count: The number of recompilations.
        seconds: Their time to trace, lower and compile.
        values: The first few values of the argument that changed, in order.
        sites: How many recompilations each calling line caused.
        is_drift: A type, structure or placement changed between two calls that look like
            consecutive steps, and not like two uses of the function.
        is_bucketed: Every size that changed is a round number, as padded sizes are.
        library: What the user called, if a library and not the user jitted the function.
    """

    function: str
    first: Change
    definition: Site | None = None
    is_operation: bool = False
    is_control_flow: bool = False
    is_growth: bool = False
    fills_a_model: bool = False
    loop: Site | None = None
    began: float = 0.0
    ended: float = 0.0
    count: int = 0
    seconds: float = 0.0
    values: dict[str, None] = field(default_factory=dict)
    sites: Counter[Site] = field(default_factory=Counter)
    is_drift: bool = False
    is_bucketed: bool = True
    library: LibraryCall = field(default_factory=LibraryCall)


class RepeatedCode(NamedTuple):
    """The equations of a program that one Python loop or tree-map produced.

    Attributes:
        kind: "library" is a loop inside a library that the user's line called.
        origin: The loop or tree-map.
        site: The line in it that produced most of the equations.
        innermost: The innermost of the user's lines behind most of them.
        copies: How often the typical equation is repeated.
        equations: How many there are in all.
        batchable: If no copy needs another's result: what each does, which one operation could do
            for all of them.
    """

    kind: RepeaterKind
    origin: Site
    site: Site
    innermost: Site
    copies: int
    equations: int
    batchable: Literal["", "lookup", "draw"] = ""


class Constant(NamedTuple):
    """A large closed-over array that JAX copied into a program. `name` is "" if it is unknown."""

    name: str
    type: str
    bytes: int
    site: Site | None


class Program(NamedTuple):
    """What one jaxpr holds. `equations` includes those of nested programs."""

    name: str
    equations: int
    repeated: tuple[RepeatedCode, ...] = ()
    constants: tuple[Constant, ...] = ()


class BatchedCond(NamedTuple):
    """A `cond` that vmap turned into a select, with rough operation counts of two branches."""

    site: Site
    batch: int
    cheapest: int
    costliest: int


class Callback(NamedTuple):
    """A Python callback in a program. `identity` matches it with the samples taken inside it."""

    site: Site
    primitive: str
    identity: int
    is_in_loop: bool


class Activity(NamedTuple):
    """What a thread was doing when it was sampled.

    Attributes:
        kind: The kind of work.
        site: The user's line that asked for it.
        detail: A clause that describes it, for a finding's message.
        subkind: A special case of `kind` that has a fix of its own.
        identity: For a callback, that of its `Callback`.
        call: For an operation outside jit, the call that jit should cover.
    """

    kind: ActivityKind
    site: Site | None = None
    detail: str = ""
    subkind: ActivitySubkind = ""
    identity: int = 0
    call: CallToJit | None = None


@dataclass
class LoopSamples:
    """The sampled time of one outermost loop.

    Attributes:
        seconds: All its sampled time, apart from compiling and importing.
        overhead: The part lost to each activity that is not real work.
        last_seen: The clock's reading when it was last found running.
    """

    seconds: float = 0.0
    overhead: defaultdict[Activity, float] = field(default_factory=lambda: defaultdict(float))
    last_seen: float = 0.0


@dataclass
class Evidence:
    """All that the collectors observed in one run. Times are in seconds.

    Attributes:
        seconds: The elapsed time, without `own_seconds`.
        seconds_with_jax: The part after JAX had been imported.
        importing: The sampled part of that which was spent on later imports.
        own_seconds: How long the main thread waited for the doctor to record its programs.
        tracing: The time spent tracing and lowering.
        compiling: The time spent in the compiler.
        compilations: How many programs were compiled.
        last_compilations: The latest few of them.
        unfinished_stages: What JAX was in the middle of at the end.
        compile_costs: The cost of building each program, by its name and calling line.
        recompilations: An entry for each function and cause.
        programs: The time to trace and compile each program that has repeated code or constants.
        unfinished_tracing: The sampled time of each line of a loop that is still being traced.
        batched_conds: Each `cond` of the user's that vmap turned into a select.
        callbacks: The callbacks in all programs, by line and primitive.
        loops: The samples of each outermost loop, and under None those outside any loop.
        samples: How many samples `loops` holds.
        waiting: The sampled time in which the main thread waited for a compiled program.
        spent: The main thread's time, by line and kind, without the imports.
        calls: The calls of compiled programs.
        eager_work: The operations outside jit, by the line of the call that jit should cover.
        differencing: The sampled time in SciPy's finite differences, by line and SciPy's function.
        memory_by_loop: What the process held while each outermost loop ran.
        process_peak_bytes: The most resident memory that the process has had.
        widenings: The first widening to float64 in each function.
        profile: The time inside compiled programs.
        plans: The memory plans of the largest programs, the largest first.
        ran_out_of_memory: Whether the run ended with RESOURCE_EXHAUSTED.
        target: The accelerator that `plans` are for, if they are not for the device in use.
        target_failures: Why each program that has no plan for the target did not compile.
        cache_hits: How many programs came from the persistent compilation cache.
        reading_cache: The part of `compiling` that went to those.
        programs_without_lines: How many of those could not be matched with the current source.
        other_load: The share of the cores that other processes used during the run.
        has_jax: Whether the program imported JAX.
        why_sampling_stopped: The reason, if sampling was not safe.
        missing_hooks: What JAX should have reported during the run, and did not.
        release_notices: A note for each known fault of this JAX whose pattern a program has.
        faults: Exceptions in the doctor's own code.
        folder: The working directory at the start.
        cell_names: The name of each notebook cell, such as "In[3]", by the file that it ran as.
    """

    seconds: float = 0.0
    seconds_with_jax: float = 0.0
    importing: float = 0.0
    own_seconds: float = 0.0
    tracing: float = 0.0
    compiling: float = 0.0
    compilations: int = 0
    last_compilations: list[Compilation] = field(default_factory=list)
    unfinished_stages: list[UnfinishedStage] = field(default_factory=list)
    compile_costs: dict[Compilation, CompileCost] = field(default_factory=dict)
    recompilations: list[Recompilations] = field(default_factory=list)
    programs: dict[Program, float] = field(default_factory=dict)
    unfinished_tracing: dict[Site, float] = field(default_factory=dict)
    batched_conds: dict[BatchedCond, None] = field(default_factory=dict)
    callbacks: dict[tuple[Site, str], Callback] = field(default_factory=dict)
    loops: dict[Site | None, LoopSamples] = field(default_factory=dict)
    samples: int = 0
    waiting: float = 0.0
    spent: dict[Spent, float] = field(default_factory=dict)
    calls: list[Calls] = field(default_factory=list)
    eager_work: dict[Site, EagerWork] = field(default_factory=dict)
    differencing: dict[tuple[Site, str], float] = field(default_factory=dict)
    memory_by_loop: dict[Site, list[MemoryReading]] = field(default_factory=dict)
    process_peak_bytes: int = 0
    widenings: dict[str, Widening] = field(default_factory=dict)
    profile: Profile = field(default_factory=Profile)
    plans: list[Plan] = field(default_factory=list)
    ran_out_of_memory: bool = False
    target: Target | None = None
    target_failures: list[str] = field(default_factory=list)
    cache_hits: int = 0
    reading_cache: float = 0.0
    programs_without_lines: int = 0
    other_load: float = 0.0
    has_jax: bool = False
    why_sampling_stopped: str = ""
    missing_hooks: list[str] = field(default_factory=list)
    release_notices: dict[str, str] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)
    folder: Path = Path()
    cell_names: dict[str, str] = field(default_factory=dict)

    @property
    def run_seconds(self) -> float:
        """The time that a cost is compared with: the run without its imports."""
        return self.seconds_with_jax - self.importing

    @property
    def warm_seconds(self) -> float:
        """The run without its imports, tracing and compiling."""
        return self.run_seconds - self.tracing - self.compiling

    @property
    def executing(self) -> float:
        """The time in compiled programs. Waiting for them covers what the profiler missed."""
        return max(0.0, min(max(self.profile.seconds, self.waiting), self.seconds))

    def spend(self, where: Spent, seconds: float) -> None:
        if seconds > 0:
            self.spent[where] = self.spent.get(where, 0.0) + seconds

    def shown_file(self, file: str) -> str:
        """Returns a cell's name, or a path that is relative to the run's folder if it is below."""
        if file in self.cell_names:
            return self.cell_names[file]
        path = Path(file)
        return str(path.relative_to(self.folder)) if self.folder in path.parents else file

    def mention(self, site: Site, beside: Site | None = None) -> str:
        """Names a line in a message, and leaves out its file if that is the file of `beside`."""
        if beside and site.file == beside.file:
            return f"line {site.line}"
        return f"{self.cell_names.get(site.file) or Path(site.file).name}:{site.line}"
