"""Lazy arrays over Zarr, their pickles and Dask."""

import json
import pickle
import shutil

import dask.base
import numpy as np
import pytest
import zarr

import zarrow
from support.backends import filled, kinds, make_store, read_folder
from support.fault_server import status
from support.lazy import assert_same, numpy_selection
from zarrow.lazy import CountingSource, LazyArray, MemorySource, RowShardedSource, ZarrSource, _zarr
from zarrow.testing import check_source

VALUES = np.arange(11 * 7 * 6, dtype="i4").reshape(11, 7, 6)


def written(path, values=VALUES, **options):
    options = {"chunks": (4, 3, 5)[: values.ndim], "overwrite": True} | options
    zarr.create_array(path, shape=values.shape, dtype=values.dtype, **options)[...] = values
    return zarrow.open_array(path)


def in_memory(path):
    return zarrow.open_array(filled(zarrow.ZarrStore.memory(), read_folder(path)))


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (VALUES, {}),
        (VALUES, {"shards": (8, 6, 5)}),
        (VALUES.astype(">f8"), {"zarr_format": 2, "order": "F"}),
        (VALUES.astype("M8[s]"), {}),
        (VALUES.astype("T"), {}),
        (np.array(7), {}),
        (np.zeros((0, 3)), {}),
    ],
    ids=["plain", "sharded", "v2", "times", "strings", "scalar", "empty"],
)
def test_zarr_sources_conform(tmp_path, values, options):
    check_source(ZarrSource(written(tmp_path, values, **options)), values)


@kinds()
def test_every_kind_of_store(tmp_path, kind, request):
    values = VALUES[:, 0, 0]
    written(tmp_path, values)
    store = make_store(kind, read_folder(tmp_path), request)
    x = zarrow.open_array(store).lazy()
    assert_same(pickle.loads(pickle.dumps(x))[::-1], values[::-1])
    assert x.sum() == values.sum()
    if store.mode == "r+":
        x.reset()
        store.replace("zarr.json", store.read("zarr.json") + b" ")
        with pytest.raises(zarrow.StaleSourceError):
            x[0]


def test_remote_and_wrapped_sources_conform(tmp_path, serve):
    values = VALUES[:, :2, 0]
    written(tmp_path, values)
    sources = [ZarrSource(in_memory(tmp_path)), ZarrSource(zarrow.open(serve(tmp_path).url))]
    for source in sources:
        check_source(CountingSource(source), values)
    check_source(RowShardedSource(sources), np.concatenate([values, values]))


def test_a_batch_in_one_remote_shard_is_a_few_requests(tmp_path, serve):
    written(tmp_path, chunks=(1, 1, 6), shards=(11, 7, 6))
    server = serve(tmp_path)
    x = zarrow.open(server.url).lazy()
    server.take()
    assert_same(x[:9], VALUES[:9])
    assert x.stats().chunks_fetched == 63
    assert len(server.take()) <= 3


@pytest.mark.parametrize("head", [True, False])
def test_a_remote_change_is_stale_and_a_failure_is_not(tmp_path, serve, monkeypatch, head):
    monkeypatch.setattr(_zarr, "_TRUSTED_SECONDS", 0)
    written(tmp_path)
    server = serve(tmp_path, head=head)
    with zarrow.open(server.url, storage_options={"retries": 0}).lazy() as x:
        server.on("c/0/0/0$", status(500))
        with pytest.raises(zarrow.StoreError, match="c/0/0/0"):
            x[0]
        assert_same(x[4], VALUES[4])
        written(tmp_path, VALUES.astype("f4"))
        with pytest.raises(zarrow.StaleSourceError):
            x[8]


def test_a_rectilinear_grid(tmp_path):
    values = np.arange(9, dtype="u1")
    document = written(tmp_path, values, compressors=None).metadata
    grid = {"kind": "inline", "chunk_shapes": [[2, 4, 5]]}
    document["chunk_grid"] = {"name": "rectilinear", "configuration": grid}
    (tmp_path / "zarr.json").write_text(json.dumps(document))
    for name, span in enumerate([range(2), range(2, 6), range(6, 11)]):
        (tmp_path / "c" / str(name)).write_bytes(bytes(span))
    source = ZarrSource(zarrow.open(tmp_path))
    assert source.chunks == ((2, 4, 3),)
    check_source(source, values)


@pytest.mark.parametrize("cache_bytes", [0, 1000])
def test_selections(tmp_path, cache_bytes):
    rng, x = np.random.default_rng(5), written(tmp_path).lazy(cache_bytes=cache_bytes)
    for _ in range(150):
        selection = numpy_selection(rng, VALUES.shape)
        assert_same(x[selection], VALUES[selection])
    assert bool(x.stats().direct_reads) == (cache_bytes == 0)


