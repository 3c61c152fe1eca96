"""Reading with other implementations."""

import json

import numpy as np
import tensorstore
import zarr

from support.arrays import assert_same


def by_zarr(path):
    values = np.asarray(zarr.open_array(path, mode="r")[...])
    return values if values.dtype.isnative else values.astype(values.dtype.newbyteorder("="))


def by_tensorstore(path):
    driver = "zarr3" if (path / "zarr.json").exists() else "zarr"
    spec = {"driver": driver, "kvstore": {"driver": "file", "path": str(path)}}
    return tensorstore.open(spec).result().read().result()


def assert_both_read(path, want):
    assert_same(by_zarr(path), want, "zarr-python")
    assert_same(by_tensorstore(path), want, "TensorStore")


def chunk_keys(store):
    """The keys of a store that aren't metadata."""
    keys = [entry.path for entry in store.list(recursive=True)]
    return [key for key in keys if not key.rpartition("/")[2].startswith((".z", "zarr.json"))]


def contents(store):
    return {entry.path: store.read(entry.path) for entry in store.list(recursive=True)}


def document(path):
    return json.loads(path.read_text(encoding="utf-8"))
