"""Reads a stack for the library that the user called, and for the call that jit should cover."""

import ast
import re
import sys
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise, takewhile

from jax_cookbook._xla import jax_internals
from jax_cookbook.diagnosis.collectors import source
from jax_cookbook.diagnosis.collectors.source import Place
from jax_cookbook.diagnosis.evidence import Site
from jax_cookbook.diagnosis.evidence.host import CallToJit, LibraryCall

# When one of these calls the user's function, the call into the library can be traced as a whole.
_MODEL_LIBRARIES = {"blackjax", "diffrax", "flax", "haiku", "numpyro", "optax", "optimistix"}
_PARAMETER_LIBRARIES = {"equinox", "flax", "haiku", "optax"}
# A function that uses one of these needs values or has effects, so jit would break it.
_HOST_NAMES = {
    *("block_until_ready", "device_get", "float", "input", "int", "item", "logging", "np"),
    *("numpy", "open", "plt", "print", "scipy", "time", "tolist", "tqdm"),
}
_ADDING_METHODS = {"append", "appendleft", "extend", "insert"}
_LONGEST_CALLEE = 40


@lru_cache(maxsize=4096)
def package_of(file: str) -> str:
    """Names the library that a file belongs to. Flax's two APIs count as two libraries."""
    if jax_internals.is_jax_file(file) or source.is_own_file(file):
        return ""
    flax = re.search(r"[/\\]flax[/\\](nnx|linen)[/\\]", file)
    return f"flax.{flax[1]}" if flax else source.package_of(file)


def library_called(stack: Sequence[Place]) -> LibraryCall:
    """Returns what the innermost of the user's lines called, on a stack from the inside out."""
    return _outermost_library(list(takewhile(lambda at: not source.is_user_code(at[0]), stack)))


def _outermost_library(stack: Sequence[Place]) -> LibraryCall:
    """Finds the first public function of a library, past its decorators and Equinox's wrappers."""
    calls = [
        LibraryCall(package, code.co_qualname)
        for code, _ in reversed(stack)
        if (package := package_of(code.co_filename))
    ]
    return min(
        calls,
        key=lambda call: (
            call.package == "equinox",
            call.function.startswith("_") or "<locals>" in call.function,
        ),
        default=LibraryCall(),
    )


def call_to_jit(stack: Sequence[Place]) -> CallToJit | None:
    """Returns the outermost call that jit could cover, on a stack from the inside out.

    That is the outermost call into a transformation or a model, and then any caller of it that
    does nothing but compute.
    """
    users = [depth for depth, (code, _) in enumerate(stack) if source.is_user_code(code)]
    if not users or any(code.co_filename.startswith("<frozen") for code, _ in stack[: users[0]]):
        return None  # a library runs operations while it is imported
    chosen = users[0]
    for inner, outer in pairwise(users):
        between = stack[inner + 1 : outer]
        is_direct = all(package_of(code.co_filename) == "equinox" for code, _ in between)
        if any(map(_traces_its_callee, between)) or (
            chosen == inner and is_direct and _only_computes(stack[inner])
        ):
            chosen = outer
    inside = stack[:chosen]
    library = _outermost_library(inside)
    is_model = any(map(_traces_its_callee, stack[users[0] : chosen])) or any(
        code.co_name == "__call__" and source.is_user_code(code) for code, _ in inside
    )
    call = source.call_at(stack[chosen]) if chosen > users[0] or library.package else None
    callee = ast.unparse(call.func) if call else ""
    return CallToJit(
        source.site_of(stack[chosen]),
        callee if len(callee) <= _LONGEST_CALLEE else f"{callee[:_LONGEST_CALLEE]}...",
        library,
        _is_setup(inside, library),
        is_model,
        tuple(name for name in ("equinox", "flax.nnx") if name in sys.modules),
    )


def _is_setup(stack: Sequence[Place], library: LibraryCall) -> bool:
    if library.package == "flax.linen":  # which constructs its layers on every call
        return "init" in library.function
    if library.package and library.package.partition(".")[0] not in _PARAMETER_LIBRARIES:
        return False
    return source.is_setup_code(tuple(at for at in stack if not jax_internals.is_jax(at[0])))


def _traces_its_callee(place: Place) -> bool:
    code = place[0]
    if jax_internals.is_jax(code):
        return jax_internals.role_of(code) == "operation"
    return package_of(code.co_filename).partition(".")[0] in _MODEL_LIBRARIES


def _only_computes(place: Place) -> bool:
    """Tests whether the function around a place looks as if it could be jitted."""
    code = place[0]
    is_layer = code.co_name in ("__call__", "__init__")
    if code.co_name.startswith("<"):
        return code.co_name == "<lambda>" and _HOST_NAMES.isdisjoint(code.co_names)
    # jit would unroll a loop, which is right only for a model's layers.
    if source.loop_around(place) and not is_layer:
        return False
    # A model uses NumPy and `int` for its sizes.
    allowed = {"float", "int", "np", "numpy"} if is_layer else set()
    has_result = is_layer or source.returns_a_value(code)
    return has_result and (_HOST_NAMES - allowed).isdisjoint(code.co_names)


def differencing_call(stack: Sequence[Place]) -> tuple[Site, str] | None:
    """Returns the user's line and the function that it called, if SciPy is differencing."""
    for depth, (code, _) in enumerate(stack):
        if jax_internals.is_scipy_differencing(code):
            site = source.first_user_site(stack[depth:])
            return site and (site, library_called(stack[depth:]).function)
    return None


def keeper_of(stack: Sequence[Place]) -> Site | None:
    """Finds the line of a loop that adds the result of a call to a list or a dictionary."""
    for place in stack:
        if source.is_user_code(place[0]) and (loop := source.loop_node_around(place)):
            file, line = source.site_of(place)
            if not isinstance(loop, ast.stmt):
                return Site(file, line)  # a comprehension keeps all that it makes
            if keeping := _keeping_statement(loop, line):
                return Site(file, keeping.lineno)
    return None


def _keeping_statement(loop: ast.stmt, line: int) -> ast.stmt | None:
    """Follows the names that a line assigns through a loop's body, until one is stored."""
    kinds = (ast.Assign, ast.AugAssign, ast.Expr)
    statements = [node for node in ast.walk(loop) if isinstance(node, kinds)]
    names: set[str] = set()
    for statement in sorted(statements, key=lambda node: node.lineno):
        is_the_call = statement.lineno <= line <= (statement.end_lineno or 0)
        if not (is_the_call or names & _arrays_in(statement.value)):
            continue
        match statement:
            case ast.Expr(ast.Call(ast.Attribute(attr=method))) if method in _ADDING_METHODS:
                return statement
            case ast.Assign([ast.Subscript()]) | ast.AugAssign(value=ast.List() | ast.Tuple()):
                return statement
            case ast.Assign(targets):
                names.update(*map(_arrays_in, targets))
    return None


def _arrays_in(node: ast.AST) -> set[str]:
    """Returns the names in an expression, apart from those that it reduces to a number."""
    match node:
        case ast.Name(name):
            return {name}
        case ast.Call(
            ast.Name("float" | "int" | "len") | ast.Attribute(attr="item" | "mean" | "sum")
        ):
            return set()
    return set().union(*map(_arrays_in, ast.iter_child_nodes(node)))
