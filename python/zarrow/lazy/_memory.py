"""Sources with no address: an array in memory, and a bare function."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from zarrow.lazy._base import BuiltInHandle, BuiltInSource, digest, unique_evidence
from zarrow.lazy._protocol import Chunks, Coordinates, Geometry

Fetch = Callable[[Coordinates], Sequence[NDArray[Any]]]


class MemorySource(BuiltInSource):
    """An array in memory, which isn't copied and must not change. Its pickle holds the values.

    `chunks` defaults to contiguous blocks of about 1 MiB.
    """

    __module__ = "zarrow.lazy"
    _RECIPE = ("values",)

    def __init__(self, values: ArrayLike, chunks: Chunks | int | None = None) -> None:
        if np.ma.is_masked(values):
            raise TypeError("a source has no mask; fill the masked values first")
        self.values: NDArray[Any] = np.asarray(values).view()
        order = "F" if np.isfortran(self.values) else "C"
        geometry = Geometry(self.values.shape, self.values.dtype, chunks, order=order)
        self._describe(geometry, unique_evidence())

    @property
    def capabilities(self) -> frozenset[str]:
        """`read_native`, which returns the array."""
        return frozenset({"read_native"})

    def open(self) -> "_MemoryHandle":
        """Return a handle."""
        return _MemoryHandle(self)


class _MemoryHandle(BuiltInHandle):
    def __init__(self, source: MemorySource) -> None:
        super().__init__(source._geometry)
        self._values = source.values.view()
        self._values.flags.writeable = False

    def _fetch(self, chunks: Coordinates) -> list[NDArray[Any]]:
        return [self._geometry.cut(self._values, chunk) for chunk in chunks.tolist()]

    def read_native(self) -> NDArray[Any]:
        """Return the whole array, read-only."""
        self._check_open()
        return self._values


class FetchSource(BuiltInSource):
    """The source behind `LazyArray.from_fetch`. It pickles when `fetch` does."""

    _RECIPE = ("fetch",)

    def __init__(self, geometry: Geometry, fetch: Fetch, evidence: str | None) -> None:
        if not callable(fetch):
            raise TypeError(f"fetch must be callable, not {type(fetch).__name__}")
        self.fetch = fetch
        self._describe(geometry, unique_evidence() if evidence is None else digest(evidence))

    def open(self) -> "_FetchHandle":
        """Return a handle."""
        return _FetchHandle(self)


class _FetchHandle(BuiltInHandle):
    def __init__(self, source: FetchSource) -> None:
        super().__init__(source._geometry)
        self._function = source.fetch

    def _fetch(self, chunks: Coordinates) -> Sequence[NDArray[Any]]:
        return self._function(chunks)
