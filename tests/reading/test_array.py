"""ZarrArray's properties and its ways to read."""

import asyncio
import pickle

import numpy as np
import pytest
import zarr

import zarrow
from support.arrays import assert_same, v2_document, v3_document, write_array

VALUES = np.arange(1, 12 * 10 + 1, dtype="i8").reshape(12, 10)


@pytest.fixture(params=[None, (4, 6)], ids=["chunks", "shards"])
def theirs(tmp_path, request):
    options = {"fill_value": 5, "attributes": {"unit": "m"}, "dimension_names": ["y", None]}
    return zarr.create_array(
        tmp_path, name="g/a", data=VALUES, chunks=(2, 3), shards=request.param, **options
    )


@pytest.fixture
def array(tmp_path, theirs):
    return zarrow.open(tmp_path, path="g/a")


def test_properties_are_zarr_pythons(array, theirs):
    for name in (
        "shape",
        "ndim",
        "size",
        "nbytes",
        "dtype",
        "chunks",
        "shards",
        "fill_value",
        "path",
    ):
        assert getattr(array, name) == getattr(theirs, name), name
    assert (array.attrs, array.dimension_names) == ({"unit": "m"}, ("y", None))
    assert (array.data_type, array.zarr_format, len(array)) == ("int64", 3, 12)
    assert array.metadata["shape"] == [12, 10]
    assert "shape=(12, 10)" in repr(array)
    assert "zstd" in array._repr_html_()


def test_a_result_is_an_ordinary_array(array):
    values = array[...]
    assert type(values) is np.ndarray
    assert (values.flags.writeable, values.flags.owndata, values.flags.c_contiguous) == (True,) * 3
    assert_same(np.asarray(array, "f4"), VALUES.astype("f4"))
    assert_same(np.stack(list(array)), VALUES)


def test_retrieve(array):
    assert_same(array.retrieve(), VALUES)
    assert_same(array.retrieve([1, 2], [7, 10]), VALUES[1:7, 2:])
    assert_same(array.retrieve(ends=np.array([3, 0])), VALUES[:3, :0])
    with pytest.raises(IndexError, match="axis 1 with size 10"):
        array.retrieve([0, 0], [1, 11])
    with pytest.raises(ValueError, match="after the end"):
        array.retrieve([2, 0], [1, 1])
    with pytest.raises(ValueError, match="2 axes"):
        array.retrieve([0])


@pytest.mark.parametrize("view", [np.s_[3:9], np.s_[::2], np.s_[8:2:-1]])
def test_out_takes_the_values_and_nothing_beside_it_changes(array, view):
    whole, want = np.zeros((12, 10), "i8"), np.zeros((12, 10), "i8")
    out, want[view] = whole[view], VALUES[:6]
    assert array.read(np.s_[:6], out=out) is out
    assert_same(whole, want)


def test_a_wrong_out_is_refused(array):
    with pytest.raises(ValueError, match="shape"):
        array.read(out=np.empty((10, 12), "i8"))
    with pytest.raises(TypeError, match="dtype"):
        array.read(out=np.empty((12, 10), ">i8"))
    with pytest.raises(ValueError, match="read-only"):
        array.read(out=np.broadcast_to(np.int64(0), (12, 10)))


def test_iter_chunks_covers_the_array_once_in_order(array):
    pieces = list(array.iter_chunks())
    assert [where[0].start * 100 + where[1].start for where, _ in pieces] == [
        y * 100 + x for y in range(0, 12, 2) for x in range(0, 10, 3)
    ]
    assert pieces[-1][0] == (slice(10, 12), slice(9, 10))
    for where, values in pieces:
        assert_same(values, VALUES[where])


def test_iter_chunks_never_passes_over_a_damaged_chunk(tmp_path):
    chunks = {"c/0": b"ab", "c/1": b"c", "c/2": b"ef"}
    pieces = zarrow.open(write_array(tmp_path, v3_document((6,), (2,)), chunks)).iter_chunks()
    assert next(pieces)[1].tobytes() == b"ab"
    for _ in range(2):
        with pytest.raises(zarrow.CorruptChunkError, match="c/1"):
            next(pieces)


def test_read_async(array):
    async def rows():
        return await asyncio.gather(*(array.read_async(row) for row in range(12)))

    assert_same(np.stack(asyncio.run(rows())), VALUES)


def test_progress_ends_at_the_total(array):
    reports = []
    assert_same(array.read(np.s_[1:], progress=lambda *report: reports.append(report)), VALUES[1:])
    assert reports[-1] == (110, 110)


def test_checked(array):
    values = array.read(np.s_[0], checked=True)
    assert isinstance(values, zarrow.Int64Array)
    assert_same(values.to_numpy(), VALUES[0])


@pytest.mark.parametrize(
    ("dtype", "fill", "stored", "mask"),
    [
        ("<i2", -9, [-9, 1], [True, False, True, True]),
        ("<f4", "NaN", [0, np.nan], [False, True, True, True]),
        ("<M8[s]", -(2**63), ["NaT", "2020"], [True, False, True, True]),
        ("<U2", "no", ["n", "no"], [False, True, True, True]),
        ("<i2", None, [0, 1], [False] * 4),
    ],
)
def test_masked(tmp_path, dtype, fill, stored, mask):
    document = v2_document((4,), (2,), dtype, fill_value=fill)
    array = zarrow.open(write_array(tmp_path, document, {"0": np.array(stored, dtype).tobytes()}))
    assert array.read(masked=True).mask.tolist() == mask
    assert bool(array.read(3, masked=True).mask) == mask[3]


def test_missing_chunks_can_be_an_error(tmp_path, theirs):
    theirs[:2, :3] = 5
    strict = zarrow.open(tmp_path, missing_chunks="error")["g/a"]
    assert_same(strict[2:], VALUES[2:])
    for array in (strict, pickle.loads(pickle.dumps(strict))):
        with pytest.raises(zarrow.NotFoundError, match="g/a/c/0/0"):
            array[0, 0]


def test_a_pickle_is_a_small_recipe(array):
    recipe = pickle.dumps(array)
    assert len(recipe) < 500
    assert_same(pickle.loads(recipe)[...], VALUES)


def test_the_first_form_of_the_pickle_still_opens(tmp_path, theirs):
    stored = (
        "czarrow._node\n_rebuild\n(I1\nczarrow._store\n_rebuild\n"
        f"(I1\nVopen\nVr\nV{tmp_path.as_posix()}\nV{{}}\ntRVarray\nVg/a\nVfill\ntR."
    )
    assert_same(pickle.loads(stored.encode())[...], VALUES)


def test_the_bundled_example():
    assert_same(
        zarrow.open(zarrow.example("int32.zarr"))[:], np.arange(600, dtype="i4").reshape(30, 20)
    )
    with pytest.raises(zarrow.NotFoundError, match=r"int32\.zarr"):
        zarrow.example("../errors.py")


def test_results_do_not_depend_on_the_settings(array):
    before = zarrow.configure()
    try:
        for changes in ({"threads": 1}, {"threads": 7}, {"buffer_bytes": 1}):
            zarrow.configure(**changes)
            assert_same(array[...], VALUES)
            assert sum(values.sum() for _, values in array.iter_chunks()) == VALUES.sum()
    finally:
        zarrow.configure(**before)