def test_large_chunks_are_read_one_by_one(tmp_path):
    values = np.arange(700 * 400).reshape(700, 400)
    x = written(tmp_path, values, chunks=(300, 300)).lazy()
    assert_same(x[::-1], values[::-1])
    assert (x.sum(), x.stats().chunks_fetched) == (values.sum(), 6)


def test_views_and_cached_reads_make_no_request(tmp_path):
    array = written(tmp_path)
    x = array.lazy()
    x[:4]
    before = array.store.stats().requests
    view = x.view[:3, ::-1]
    assert (len(view.plan()), view.cost().chunks, view.sum()) == (6, 6, VALUES[:3].sum())
    assert array.store.stats().requests == before


@pytest.mark.parametrize("cache_bytes", [0, 1000])
@pytest.mark.parametrize(
    "change",
    [
        lambda path: written(path, VALUES[:5].astype("f4")),
        lambda path: written(path, VALUES + 1),
        lambda path: zarr.open_array(path).resize((20, 7, 6)),
    ],
    ids=["replaced", "rewritten", "resized"],
)
def test_a_changed_array_is_stale(tmp_path, change, cache_bytes):
    x = written(tmp_path).lazy(cache_bytes=cache_bytes)
    assert x.fingerprint == zarrow.open(tmp_path).lazy().fingerprint
    recipe = pickle.dumps(x)
    with pickle.loads(recipe) as held:
        held[0]
        change(tmp_path)
        for stale in (x, held, pickle.loads(recipe)):
            with pytest.raises(zarrow.StaleSourceError, match=r"zarr\.json"):
                stale[10]
    assert x.fingerprint != zarrow.open(tmp_path).lazy().fingerprint


def test_a_removed_array_is_stale_rather_than_full_of_fill_values(tmp_path):
    x = written(tmp_path / "a").lazy()
    shutil.rmtree(tmp_path / "a")
    with pytest.raises(zarrow.StaleSourceError):
        x[0]


def test_a_change_to_a_chunk_alone_escapes_the_fingerprint_but_not_the_hash(tmp_path):
    x = written(tmp_path).lazy()
    before = x.content_hash()
    zarr.open_array(tmp_path)[0, 0, 0] = -1
    fresh = zarrow.open(tmp_path).lazy()
    assert (fresh.fingerprint, x[0, 0, 0]) == (x.fingerprint, 0)
    assert fresh.content_hash() != before
    x.reset()
    assert x[0, 0, 0] == -1


def test_damage_is_reported_as_the_engine_reports_it(tmp_path):
    x = written(tmp_path).lazy()
    (tmp_path / "c/1/0/0").write_bytes(b"torn")
    with pytest.raises(zarrow.CorruptChunkError, match="c/1/0/0"):
        x.sum()


def test_a_pickle_holds_no_values_or_cache(tmp_path):
    x = written(tmp_path).lazy(batch_chunks=2).view[::2]
    before = pickle.dumps(x)
    x[...]
    assert pickle.dumps(x) == before
    assert len(before) < VALUES.nbytes
    twin = pickle.loads(before)
    assert (twin.fingerprint, twin.stats().cached_chunks) == (x.fingerprint, 0)
    assert (twin.sum(), twin.stats().fetch_calls) == (VALUES[::2].sum(), 9)


def test_fingerprints_tell_arrays_and_views_apart(tmp_path):
    x = written(tmp_path).lazy()
    assert x.view[:].fingerprint == x.view[::-1].view[::-1].fingerprint == x.fingerprint
    assert x.view[2:].view[:3].fingerprint == x.view[2:5].fingerprint
    arrays = [x, x.view[0], x.view[:1], x.view[:, 0], x.view[[0, 3, 1]], x.view[[0, 1, 3]]]
    arrays += [in_memory(tmp_path).lazy() for _ in range(2)]
    arrays += [LazyArray(MemorySource(VALUES + n)) for n in range(2)]
    assert len({each.fingerprint for each in arrays}) == len(arrays)
    assert len(set(map(dask.base.tokenize, arrays))) == len(arrays)


def test_dask(tmp_path):
    x = written(tmp_path).lazy(max_materialize=0).view[::-1, [5, 0, 2]]
    for chunks in ("auto", 2):
        blocks = x.to_dask(chunks)
        assert blocks.name == pickle.loads(pickle.dumps(x)).to_dask(chunks).name
        assert_same((blocks + 1).compute(), VALUES[::-1, [5, 0, 2]] + 1)
