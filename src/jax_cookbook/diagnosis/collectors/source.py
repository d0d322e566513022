"""Tells the user's code from libraries, and finds the loops and calls in its source."""

import ast
import dis
import linecache
import os
import re
import sys
import sysconfig
import threading
import warnings
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path
from types import CodeType, FrameType
from typing import NamedTuple, Protocol

from jax_cookbook._xla import jax_internals
from jax_cookbook.diagnosis.evidence import Site

# A place in running code: a function, and the offset of an instruction in it.
Place = tuple[CodeType, int]

_LOOPS = (
    ast.For,
    ast.AsyncFor,
    ast.While,
    ast.ListComp,
    ast.SetComp,
    ast.DictComp,
    ast.GeneratorExp,
)
_SETUP_WORDS = {"build", "create", "init", "initialize", "restore", "setup"}
_CONSTRUCTORS = {"__init__", "__post_init__"}
# The `jax-cookbook` script, if that is how this process was started.
_LAUNCHER = sys.argv[0] if sys.argv and Path(sys.argv[0]).stem == "jax-cookbook" else None
_PARSED_AS = "<jax-cookbook>"
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep
_OWN_FOLDER = str(Path(__file__).parents[2]) + os.sep
# Before Python 3.11.8, two threads that parse at once break each other.
_parsing = threading.RLock()
_user_folders: list[str] = []

if sys.platform != "win32":  # or a child could inherit the lock from a thread that it lacks
    os.register_at_fork(
        before=_parsing.acquire, after_in_parent=_parsing.release, after_in_child=_parsing.release
    )


class HasPlace(Protocol):
    """A frame, or a copy of one."""

    @property
    def f_code(self) -> CodeType: ...

    @property
    def f_lasti(self) -> int: ...


def add_user_folder(folder: str) -> None:
    """Counts an installed package as the user's code, since it is what they asked to run."""
    _user_folders.append(folder)
    is_user_file.cache_clear()


def is_user_code(code: CodeType) -> bool:
    """Tests whether code is the user's, and not a library's."""
    # Libraries generate methods that have no file. The program of `python -c` has none either.
    if code.co_filename == "<string>":
        return code.co_name == "<module>" and sys.argv[:1] == ["-c"]
    return is_user_file(code.co_filename)


@lru_cache(maxsize=4096)
def is_user_file(file: str) -> bool:
    """Tests whether a file is the user's, and not a library's."""
    if jax_internals.is_jax_file(file) or is_own_file(file):
        return False
    if file.startswith(tuple(_user_folders)):
        return True
    if file.startswith("<"):
        return file.startswith(("<stdin", "<python-input", "<ipython-input"))
    is_installed = "site-packages" in file or "dist-packages" in file or file == _LAUNCHER
    return not (is_installed or file.startswith(_STANDARD_LIBRARY))


def is_own_file(file: str) -> bool:
    return file.startswith(_OWN_FOLDER)


def frames_from(frame: FrameType | None) -> Iterator[FrameType]:
    """Yields a frame of the calling thread and its callers. Other threads' are not safe to hold."""
    while frame:
        yield frame
        frame = frame.f_back


def is_parsing(frames: Iterable[HasPlace]) -> bool:
    """Tests whether a thread is in `ast.parse`, which the doctor must then not call."""
    return any(each.f_code is ast.parse.__code__ for each in frames)


def places_of(frames: Iterable[HasPlace]) -> tuple[Place, ...]:
    return tuple((frame.f_code, frame.f_lasti) for frame in frames)


