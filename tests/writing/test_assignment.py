"""Assignment: selections, broadcasting, conversions, and what gets stored."""

import datetime
import tracemalloc

import numpy as np
import pytest

import zarrow
from support.arrays import assert_same, random_values, v3_document, write_array
from support.backends import kinds, make_store
from support.oracles import assert_both_read, by_zarr, chunk_keys, contents
from support.selections import outer, random_numpy, random_outer

LAYOUTS = [
    {"chunks": (3, 4, 2)},
    {"chunks": (3, 4, 2), "codecs": ["transpose", "zstd"], "zarr_format": 2},
    {"chunks": (2, 2, 3), "shards": (4, 6, 3), "codecs": ["transpose", "crc32c"]},
]


def awkward(rng, shape, dtype):
    """Values that broadcast to `shape`, and lie in memory in any order."""
    own = [n if rng.random() < 0.8 else 1 for n in shape][rng.integers(2) :]
    steps = [int(rng.choice([1, 1, -1, 2])) for _ in own]
    values = random_values(rng, [n * abs(step) for n, step in zip(own, steps, strict=True)], dtype)
    values = np.array(values, order=rng.choice(["C", "F"]))
    return values[(*(slice(None, None, step) for step in steps), ...)]


def step(rng, array, model):
    """Make one random change to both, and return the model."""
    action, fill = rng.integers(10), array.fill_value
    if action == 0:
        shape = tuple(rng.integers(0 if rng.random() < 0.1 else 2, 12, 3).tolist())
        array.resize(shape)
        resized = np.full(shape, fill, model.dtype)
        common = tuple(map(slice, map(min, shape, model.shape)))
        resized[common] = model[common]
        return resized
    if action == 1:
        axis, shape = int(rng.integers(-3, 3)), list(model.shape)
        shape[axis] = int(rng.integers(4))
        values = random_values(rng, shape, model.dtype)
        model = np.concatenate([model, values], axis)
        assert array.append(values, axis) == model.shape
        return model
    cells = np.arange(model.size).reshape(model.shape)
    if action < 5:
        index = random_outer(rng, model.shape)
        chosen, target = outer(cells, index), array.oindex
    else:
        index, target = random_numpy(rng, model.shape), array
        try:
            chosen = np.asarray(cells[index])
        except IndexError:
            with pytest.raises(IndexError):
                array[index] = fill
            return model
    values = awkward(rng, chosen.shape, model.dtype)
    if rng.random() < 0.2:
        values = np.array(fill, model.dtype)
    target[index] = values
    flat = model.flatten()
    for cell, value in zip(chosen.flat, np.broadcast_to(values, chosen.shape).flat, strict=True):
        flat[cell] = value
    return flat.reshape(model.shape)


@pytest.mark.filterwarnings("ignore:::zarr")
@pytest.mark.parametrize(("dtype", "fill"), [("i2", -3), ("T", "n/a"), ("O", b"?"), ("S3", b"")])
@pytest.mark.parametrize("layout", range(len(LAYOUTS)))
def test_writes_and_resizes_match_a_numpy_model(tmp_path, dtype, fill, layout):
    rng = np.random.default_rng(layout)
    model = np.full((7, 9, 5), fill, dtype)
    array = zarrow.create_array(
        tmp_path, shape=model.shape, dtype=dtype, fill_value=fill, **LAYOUTS[layout]
    )
    for turn in range(150):
        model = step(rng, array, model)
        assert_same(array[...], model, turn)
    assert_same(by_zarr(tmp_path), model)
    if dtype == "i2":
        assert_both_read(tmp_path, model)
    array[...] = fill
    assert chunk_keys(array.store) == []


@kinds(writes=True, lists=True)
@pytest.mark.parametrize("layout", [0, 2])
def test_every_kind_of_store(kind, layout, request):
    rng, store = np.random.default_rng(5), make_store(kind, {}, request)
    model = random_values(rng, (7, 9, 5), "i2")
    array = zarrow.as_zarr(model, store, "in/ner é", **LAYOUTS[layout])
    for _ in range(15):
        model = step(rng, array, model)
    assert_same(zarrow.open(store)["in/ner é"][...], model)
    zarrow.ZarrGroup.open(store).remove("in")
    assert list(contents(store)) == ["zarr.json"]


def test_a_rectilinear_grid(tmp_path):
    edges = {"kind": "inline", "chunk_shapes": [[1, [2, 2], 2], 4, [3, 2]]}
    grid = {"name": "rectilinear", "configuration": edges}
    write_array(tmp_path, v3_document((7, 9, 5), data_type="int16", chunk_grid=grid))
    rng, model = np.random.default_rng(6), np.zeros((7, 9, 5), "i2")
    array = zarrow.open(tmp_path, mode="r+")
    for turn in range(100):
        model = step(rng, array, model)
        assert_same(zarrow.open(tmp_path)[...], model, turn)


