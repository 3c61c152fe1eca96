"""Reductions that take one chunk at a time."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import NDArray

from zarrow._integers.operands import cast
from zarrow.lazy._reader import Reader, allocate
from zarrow.lazy._view import View, indexable, outer_index

Array = NDArray[Any]
State = tuple[Array, ...]
Axis = int | tuple[int, ...] | None

_KINDS = {
    "sum": "biufcmO",
    "mean": "biufcmO",
    "prod": "biufcO",
    "min": "biufcmMOT",
    "max": "biufcmMOT",
}
_NAT = np.iinfo(np.int64).min


class _Fold(NamedTuple):
    """How to reduce a block along some axes, which stay; to merge two such; and to finish."""

    partial: Callable[[Array, tuple[int, ...]], State]
    merge: Callable[[State, State], State]
    finish: Callable[[State], Array] = lambda state: state[0]


def reduce(name: str, reader: Reader, view: View, axis: Axis, dtype: Any, keepdims: bool) -> Any:
    """The reduction `name` of what `view` shows, as NumPy's method of that name gives it."""
    every = range(len(view.shape))
    axes = normalize_axis_tuple(every if axis is None else axis, len(view.shape))
    shape = [1 if a in axes else n for a, n in enumerate(view.shape) if keepdims or a not in axes]
    stored = reader.description.dtype
    if stored.kind not in _KINDS.get(name, stored.kind):
        raise TypeError(f"{name} isn't defined for values of {stored}")
    if name == "any_nan" and (0 in view.shape or not _can_be_nan(stored)):
        return np.zeros(shape, np.bool)[()]
    if 0 in view.shape:
        options = {} if dtype is None else {"dtype": dtype}
        return getattr(np.empty(view.shape, stored), name)(axes, keepdims=keepdims, **options)
    count = math.prod(view.shape[a] for a in axes)
    fold = _fold(name, stored, None if dtype is None else np.dtype(dtype), count)
    state = _stream(reader, view, axes, fold, until_true=name == "any_nan")
    return fold.finish(state).reshape(shape)[()]


def _stream(
    reader: Reader, view: View, axes: tuple[int, ...], fold: _Fold, until_true: bool
) -> State:
    # Blocks have the source's axes after one of their own, so that no state is ever a scalar.
    shown = [a for a, positions in enumerate(view.axes) if not isinstance(positions, int)]
    kept = {shown[a]: length for a, length in enumerate(view.shape) if a not in axes}
    reduced = tuple(shown[a] + 1 for a in axes)
    shape = (1, *(kept.get(a, 1) for a in range(len(view.axes))))
    begun = np.zeros(shape, np.bool)
    totals: list[Array] = []
    plan = view.plan(..., "outer")

    def consume(first: int, chunks: list[Array]) -> bool:
        for number, chunk in enumerate(chunks, first):
            origins, places = plan.piece(number)
            state = fold.partial(indexable(chunk)[outer_index(origins)][np.newaxis], reduced)
            where = outer_index(
                [range(1), *(place if a in kept else range(1) for a, place in enumerate(places))]
            )
            if not totals:
                totals.extend(allocate(shape, part.dtype) for part in state)
            # Two chunks share all of their results or none.
            if begun[where].flat[0]:
                state = fold.merge(tuple(total[where] for total in totals), state)
            else:
                begun[where] = True
            for total, part in zip(totals, state, strict=True):
                total[where] = part
        return until_true and bool(begun.all() and totals[0].all())

    reader.walk(plan, consume)
    return tuple(totals)


def _fold(name: str, stored: np.dtype[Any], wanted: np.dtype[Any] | None, count: int) -> _Fold:
    if name == "any_nan":
        return _Fold(lambda block, axes: (_is_nan(block).any(axes, keepdims=True),), _each(np.add))
    if name in ("min", "max"):
        return _extreme(np.minimum if name == "min" else np.maximum, stored)
    if wanted is None:
        wanted = _result_type(name, stored)
    if stored.kind == "m" and wanted == stored:
        return _durations(stored, count if name == "mean" else 1)
    if stored.kind in "biu" and name == "mean" and wanted.kind in "fc":
        return _Fold(_wide_sum, _add_wide, lambda state: (_as_float(state) / count).astype(wanted))
    if stored.kind in "biu" and name != "mean" and wanted.kind in "iu":
        return _integer_sum(wanted) if name == "sum" else _integer_product(wanted)
    if wanted.kind in "fcO" and np.can_cast(stored, wanted, "same_kind"):
        return _inexact(name, stored, wanted, count)
    raise TypeError(f"the {name} of {stored} values can't be taken in {wanted}")


