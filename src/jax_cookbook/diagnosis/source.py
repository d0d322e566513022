"""Tells the reader's code from libraries, and finds the loops and calls in it."""

import ast
import dis
import linecache
import os
import sys
import sysconfig
import threading
import warnings
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path
from types import CodeType, FrameType
from typing import NamedTuple

from jax_cookbook.diagnosis.stacks import Frame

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
_SET_UP_WORDS = {"build", "create", "init", "initialize", "restore", "setup"}
_PARSED_AS = "<jax-cookbook>"
_LIBRARIES = (sysconfig.get_path("stdlib") + os.sep, str(Path(__file__).parents[1]) + os.sep)
# Before Python 3.11.8, two threads that parse at once break each other.
_parsing = threading.RLock()
_own_folders: list[str] = []

if sys.platform != "win32":  # or a child could inherit the lock from a thread that it lacks
    os.register_at_fork(
        before=_parsing.acquire, after_in_parent=_parsing.release, after_in_child=_parsing.release
    )


class Site(NamedTuple):
    file: str
    line: int


def adopt(folder: str) -> None:
    """Counts an installed package as the reader's own, since it is what they asked to run."""
    _own_folders.append(folder)
    _is_own_file.cache_clear()


def is_own(code: CodeType) -> bool:
    # Libraries generate methods that have no file. The program of `python -c` has none either.
    if code.co_filename == "<string>":
        return code.co_name == "<module>" and sys.argv[:1] == ["-c"]
    return _is_own_file(code.co_filename)


@lru_cache(maxsize=4096)
def _is_own_file(file: str) -> bool:
    if file.startswith(tuple(_own_folders)):
        return True
    if file.startswith("<"):
        return file.startswith(("<stdin", "<python-input", "<ipython-input"))
    is_installed = "site-packages" in file or "dist-packages" in file
    return not (is_installed or file.startswith(_LIBRARIES))


def frames_from(frame: FrameType | None) -> Iterator[FrameType]:
    """Only for the calling thread. `stacks` copies the frames of others."""
    while frame:
        yield frame
        frame = frame.f_back


def is_parsing(frames: Iterable[Frame | FrameType]) -> bool:
    """Whether a thread is in `ast.parse`, which the doctor must then keep out of."""
    return any(each.f_code is ast.parse.__code__ for each in frames)


def places_of(frames: Iterable[Frame | FrameType]) -> tuple[Place, ...]:
    return tuple((frame.f_code, frame.f_lasti) for frame in frames)


@lru_cache(maxsize=16384)
def _position(code: CodeType, file: str, offset: int) -> tuple[int | None, ...]:
    """`file` is part of the key, because code objects from different files can be equal."""
    return next(islice(code.co_positions(), max(offset, 0) // 2, None), (None,) * 4)


def site_of(place: Place) -> Site:
    code, offset = place
    return Site(
        code.co_filename, _position(code, code.co_filename, offset)[0] or code.co_firstlineno
    )


def first_own(places: Iterable[Place]) -> Site | None:
    return next((site_of(place) for place in places if is_own(place[0])), None)


def loop_around(place: Place) -> Site | None:
    """The outermost loop of this function that the place is in."""
    file, line = site_of(place)
    starts = (
        start
        for start, end in _parse(file).loops
        if place[0].co_firstlineno <= start <= line <= end
    )
    start = min(starts, default=None)
    return None if start is None else Site(file, start)


def outermost_loop(places: Iterable[Place]) -> Site | None:
    """`places` are listed from the inside out."""
    loops = [loop for place in places if is_own(place[0]) and (loop := loop_around(place))]
    return loops[-1] if loops else None


def call_at(place: Place) -> ast.Call | None:
    """The call that this instruction makes. Calls can share a start, and never an end."""
    code, offset = place
    _, line, _, column = _position(code, code.co_filename, offset)
    while offset > 0 and dis.opname[code.co_code[offset]] == "CACHE":
        offset -= 2
    # In `a @ f(b)`, the product ends where the call does.
    is_call = "CALL" in dis.opname[code.co_code[max(offset, 0)]]
    return _parse(code.co_filename).calls.get((line, column)) if is_call else None


def is_being_converted(place: Place) -> bool:
    """Whether this is the `x[i]` of `float(x[i])` or `x[i].item()`."""
    code, offset = place
    _, line, _, column = _position(code, code.co_filename, offset)
    return (line, column) in _parse(code.co_filename).converted


def silence_parser() -> None:
    """Python has warned about the reader's source already. A new filter resets what was shown."""
    warnings.filterwarnings("ignore", module=_PARSED_AS)


class _Parsed(NamedTuple):
    loops: list[tuple[int, int]]
    calls: dict[tuple[int | None, int | None], ast.Call]
    converted: set[tuple[int | None, int | None]]


@lru_cache(maxsize=256)
def _parse(file: str) -> _Parsed:
    parsed = _Parsed([], {}, set())
    try:
        with _parsing:
            tree = ast.parse("".join(linecache.getlines(file)), _PARSED_AS)
    except (SyntaxError, ValueError):
        return parsed
    for node in ast.walk(tree):
        if isinstance(node, _LOOPS):
            parsed.loops.append((node.lineno, node.end_lineno or node.lineno))
        elif isinstance(node, ast.Call):
            parsed.calls[node.end_lineno, node.end_col_offset] = node
        match node:
            case ast.Call(ast.Name("float" | "int" | "bool"), [ast.Subscript() as item]) | ast.Call(
                ast.Attribute(ast.Subscript() as item, "item" | "tolist")
            ):
                parsed.converted.add((item.end_lineno, item.end_col_offset))
    return parsed


def is_set_up(places: Iterable[Place]) -> bool:
    """Building or loading a model runs many operations and shapes, once."""
    names = (code.co_name.strip("_").split("_") for code, _ in places)
    return any(_SET_UP_WORDS.intersection(words) for words in names)


def inside_loop(places: tuple[Place, ...]) -> tuple[Place, ...]:
    """The part of a stack that its outermost loop has called."""
    loops = [i for i, place in enumerate(places) if is_own(place[0]) and loop_around(place)]
    return places[: loops[-1]] if loops else places
