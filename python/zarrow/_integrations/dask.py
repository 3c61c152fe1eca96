"""Dask arrays from ours, and ours from Dask's."""

import itertools
import math
import uuid
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from zarrow._extras import require
from zarrow._progress import Callback

# A guess at the memory that one string or bytes value takes.
_VARIABLE_ITEM_BYTES = 64


def to_dask(array: Any, chunks: Any = "auto") -> Any:
    """Return a Dask array that reads a ZarrArray or a LazyArray.

    Along an axis whose `chunks` is "auto" or a size such as "64MiB", a block is a whole number
    of stored shards or chunks. Lengths that are given are used as they are.
    """
    dask_array = require("dask.array", "dask")
    blocks = dask_array.core.normalize_chunks(_block_shape(array, chunks), array.shape)
    identity = getattr(array, "fingerprint", array)
    return dask_array.from_array(
        array,
        blocks,
        name=f"zarrow-{require('dask.base', 'dask').tokenize(identity, blocks)}",
        fancy=False,
        meta=np.empty((0,) * len(blocks), array.dtype),
    )


def _block_shape(array: Any, chunks: Any) -> tuple[Any, ...]:
    """Return `chunks` as one entry an axis, with the automatic ones worked out."""
    dask, ndim = require("dask", "dask"), len(array.shape)
    if isinstance(chunks, Mapping):
        if strays := [axis for axis in chunks if axis not in range(-ndim, ndim)]:
            raise ValueError(f"chunks names the axes {strays}, but the array has {ndim}")
        wanted = [chunks.get(axis, chunks.get(axis - ndim)) for axis in range(ndim)]
    elif isinstance(chunks, Sequence) and not isinstance(chunks, str):
        wanted = list(chunks)
    else:
        wanted = [chunks] * ndim
    automatic = [axis for axis, entry in enumerate(wanted) if isinstance(entry, str)]
    if not automatic or len(wanted) != ndim:
        return tuple(wanted)

    sizes = [wanted[axis] for axis in automatic if wanted[axis] != "auto"]
    limit = min(map(dask.utils.parse_bytes, sizes or [dask.config.get("array.chunk-size")]))
    limit //= _VARIABLE_ITEM_BYTES if array.dtype.kind in "OT" else max(array.dtype.itemsize, 1)
    # A shard too large for one task is read by its inner chunks.
    shards = getattr(array, "shards", None)
    fits = shards and math.prod(map(min, shards, array.shape)) <= limit
    for axis in automatic:
        wanted[axis] = max((shards if fits else array.chunks)[axis], 1)
    blocks = require("dask.array", "dask").core.normalize_chunks(tuple(wanted), array.shape)
    lengths = [max(*along, 1) for along in blocks]
    # The last axes grow first, which keeps a block contiguous in the whole.
    for axis in reversed(automatic):
        wanted[axis] *= max(limit // math.prod(lengths), 1)
        lengths[axis] = max(min(wanted[axis], array.shape[axis]), 1)
    return tuple(wanted)


class _Destination:
    """An array to write to, under a new name each time, so that Dask never skips a write."""

    def __init__(self, array: Any) -> None:
        self._array = array
        self._token = uuid.uuid4().hex

    def __dask_tokenize__(self) -> str:
        return self._token

    def __setitem__(self, selection: Any, values: Any) -> None:
        self._array[selection] = values


def aligned(source: Any, unit: Sequence[int]) -> Any:
    """Rechunk the axes on which two blocks of `source` would share a stored object."""
    changes = {
        axis: max(round(max(lengths) / size), 1) * size
        for axis, (lengths, size) in enumerate(zip(source.chunks, unit, strict=True))
        if any(edge % size for edge in itertools.accumulate(lengths[:-1]))
    }
    return source.rechunk(changes) if changes else source


def store(source: Any, array: Any, progress: Callback | None = None) -> None:
    """Compute the Dask array `source` into the ZarrArray `array`, on the current scheduler.

    Each shard or chunk is written by one task, so workers need no lock between them.
    """
    if source.shape != array.shape:
        raise ValueError(f"can't store a Dask array of shape {source.shape} in {array.shape}")
    with _reporting(progress):
        if array.store._recipe.kind == "memory":
            # Another process would write to its own copy of the store.
            array[...] = source.compute()
        else:
            aligned(source, array.shards or array.chunks).store(_Destination(array), lock=False)


def _reporting(progress: Callback | None) -> AbstractContextManager[object]:
    """Report finished tasks. Only Dask's local schedulers make these calls."""
    if progress is None:
        return nullcontext()

    def finished(_key: object, _result: object, _graph: object, state: Any, _id: object) -> None:
        left = sum(len(state[stage]) for stage in ("ready", "waiting", "running"))
        progress(len(state["finished"]), len(state["finished"]) + left)

    watcher: AbstractContextManager[object]
    watcher = require("dask.callbacks", "dask").Callback(posttask=finished)
    return watcher
