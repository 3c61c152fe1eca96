"""The values that stand for "missing" and for padding ("fill") in each type."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from zarrow.vcf._indexes import Array

MISSING = 1
FILL = 2
TEXT = np.dtypes.StringDType()


def sentinel(dtype: np.dtype[Any], which: int) -> Any:
    """Return MISSING or FILL as a value of `dtype`."""
    if dtype.kind == "f":
        # Arrays are copied bit for bit; a scalar might pass through a register that alters NaNs.
        return (np.array([np.inf], dtype).view(f"u{dtype.itemsize}") + which).view(dtype)
    if dtype.kind == "T":
        return "." if which == MISSING else ""
    return False if dtype.kind == "b" else -which


def find(values: Array, which: int) -> NDArray[np.bool_]:
    """Return where `values` holds MISSING or FILL."""
    dtype = values.dtype
    if dtype.kind == "f":
        bits = f"u{dtype.itemsize}"
        # A writer's conversion may have turned the signalling NaN into a quiet one.
        quiet = 1 << (np.finfo(dtype).nmant - 1)
        return np.asarray(values.view(bits) | quiet == sentinel(dtype, which).view(bits) | quiet)
    if dtype.kind in "iT":
        return np.asarray(values == sentinel(dtype, which))
    return np.zeros(values.shape, bool)


def mask(values: Array) -> Array:
    """Mask both the missing values and the padding."""
    return np.ma.MaskedArray(values, find(values, MISSING) | find(values, FILL))


def convert(values: Array, dtype: np.dtype[Any]) -> Array:
    """Cast `values`, turning the sentinels of their type into those of `dtype`."""
    if values.dtype == dtype:
        return values
    if dtype.kind == "T" and values.dtype.kind in "SO":
        return np.strings.decode(values.astype(bytes), "utf-8", "replace").astype(dtype)
    with np.errstate(invalid="ignore"):
        converted = values.astype(dtype)
    if dtype.kind in "fT":
        for which in (MISSING, FILL):
            converted[find(values, which)] = sentinel(dtype, which)
    return converted


def full(shape: tuple[int, ...], dtype: np.dtype[Any], which: int) -> Array:
    """Return an array of nothing but MISSING or FILL."""
    values = np.empty(shape, dtype)
    values[...] = sentinel(dtype, which)
    return values
