"""Test values, stores made by hand, and exact comparison."""

import json

import numpy as np


def assert_same(got, want, note=None):
    """Equal in shape, in type but for byte order, and in every bit."""
    got, want = np.asarray(got), np.asarray(want)
    assert got.shape == want.shape, note
    if want.dtype.kind in "OT":
        assert got.tolist() == want.tolist(), note
        return
    want = want.astype(want.dtype.newbyteorder("="))
    assert got.dtype == want.dtype, note
    assert got.tobytes() == want.tobytes(), note


def random_values(rng, shape, dtype):
    """Random bits where any are valid, so that floats include NaNs with payloads."""
    dtype = np.dtype(dtype)
    size = int(np.prod(shape))
    if dtype.kind in "TU":
        words = ["", "a", "naïve", "李", "🧬" * 3, "long " * 60, "nul\0inside"]
        return np.array([words[i] for i in rng.integers(7, size=size)], dtype).reshape(shape)
    if dtype.kind == "O":
        values = np.empty(size, object)
        values[:] = [rng.bytes(n) for n in rng.integers(0, 200, size)]
        return values.reshape(shape)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    return np.frombuffer(rng.bytes(size * dtype.itemsize), dtype).reshape(shape).copy()


def v3_document(shape=(4,), chunks=None, data_type="uint8", **changes):
    chunk_shape = list(shape if chunks is None else chunks)
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": list(shape),
        "data_type": data_type,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk_shape}},
        "chunk_key_encoding": {"name": "default"},
        "fill_value": 0,
        "codecs": [{"name": "bytes", "configuration": {"endian": "little"}}],
    } | changes


def v2_document(shape=(4,), chunks=None, dtype="|u1", **changes):
    return {
        "zarr_format": 2,
        "shape": list(shape),
        "chunks": list(shape if chunks is None else chunks),
        "dtype": dtype,
        "fill_value": None,
        "order": "C",
        "filters": None,
        "compressor": None,
    } | changes


def write_files(root, files):
    """Write bytes, text or JSON under each key, and return `root`."""
    for key, content in files.items():
        if not isinstance(content, bytes):
            content = (content if isinstance(content, str) else json.dumps(content)).encode()
        (root / key).parent.mkdir(parents=True, exist_ok=True)
        (root / key).write_bytes(content)
    return root


def write_array(root, document, chunks=None):
    name = "zarr.json" if document["zarr_format"] == 3 else ".zarray"
    return write_files(root, {name: document} | (chunks or {}))
