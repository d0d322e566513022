"""Holds every use of JAX and of other libraries that goes beyond their public APIs.

JAX's events carry no arguments and no program, so those are read from the frames that emit them.
tests/xla/test_jax_internals.py fails when any of this moves.
"""

import copy
import logging
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial, partialmethod
from importlib import import_module
from types import CodeType, FrameType
from typing import Any, Literal

Role = Literal[
    "fetch",
    "transfer",
    "operation",
    "slow call",
    "callback",
    "tree",
    "wrapper",
    "layer",
    "idle",
    "",
]

_FETCHES = {
    *("__array__", "__bool__", "__complex__", "__float__", "__format__", "__index__", "__int__"),
    *("__repr__", "__str__", "_item", "_value", "device_get", "item", "tobytes", "tolist"),
}
_TRANSFERS = {"array", "asarray", "cc_shard_arg", "device_put", "shard_args"}
_CALLBACKS = {"_callback", "_wrapped_callback"}
_TRACING_ENTRIES = {"_trace_for_jit", "trace_to_jaxpr", "trace_to_jaxpr_nocache"}
_WAITS = {"block_until_ready", "effects_barrier", "jit", "make_jit"}
_IDLE_FILES = ("/stages.py", "/profiler.py", "/config.py", "/pmap.py", "/xla_bridge.py")
# These run a callback, and hold the `callback` parameter of its equation in a variable.
CALLBACK_IMPLEMENTATIONS = {"debug_callback_impl", "io_callback_impl", "pure_callback_impl"}
CALLBACK_VARIABLE = "callback"
CALLBACK_PRIMITIVES = {"debug_callback", "debug_print", "io_callback", "pure_callback"}
CONTROL_FLOW = {"cond", "custom_linear_solve", "scan", "while"}


def bind_cpu_collectives_to(address: str) -> None:
    """Makes Gloo listen on this address.

    It otherwise listens on whatever the host's name resolves to, and JAX has no setting for that.
    """
    native: Any = import_module("jaxlib._jax")
    native.make_gloo_tcp_collectives = partial(native.make_gloo_tcp_collectives, hostname=address)


def unregister_listener(
    kind: Literal["event", "event_duration", "scalar"], listener: Callable
) -> None:
    """Removes a listener from `jax.monitoring`. JAX 0.8.0 has only private functions for that."""
    public = getattr(import_module("jax.monitoring"), f"unregister_{kind}_listener", None)
    private = f"_unregister_{kind}_listener_by_callback"
    (public or getattr(import_module("jax._src.monitoring"), private))(listener)


def has_host_copy(value: object) -> bool:
    """Tests whether a value is an array that JAX has fetched from its device, and keeps."""
    return getattr(value, "_npy_value", None) is not None


def _path(code: CodeType) -> str:
    return code.co_filename.replace("\\", "/")


def is_jax(code: CodeType) -> bool:
    return is_jax_file(code.co_filename)


@lru_cache(maxsize=4096)
def is_jax_file(file: str) -> bool:
    """Tests whether a file is JAX's own, wherever JAX is installed."""
    folders = ("/jax/_src/", "/jax/experimental/", "/jaxlib/")
    return any(folder in file.replace("\\", "/") for folder in folders)


@lru_cache(maxsize=16384)
def role_of(code: CodeType) -> Role:
    """Classifies a library's function by what it does for its caller."""
    path, name = _path(code), code.co_name
    if not is_jax(code):
        if path.endswith(("/equinox/_jit.py", "/nnx/transforms/compilation.py")):
            return "wrapper"
        if path.endswith(("/equinox/_filters.py", "/nnx/graph.py", "/nnx/graphlib.py")):
            return "tree"
        return "layer" if any(f"/{each}/" in path for each in ("linen", "optax", "haiku")) else ""
    if path.endswith(("/traceback_util.py", "/util.py")):
        return ""
    if path.endswith(("/tree_util.py", "/tree.py")):
        return "tree"
    if name in _CALLBACKS | CALLBACK_IMPLEMENTATIONS:
        return "callback"
    if name in _FETCHES:
        return "fetch"
    if name in _TRANSFERS or name.startswith("make_array_from"):
        return "transfer"
    if name == "cache_miss":
        return "slow call"
    return "idle" if name in _WAITS or path.endswith(_IDLE_FILES) else "operation"


