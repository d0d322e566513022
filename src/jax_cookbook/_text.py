"""Formats numbers for people, and makes text safe to print or to post in public."""

import getpass
import math
import re
import socket
import textwrap
from contextlib import suppress
from functools import cache
from pathlib import Path

_SCALES = {
    "s": ((1.0, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")),
    "B": ((1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1.0, "B")),
}
_ROOT = r"(?:\w+://|(?:[A-Za-z]:|~)?[/\\])"
# Only quotes show where a path with spaces in it ends.
_QUOTED_FOLDERS = re.compile(rf"(?<=['\"]){_ROOT}[^'\"]*[/\\](?=[^'\"]*['\"])")
_FOLDERS = re.compile(rf"(?<![\w./\\]){_ROOT}[^\s'\",]*[/\\]")
# At the end of a path, in an address, after "user=" or the like, or beside the host's name.
_AS_A_NAME = (
    r"""(\.\.\./|\w@|<host> |(?i:user|host)(?:name)?(?:[=:] ?| ['"])){0}(?![\w.-]*\w)"""
    r"|(?<![\w.-]){0}(?=@[\w<]|:\d\d+\b)"
)
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]+")


def format_number(value: float) -> str:
    """Formats a number with about three significant digits, and never with an exponent."""
    if not math.isfinite(value):
        return "∞"
    if 0 < value < 0.1:
        return f"{value:.{1 - math.floor(math.log10(value))}f}"
    return f"{value:,.{0 if value >= 99.95 else 1 if value >= 9.995 else 2}f}"


def format_factor(factor: float) -> str:
    """Formats a stated factor without trailing zeros, such as "5x" or "1.3x"."""
    return f"{round(factor, 2):g}x"


def format_value(value: float, unit: str) -> str:
    """Formats a value with its unit, such as "1.5 ms" or "4 GB"."""
    if unit in _SCALES:
        scale, name = next((s for s in _SCALES[unit] if value >= s[0] * 0.9995), _SCALES[unit][-1])
        return (
            f"{value / scale:.3g} {name}"
            if value < 999.5 * scale
            else f"{value / scale:,.0f} {name}"
        )
    if value == round(value):
        return f"{value:,.0f}"
    return f"{value:.1e}" if abs(value) < 0.01 else format_number(value)


def plural(count: int, noun: str) -> str:
    """Formats a count with its noun, such as "1 core" or "2 cores"."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def comparatives(unit: str) -> tuple[str, str]:
    """Returns the words for a candidate that is better, and for one that is worse."""
    if unit == "s":
        return "faster", "slower"
    return "fewer" if unit in ("count", "cores") else "less", "more"


def ratio_and_interval(ratio: float, low: float, high: float, unit: str = "s") -> tuple[str, str]:
    """Formats a ratio and its interval, such as ("12.0x faster", "11.5–12.6").

    A loss is inverted, since "5x slower" is clearer than "0.2x".
    """
    better, worse = comparatives(unit)
    word = f" {better}" if low > 1 else ""
    if low > 0 and high < 1:
        ratio, low, high, word = 1 / ratio, 1 / high, 1 / low, f" {worse}"
    return f"{format_number(ratio)}x{word}", f"{format_number(low)}–{format_number(high)}"


def one_line(text: str) -> str:
    """Replaces control characters with spaces, so that the text cannot steer a terminal."""
    return _CONTROL_CHARACTERS.sub(" ", text)


def wrap(text: str, width: int) -> list[str]:
    """Breaks text into lines, and keeps each number with its unit."""
    joined = re.sub(r"(?<=\d) (?=([mµn]?s|[kMGT]?B)\b)", "\N{NO-BREAK SPACE}", one_line(text))
    lines = textwrap.wrap(joined, width, break_long_words=False, break_on_hyphens=False)
    return [line.replace("\N{NO-BREAK SPACE}", " ") for line in lines]


def abridged(text: str) -> str:
    """Cuts the middle out of a long message, such as one that quotes a value from a file."""
    return text if len(text) <= 300 else f"{text[:150]} ... {text[-150:]}"


def scrub(text: str) -> str:
    """Cuts absolute paths down to their last part, and removes the user's and the host's name.

    A name that is also an ordinary word, such as "jax" or "test", gives nobody away in a sentence.
    So it is removed only from a path or an address.
    """
    with suppress(RuntimeError):
        if len(Path.home().parts) > 1:
            text = re.sub(rf"(?<![\w./\\]){re.escape(str(Path.home()))}(?![\w.-])", "~", text)
    text = _FOLDERS.sub(".../", _QUOTED_FOLDERS.sub(".../", text))
    host = socket.gethostname()
    names = {host: "<host>", host.partition(".")[0]: "<host>"}
    with suppress(KeyError, OSError):
        names[getpass.getuser()] = "<user>"
    for name, placeholder in names.items():
        word = rf"(?<![^\W_]){re.escape(name)}(?![^\W_])"
        if name and re.search(word, text):
            if name.lower() in _ordinary_words():
                text = re.sub(_AS_A_NAME.format(re.escape(name)), rf"\1{placeholder}", text)
            else:
                text = re.sub(word, placeholder, text)
    return text


@cache
def _ordinary_words() -> set[str]:
    """Returns the words in this package's source, which include all that its messages use."""
    sources = (path.read_text(encoding="utf-8") for path in Path(__file__).parent.rglob("*.py"))
    text = " ".join(sources).lower()
    return {*re.findall(r"[a-z0-9]+", text), *re.findall(r"\w+(?:-\w+)*", text)}
