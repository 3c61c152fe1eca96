"""Selections and views agree with NumPy, and reach `fetch` as planned."""

import itertools
import pickle

import numpy as np
import pytest

from support.lazy import (
    ReadingSource,
    assert_same,
    numpy_selection,
    outer_selection,
    recorded,
    take_outer,
)
from zarrow.lazy import CountingSource, LazyArray, MemorySource

VALUES = np.arange(60 * 40 * 12).reshape(60, 40, 12)
SMALL = np.arange(11 * 7 * 6).reshape(11, 7, 6)
DTYPES = ["i1", "f2", "i4", "f8", "c16", "M8[s]", "U3", "i2,f8", "T", "O"]


def small(dtype):
    return SMALL.astype(str).astype(dtype) if dtype in "TO" else SMALL.astype(dtype)


@pytest.mark.parametrize(
    ("use", "sizes"),
    [
        (lambda x: x[:25, :25, 0], [9]),
        (lambda x: x.vindex[[59, 0, 31], [0, 39, 7], [3, 11, 5]], [3]),
        (lambda x: x.oindex[[59, 0, 59], ::-20, [1, 2]], [4]),
        (lambda x: x[VALUES % 9000 == 0], [4]),
        (lambda x: x[...], [64, 8]),
        (lambda x: x.sum(), [64, 8]),
        (np.sum, [64, 8]),
        (lambda x: x[5:5], []),
        (lambda x: x[[]], []),
    ],
)
def test_calls_are_planned_batches(use, sizes):
    x, calls = recorded(VALUES, (10, 10, 4))
    use(x)
    assert [len(call) for call in calls] == sizes
    assert (x.stats().fetch_calls, x.stats()["chunks_fetched"]) == (len(sizes), sum(sizes))


@pytest.mark.parametrize("dtype", DTYPES)
def test_numpy_selections(dtype):
    rng, values = np.random.default_rng(DTYPES.index(dtype)), small(dtype)
    x = LazyArray(MemorySource(values, (4, 3, 5)), batch_chunks=5)
    for _ in range(100):
        selection = numpy_selection(rng, values.shape)
        assert_same(x[selection], values[selection])


def test_each_chunk_needed_is_fetched_once_and_no_other():
    rng, chunk_shape = np.random.default_rng(0), (4, 3, 5)
    homes = np.indices(SMALL.shape) // np.reshape(chunk_shape, (3, 1, 1, 1))
    x, calls = recorded(SMALL, chunk_shape, cache_bytes=0, batch_chunks=4)
    for _ in range(200):
        selection = numpy_selection(rng, SMALL.shape)
        needed = set(zip(*(np.ravel(home[selection]).tolist() for home in homes), strict=True))
        calls.clear()
        plan, cost = x.plan(selection), x.cost(selection)
        assert not calls
        result = x[selection]
        fetched = list(itertools.chain(*calls))
        assert sorted(fetched) == sorted(needed)
        assert fetched == list(map(tuple, plan.tolist()))
        assert all(len(call) == 4 for call in calls[:-1])
        cells = sum((chunk == homes.T).all(axis=-1).sum() for chunk in needed)
        assert (cost.chunks, cost.storage_bytes) == (len(needed), cells * 8)
        assert cost.estimated_peak_bytes >= cost.output_bytes == result.nbytes


@pytest.mark.parametrize(
    "make",
    [
        lambda: LazyArray(MemorySource(SMALL, (4, 3, 5))),
        lambda: LazyArray(MemorySource(SMALL, ((1, 6, 4), 2, (2, 4))), cache_bytes=0),
        lambda: LazyArray(MemorySource(small("T"), (4, 3, 5))),
        lambda: LazyArray(ReadingSource(SMALL, (4, 3, 5)), cache_bytes=0),
    ],
    ids=["regular", "rectilinear", "strings", "direct"],
)
def test_views_of_views(make):
    rng, x = np.random.default_rng(1), make()
    for _ in range(200):
        view, values = x, x.source.values
        for _ in range(rng.integers(4)):
            selection = outer_selection(rng, values.shape)
            view, values = view.view[selection], take_outer(values, selection)
        assert view.source is x.source
        assert (view.shape, len(view.chunks)) == (values.shape, values.ndim)
        assert_same(pickle.loads(pickle.dumps(view))[...], values)
        selection = numpy_selection(rng, values.shape)
        assert_same(view[selection], values[selection])
        selection = outer_selection(rng, values.shape)
        assert_same(view.oindex[*selection, ...], take_outer(values, selection))