def test_points_blocks_and_repeats():
    array = zarrow.create_array(shape=(4, 4), dtype="i4", chunks=(2, 2))
    array.vindex[[0, 3, 0, 0], [1, 2, 1, 1]] = [1, 2, 3, 4]
    array.blocks[1, 0] = [5, 6]
    assert array[...].tolist() == [[0, 4, 0, 0], [0, 0, 0, 0], [5, 6, 0, 0], [5, 6, 2, 0]]
    # As many points as the chunk has cells, but not all of them.
    array.vindex[[2, 2, 3, 3], [0, 0, 0, 0]] = 7
    assert array[2:, :2].tolist() == [[7, 6], [7, 6]]


def test_strided_and_broadcast_values_arent_copied():
    array = zarrow.create_array(shape=(1000, 1000), dtype="f4", codecs=[])
    values = np.ones((1000, 2000), "f4")
    array[0] = 1
    tracemalloc.start()
    array[...] = values[::-1, ::2].T
    array[...] = np.broadcast_to(np.arange(1000.0), array.shape)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < array.nbytes / 20
    assert array[999, 999] == 999


@pytest.mark.parametrize(
    ("dtype", "values", "error"),
    [
        ("i1", 128, OverflowError),
        ("u1", np.array([1, -1]), ValueError),
        ("i8", np.array([1, 2**63], "u8"), OverflowError),
        ("u8", [2**63, -1], OverflowError),
        ("u8", 2**64, OverflowError),
        ("i8", 2.0**63, OverflowError),
        ("i4", [1, 1.5], ValueError),
        ("i4", np.nan, ValueError),
        ("i4", np.inf, ValueError),
        ("i4", "1", TypeError),
        ("i4", None, TypeError),
        ("?", 2, ValueError),
        ("f2", 70_000, OverflowError),
        ("f4", 1e39, OverflowError),
        ("f8", 1j, ValueError),
        ("f8", np.datetime64("2020"), TypeError),
        ("U3", "four", ValueError),
        ("U3", np.array(["a", "four"], "T"), ValueError),
        ("S3", b"four", ValueError),
        ("S3", b"a\0", ValueError),
        ("S3", "é", ValueError),
        ("V3", b"ab", ValueError),
        ("T", ["a", 1], TypeError),
        ("T", "\ud800", ValueError),
        ("T", np.array(["a", None], np.dtypes.StringDType(na_object=None)), TypeError),
        ("O", "text", TypeError),
        ("M8[s]", "2020-01-01T00:00:00.5", ValueError),
        ("M8[ns]", np.datetime64("3000-01-01"), (ValueError, OverflowError)),
        ("M8[s]", np.timedelta64(1, "s"), TypeError),
        ("u1,U2", (300, "a"), OverflowError),
        ("u1,U2", np.array([(3, "abc")], "i4,U3"), ValueError),
        ("i4", [1, 2, 3], ValueError),
        ("i4", np.ones((2, 2), "i4"), ValueError),
    ],
)
def test_a_misfit_is_an_error_before_anything_is_written(dtype, values, error):
    array = zarrow.create_array(shape=2, dtype=dtype, chunks=1)
    with pytest.raises(error):
        array[...] = values
    assert chunk_keys(array.store) == []


@pytest.mark.parametrize(
    ("dtype", "values", "want"),
    [
        ("u8", [2**64 - 1, 1], [2**64 - 1, 1]),
        ("i8", [2**62 + 1, 2.0], [2**62 + 1, 2]),
        ("i1", np.array([-128.0, 127.0]), [-128, 127]),
        ("i4", np.array([[[1, 2]]], ">i4"), [1, 2]),
        ("?", [0, 1], [False, True]),
        ("f4", [np.inf, 2**70], [np.inf, 2.0**70]),
        ("f8", np.array([1 + 0j, 2]), [1.0, 2.0]),
        ("U3", np.array(["abc", ""], "U9"), ["abc", ""]),
        ("S3", "abc", [b"abc"] * 2),
        ("V2", [b"a\0", b"\0b"], [b"a\0", b"\0b"]),
        ("T", ["a\0", "é"], ["a\0", "é"]),
        ("T", np.array(["ab", "é"], ">U2"), ["ab", "é"]),
        ("O", b"a\0", [b"a\0"] * 2),
        ("M8[D]", ["2020-01-02", "NaT"], [datetime.date(2020, 1, 2), None]),
        ("M8[D]", datetime.datetime(2020, 1, 2), [datetime.date(2020, 1, 2)] * 2),
        ("m8[s]", [datetime.timedelta(1)] * 2, [datetime.timedelta(1)] * 2),
        ("u1,U2", [(1, "a"), (2, "bc")], [(1, "a"), (2, "bc")]),
        ("i8", zarrow.Int64Array([1, 2]), [1, 2]),
    ],
)
def test_values_that_fit_are_converted(dtype, values, want):
    array = zarrow.create_array(shape=2, dtype=dtype)
    array[...] = values
    assert array[...].tolist() == want