def _result_type(name: str, stored: np.dtype[Any]) -> np.dtype[Any]:
    if stored.kind not in "biu":
        return stored
    return np.dtype("f8" if name == "mean" else "u8" if stored.kind == "u" else "i8")


def _each(ufunc: np.ufunc) -> Callable[[State, State], State]:
    return lambda left, right: tuple(map(ufunc, left, right))


def _can_be_nan(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "fcmMO" or hasattr(dtype, "na_object")


def _is_nan(block: Array) -> Any:
    return block != block if block.dtype.kind == "O" else np.isnan(block)


def _extreme(ufunc: np.ufunc, stored: np.dtype[Any]) -> _Fold:
    return _Fold(
        lambda block, axes: (ufunc.reduce(block, axes, keepdims=True),),
        _each(ufunc),
        lambda state: state[0].astype(stored, copy=False),
    )


def _inexact(name: str, stored: np.dtype[Any], wanted: np.dtype[Any], count: int) -> _Fold:
    ufunc = np.multiply if name == "prod" else np.add
    wide = np.result_type(stored, wanted, np.float64)
    return _Fold(
        lambda block, axes: (ufunc.reduce(block, axes, wide, keepdims=True),),
        _each(ufunc),
        lambda state: (state[0] / count if name == "mean" else state[0]).astype(wanted),
    )


def _wide_sum(block: Array, axes: tuple[int, ...]) -> State:
    """The exact sum in 128 bits: an unsigned low word and a signed high one."""
    if math.prod(block.shape[a] for a in axes) >= 2**31:
        longest = max(axes, key=block.shape.__getitem__)
        return _add_wide(*(_wide_sum(half, axes) for half in np.array_split(block, 2, longest)))
    if block.dtype.itemsize < 8:
        total = block.sum(axes, np.int64, keepdims=True)
        return total.view(np.uint64), total >> 63
    # Fewer than 2**31 halves can't overflow, and the wrapped sum then tells the lower halves' sum.
    low = block.view(np.uint64).sum(axes, keepdims=True)
    upper = (block >> 32).view(np.int64).sum(axes, keepdims=True)
    lower = low.view(np.int64) - (upper << 32)
    return low, (upper + (lower >> 32)) >> 32


def _add_wide(left: State, right: State) -> State:
    low = left[0] + right[0]
    return low, left[1] + right[1] + (low < left[0])


def _as_float(state: State) -> Array:
    signed = state[0].view(np.int64)
    return np.asarray((state[1] + (signed < 0)) * 2.0**64 + signed)


def _word_type(wanted: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(f"{wanted.kind}8")


def _overflow(name: str, wanted: np.dtype[Any]) -> OverflowError:
    return OverflowError(f"the {name} doesn't fit in {wanted}; pass dtype=float for a rounded one")


def _integer_sum(wanted: np.dtype[Any]) -> _Fold:
    def finish(state: State) -> Array:
        words = state[0].view(_word_type(wanted))
        if (state[1] != np.where(words < 0, -1, 0)).any():
            raise _overflow("sum", wanted)
        return cast(words, wanted)

    return _Fold(_wide_sum, _add_wide, finish)


def _integer_product(wanted: np.dtype[Any]) -> _Fold:
    """The product modulo 2**64, and an estimate that tells whether that is all of it."""

    @np.errstate(over="ignore", invalid="ignore")
    def partial(block: Array, axes: tuple[int, ...]) -> State:
        return tuple(block.prod(axes, dtype, keepdims=True) for dtype in (np.uint64, np.float64))

    def finish(state: State) -> Array:
        words = state[0].view(_word_type(wanted))
        # An estimate of NaN, from infinity times zero, passes: the product is zero.
        if (np.abs(state[1] - words) > 2.0**62).any():
            raise _overflow("product", wanted)
        return cast(words, wanted)

    return _Fold(partial, np.errstate(over="ignore", invalid="ignore")(_each(np.multiply)), finish)


def _durations(dtype: np.dtype[Any], divisor: int) -> _Fold:
    def partial(block: Array, axes: tuple[int, ...]) -> State:
        return *_wide_sum(block.view(np.int64), axes), _is_nan(block).any(axes, keepdims=True)

    def finish(state: State) -> Array:
        low, high, missing = state
        total = np.where(missing, 0, high.astype(object) * 2**64 + low.astype(object))
        ticks = abs(total) // divisor
        if (ticks > -(_NAT + 1)).any():
            raise OverflowError(f"the sum doesn't fit in {dtype}")
        signed = np.where(total < 0, -ticks, ticks).astype(np.int64)
        return np.where(missing, _NAT, signed).view(dtype)

    return _Fold(partial, lambda left, right: (*_add_wide(left, right), left[2] | right[2]), finish)
