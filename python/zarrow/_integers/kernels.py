"""Broadcasting, result types and allocation around the Rust kernels, named as NumPy's ufuncs."""

import numbers
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import NDArray

from zarrow import _zarrow
from zarrow._integers import times
from zarrow._integers.operands import UINT64, Operand, Words, as_array, as_operand

Axes = int | tuple[int, ...] | None

UNARY = frozenset({"negative", "absolute", "sign"})
BINARY = frozenset({"add", "subtract", "multiply", "minimum", "maximum"})
REDUCTIONS = BINARY - {"subtract"}
MIRRORED = {
    "equal": "equal",
    "not_equal": "not_equal",
    "less": "greater",
    "less_equal": "greater_equal",
    "greater": "less",
    "greater_equal": "less_equal",
}

# With a 64-bit partner, every integer beyond this behaves as this does.
_HUGE = 1 << 66


def unary(name: str, words: Words) -> Words:
    """Negate, or take the absolute value or the sign."""
    if words.dtype.kind == "M":
        raise TypeError(f"'{name}' isn't defined for a datetime")
    out = np.empty(words.shape, words.dtype)
    _zarrow.integers_unary(name, _argument(words, out.shape), out.dtype.kind, _flat(out))
    return out


def binary(name: str, left: Operand, right: Operand, dtype: np.dtype[Any]) -> Words:
    """Combine two operands. The result has the type `dtype`, unless it is a time."""
    if times.kind_of(left) + times.kind_of(right) != "ii":
        left, right, dtype = _in_one_unit(name, left, right)
    return _binary(name, left, right, dtype)


def compare(name: str, words: Words, other: object) -> NDArray[np.bool]:
    """Compare exactly with integers, floats, times or Python's other numbers."""
    right = other if isinstance(other, int) else as_array(other)
    if isinstance(right, np.ndarray) and times.kind_of(words) == "i":
        if right.dtype.kind == "O":
            return _compare_objects(name, words, right)
        if right.dtype.kind == "f" and right.dtype.itemsize <= 8:
            return _compare(name, words, np.require(right, np.float64, "A"))
    right = as_operand(right)
    if times.kind_of(words) + times.kind_of(right) == "ii":
        return _compare(name, words, right)
    return _compare(name, *_in_one_unit(name, words, right)[:2])


def reduce(name: str, words: Words, axis: Axes, keepdims: bool) -> Words:
    """Reduce over `axis`, or over every axis."""
    if words.dtype.kind in "mM":
        times.result_type(name, words, words)  # Refuses what has no meaning.
    every = range(words.ndim)
    axes = normalize_axis_tuple(every if axis is None else axis, words.ndim)
    kept = [a for a in every if a not in axes]
    out = np.empty([words.shape[a] for a in kept], words.dtype)
    # Walk the memory in the order in which it lies, as far as the order of the results allows.
    steps = [abs(stride) for stride in words.strides]
    reduced = sorted(axes, key=steps.__getitem__, reverse=True)
    leading = bool(kept and reduced) and out.size >= 8 and steps[kept[-1]] < steps[reduced[-1]]
    moved = words.view(UINT64).transpose(reduced + kept if leading else kept + reduced)
    _zarrow.integers_reduce(name, moved, words.dtype.kind, leading, _flat(out))
    return np.expand_dims(out, axes) if keepdims else out


def to_float(words: Words) -> NDArray[np.float64]:
    """The same values as floats, or `ValueError`."""
    out = np.empty(words.shape, np.float64)
    _zarrow.integers_to_float(_argument(words, out.shape), out.reshape(-1))
    return out


def _binary(name: str, left: Operand, right: Operand, dtype: np.dtype[Any]) -> Words:
    out = np.empty(_shape(left, right), dtype)
    arguments = _argument(left, out.shape, dtype), _argument(right, out.shape, dtype)
    _zarrow.integers_binary(name, *arguments, dtype.kind, _flat(out))
    return out


def _compare(name: str, left: Operand, right: Operand) -> NDArray[np.bool]:
    out = np.empty(_shape(left, right), np.bool)
    dtype = None if isinstance(left, int) else left.dtype
    arguments = _argument(left, out.shape), _argument(right, out.shape, dtype)
    _zarrow.integers_compare(name, *arguments, out.reshape(-1))
    return out


def _compare_objects(name: str, words: Words, objects: NDArray[Any]) -> NDArray[np.bool]:
    # Python's own numbers compare exactly with one another; NumPy's scalars don't.
    items = [item.item() if isinstance(item, np.generic) else item for item in objects.flat]
    for item in items:
        if not isinstance(item, numbers.Number) or isinstance(item, np.generic):
            raise TypeError(f"checked integers can't be compared with {type(item).__name__}")
    right = np.array(items, dtype=object).reshape(objects.shape)
    return np.asarray(getattr(np, name)(words.astype(object), right))


def _in_one_unit(
    name: str, left: Operand, right: Operand
) -> tuple[Operand, Operand, np.dtype[Any]]:
    dtype = times.result_type(name, left, right)

    def rescaled(operand: Operand) -> Operand:
        factor = times.factor(operand, dtype)
        return operand if factor == 1 else _binary("multiply", operand, factor, dtype)

    return rescaled(left), rescaled(right), dtype


def _shape(*operands: Operand) -> tuple[int, ...]:
    return np.broadcast_shapes(*(each.shape for each in operands if not isinstance(each, int)))


def _argument(
    operand: Operand, shape: tuple[int, ...], partner: np.dtype[Any] | None = None
) -> tuple[NDArray[np.uint64], str] | int:
    if isinstance(operand, int):
        limits = np.iinfo(partner) if partner is not None and partner.kind in "iu" else None
        if limits is None or not limits.min <= operand <= limits.max:
            return max(-_HUGE, min(operand, _HUGE))
        # Operands of one type take the quick path.
        operand = np.array(operand, partner)
    return np.broadcast_to(operand.view(UINT64), shape), operand.dtype.kind


def _flat(out: Words) -> NDArray[np.uint64]:
    return out.reshape(-1).view(UINT64)
