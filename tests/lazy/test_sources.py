"""The built-in sources, on real files."""

import functools
import os
import pickle

import h5py
import nibabel
import numpy as np
import pytest

import zarrow
from support.lazy import (
    PlainSource,
    ReadingSource,
    assert_same,
    open_bare_hdf5,
    open_hdf5,
    open_nifti,
    open_npy,
)
from zarrow.lazy import CountingSource, FileSource, LazyArray, MemorySource, RowShardedSource
from zarrow.testing import check_source

VALUES = np.arange(9 * 7 * 5, dtype="i2").reshape(9, 7, 5)


@pytest.fixture
def npy(tmp_path):
    np.save(tmp_path / "a.npy", VALUES)
    return tmp_path / "a.npy"


@pytest.mark.parametrize(
    "values",
    [
        VALUES,
        np.asfortranarray(VALUES, ">f8"),
        VALUES.astype("M8[D]"),
        VALUES.astype("u1,>i4"),
        np.strings.multiply(VALUES.astype("T"), 20),
        VALUES.astype("S3").astype(object),
        np.array([np.nan, -0.0, 1]),
        np.array(5),
        np.array("text", "T"),
        np.zeros((3, 0)),
    ],
    ids=lambda values: f"{values.dtype}{values.shape}",
)
def test_memory_and_counting_sources(values):
    check_source(MemorySource(values), values)
    check_source(CountingSource(MemorySource(values, 4)), values)


@pytest.mark.parametrize("kind", [PlainSource, ReadingSource])
def test_sources_of_other_projects(kind):
    check_source(kind(VALUES, (4, 3, 2)), VALUES)
    check_source(CountingSource(kind(VALUES, (4, 3, 2))), VALUES)


@pytest.mark.parametrize("values", [VALUES, np.asfortranarray(VALUES, ">f4"), np.array(3)])
def test_npy(tmp_path, values):
    np.save(tmp_path / "a.npy", values)
    check_source(FileSource(tmp_path / "a.npy", open_npy, chunks=4), values)
    check_source(FileSource(tmp_path / "a.npy", np.load), values)


@pytest.mark.parametrize("opener", [open_hdf5, open_bare_hdf5])
def test_hdf5(tmp_path, opener):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("data", data=VALUES, chunks=(4, 3, 2), compression="gzip")
    source = FileSource(tmp_path / "a.h5", opener)
    assert source.chunks == (4, 3, 2)
    check_source(source, VALUES)
    x = LazyArray(source)
    x[0]
    h5py.File(tmp_path / "a.h5", "w").close()  # HDF5 refuses this while the file is open.
    with pytest.raises(zarrow.StaleSourceError):
        x[8]


def test_two_datasets_of_one_file(tmp_path):
    names = np.array([b"a", b"", b"ccc"], object)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["a"], file["b"] = names, names[::-1]
    a, b = (FileSource(tmp_path / "a.h5", functools.partial(open_hdf5, name=n)) for n in "ab")
    check_source(a, names)
    assert a.fingerprint != b.fingerprint


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
def test_nifti_with_scale_and_offset(tmp_path, name):
    image = nibabel.Nifti1Image(VALUES, np.eye(4))
    image.header.set_slope_inter(0.5, 10)
    image.to_filename(tmp_path / name)
    check_source(FileSource(tmp_path / name, open_nifti, (4, 4, 3)), VALUES * 0.5 + 10)


def test_default_chunks_are_contiguous(tmp_path):
    for order, chunks in (("C", (128, 1024)), ("F", (512, 256))):
        np.save(tmp_path / "a.npy", np.zeros((512, 1024), order=order))
        assert FileSource(tmp_path / "a.npy", open_npy).chunks == chunks


def test_masked_floats_become_nan(npy):
    source = FileSource(npy, lambda path: np.ma.masked_equal(np.load(path).astype("f4"), 1))
    assert_same(LazyArray(source)[0, 0, :3], np.array([0, np.nan, 2], "f4"))


def test_a_relative_path_survives_a_change_of_folder(npy, monkeypatch):
    monkeypatch.chdir(npy.parent)
    source = FileSource(npy.name, open_npy)
    monkeypatch.chdir(npy.parent.parent)
    assert_same(LazyArray(source)[...], VALUES)


