"""Any selection on any layout equals NumPy's."""

import itertools

import numpy as np
import pytest
import tensorstore as ts
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec, ZstdCodec

import zarrow
from support.arrays import assert_same, random_values, v3_document, write_array
from support.selections import outer, random_numpy, random_outer

BYTES = {"name": "bytes", "configuration": {"endian": "little"}}


def random_chain(rng, chunk, itemsize, depth):
    """Transposes, shards within shards, compressors and checksums."""
    chain = []
    for _ in range(rng.choice([0, 0, 1, 2]) if chunk else 0):
        order = rng.permutation(len(chunk)).tolist()
        chain.append({"name": "transpose", "configuration": {"order": order}})
        chunk = [chunk[axis] for axis in order]
    if depth:
        inner = [int(rng.choice([d for d in range(1, n + 1) if n % d == 0])) for n in chunk]
        shard = {
            "chunk_shape": inner,
            "codecs": random_chain(rng, inner, itemsize, depth - 1),
            "index_codecs": [BYTES, {"name": "crc32c"}][: rng.integers(1, 3)],
            "index_location": str(rng.choice(["start", "end"])),
        }
        return [*chain, {"name": "sharding_indexed", "configuration": shard}]
    endian = str(rng.choice(["little", "little", "big"]))
    chain.append({"name": "bytes", "configuration": {"endian": endian}})
    blosc = {
        "cname": str(rng.choice(["zstd", "lz4", "blosclz"])),
        "clevel": 3,
        "shuffle": str(rng.choice(["noshuffle", "shuffle", "bitshuffle"])),
        "typesize": itemsize,
        "blocksize": 128,
    }
    compressors = [("zstd", {"level": 1}), ("gzip", {"level": 1}), ("blosc", blosc), None]
    if compressor := compressors[rng.integers(4)]:
        chain.append({"name": compressor[0], "configuration": compressor[1]})
    return chain + [{"name": "crc32c"}] * int(rng.random() < 0.3)


def check_random_selections(rng, array, values, count):
    assert_same(array[...], values)
    for _ in range(count):
        index = random_numpy(rng, values.shape)
        try:
            want = values[index]
        except IndexError:
            with pytest.raises(IndexError):
                array[index]
        else:
            got = array[index]
            assert isinstance(got, np.ndarray) == isinstance(want, np.ndarray), index
            assert_same(got, want, index)
        index = random_outer(rng, values.shape)
        assert_same(array.oindex[index], outer(values, index), index)


