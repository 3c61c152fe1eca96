"""Which operations make sense on datetimes and timedeltas, and in what unit."""

import math
from typing import Any

import numpy as np

from zarrow._integers.operands import Operand

# The kind of result for each pair of kinds: `M` a datetime, `m` a timedelta, `i` plain ticks.
_ORDERED = {"MM": "M", "Mi": "M", "iM": "M", "mm": "m", "mi": "m", "im": "m"}
_RESULTS = {
    "add": {"Mm": "M", "mM": "M", "Mi": "M", "iM": "M", "mm": "m", "mi": "m", "im": "m"},
    "subtract": {"MM": "m", "Mm": "M", "Mi": "M", "mm": "m", "mi": "m", "im": "m"},
    "multiply": {"mi": "m", "im": "m"},
}
_NAMES = {"M": "a datetime", "m": "a timedelta", "i": "an integer"}

# Months and years have no fixed length, so they convert only to one another.
_MONTHS = {"Y": 12, "M": 1}
_ATTOSECONDS = {
    **{unit: n * 10**18 for unit, n in {"W": 604800, "D": 86400, "h": 3600, "m": 60}.items()},
    **{unit: 1000**n for n, unit in enumerate(["as", "fs", "ps", "ns", "us", "ms", "s"])},
}


def kind_of(operand: Operand) -> str:
    """`M`, `m` or `i`."""
    return "i" if isinstance(operand, int) or operand.dtype.kind in "iu" else operand.dtype.kind


def result_type(name: str, left: Operand, right: Operand) -> np.dtype[Any]:
    """The type in which to apply the ufunc `name`, where either side holds times."""
    kinds = kind_of(left) + kind_of(right)
    kind = _RESULTS.get(name, _ORDERED).get(kinds)
    if kind is None:
        raise TypeError(f"'{name}' isn't defined for {_NAMES[kinds[0]]} and {_NAMES[kinds[1]]}")
    ticks = [tick for tick in map(_tick, (left, right)) if tick]
    if not ticks:
        return np.dtype(f"{kind}8")
    lengths = _lengths(ticks[0][0])
    if any(unit not in lengths for unit, _ in ticks):
        raise TypeError(f"the units '{ticks[0][0]}' and '{ticks[1][0]}' have no exact conversion")
    finest = min((unit for unit, _ in ticks), key=lengths.__getitem__)
    scale = math.gcd(*(lengths[unit] * scale for unit, scale in ticks)) // lengths[finest]
    return np.dtype(f"{kind}8[{scale}{finest}]")


def factor(operand: Operand, dtype: np.dtype[Any]) -> int:
    """How many ticks of `dtype`, which came from `result_type`, make one of `operand`'s."""
    tick = _tick(operand)
    if tick is None:
        return 1
    unit, scale = np.datetime_data(dtype)
    lengths = _lengths(unit)
    return lengths[tick[0]] * tick[1] // (lengths[unit] * scale)


def _lengths(unit: str) -> dict[str, int]:
    return _MONTHS if unit in _MONTHS else _ATTOSECONDS


def _tick(operand: Operand) -> tuple[str, int] | None:
    if isinstance(operand, int) or kind_of(operand) == "i":
        return None
    unit, scale = np.datetime_data(operand.dtype)
    return None if unit == "generic" else (unit, scale)
