"""Which positions of a source a lazy array shows. The Rust planner does the arithmetic."""

import hashlib
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from zarrow import _zarrow

Positions = range | NDArray[np.int64]
Mode = Literal["numpy", "outer", "vectorized"]

Axes = tuple[int | Positions, ...]
"""For each axis of the source, its positions in order, or one position if the axis is dropped."""


class View:
    """An orthogonal selection of a source."""

    def __init__(self, grid: _zarrow.LazyGrid, axes: Axes) -> None:
        self._grid = grid
        self.axes = axes
        self.shape = tuple(len(axis) for axis in axes if not isinstance(axis, int))
        self._native = _zarrow.LazyView(grid, axes)

    def plan(self, selection: Any, mode: Mode) -> _zarrow.LazyPlan:
        """What a selection of this view takes from each chunk of the source."""
        return self._native.plan(selection, mode)

    def narrowed(self, selection: Any) -> "View":
        """An orthogonal selection of this view, as a view of the source."""
        entries = selection if isinstance(selection, tuple) else (selection,)
        if any(entry is None for entry in entries):
            raise IndexError("a view can't add an axis; index the values that it reads instead")
        return View(self._grid, self._native.narrowed(selection))

    def evidence(self) -> tuple[object, ...]:
        """Plain values that are equal for views that show the same positions."""
        return tuple(map(_evidence, self.axes))


def as_index(positions: Positions) -> slice | NDArray[np.int64]:
    """The positions as NumPy takes them without a copy where it can."""
    if isinstance(positions, range):
        return slice(
            positions.start, positions.stop if positions.stop >= 0 else None, positions.step
        )
    return positions


def as_array(positions: Positions) -> NDArray[np.int64]:
    """Every position, listed."""
    if isinstance(positions, range):
        return positions.start + positions.step * np.arange(len(positions), dtype=np.int64)
    return positions


def outer_index(axes: list[Positions]) -> tuple[Any, ...]:
    """An index with which NumPy selects along each axis independently."""
    if sum(not isinstance(positions, range) for positions in axes) > 1:
        return np.ix_(*map(as_array, axes))
    return (*map(as_index, axes), ...)


def indexable(values: NDArray[Any]) -> NDArray[Any]:
    """The values in a type that index arrays are safe on.

    Indexing `StringDType` with arrays corrupts long strings in NumPy 2.0 to 2.2.
    """
    return values.astype(object) if values.dtype.kind == "T" else values


def _evidence(axis: int | Positions) -> object:
    if isinstance(axis, int):
        return axis
    if isinstance(axis, range):
        return axis.start, len(axis), axis.step if len(axis) > 1 else 1
    return hashlib.sha256(axis.astype("<i8").tobytes()).hexdigest()