@pytest.mark.parametrize("kind", [MemorySource, ReadingSource])
def test_strings_too_long_to_lie_inside_their_array(kind):
    texts = np.array([f"{n}é" * (1 + n % 7 * 20) for n in range(120)], object).reshape(6, 5, 4)
    rng, x = np.random.default_rng(6), LazyArray(kind(texts.astype("T"), (4, 2, 3)), cache_bytes=0)
    for _ in range(60):
        selection = numpy_selection(rng, texts.shape)
        assert np.asarray(x[selection]).tolist() == np.asarray(texts[selection]).tolist()
    order = [5, 0, 3]
    assert x.view[order, ::-1].max(1).tolist() == texts[order].max(1).tolist()


def test_views_plans_and_costs_open_nothing():
    source = CountingSource(MemorySource(VALUES, (10, 10, 4)))
    view = LazyArray(source).view[::-1, [39, 0]].view[:10, :, 5]
    assert view.plan().tolist() == [[5, 0, 1], [5, 3, 1]]
    assert view.cost(np.s_[:, 0]).storage_bytes == 400 * 8
    assert "(10, 2)" in repr(view)
    assert "(10, 2)" in view._repr_html_()
    assert not source.counts.opens
    view[0]
    assert source.counts == {"reads": 1, "values": 800, "chunks": 2, "opens": 1, "closes": 1}
    assert source.counts.values == 800


def test_an_array_of_countless_chunks():
    shape = (10**12, 10**6)
    x = LazyArray.from_fetch(shape, (1, 10), "i8", lambda cs: [np.full((1, 10), c[0]) for c in cs])
    rows = x.view[::-1].view[:: 10**11][:3, -1]
    assert rows.tolist() == [10**12 - 1 - n * 10**11 for n in range(3)]
    assert (x.cost().chunks, x.cost().storage_bytes) == (10**17, 8 * 10**18)
    for too_much in (lambda: x[...], x.plan):
        with pytest.raises(MemoryError):
            too_much()


@pytest.mark.parametrize("selection", [11, (0, -8), [0, 11], (0, 0, 0, 0), 0.5, [True, False]])
def test_bad_selections_are_refused_before_any_fetch(selection):
    x, calls = recorded(SMALL, (4, 3, 5))
    for indexer in (x, x.oindex, x.view):
        with pytest.raises(IndexError):
            indexer[selection]
    assert not calls


def test_a_view_is_bounded_by_its_own_shape_and_adds_no_axis():
    view = LazyArray(MemorySource(SMALL)).view[:3]
    with pytest.raises(IndexError, match="size 3"):
        view[3]
    with pytest.raises(IndexError, match="add an axis"):
        view.view[None]


def test_no_dimensions_and_no_values():
    scalar = LazyArray(MemorySource(np.float32(2)))
    assert_same(scalar[()], np.float32(2))
    assert_same(scalar.view[...][...], np.array(2, "f4"))
    assert (int(scalar), float(scalar), bool(scalar)) == (2, 2.0, True)
    assert scalar.plan().shape == (1, 0)
    assert_same(LazyArray(MemorySource(np.zeros((0, 3))))[:, 1], np.zeros(0))


def test_read_serves_orthogonal_selections_that_the_cache_cannot():
    source = ReadingSource(SMALL, (4, 3, 5))
    cached, uncached = LazyArray(source), LazyArray(source, cache_bytes=0)
    for x in (cached, uncached):
        assert_same(x[[9, 2, 9], ::-2], SMALL[[9, 2, 9], ::-2])
        assert_same(x[[1, 5], [2, 0]], SMALL[[1, 5], [2, 0]])
    assert (cached.stats().direct_reads, uncached.stats().direct_reads) == (0, 1)
