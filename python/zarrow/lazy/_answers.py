"""Checks on what a handle returns."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zarrow.lazy._protocol import Geometry

# Kinds that hold the same sort of value.
_FAMILIES = {"u": "i", "T": "U"}
_SHOWN_CHUNKS = 4


def checked_chunks(
    answer: Any, chunks: Sequence[Sequence[int]], geometry: Geometry
) -> list[NDArray[Any]]:
    """What `fetch` returned, as arrays of the right shapes and type. They may not be copies."""
    if not isinstance(answer, Iterable) or isinstance(answer, Mapping | str | bytes):
        raise TypeError(
            f"fetch returned {type(answer).__name__} for {_name(chunks)}; "
            f"expected a list of {len(chunks)} arrays"
        )
    # A generator may refill one buffer for each chunk.
    arrays = answer if isinstance(answer, list | tuple) else [copy.copy(array) for array in answer]
    if len(arrays) != len(chunks):
        raise ValueError(
            f"fetch returned {len(arrays)} arrays for {_name(chunks)}; "
            f"expected {len(chunks)}, one for each chunk"
        )
    return [_checked_chunk(*pair, geometry) for pair in zip(arrays, chunks, strict=True)]


def checked_block(answer: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """What `read` returned, as an array of the right shape and type. It may not be a copy."""
    try:
        values = _as_array(answer, dtype)
        if values.shape != shape:
            raise _Mismatch(ValueError, f"shape {values.shape}", f"shape {shape}")
        return _as_type(values, dtype)
    except _Mismatch as mismatch:
        raise mismatch.error("read", "an orthogonal selection") from None


class _Mismatch(Exception):
    """An exception type, what came, and what was expected."""

    def error(self, method: str, place: str) -> Exception:
        kind, found, expected = self.args
        error: Exception = kind(f"{method} returned {found} for {place}; expected {expected}")
        return error


def _checked_chunk(answer: Any, chunk: Sequence[int], geometry: Geometry) -> NDArray[Any]:
    shape = tuple(span.stop - span.start for span in geometry.region(chunk))
    try:
        values = _as_array(answer, geometry.dtype)
        if values.shape != shape:
            hint = _hint(values.shape, shape, geometry)
            raise _Mismatch(ValueError, f"shape {values.shape}", f"shape {shape}{hint}")
        return _as_type(values, geometry.dtype)
    except _Mismatch as mismatch:
        raise mismatch.error("fetch", f"chunk {tuple(chunk)}") from None


def _hint(found: tuple[int, ...], shape: tuple[int, ...], geometry: Geometry) -> str:
    if found == geometry.chunks:
        return ". An edge chunk must be clipped at the array's edge, not padded"
    if found == shape[::-1]:
        return ". The chunk looks transposed"
    return ""


def _as_array(answer: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    if type(answer) is np.ndarray:
        return answer
    if np.ma.is_masked(answer):
        raise _Mismatch(TypeError, "masked values", "a plain array; fill them first")
    if answer is not None:
        try:
            return np.asarray(answer, object if dtype.kind == "O" else None)
        except ValueError:
            pass
    raise _Mismatch(TypeError, type(answer).__name__, f"an array of {dtype}")


def _as_type(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Converts within a kind of value, and only if nothing is lost."""
    found = values.dtype
    if found == dtype:
        return values
    if np.can_cast(found, dtype, "equiv") and found.names == dtype.names:
        return values.astype(dtype)
    family = _FAMILIES.get(dtype.kind, dtype.kind)
    if family == "U" and found.kind == "O" and set(map(type, values.flat)) <= {str}:
        # This is how h5py and database drivers hand over text.
        return _as_type(values.astype(np.dtypes.StringDType()), dtype)
    if _FAMILIES.get(found.kind, found.kind) != family or family == "V":
        raise _Mismatch(TypeError, f"{found} values", str(dtype))
    with np.errstate(all="ignore"):
        converted = values.astype(dtype)
        # The round trip shows rounding and truncation; the direct comparison, a change of sign.
        back = converted if family == "i" else converted.astype(found)
        if not np.array_equal(back, values, equal_nan=family in "fcmM"):
            raise _Mismatch(TypeError, f"{found} values", f"{dtype}, which can't hold them exactly")
    return converted


def _name(chunks: Sequence[Sequence[int]]) -> str:
    shown = ", ".join(str(tuple(chunk)) for chunk in chunks[:_SHOWN_CHUNKS])
    if len(chunks) == 1:
        return f"chunk {shown}"
    return f"the {len(chunks)} chunks {shown}{', ...' if len(chunks) > _SHOWN_CHUNKS else ''}"