def is_random(code: CodeType) -> bool:
    """Tests whether this is one of the functions of `jax.random`."""
    return is_jax(code) and ("/_src/random/" in _path(code) or _path(code).endswith("/random.py"))


def is_indexing(code: CodeType) -> bool:
    """Tests whether this is what `array[index]` calls."""
    return is_jax(code) and code.co_name in ("__getitem__", "_getitem")


def is_tree_map(code: CodeType) -> bool:
    return role_of(code) == "tree" and code.co_name.startswith("tree_map")


def is_tracing_entry(code: CodeType) -> bool:
    """Tests whether this is where jit, or control flow outside jit, begins to trace."""
    return code.co_name in _TRACING_ENTRIES and is_jax(code)


def is_building_a_program(codes: Iterable[CodeType]) -> bool:
    """Tests whether a stack, listed from the inside out, is tracing something to compile it.

    Outside jit, Flax Linen also traces each parameter's initializer on every call, for its shape.
    """
    is_building = False
    for code in codes:
        if is_tracing_entry(code):
            is_building = True
        elif code.co_name == "param" and _path(code).endswith("/flax/core/scope.py"):
            is_building = False
    return is_building


def is_pure_callback(code: CodeType) -> bool:
    return code.co_name == "pure_callback_impl"


def unbatched(value: Any) -> Any:
    """Returns the whole array behind the slice that vmap shows to a function."""
    while type(value).__name__ == "BatchTracer":
        value = value.val
    return value


def may_be_computing(codes: list[CodeType]) -> bool:
    """Tests whether a stack, listed from the outside in, may be inside a compiled program.

    On a CPU, a program that looks cheap runs in the calling thread, and any loop can look cheap.
    """
    path, name = _path(codes[-1]), codes[-1].co_name
    if name == "apply_primitive":
        return any("/control_flow/" in _path(code) for code in codes)
    is_launcher = path.endswith("/pxla.py") or role_of(codes[-1]) == "wrapper"
    return is_launcher and name in ("__call__", "_call")


def is_transforming(codes: list[CodeType]) -> bool:
    """Tests whether a stack passes through autodiff or vmap."""
    return any(_path(code).endswith(("/ad.py", "/batching.py")) for code in codes)


@dataclass(frozen=True)
class JitCall:
    """A call of a jitted function, as its caller wrote it.

    Attributes:
        static: The positions and names of static arguments. None where, as in Equinox, whatever
            is not an array is static.
        caller: The frame that made the call.
    """

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    static: frozenset[int | str] | None
    caller: FrameType | None

    @property
    def is_primitive(self) -> bool:
        """Whether JAX made the function, to run one operation outside jit."""
        return getattr(self.function, "_apply_primitive", False) is True


def jit_call(frames: list[FrameType]) -> JitCall | None:
    """Finds the call that missed jit's cache, in a stack that is listed from the inside out."""
    misses = (i for i, frame in enumerate(frames) if role_of(frame.f_code) == "slow call")
    if (index := next(misses, None)) is None:
        return None
    found = frames[index].f_locals
    info = found["jit_info"]
    static = frozenset((*info.static_argnums, *info.static_argnames))
    callers = [frame for frame in frames[index + 1 :] if not _is_traceback_filter(frame.f_code)]
    call = JitCall(found["fun"], found["args"], found["kwargs"], static, next(iter(callers), None))
    for frame in callers:
        if role_of(frame.f_code) != "wrapper":
            break
        local = frame.f_locals
        if "jit_wrapper" in local:
            return JitCall(
                local["jit_wrapper"].__wrapped__, local["args"], local["kwargs"], None, frame
            )
        if hasattr(local.get("self"), "fun") and "args" in local:
            return JitCall(local["self"].fun, local["args"], local["kwargs"], static, frame)
    return call


def is_dispatching(frames: list[FrameType]) -> bool:
    """Tests whether a stack is compiling for a plain jitted call, which `jit_call` must find."""
    codes = [each.f_code for each in frames if is_jax(each.f_code)]
    launchers = ("/pjit.py", "/pxla.py", "/dispatch.py", "/profiler.py", "/traceback_util.py")
    others = [code for code in codes if not _path(code).endswith((*launchers, "/monitoring.py"))]
    return any(_path(code).endswith("/pjit.py") for code in codes) and all(
        _path(code).endswith(("/core.py", "/util.py")) for code in others
    )


