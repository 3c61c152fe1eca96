"""What `as_zarr` is given: values in memory, or an array to stream from."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from zarrow._array import ZarrArray
from zarrow._progress import Callback
from zarrow._settings import configure
from zarrow._writing import layout
from zarrow._writing.definition import ArrayDefinition
from zarrow._writing.values import convert

# A guess at the memory that one string or bytes value takes.
_VARIABLE_ITEM_BYTES = 64


def _is_dask(data: Any) -> bool:
    return hasattr(data, "__dask_graph__") and hasattr(data, "rechunk")


class Source(NamedTuple):
    """The data for a new array."""

    data: Any
    is_streamed: bool

    @classmethod
    def of(cls, data: Any) -> Source:
        """Anything with `chunks` streams: ours, Dask's, zarr-python's or h5py's."""
        if type(data).__module__.startswith("xarray."):
            data = data.data
        return cls(data, all(hasattr(data, name) for name in ("chunks", "shape", "dtype")))

    def definition(self, options: dict[str, Any]) -> ArrayDefinition:
        """The definition that `options` give, with the rest taken from the data."""
        data, options = self.data, {k: v for k, v in options.items() if v is not None}
        if not self.is_streamed and not isinstance(data, np.ndarray):
            data = _natural(data, options.get("dtype"))
        if any(map(math.isnan, data.shape)):
            raise ValueError("the Dask array's shape is unknown; call compute_chunk_sizes() first")
        shape = layout.checked_shape(data.shape)
        if layout.checked_shape(options.setdefault("shape", shape)) != shape:
            raise ValueError(f"the data has the shape {shape}, not {options['shape']}")
        if isinstance(data, ZarrArray):
            options = _inherited(data, options) | options
        elif "dtype" not in options:
            options["dtype"] = _element_type(data, self.is_streamed)
        return ArrayDefinition()._with(options)

    def prepared(self, definition: ArrayDefinition) -> Source:
        """With values that are in memory converted, so that a misfit is found before any change."""
        element, _ = definition._parts()
        if self.is_streamed:
            return self
        values = convert(self.data, element.dtype, element.name, definition.fill_value)
        return Source(values, False)

    def write(self, array: ZarrArray, report: Callback | None) -> None:
        """Give the new `array` its values."""
        if not self.is_streamed:
            array._assign(..., "numpy", self.data, report)
        elif _is_dask(self.data):
            from zarrow._integrations.dask import store

            store(self.data, array, report)
        else:
            done = 0
            for block in _blocks(array, self.data):
                array[block] = self.data[block]
                done += math.prod(part.stop - part.start for part in block[:-1])
                if report is not None:
                    report(done, array.size)


def _natural(data: Any, dtype: Any) -> Any:
    """The array that shows the shape of a list, and its type unless `dtype` is given."""
    if hasattr(data, "__array__"):
        return np.asarray(data)
    if dtype is not None:
        wanted = ArrayDefinition(dtype).dtype
        return np.array(data, wanted if wanted is not None and wanted.names else object)
    array = np.asarray(data)
    if array.dtype.kind == "f" and (abs(array) >= 2**63).any():
        exact = np.array(data, object)
        # NumPy makes floats of integers that int64 can't hold.
        if all(isinstance(value, int | np.integer) for value in exact.flat):
            return convert(exact, np.dtype(np.uint64), "uint64", None)
    # Python's strings have no fixed length.
    return np.array(data, object) if array.dtype.kind in "US" else array


def _element_type(data: Any, is_streamed: bool) -> Any:
    if data.dtype.kind != "O" or not math.prod(data.shape):
        return data.dtype
    first: Any
    if is_streamed:
        first = np.asarray(data[(slice(1),) * len(data.shape)], object).flat
    else:
        first = np.ma.compressed(data) if np.ma.isMaskedArray(data) else data.flat
    value = next(iter(first), b"")
    if not isinstance(value, str | bytes):
        raise TypeError(f"objects of type {type(value).__name__} have no Zarr type; pass a dtype")
    return bytes if isinstance(value, bytes) else str


def _inherited(source: ZarrArray, options: dict[str, Any]) -> dict[str, Any]:
    """What a copy of `source` keeps. Not its codecs, which may round, or be read-only."""
    attrs, names = dict(source.attrs), source.dimension_names
    attrs.pop("_ARRAY_DIMENSIONS", None)
    is_v2 = options["zarr_format"] == 2
    kept: dict[str, Any] = {
        "dtype": "bfloat16" if source.data_type == "bfloat16" else source.dtype,
        "dimension_names": None if is_v2 and None in (names or ()) else names,
        "attrs": attrs,
    }
    # A read of nothing is refused if the type or a codec is.
    source[(*(slice(0),) * source.ndim, ...)]
    try:
        ArrayDefinition(options.get("dtype", kept["dtype"])).fill_value = source.fill_value
        kept["fill_value"] = source.fill_value
    except (ValueError, TypeError):
        pass  # The new type can't hold it, and has a default.
    is_regular = all(
        isinstance(length, int) and length for length in source.shards or source.chunks
    )
    if is_regular and not options.keys() & {"chunks", "shards"}:
        kept |= {"chunks": source.chunks, "shards": None if is_v2 else source.shards}
    return kept


def _blocks(array: ZarrArray, source: Any) -> Iterator[tuple[Any, ...]]:
    """Boxes of whole stored objects, as large as the memory budget allows."""
    item_bytes = _VARIABLE_ITEM_BYTES if array.dtype.kind in "OT" else array.dtype.itemsize
    most = configure()["buffer_bytes"] // 2 // max(item_bytes, source.dtype.itemsize)
    shape, units = array.shape, array.shards or array.chunks
    block = list(units)

    def grow(targets: Sequence[int]) -> None:
        for axis in reversed(range(len(shape))):
            others = math.prod(map(min, block, shape)) // min(block[axis], shape[axis])
            affordable = most // others // units[axis]
            wanted = -(-min(targets[axis], shape[axis]) // units[axis])
            block[axis] = max(block[axis], min(affordable, wanted) * units[axis])

    if not array.size:
        return
    # First to the source's chunks, so that few of those are decoded twice.
    theirs = [np.max(length) for length in source.chunks or shape]
    grow(
        [math.lcm(unit, operator.index(own) or 1) for unit, own in zip(units, theirs, strict=True)]
    )
    grow(shape)
    for corner in itertools.product(*map(range, [0] * len(shape), shape, block)) if shape else [()]:
        ends = map(min, map(operator.add, corner, block), shape)
        yield (*map(slice, corner, ends), ...)
