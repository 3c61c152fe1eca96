"""Pickles in the first form keep loading. Add to these states; never edit them."""

import functools
import importlib
import os
import pickle

import numpy as np
import pytest

import zarrow
from support.lazy import assert_same
from zarrow.lazy import LazyArray, MemorySource

VALUES = np.arange(5)
DESCRIPTION = ((5,), np.dtype("int64"), (2,), "print")


def restored(name, **state):
    """What pickle does with a class's name and an instance's state."""
    module, _, name = name.rpartition(".")
    instance = object.__new__(getattr(importlib.import_module(module), name))
    instance.__setstate__({"version": 1} | state)
    return instance


def fetch(values, chunks):
    return [values[2 * at : 2 * at + 2] for (at,) in chunks]


def test_version_one(tmp_path):
    path = str(tmp_path / "a.npy")
    np.save(path, VALUES)
    os.utime(path, ns=(0, 10**9))
    source = functools.partial(restored, description=DESCRIPTION)
    memory = source("zarrow.lazy.MemorySource", values=VALUES)
    for each in (
        memory,
        source("zarrow.lazy.CountingSource", source=memory),
        source("zarrow.lazy.FileSource", path=path, opener=np.load, _evidence=(168, 10**9)),
        source("zarrow.lazy._memory.FetchSource", fetch=functools.partial(fetch, VALUES)),
        source(
            "zarrow.lazy.RowShardedSource",
            sources=(memory,),
            shard_ids=("a",),
            _fingerprints=("print",),
        ),
    ):
        x = restored(
            "zarrow.lazy.LazyArray",
            source=each,
            fingerprint="print",
            axes=(range(4, -1, -2),),
            cache_bytes=0,
            batch_chunks=1,
            max_materialize=100,
        )
        assert_same(np.asarray(x), VALUES[::-2])


def test_version_one_over_zarr():
    store = zarrow.ZarrStore.memory()
    store.write(
        ".zarray",
        b'{"zarr_format": 2, "shape": [5], "chunks": [2], "dtype": "<i8", "order": "C",'
        b' "compressor": null, "filters": null, "fill_value": 3}',
    )
    source = restored(
        "zarrow.lazy.ZarrSource",
        description=DESCRIPTION,
        array=zarrow.open_array(store),
        _metadata="71353c3bbd4233c45812beb68500b6c0f411c85de8b32c8325b4859182c61c74",
        _evidence=("head", 130, 0.0, "1"),
    )
    assert LazyArray(source).sum() == 15


def test_a_newer_form_is_refused():
    for name in ("LazyArray", "MemorySource"):
        with pytest.raises(zarrow.UnsupportedError, match="newer"):
            restored(f"zarrow.lazy.{name}", version=2)


def test_from_fetch_pickles_when_its_function_does():
    x = LazyArray.from_fetch((5,), (2,), "i8", functools.partial(fetch, VALUES))
    assert_same(pickle.loads(pickle.dumps(x))[...], VALUES)
    with pytest.raises((pickle.PicklingError, AttributeError)):
        pickle.dumps(LazyArray.from_fetch((5,), (2,), "i8", lambda chunks: fetch(VALUES, chunks)))


def test_a_memory_source_carries_its_values():
    source = pickle.loads(pickle.dumps(MemorySource(VALUES[::-1])))
    assert_same(source.values, VALUES[::-1])