@pytest.mark.parametrize("seed", range(60))
def test_random_layouts_written_by_tensorstore(tmp_path, seed):
    rng = np.random.default_rng(seed)
    rank = seed % 5
    longest = [1, 300, 40, 14, 8][rank]
    shape = rng.integers(1, longest + 1, rank).tolist()
    chunks = [int(rng.integers(max(1, n // 4), n + 4)) for n in shape]
    dtype = np.dtype(rng.choice(["int8", "uint16", "float32", "int64"]))
    codecs = random_chain(rng, chunks, dtype.itemsize, rng.integers(0, 3) if rank else 0)
    document = v3_document(shape, chunks, dtype.name, codecs=codecs, fill_value=7)
    kvstore = {"driver": "file", "path": str(tmp_path)}
    spec = {"driver": "zarr3", "kvstore": kvstore, "metadata": document}
    values = rng.integers(0, 4, shape).astype(dtype)
    # A region of the fill value leaves chunks and inner chunks absent.
    values[tuple(slice(0, n // 2 + 1) for n in shape)] = 7
    context = ts.Context({"file_io_sync": False})
    ts.open(spec, create=True, context=context).result().write(values).result()
    check_random_selections(rng, zarrow.open(tmp_path), values, 60)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("shards", [None, (6, 8)])
def test_strings(tmp_path, seed, shards):
    rng = np.random.default_rng(seed)
    values = random_values(rng, (11, 13), "T")
    values[:6, :8] = "fill"
    zarr.create_array(tmp_path, data=values, chunks=(3, 4), shards=shards, fill_value="fill")
    array = zarrow.open(tmp_path)
    for _ in range(40):
        index = random_outer(rng, values.shape)
        assert np.asarray(array.oindex[index], "T").tolist() == outer(values, index).tolist()


@pytest.mark.parametrize("seed", range(8))
def test_rectilinear_grids(tmp_path, seed):
    rng = np.random.default_rng(seed)
    lengths = [rng.integers(1, 6, rng.integers(1, 6)).tolist() for _ in range(2)]
    padded = random_values(rng, [sum(axis) for axis in lengths], "u2")
    values = padded[: max(1, len(padded) - 1)]
    edges = [np.cumsum([0, *axis]) for axis in lengths]
    chunks = {
        f"c/{i}/{j}": padded[edges[0][i] : edges[0][i + 1], edges[1][j] : edges[1][j + 1]].tobytes()
        for i, j in np.ndindex(len(lengths[0]), len(lengths[1]))
    }
    runs = [[length, len(list(run))] for length, run in itertools.groupby(lengths[0])]
    configuration = {"kind": "inline", "chunk_shapes": [runs, lengths[1]]}
    grid = {"name": "rectilinear", "configuration": configuration}
    document = v3_document(values.shape, data_type="uint16", chunk_grid=grid)
    array = zarrow.open(write_array(tmp_path, document, chunks))
    assert array.chunks[1] == tuple(lengths[1])
    assert_same(array.blocks[0, -1], values[: edges[0][1], edges[1][-2] :])
    check_random_selections(rng, array, values, 40)


@pytest.mark.parametrize(
    ("dtype", "compressors"),
    [
        ("i1", [BloscCodec(cname="zstd", clevel=1, shuffle="bitshuffle")]),
        ("i1", [BloscCodec(cname="zstd", clevel=1, shuffle="bitshuffle", blocksize=9000)]),
        ("i1", [BloscCodec(cname="zstd", clevel=1, shuffle="bitshuffle", blocksize=9001)]),
        ("i1", [BloscCodec(cname="lz4", shuffle="bitshuffle"), Crc32cCodec()]),
        ("i2", [BloscCodec(cname="lz4", shuffle="shuffle")]),
        ("i4", [BloscCodec(cname="zstd", clevel=1, shuffle="bitshuffle")]),
        ("i4", [BloscCodec(cname="zstd", clevel=1, shuffle="bitshuffle", typesize=1)]),
        ("i2", [BloscCodec(clevel=0)]),
        ("i8", [ZstdCodec(level=1)]),
        ("i8", [ZstdCodec(level=1, checksum=True)]),
        ("i2", None),
    ],
)
def test_chunks_of_many_windows(tmp_path, dtype, compressors):
    """Blocks, rows and calls don't align, and chunks are large enough to be streamed."""
    rng = np.random.default_rng(5)
    values = (rng.random((310, 1501, 2)) < 0.1).astype(dtype)
    values[100:150][rng.random((50, 1501, 2)) < 0.02] = -1
    values[200:250] = 0
    values[305] = rng.integers(-128, 128, (1501, 2))
    zarr.create_array(tmp_path, data=values, chunks=(300, 1001, 2), compressors=compressors)
    array = zarrow.open(tmp_path)
    for index in [5, np.s_[:, [1400, 3, 1000, 3]], np.s_[::-1, 7:1300], np.s_[:, ::2, 1]]:
        assert_same(array[index], values[index])
    check_random_selections(rng, array, values, 12)


@pytest.fixture
def pair(tmp_path):
    values = np.arange(12 * 10, dtype="i4").reshape(12, 10)
    theirs = zarr.create_array(tmp_path, data=values, chunks=(2, 3), shards=(4, 6))
    return zarrow.open(tmp_path), theirs


@pytest.mark.parametrize("index", [0, -1, (1, 1), np.s_[1:, :1], np.s_[:, 1], np.s_[..., 0]])
def test_blocks_are_zarr_pythons(pair, index):
    assert_same(pair[0].blocks[index], pair[1].blocks[index])


@pytest.mark.parametrize(
    "index",
    [
        ([3, 0, 3], [9, 1, 9]),
        (2, [4, -1]),
        (2, 3),
        ([[1], [5]], [0, 7]),
        np.eye(12, 10, dtype=bool),
    ],
)
def test_vindex_is_zarr_pythons(pair, index):
    assert_same(pair[0].vindex[index], pair[1].vindex[index])


def test_the_callers_index_is_left_alone(pair):
    index = np.array([-1, 3, -12])
    assert pair[0][index, 2].tolist() == [112, 32, 2]
    assert index.tolist() == [-1, 3, -12]


@pytest.mark.parametrize(
    ("index", "error", "words"),
    [
        (12, IndexError, "index 12 is out of bounds for axis 0 with size 12"),
        ((0, [-11]), IndexError, "index -11 is out of bounds for axis 1 with size 10"),
        (np.array([2**64 - 1], "u8"), IndexError, "out of bounds"),
        (2**70, IndexError, "out of bounds"),
        ((0, 0, 0), IndexError, "too many indices"),
        (1.0, IndexError, "only integers"),
        ("name", IndexError, "only integers"),
        (np.array([1.0]), IndexError, "integer"),
        (np.ones(11, bool), IndexError, "boolean index did not match"),
        (([0, 1], [0, 1, 2]), IndexError, "shape mismatch"),
        (np.s_[::0], ValueError, "step cannot be zero"),
        (np.s_[0.5:], TypeError, "slice indices"),
    ],
)
def test_a_bad_index_says_why(pair, index, error, words):
    with pytest.raises(error, match=words):
        pair[0][index]


def test_slice_bounds_of_any_size(pair):
    values = pair[1][...]
    for index in [np.s_[-(2**70) : 2**70], np.s_[:: 2**70], np.s_[2**70 :: -(2**70)]]:
        assert_same(pair[0][index], values[index])


def test_each_chunk_is_fetched_once(tmp_path):
    zarr.create_array(tmp_path, data=np.ones((20, 20), "u1"), chunks=(5, 5))
    array = zarrow.open(tmp_path)
    for index, chunks in [
        (..., 16),
        (np.s_[[19, 0, 18, 0], 3:6], 4),
        (([0, 19, 1], [0, 19, 1]), 2),
    ]:
        before = array.store.stats().requests
        array[index]
        assert array.store.stats().requests - before == chunks


def test_an_array_of_very_many_chunks_is_planned_lazily(tmp_path):
    document = v3_document((10**9, 10**9), (1, 1), fill_value=3)
    array = zarrow.open(write_array(tmp_path, document, {"c/999999999/0": b"\x09"}))
    assert array[-2:, :: 10**9 - 1].tolist() == [[3, 3], [9, 3]]
    assert next(array.iter_chunks())[0] == (slice(0, 1), slice(0, 1))
    with pytest.raises(MemoryError):
        array[...]
