"""`LazyArray`."""

import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, Generic, Self, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike, NDArray

from zarrow import _html
from zarrow.errors import MaterializeError
from zarrow.lazy import _hashing
from zarrow.lazy._base import RECIPE_VERSION, check_version, digest
from zarrow.lazy._memory import Fetch, FetchSource
from zarrow.lazy._protocol import Chunks, Geometry, Source
from zarrow.lazy._reader import Reader
from zarrow.lazy._records import Cost, Stats
from zarrow.lazy._reductions import Axis, reduce
from zarrow.lazy._view import Mode, View

T = TypeVar("T")

# Values are hashed and iterated in C order, so a whole row of chunks is held if it is no larger.
_LARGEST_SLAB_BYTES = 256 << 20
_USUAL_SLAB_BYTES = 8 << 20


class _Indexer(Generic[T]):
    def __init__(self, select: Callable[[Any], T]) -> None:
        self._select = select

    def __getitem__(self, selection: Any) -> T:
        return self._select(selection)


class LazyArray(NDArrayOperatorsMixin):
    """A read-only array that fetches the chunks of `source` as they are needed.

    `cache_bytes` bounds the decoded chunks that it and its views keep. One call of `fetch` asks
    for at most `batch_chunks`. `max_materialize` is the most bytes that an implicit conversion,
    such as `np.asarray` or a ufunc, may read.

    Each read opens the source and closes it again. Inside `with array:`, the calling thread's
    reads share one handle.
    """

    __module__ = "zarrow.lazy"

    def __init__(
        self,
        source: Source,
        *,
        cache_bytes: int = 256 << 20,
        batch_chunks: int = 64,
        max_materialize: int = 2 << 30,
    ) -> None:
        self._max_materialize = _at_least(0, "max_materialize", max_materialize)
        self._reader = Reader(
            source,
            _at_least(0, "cache_bytes", cache_bytes),
            _at_least(1, "batch_chunks", batch_chunks),
        )
        self._view = View(self._reader.grid, tuple(map(range, self._reader.description.shape)))

    @classmethod
    def from_fetch(
        cls,
        shape: tuple[int, ...],
        chunks: Chunks,
        dtype: DTypeLike,
        fetch: Fetch,
        *,
        fingerprint: str | None = None,
        **options: int,
    ) -> Self:
        """Make a lazy array from one function, which any thread may call.

        `fetch` takes an `(n, ndim)` array of chunk coordinates and returns `n` arrays, each
        clipped at the array's edge. The result pickles if `fetch` does. `fingerprint` is text that
        identifies the data; without it, no two arrays count as the same. `options` are those of
        the constructor.
        """
        if chunks is None:
            raise TypeError("chunks must have one entry for each axis, not None")
        return cls(FetchSource(Geometry(shape, dtype, chunks), fetch, fingerprint), **options)

    @property
    def source(self) -> Source:
        """The source. A view has that of the array it came from."""
        return self._reader.source

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return self._view.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of values."""
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the values, in native byte order."""
        return self._reader.description.dtype

    @property
    def nbytes(self) -> int:
        """The size of the whole array in memory, without what strings and objects point to."""
        return self.size * self.dtype.itemsize

    @property
    def chunks(self) -> tuple[int, ...]:
        """Along each axis, the most positions that one of the source's chunks supplies."""
        lengths = self._reader.description.largest_chunk
        return tuple(
            _most_per_chunk(positions, length)
            for positions, length in zip(self._view.axes, lengths, strict=True)
            if not isinstance(positions, int)
        )

    @property
    def fingerprint(self) -> str:
        """The source's fingerprint; for a view, a digest of that and of its positions."""
        description = self._reader.description
        if all(map(_is_whole, self._view.axes, description.shape)):
            return description.fingerprint
        return digest(description.fingerprint, self._view.evidence())

    def __getitem__(self, selection: Any) -> Any:
        """Read a selection, by NumPy's rules."""
        return self._read(selection, "numpy")

    @property
    def oindex(self) -> _Indexer[Any]:
        """Reads in which each list selects along its own axis."""
        return _Indexer(functools.partial(self._read, mode="outer"))

    @property
    def vindex(self) -> _Indexer[Any]:
        """Reads in which the lists broadcast together to points."""
        return _Indexer(functools.partial(self._read, mode="vectorized"))

    @property
    def view(self) -> _Indexer["LazyArray"]:
        """Selections by the rules of `oindex` that read nothing, and share this array's cache."""
        return _Indexer(lambda selection: self._showing(self._view.narrowed(selection)))

    def _read(self, selection: Any, mode: Mode) -> Any:
        plan = self._view.plan(selection, mode)
        values = self._reader.read(plan)
        return values[()] if plan.scalar else values

    def _showing(self, view: View) -> Self:
        array = object.__new__(type(self))
        array.__dict__.update(self.__dict__, _view=view)
        return array

    def plan(self, selection: Any = ...) -> NDArray[np.int64]:
        """The coordinates of the source's chunks that `self[selection]` needs, one in a row."""
        plan = self._view.plan(selection, "numpy")
        return plan.chunks(0, len(plan))

    def cost(self, selection: Any = ...) -> Cost:
        """What `self[selection]` would take with an empty cache.

        `storage_bytes` is the decoded size of the `chunks` touched, `output_bytes` that of the
        result, and `estimated_peak_bytes` adds a batch and the cache's growth to the result.
        """
        return self._reader.cost(self._view.plan(selection, "numpy"))

    def stats(self) -> Stats:
        """The calls, chunks, cache hits and evictions of this array and its views so far."""
        return self._reader.stats()

    def reset(self) -> None:
        """Empty the cache and set the statistics to zero."""
        self._reader.reset()

    def sum(
        self, axis: Axis = None, dtype: Any = None, out: None = None, keepdims: bool = False
    ) -> Any:
        """The streamed sum. An integer sum is exact, or raises `OverflowError`."""
        return self._reduce("sum", axis, dtype, out, keepdims)

    def prod(
        self, axis: Axis = None, dtype: Any = None, out: None = None, keepdims: bool = False
    ) -> Any:
        """The streamed product. An integer product is exact, or raises `OverflowError`."""
        return self._reduce("prod", axis, dtype, out, keepdims)

    def mean(
        self, axis: Axis = None, dtype: Any = None, out: None = None, keepdims: bool = False
    ) -> Any:
        """The streamed mean."""
        return self._reduce("mean", axis, dtype, out, keepdims)

    def min(self, axis: Axis = None, out: None = None, keepdims: bool = False) -> Any:
        """The least value, streamed. NaN and NaT propagate."""
        return self._reduce("min", axis, None, out, keepdims)

    def max(self, axis: Axis = None, out: None = None, keepdims: bool = False) -> Any:
        """The greatest value, streamed. NaN and NaT propagate."""
        return self._reduce("max", axis, None, out, keepdims)

    def any_nan(self, axis: Axis = None, *, keepdims: bool = False) -> Any:
        """Whether any value is NaN or NaT. Reading stops as soon as the answer is known."""
        found = self._reduce("any_nan", axis, None, None, keepdims)
        return found if found.ndim else bool(found)

    def _reduce(self, name: str, axis: Axis, dtype: Any, out: None, keepdims: bool) -> Any:
        if out is not None:
            raise TypeError(f"the {name} of a lazy array takes no out=")
        return reduce(name, self._reader, self._view, axis, dtype, keepdims)

    def content_hash(self) -> str:
        """SHA-256 of the shape, type and values, whatever their chunks, codec or source."""
        with self._reader.session():
            parts = (self[*slab, ...] for slab in self._slabs())
            return _hashing.content_hash(self.shape, self.dtype, parts)

    def _slabs(self) -> Iterator[_hashing.Slab]:
        batch = self._reader.batch_chunks * math.prod(self.chunks)
        wanted = min(batch, _USUAL_SLAB_BYTES // self.dtype.itemsize)
        most = max(1, _LARGEST_SLAB_BYTES // self.dtype.itemsize)
        return _hashing.slabs(self.shape, self.chunks, wanted, most)

    def to_dask(self, chunks: Any = "auto") -> Any:
        """A Dask array whose tasks read from this one."""
        from zarrow._integrations.dask import to_dask

        return to_dask(self, chunks)

    def __dask_tokenize__(self) -> tuple[Any, ...]:
        return "zarrow.lazy.LazyArray", self.fingerprint, self.shape, str(self.dtype)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a lazy array has no values in memory to share")
        self._check_materializable()
        return np.asarray(self[...], dtype)

    def _check_materializable(self) -> None:
        if self.nbytes > self._max_materialize:
            raise MaterializeError(
                f"converting this lazy array would read {self.nbytes:,} bytes, over its "
                f"max_materialize of {self._max_materialize:,}. Read a part with x[selection], "
                "stream with x.sum() and the like, or use x.to_dask(). To read it all on purpose, "
                "write x[...] or raise max_materialize"
            )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        targets = inputs[:1] if method == "at" else options.get("out", ())
        if any(isinstance(target, LazyArray) for target in targets):
            raise TypeError("a lazy array is read-only")
        for value in inputs:
            if isinstance(value, LazyArray):
                value._check_materializable()
        if isinstance(options.get("where"), LazyArray):
            options["where"] = np.asarray(options["where"])
        arrays = [np.asarray(value) if isinstance(value, LazyArray) else value for value in inputs]
        return getattr(ufunc, method)(*arrays, **options)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a lazy array of no dimensions has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        rows = range(len(self))
        if not self.size or self.nbytes // len(self) > _LARGEST_SLAB_BYTES:
            return map(self.__getitem__, rows)
        return (row for slab in self._slabs() for row in self[slab])

    def __contains__(self, value: object) -> bool:
        return value in np.asarray(self)

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(f"a lazy array of {self.size} values has no truth value")
        return bool(self[...])

    def __int__(self) -> int:
        return int(self._only_value())

    def __float__(self) -> float:
        return float(self._only_value())

    def _only_value(self) -> Any:
        if self.ndim:
            raise TypeError("only a lazy array of no dimensions is one number")
        return self[()]

    def __enter__(self) -> Self:
        self._reader.enter()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._reader.leave(error)

    def __getstate__(self) -> dict[str, Any]:
        return {
            "version": RECIPE_VERSION,
            "source": self.source,
            "fingerprint": self._reader.description.fingerprint,
            "axes": self._view.axes,
            "cache_bytes": self._reader.cache_bytes,
            "batch_chunks": self._reader.batch_chunks,
            "max_materialize": self._max_materialize,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_version(state["version"])
        self._max_materialize = state["max_materialize"]
        self._reader = Reader(state["source"], state["cache_bytes"], state["batch_chunks"])
        # If the source now says otherwise, the first read reports that it has changed.
        self._reader.description.fingerprint = state["fingerprint"]
        # Out-of-band pickles, as Dask sends, leave arrays unaligned in the message's buffer.
        axes = [axis.copy() if isinstance(axis, np.ndarray) else axis for axis in state["axes"]]
        self._view = View(self._reader.grid, tuple(axes))

    def __repr__(self) -> str:
        return (
            f"<LazyArray shape={self.shape} dtype={self.dtype} chunks={self.chunks} "
            f"source={type(self.source).__name__}>"
        )

    def _repr_html_(self) -> str:
        stats = self.stats()
        rows = {
            "Source": type(self.source).__name__,
            "Shape": str(self.shape),
            "Type": str(self.dtype),
            "Chunks": str(self.chunks),
            "Size": f"{self.nbytes:,} bytes",
            "Cache": f"{stats.cached_bytes:,} of {self._reader.cache_bytes:,} bytes",
        }
        return _html.table("LazyArray", rows)


def _at_least(least: int, name: str, value: int) -> int:
    if operator.index(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return operator.index(value)


def _is_whole(positions: object, extent: int) -> bool:
    return isinstance(positions, range) and positions == range(extent)


def _most_per_chunk(positions: range | NDArray[np.int64], length: int) -> int:
    step = abs(positions.step) if isinstance(positions, range) else 1
    return max(1, min(len(positions), -(-length // step)))