def _is_traceback_filter(code: CodeType) -> bool:
    return _path(code).endswith("/traceback_util.py")


def program_being_lowered(frames: list[FrameType]) -> Any:
    """Returns the jaxpr that this stack is lowering."""
    (frame, *_) = (each for each in frames if each.f_code.co_name == "_cached_lowering_to_hlo")
    return frame.f_locals["closed_jaxpr"]


def embeds_constants() -> bool:
    """Tests whether JAX copies closed-over arrays into the programs that it compiles."""
    import jax

    settings = jax.config.values
    has_limit = settings.get("jax_embedded_constants_max_bytes", -1) >= 0
    # JAX 0.12.2 has only the limit, and versions before it use that only with this switch.
    return not settings.get("jax_use_simplified_jaxpr_constants", has_limit)


def constants_of(program: Any) -> Iterator[tuple[Any, Any]]:
    """Yields each variable that stands for a closed-over array, with the array."""
    if hasattr(program, "consts"):
        yield from zip(getattr(program, "jaxpr", program).constvars, program.consts, strict=False)


def stack_of(equation: Any) -> tuple[tuple[CodeType, int], ...]:
    """Returns the code and offset of each frame that made an equation, from the inside out."""
    return _raw_frames(equation.source_info.traceback)


def origin_key(equation: Any) -> tuple[int, ...]:
    """Returns a key that is equal for equations with equal stacks.

    It is far cheaper to hash than the code objects are.
    """
    traceback = equation.source_info.traceback
    codes, offsets = traceback.raw_frames() if traceback else ((), ())
    return (id(equation.primitive), *map(id, codes), *offsets)


def _raw_frames(traceback: Any) -> tuple[tuple[CodeType, int], ...]:
    return tuple(zip(*traceback.raw_frames(), strict=True)) if traceback else ()


def watch_batched_conds(
    listener: Callable[[tuple[Any, ...], int, tuple[tuple[CodeType, int], ...]], None],
    guarded: Callable[[Callable[..., None]], Callable[..., None]],
) -> Callable[[], None]:
    """Reports the branches, batch size and origin of each cond that vmap turns into a select.

    Nothing of it is left in the jaxpr. Returns the function that stops the reports.
    """
    from jax import lax
    from jax._src import source_info_util
    from jax._src.interpreters import batching

    rules: Any = batching.fancy_primitive_batchers
    rule = rules[lax.cond_p]

    @guarded
    def report(axis_data: Any, args: Any, dims: Any, **params: Any) -> None:
        if dims[0] is not None and "branches_platforms" not in params:
            origin = _raw_frames(source_info_util.current().traceback)
            listener(params["branches"], axis_data.size, origin)

    def watched(*args: Any, **params: Any) -> Any:
        report(*args, **params)
        return rule(*args, **params)

    rules[lax.cond_p] = watched
    return partial(rules.__setitem__, lax.cond_p, rule)


@contextmanager
def cache_miss_explanations(listener: Callable[[str], None]) -> Iterator[None]:
    """Passes JAX's explanation of each tracing cache miss to `listener`, and not to the log."""
    import jax

    is_wanted = jax.config.values["jax_explain_cache_misses"]

    def divert(record: logging.LogRecord) -> bool:
        message = record.getMessage()
        if message.startswith("TRACING CACHE MISS"):
            listener(message)
        return is_wanted or not ("CACHE MISS" in message or "persistent" in message.lower())

    modules = ("compiler", "compilation_cache", "interpreters.partial_eval", "pjit")
    loggers = [logging.getLogger(f"jax._src.{each}") for each in modules]
    for logger in loggers:
        logger.addFilter(divert)
    try:
        with jax.explain_cache_misses(True):
            yield
    finally:
        for logger in loggers:
            logger.removeFilter(divert)


def read_explanation(explanation: str) -> tuple[str, str] | None:
    """Returns the function that a cache miss is about, and what changed, or "" if it is new."""
    if found := re.search(r"never seen function:\s+(\S+)", explanation):
        return found[1].rpartition(".")[2], ""
    if found := re.search(r"for (\S+)[^\n]*\n.*?previous key:(.*)", explanation, re.S):
        return found[1].rpartition(".")[2], " ".join(found[2].replace("* ", "").split())
    return None