@pytest.mark.parametrize(
    "change",
    [os.remove, lambda path: os.truncate(path, 150), lambda path: os.utime(path, ns=(1, 1))],
)
def test_a_changed_file_is_stale(npy, change):
    source = FileSource(npy, np.load, 4)
    assert source.fingerprint == FileSource(npy, np.load, 4).fingerprint
    recipe = pickle.dumps(LazyArray(source))
    with LazyArray(source) as held:
        held[0]
        change(npy)
        for x in (held, LazyArray(source), pickle.loads(recipe)):
            with pytest.raises(zarrow.StaleSourceError, match=r"a\.npy"):
                x[8]


def test_a_back_end_that_fails_is_a_store_error(npy):
    with pytest.raises(zarrow.StoreError, match=r"a\.npy") as caught:
        FileSource(npy, open_hdf5)
    assert isinstance(caught.value.__cause__, OSError)
    with pytest.raises(zarrow.NotFoundError):
        FileSource(npy.with_name("absent"), open_npy)
    with pytest.raises(TypeError, match="no array"):
        FileSource(npy, open)


def test_any_source_whose_fingerprint_changes_is_stale():
    source = PlainSource(VALUES, (4, 3, 2))
    x = LazyArray(source)
    source.fingerprint = "edited"
    for stale in (x, pickle.loads(pickle.dumps(x))):
        with pytest.raises(zarrow.StaleSourceError):
            stale[0]


def sharded(cuts, chunks, ids=None):
    parts = np.split(VALUES, cuts)
    return RowShardedSource(map(CountingSource, map(MemorySource, parts, chunks)), ids)


@pytest.mark.parametrize(
    ("cuts", "chunks", "joined"),
    [
        ([4, 6], [2, 2, 2], (2, 2, 2)),
        ([0, 3, 3], [2, 2, 2, 4], ((2, 1, 4, 2), 2, 2)),
        (range(1, 9), [(1, 7, 3)] * 9, (1, 7, 3)),
    ],
)
def test_row_sharded_sources(cuts, chunks, joined):
    source = sharded(cuts, chunks)
    assert source.chunks == joined
    check_source(source, VALUES)
    assert all(shard.counts.opens == shard.counts.closes for shard in source.sources)


def test_a_read_opens_only_the_shards_it_needs():
    source = sharded([3, 5], [2, 2, 2])
    assert_same(LazyArray(source)[[4, 3]], VALUES[[4, 3]])
    assert [shard.counts.reads for shard in source.sources] == [0, 1, 0]


def test_the_manifest_and_locate():
    source = sharded([3, 3], [2, 2, 2], ["a", "none", "c"])
    lines = [(line.shard_id, line.start, line.stop, line.rows) for line in source.manifest]
    assert lines == [("a", 0, 3, 3), ("none", 3, 3, 0), ("c", 3, 9, 6)]
    ids, rows = source.locate([8, 2, 3, -9])
    assert (ids.tolist(), rows.tolist()) == (["c", "a", "c", "a"], [5, 2, 0, 0])
    assert source.locate(4) == ("c", 1)
    assert sharded([3], [2, 2]).locate(slice(2, 4)).shard_ids.tolist() == [0, 1]
    with pytest.raises(IndexError):
        source.locate([9])


@pytest.mark.parametrize(
    ("parts", "ids", "message"),
    [
        ([], None, "at least one"),
        ([VALUES, VALUES], ["a", "a"], "distinct"),
        ([VALUES, VALUES[:, 1:]], ["a", "b"], r"shard 'b' has rows of shape \(6, 5\)"),
        ([VALUES, VALUES.astype("f4")], None, "shard 1 .* float32"),
        ([np.array(1)], None, "no rows"),
    ],
)
def test_shards_that_do_not_fit_together(parts, ids, message):
    with pytest.raises(ValueError, match=message):
        RowShardedSource(map(MemorySource, parts), ids)


def test_a_stale_shard_is_named(npy):
    x = LazyArray(RowShardedSource([MemorySource(VALUES), FileSource(npy, open_npy)], ["a", "b"]))
    npy.unlink()
    assert_same(x[0], VALUES[0])
    with pytest.raises(zarrow.StaleSourceError, match="shard 'b'"):
        x[9]


def test_built_in_handles_refuse_what_is_out_of_range_or_late():
    with MemorySource(VALUES, 4).open() as handle:
        for chunk in ([3, 0, 0], [0, -1, 0]):
            with pytest.raises(IndexError, match="outside the grid"):
                handle.fetch(np.array([chunk]))
        assert handle.fetch(np.zeros((0, 3), int)) == []
    with pytest.raises(ValueError, match="closed"):
        handle.fetch(np.zeros((1, 3), int))