@lru_cache(maxsize=16384)
def _position(code: CodeType, file: str, offset: int) -> tuple[int | None, ...]:
    """Returns an instruction's lines and columns.

    `file` is part of the cache key, because code objects from different files can be equal.
    """
    return next(islice(code.co_positions(), max(offset, 0) // 2, None), (None,) * 4)


def site_of(place: Place) -> Site:
    code, offset = place
    return Site(
        code.co_filename, _position(code, code.co_filename, offset)[0] or code.co_firstlineno
    )


def first_user_site(places: Iterable[Place]) -> Site | None:
    """Returns the line of the first place that is in the user's code."""
    return next((site_of(place) for place in places if is_user_code(place[0])), None)


def loop_around(place: Place) -> Site | None:
    """Returns the outermost loop around a place, within its own function."""
    loop = loop_node_around(place)
    return Site(place[0].co_filename, loop.lineno) if loop else None


def loop_node_around(place: Place) -> ast.stmt | ast.expr | None:
    file, line = site_of(place)
    return _loop_at(file, place[0].co_firstlineno, line)


@lru_cache(maxsize=4096)
def _loop_at(file: str, function_start: int, line: int) -> ast.stmt | ast.expr | None:
    loops = (
        loop
        for loop in _parse(file).loops
        if function_start <= loop.lineno <= line <= (loop.end_lineno or loop.lineno)
    )
    return min(loops, key=lambda loop: loop.lineno, default=None)


def returns_a_value(code: CodeType) -> bool:
    return not _parse(code.co_filename).returns.isdisjoint(line for *_, line in code.co_lines())


def outermost_loop(places: Iterable[Place]) -> Site | None:
    """Returns the user's outermost loop on a stack that is listed from the inside out."""
    loops = [loop for place in places if is_user_code(place[0]) and (loop := loop_around(place))]
    return loops[-1] if loops else None


def call_at(place: Place) -> ast.Call | None:
    """Returns the call that an instruction makes. Calls are found by their end, which is unique."""
    code, offset = place
    _, line, _, column = _position(code, code.co_filename, offset)
    while offset > 0 and dis.opname[code.co_code[offset]] == "CACHE":
        offset -= 2
    # In `a @ f(b)`, the product ends where the call does.
    is_call = "CALL" in dis.opname[code.co_code[max(offset, 0)]]
    return _parse(code.co_filename).calls.get((line, column)) if is_call else None


def is_being_converted(place: Place) -> bool:
    """Tests whether a place is the `x[i]` of `float(x[i])` or `x[i].item()`."""
    code, offset = place
    _, line, _, column = _position(code, code.co_filename, offset)
    return (line, column) in _parse(code.co_filename).converted


@lru_cache(maxsize=4096)
def is_registered_for_pytrees(code: CodeType) -> bool:
    """Tests whether a function's file passes it to `register_pytree_node` or the like."""
    return any(
        getattr(node, "id", getattr(node, "attr", "")) == code.co_name
        or (isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno)
        for call in _parse(code.co_filename).calls.values()
        if "register_pytree" in getattr(call.func, "id", getattr(call.func, "attr", ""))
        for node in ast.walk(call)
    )


def ignore_parser_warnings() -> None:
    """Hides the warnings from parsing the user's source, which Python has shown already.

    Call it before the program runs: a new filter makes Python show earlier warnings again.
    """
    warnings.filterwarnings("ignore", module=_PARSED_AS)


class _Parsed(NamedTuple):
    """A file's loops, lines that return a value, and calls and converted items by their ends."""

    loops: list[ast.stmt | ast.expr]
    returns: set[int]
    calls: dict[tuple[int | None, int | None], ast.Call]
    converted: set[tuple[int | None, int | None]]


@lru_cache(maxsize=256)
def _parse(file: str) -> _Parsed:
    parsed = _Parsed([], set(), {}, set())
    try:
        with _parsing:
            tree = ast.parse("".join(linecache.getlines(file)), _PARSED_AS)
    except (SyntaxError, ValueError):
        return parsed
    for node in ast.walk(tree):
        if isinstance(node, _LOOPS):
            parsed.loops.append(node)
        elif isinstance(node, ast.Return) and node.value:
            parsed.returns.add(node.lineno)
        elif isinstance(node, ast.Call):
            parsed.calls[node.end_lineno, node.end_col_offset] = node
        match node:
            case ast.Call(ast.Name("float" | "int" | "bool"), [ast.Subscript() as item]) | ast.Call(
                ast.Attribute(ast.Subscript() as item, "item" | "tolist")
            ):
                parsed.converted.add((item.end_lineno, item.end_col_offset))
    return parsed


def names_on(site: Site) -> set[str]:
    """Returns the identifiers on a line."""
    return set(re.findall(r"\w+", linecache.getline(*site).partition("#")[0]))


def package_of(file: str) -> str:
    """Returns the name of the installed package that a file belongs to, or ""."""
    found = re.search(r"(?:site|dist)-packages[/\\](\w+)", file)
    return found[1] if found else ""


def is_setup_code(places: tuple[Place, ...]) -> bool:
    """Tests whether a stack is in a constructor, or in a library's function that builds a model.

    What the user calls a function says nothing. And one that the user's loop calls is part of that
    loop's work.
    """
    for code, offset in reversed(places):
        is_users, words = is_user_code(code), code.co_name.split("_")
        if code.co_name in _CONSTRUCTORS or (not is_users and _SETUP_WORDS.intersection(words)):
            return True
        if is_users and loop_around((code, offset)):
            return False
    return False
