"""Numbers as people read them."""

import math

_SCALES = {
    "s": ((1.0, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")),
    "B": ((1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1.0, "B")),
}


def format_number(value: float) -> str:
    """About three significant digits, and never an exponent."""
    if not math.isfinite(value):
        return "∞"
    if 0 < value < 0.1:
        return f"{value:.{1 - math.floor(math.log10(value))}f}"
    return f"{value:,.{0 if value >= 99.95 else 1 if value >= 9.995 else 2}f}"


def format_factor(factor: float) -> str:
    """A figure that somebody stated, so without padding zeros: 5x, 1.3x."""
    return f"{round(factor, 2):g}x"


def format_value(value: float, unit: str) -> str:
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


def comparatives(unit: str) -> tuple[str, str]:
    """The words for a candidate that is better, and for one that is worse."""
    if unit == "s":
        return "faster", "slower"
    return "fewer" if unit in ("count", "cores") else "less", "more"