def watch_executables(listener: Callable[[Any], None]) -> Callable[[], None]:
    """Reports each executable that JAX compiles or loads. Returns the function that stops that."""
    compiler: Any = import_module("jax._src.compiler")
    return _wrap(compiler, "compile_or_get_cached", after=listener)


def module_being_compiled(frames: Iterable[FrameType]) -> bytes:
    """Returns the `HloModuleProto` of the program that this stack has just lowered."""
    frame = next(frame for frame in frames if frame.f_code.co_name == "_cached_compilation")
    bytecode = import_module("jax._src.interpreters.mlir").module_to_bytecode
    convert = import_module("jaxlib._jax").mlir.mlir_module_to_xla_computation
    computation = convert(bytecode(frame.f_locals["computation"]), use_tuple_args=False)
    return bytes(computation.as_serialized_hlo_module_proto())


def watch_calls(listener: Callable[[Any, tuple[Any, ...], Any, Any], None]) -> Callable[[], None]:
    """Reports the function, arguments, keywords and result of each call of a compiled program.

    A warm call is reported by the hook that `jax_debug_nans` uses, while that is off. Any other is
    reported with flat arguments. Returns the function that stops the reports.
    """
    api: Any = import_module("jax._src.api")
    state = api._post_hook_state
    hook = api._post_hook_state = _SharedHook(state, listener)
    executor = import_module("jax._src.interpreters.pxla").ExecuteReplicated
    execute = executor.__call__

    def watched(self: Any, *args: Any) -> Any:
        results = execute(self, *args)
        listener(self, args, {}, results[0] if len(results) == 1 else results)
        return results

    def stop() -> None:
        executor.__call__ = execute
        api._post_hook_state = state
        if state.get_global() is listener:
            state.set_global(outer)

    outer = state.get_global()
    if outer is None or isinstance(state, _SharedHook):
        hook.set_global(None)
    if state.get_local() is None:
        hook.set_local(None)
    executor.__call__ = watched
    return stop


class _SharedHook:
    """Stands for JAX's setting of its hook, and puts the listener back whenever JAX clears it.

    JAX does that whenever it leaves a block in which it has turned the check for NaNs off.
    """

    def __init__(self, state: Any, listener: Callable[..., None]) -> None:
        self._state, self._listener = state, listener
        self.get_global, self.get_local = state.get_global, state.get_local

    def set_global(self, hook: Any) -> None:
        self._state.set_global(hook or self._listener)

    def set_local(self, hook: Any) -> None:
        if hook is None and self.get_global() is self._listener:
            hook = import_module("jax._src.api").config_ext.unset
        self._state.set_local(hook)


def name_of_called(function: Any) -> str:
    """Returns the name of a function that `watch_calls` has reported."""
    if name := getattr(function, "__name__", None):
        return str(name)
    name = function.name if hasattr(function, "name") else function.__getstate__()["function_name"]
    return str(name[4:-1] if name.startswith("jit(") else name)


def is_operation(function: Any) -> bool:
    """Tests whether a function that is jitted is one of JAX's own."""
    is_named = hasattr(function, "__name__")
    return is_named and str(getattr(function, "__module__", "")).startswith("jax.")


def array_type() -> type:
    """Returns the class of concrete arrays, which is faster to test for than `jax.Array`."""
    kind: type = import_module("jax._src.array").ArrayImpl
    return kind


def is_explicit_adaptive_step(own_files: Iterable[str], all_files: Iterable[str]) -> bool:
    """Tests for Diffrax's loop, from the files behind its own body and behind all that it runs."""

    def uses(files: Iterable[str], part: str) -> bool:
        return any(part in file.replace("\\", "/") for file in files)

    is_implicit = uses(all_files, "/diffrax/_root_finder/") or uses(all_files, "/optimistix/_root")
    is_adaptive = uses(own_files, "/diffrax/_step_size_controller/pid.py")
    return is_adaptive and uses(all_files, "/diffrax/_solver/runge_kutta.py") and not is_implicit


def is_scipy_differencing(code: CodeType) -> bool:
    """Tests whether this is where SciPy's optimizers estimate a derivative."""
    return code.co_name == "approx_derivative" and _path(code).endswith("/optimize/_numdiff.py")