def test_masked_cells_get_the_fill_value():
    array = zarrow.create_array(shape=4, dtype="i2", chunks=2, fill_value=-9)
    array[...] = np.ma.masked_invalid([1.0, np.nan, 3.0, 4.0])
    assert array[...].tolist() == [1, -9, 3, 4]
    array[2:] = np.ma.masked
    assert chunk_keys(array.store) == ["c/0"]
    records = np.ma.array([(1, 2.0)], "i4,f8", mask=[(True, False)])
    assert zarrow.as_zarr(records, fill_value=(7, 8.0))[...].tolist() == [(7, 2.0)]
    words = np.ma.array(np.array([None, "a"], object), mask=[True, False])
    assert zarrow.as_zarr(words, fill_value="-")[...].tolist() == ["-", "a"]
    long = np.ma.array(np.array(["a" * 40, "b" * 50, "c" * 60], "T"), mask=[False, True, False])
    assert zarrow.as_zarr(long)[...].tolist() == ["a" * 40, "", "c" * 60]


@pytest.mark.parametrize("shards", [None, 2])
def test_the_fill_value_is_compared_bit_for_bit(shards):
    values = np.array([0x7FC00000] * 2 + [0x7FC00001] * 2, "u4").view("f4")
    array = zarrow.as_zarr(values, chunks=2, shards=shards, fill_value=np.nan)
    assert chunk_keys(array.store) == ["c/1"]
    assert_same(array[...], values)
    assert chunk_keys(zarrow.as_zarr([0.0, -0.0], chunks=1).store) == ["c/1"]


def test_a_partial_write_carries_a_shards_other_chunks_over_undecoded():
    array = zarrow.as_zarr(np.arange(1, 9, dtype="u1"), chunks=2, shards=8, codecs=["crc32c"])
    shard = bytearray(array.store.read("c/0"))
    shard[6] ^= 1
    array.store.replace("c/0", shard)
    array[5] = 0
    assert array.store.read("c/0")[:12] == shard[:12]
    with pytest.raises(zarrow.CorruptChunkError, match=r"c/0.*inner chunk \[1\].*checksum"):
        array[3] = 0
    array[2:4] = 9
    assert array[...].tolist() == [1, 2, 9, 9, 5, 0, 7, 8]


@pytest.mark.parametrize("kind", ["folder", "gcs"])
@pytest.mark.parametrize("shards", [None, 4])
@pytest.mark.parametrize("damage", [b"", b"<html>Not found</html>" * 9, bytes(2 << 20)], ids=len)
def test_a_damaged_object_is_replaced_only_by_a_write_that_covers_it(kind, shards, damage, request):
    store = make_store(kind, {}, request)
    array = zarrow.as_zarr(np.arange(7), store, chunks=2 if shards else 4, shards=shards)
    store.replace("c/1", damage)
    before = contents(store)
    for change in (
        lambda: array.__setitem__(5, 1),
        lambda: array.resize(6),
        lambda: array.resize(8),
    ):
        with pytest.raises(zarrow.CorruptChunkError, match="c/1"):
            change()
        assert contents(store) == before
    array[4:] = 1
    assert array[...].tolist() == [0, 1, 2, 3, 1, 1, 1]


def test_the_same_values_give_the_same_bytes():
    values = random_values(np.random.default_rng(7), (512, 512), "u2") % 9
    whole, pieces = (zarrow.as_zarr(values, chunks=64, shards=512) for _ in range(2))
    pieces[100:300] = 0
    pieces[100:300] = values[100:300]
    assert contents(whole.store) == contents(pieces.store)


def test_requests_to_a_bucket(bucket_mock, request):
    array = zarrow.create_array(make_store("gcs", {}, request), shape=9, dtype="u1", chunks=4)

    def requests(selection, value):
        before = array.store.stats().requests
        array[selection] = value
        return array.store.stats().requests - before

    # Each begins with a look at the metadata. The edge chunk is covered too, so it isn't read.
    assert requests(..., 1) == 1 + 3
    assert requests(5, 2) == 1 + 2
    assert requests(slice(4), 0) == 1 + 1
    assert requests(1, 0) == 1 + 1
