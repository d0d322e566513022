"""Reads and writes results files."""

import json
import os
import re
import uuid
from dataclasses import MISSING, asdict, fields, is_dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, get_args, get_origin

from jax_cookbook.errors import UsageError
from jax_cookbook.results import FORMAT, Results

SIZE_LIMIT = 32_000_000
# Put on one line, since pairs are most of a file.
_SAMPLE_PAIR = re.compile(r"\[\n +([\d.e+-]+),\n +([\d.e+-]+)\n +\]")


def check_writable(path: Path) -> None:
    """Finds out now what `save` would find out after minutes of measuring."""
    try:
        if path.exists() and not path.is_file():
            raise UsageError(f"cannot write {path}: it is not a regular file")
        if path.exists() and not os.access(path, os.W_OK):
            raise UsageError(f"cannot write {path}: it is read-only")
        if path.suffix == ".py":
            raise UsageError(f"will not write results to {path}: --json takes the file to write")
        draft = _draft_beside(path)
        draft.touch()
        draft.unlink()
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


def save(results: Results, path: Path) -> None:
    text = json.dumps(asdict(results), indent=1, allow_nan=False)
    write_atomically(path, _SAMPLE_PAIR.sub(r"[\1, \2]", text) + "\n")


def write_atomically(path: Path, text: str) -> None:
    draft = _draft_beside(path)
    try:
        with draft.open("w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path.resolve())
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    finally:
        draft.unlink(missing_ok=True)


def _draft_beside(path: Path) -> Path:
    return path.resolve().with_name(f".{uuid.uuid4().hex}.tmp")


def load(path: Path) -> Results:
    try:
        with path.open("rb") as file:
            data = file.read(SIZE_LIMIT + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > SIZE_LIMIT:
        raise UsageError(f"{path} is over {SIZE_LIMIT // 10**6} MB, the limit for a results file")
    try:
        document = json.loads(data)  # given bytes, json detects UTF-16 and a BOM by itself
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is cut short or is not JSON: {error}") from None
    if (
        not isinstance(document, dict)
        or type(document.get("format")) is not int
        or document["format"] < 1
    ):
        raise UsageError(f"{path} is not a results file: it has no format number")
    if document["format"] > FORMAT:
        raise UsageError(
            f"{path} is in format {document['format']}, and this version reads up to {FORMAT}: "
            "upgrade the cookbook"
        )
    try:
        return _convert(document, Results, "")
    except ValueError as error:
        raise UsageError(f"{path} is not a results file: {error}") from None


def _convert(value: Any, kind: Any, place: str) -> Any:
    """Turns parsed JSON into the type `kind`. Unknown keys are ignored."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin is UnionType and NoneType in parts:
        return None if value is None else _convert(value, parts[0], place)
    if isinstance(kind, type) and is_dataclass(kind) and isinstance(value, dict):
        found = {}
        for each in fields(kind):
            name = f"{place}.{each.name}".lstrip(".")
            if each.name in value:
                found[each.name] = _convert(value[each.name], each.type, name)
            elif each.default is MISSING and each.default_factory is MISSING:
                raise ValueError(f"{name} is missing")
        return kind(**found)
    if origin is list and isinstance(value, list):
        return [_convert(item, parts[0], f"{place}[{i}]") for i, item in enumerate(value)]
    if origin is dict and isinstance(value, dict):
        return {key: _convert(item, parts[1], f"{place}[{key!r}]") for key, item in value.items()}
    if kind is float:
        if type(value) in (int, float) and 0 <= value < 1e300:
            return float(value)
    elif (origin is Literal and value in parts) or type(value) is kind:
        return value
    raise ValueError(f"{place} cannot be {json.dumps(value):.40}")