def watch_lowerings(listener: Callable[[Callable[[str], Any]], None]) -> Callable[[], None]:
    """Reports each program that JAX lowers, as a function that lowers it for another platform.

    Returns the function that stops the reports.
    """
    pjit: Any = import_module("jax._src.pjit")
    lower = pjit._resolve_and_lower

    def watched(*args: Any, **params: Any) -> Any:
        lowering = lower(*args, **params)
        listener(lambda platform: lower(*args, **params | {"lowering_platforms": (platform,)}))
        return lowering

    pjit._resolve_and_lower = watched
    return partial(setattr, pjit, "_resolve_and_lower", lower)


def lower_for(platform: str, jitted: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Lowers a function that JAX, NNX or Equinox has jitted, for a platform such as "cuda"."""
    traced: Any = import_module("jax.stages").Traced
    # The libraries' wrappers do not pass a platform on.
    original, traced.lower = (
        traced.lower,
        partialmethod(traced.lower, lowering_platforms=(platform,)),
    )
    try:
        lowered = jitted.lower(*args, **kwargs)
    finally:
        traced.lower = original
    return getattr(lowered, "lowered", lowered)._lowering


def device_count_of(lowering: Any) -> int:
    return int(lowering.compile_args["num_devices"])


def compile_on(devices: list[Any], lowering: Any, options: dict[str, Any] | None) -> Any:
    """Compiles a lowered program for other devices than those that hold its arguments."""
    from jax.sharding import NamedSharding

    def without_devices(sharding: Any) -> Any:
        is_named = isinstance(sharding, NamedSharding)
        return sharding.update(mesh=sharding.mesh.abstract_mesh) if is_named else sharding

    moved = copy.copy(lowering)
    moved.compile_args = lowering.compile_args | {"backend": devices[0].client}
    for name in ("in_shardings", "out_shardings"):
        moved.compile_args[name] = tuple(map(without_devices, moved.compile_args[name]))
    moved._device_list = moved._executable = None
    return moved.compile(options, device_assignment=tuple(devices))


def live_executables() -> list[Any]:
    """Returns the executables that exist now. It starts the backend."""
    import jax

    return list(jax.local_devices()[0].client.live_executables())


def executable_of(compiled: Any) -> Any:
    """Returns the executable behind the result of `lower().compile()`, in JAX, NNX or Equinox."""
    return getattr(compiled, "compiled", compiled).runtime_executable()


def as_function_of_all_arrays(program: Any) -> tuple[Callable[..., Any], list[Any], list[int]]:
    """Turns a traced program into a function of its arguments and then its closed-over arrays.

    Also returns those arrays, and the positions of all that a jitted call in the program donates.
    """
    jaxpr, count = program.jaxpr, len(program.in_avals)
    donated = {
        id(variable)
        for equation in jaxpr.eqns
        for variable, is_donated in zip(
            equation.invars, equation.params.get("donated_invars", ()), strict=False
        )
        if is_donated
    }
    variables = [*jaxpr.invars[len(jaxpr.invars) - count :], *jaxpr.constvars]
    evaluate = import_module("jax.core").eval_jaxpr
    return (
        lambda *arrays: evaluate(jaxpr, arrays[count:], *arrays[:count]),
        list(program.consts),
        [position for position, variable in enumerate(variables) if id(variable) in donated],
    )


def module_name(executable: Any) -> str:
    return str(executable.hlo_modules()[0].name)


def serialized_module(executable: Any) -> bytes:
    """Returns an executable's optimized `HloModuleProto`."""
    return bytes(executable.hlo_modules()[0].as_serialized_hlo_module_proto())


def memory_statistics(executable: Any) -> Any:
    """Returns what `Compiled.memory_analysis()` would."""
    return executable.get_compiled_memory_stats()


def running_platform() -> str | None:
    """Returns the default platform, or None until something else starts the backend."""
    import jax

    has_started = import_module("jax._src.xla_bridge").backends_are_initialized()
    return jax.default_backend() if has_started else None


class ProfilerAccess:
    """Opens profiler sessions that write no files, for as long as the program itself wants none.

    A process can have one session at a time, so `give_way` is called before the program opens one.
    """

    def __init__(self, give_way: Callable[[], None]) -> None:
        profiler: Any = import_module("jax._src.profiler")
        self._session = profiler._profiler.ProfilerSession
        self._options = profiler.ProfileOptions()
        self._options.python_tracer_level, self._options.host_tracer_level = 0, 1
        self._options.enable_hlo_proto = False
        state = profiler._profile_state
        session = state.session if hasattr(state, "session") else state.profile_session
        self.is_taken = bool(session or profiler._profiler_server)
        self._restorers = [
            _wrap(profiler._profiler, name, before=give_way)
            for name in ("ProfilerSession", "start_server")
        ]

    def open(self) -> Callable[[], Any]:
        """Starts a session. Returns the function that ends it and returns its `ProfileData`."""
        stop: Callable[[], Any] = self._session(self._options).stop_and_get_profile_data
        return stop

    def release(self) -> None:
        for restore in self._restorers:
            restore()


def _wrap(
    module: Any,
    name: str,
    before: Callable[[], None] = lambda: None,
    after: Callable[[Any], None] = lambda result: None,
) -> Callable[[], None]:
    """Replaces a module's function with one that also calls hooks. Returns what undoes that."""
    original = getattr(module, name)

    def wrapped(*args: Any, **kwargs: Any) -> Any:
        before()
        result = original(*args, **kwargs)
        after(result)
        return result

    setattr(module, name, wrapped)
    return partial(setattr, module, name, original)


@contextmanager
def _replaced(module: Any, **values: Any) -> Iterator[None]:
    originals = {name: getattr(module, name) for name in values}
    try:
        for name, value in values.items():
            setattr(module, name, value)
        yield
    finally:
        for name, value in originals.items():
            setattr(module, name, value)


@contextmanager
def as_if_on_gpu(capability: str, prefix: str) -> Iterator[None]:
    """Lets JAX lower cuDNN's attention and host callbacks for a GPU of this compute capability.

    The attention's name gets `prefix` in place of "__cudnn$", so that XLA does not ask cuDNN.
    """
    attention: Any = import_module("jax._src.cudnn.fused_attention_stablehlo")
    mlir: Any = import_module("jax._src.interpreters.mlir")
    names, get_backend = attention._custom_name_maps, mlir.ModuleContext.get_backend

    def any_backend(context: Any, optional: bool = False) -> Any:
        return get_backend(context, optional=True) if optional else context.backend

    with (
        _replaced(mlir.ModuleContext, get_backend=any_backend),
        _replaced(
            attention,
            check_cudnn_version=lambda: 91_300,
            check_compute_capability=lambda least: float(capability) >= float(least),
            is_cuda_compute_capability_equal=lambda other: capability == other,
            _custom_name_maps={key: names[key].replace("__cudnn$", prefix) for key in names},
        ),
        # This changes only the key of JAX's cache, so that a real call never gets such a lowering.
        _replaced(
            mlir, LoweringParameters=partial(mlir.LoweringParameters, override_lowering_rules=())
        ),
    ):
        yield


@contextmanager
def abstract_meshes_on(devices_for: Callable[[int], list[Any]]) -> Iterator[None]:
    """Gives an abstract mesh devices while it is lowered, as `custom_partitioning` requires."""
    pxla: Any = import_module("jax._src.interpreters.pxla")
    assign = pxla._get_and_check_device_assignment

    def with_devices(*args: Any) -> tuple[Any, Any, int]:
        backend, devices, count = assign(*args)
        return backend, devices or tuple(devices_for(count)), count

    with _replaced(pxla, _get_and_check_device_assignment=with_devices):
        yield


def without_host_callbacks(lowering: Any) -> Any:
    """Drops the Python functions that a program calls. The calls stay in it, and cannot run."""
    stripped = copy.copy(lowering)
    stripped.compile_args = lowering.compile_args | {"host_callbacks": []}
    return stripped


def nnx_leaf_in(argument_name: str) -> tuple[str, int] | None:
    """Reads the name that `nnx.jit` gives an array: that of its module, and its place in it."""
    found = re.fullmatch(r"(.*)\.states?(?:\[0\])?\[(\d+)\](?:\.value)?", argument_name)
    return (found[1], int(found[2])) if found else None


@contextmanager
def without_persistent_cache() -> Iterator[None]:
    """Compiles afresh. A cached program may have old line numbers, and writes no dump.

    JAX's own setting is read only once in a process.
    """
    with _replaced(import_module("jax._src.compilation_cache"), is_cache_used=lambda _: False):
        yield
