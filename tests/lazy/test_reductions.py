"""Streamed reductions, content hashes and implicit conversion."""

import hashlib
import math
import tracemalloc

import numpy as np
import pytest

import zarrow
from support.lazy import assert_same, outer_selection, recorded, take_outer
from zarrow.lazy import LazyArray, MemorySource, _array

TOP = 2**63 - 1
NUMERIC = ["sum", "mean", "min", "max"]


def lazy(values, chunks=2, dtype=None):
    return LazyArray(MemorySource(np.array(values, dtype), chunks))


@pytest.mark.parametrize(
    ("dtype", "names"),
    [
        *[(dtype, [*NUMERIC, "prod"]) for dtype in ("?", "i1", "u4", "i8", "u8", "f4", "c16")],
        ("m8[s]", NUMERIC),
        ("M8[s]", ["min", "max"]),
        ("O", ["sum", "prod", "min", "max"]),
    ],
)
def test_reductions_agree_with_numpy(dtype, names):
    rng = np.random.default_rng(2)
    whole = rng.choice([-1, 1, 1, 1, 1, 2] if dtype[0] not in "u?" else [0, 1, 1, 2], (7, 5, 4))
    whole = whole.astype(dtype)
    x = LazyArray(MemorySource(whole, (3, 2, 3)), batch_chunks=5)
    for _ in range(60):
        selection = outer_selection(rng, whole.shape)
        view, values = x.view[selection], take_outer(whole, selection)
        axis = None if rng.random() < 0.3 else tuple(np.flatnonzero(rng.random(values.ndim) < 0.5))
        options = {"axis": axis, "keepdims": bool(rng.random() < 0.3)}
        for name in names if values.size else set(names) & {"sum", "prod"}:
            found, expected = (getattr(np, name)(each, **options) for each in (view, values))
            if name == "mean" and dtype[0] != "m":
                np.testing.assert_allclose(found, expected, rtol=1e-6, strict=True)
            else:
                assert_same(found, expected)


def test_strings_have_a_least_and_a_greatest_but_no_sum():
    x = lazy([["pear", "fig", "é"], ["apple", "zoo", ""]], dtype="T")
    assert (x.min(), x.max(), x.max(0).tolist()) == ("", "é", ["pear", "zoo", "é"])
    with pytest.raises(TypeError, match="sum isn't defined"):
        x.sum()


@pytest.mark.parametrize("dtype", ["i8", "u8"])
def test_integer_sums_and_products_are_exact_or_raise(dtype):
    rng, limits = np.random.default_rng(3), np.iinfo(dtype)
    edges = [limits.min, limits.max, limits.min + 1, 0, 1, 1, 2, 2**31, 2**32, 2**62, TOP]
    edges += [-1, -1, -2, -TOP] if dtype == "i8" else []
    outcomes = set()
    for _ in range(300):
        values = [edges[i] for i in rng.integers(len(edges), size=rng.integers(1, 7))]
        x = lazy(values, int(rng.integers(1, 4)), dtype)
        assert x.mean() == pytest.approx(sum(values) / len(values), rel=1e-15)
        for method, exact in ((x.sum, sum(values)), (x.prod, math.prod(values))):
            outcomes.add(fits := limits.min <= exact <= limits.max)
            if fits:
                assert int(method()) == exact
            else:
                with pytest.raises(OverflowError):
                    method()
    assert outcomes == {True, False}


def test_other_types_of_result():
    assert lazy([TOP, TOP]).sum(dtype=float) == 2.0**64
    assert lazy([TOP] * 40 + [0]).prod() == 0
    assert_same(lazy([100, 27]).sum(dtype="i1"), np.int8(127))
    with pytest.raises(OverflowError):
        lazy([100, 28]).sum(dtype="i1")
    with pytest.raises(OverflowError):
        lazy([TOP, 1, 1], dtype="m8[ns]").sum()
    with pytest.raises(TypeError):
        lazy([0.5]).sum(dtype=int)
    with pytest.raises(np.exceptions.AxisError):
        lazy([1]).sum(axis=1)
    with pytest.raises(ValueError, match="zero-size"):
        lazy([]).min()


def test_narrow_floats_are_summed_in_double_precision():
    assert lazy([2**24] + [1] * 10, 1, "f4").sum() == 2**24 + 10
    assert lazy([60000] * 4, dtype="f2").mean() == 60000


@pytest.mark.parametrize(("dtype", "hole"), [("f8", np.nan), ("m8[s]", "NaT")])
def test_nan_propagates(dtype, hole):
    x = lazy([[1, 2, 3], [4, hole, 6]], dtype=dtype)
    for name in NUMERIC:
        assert np.isnan(getattr(x, name)(axis=0)).tolist() == [False, True, False]
    assert x.any_nan(axis=1).tolist() == [False, True]
    assert x.view[:, ::2].any_nan() is False


def test_any_nan_stops_early():
    values = np.zeros((100, 4))
    values[12, 0] = np.nan
    x, calls = recorded(values, (1, 4), batch_chunks=10)
    assert x.any_nan() is True
    assert len(calls) == 2
    integers, calls = recorded(np.zeros(5, int), (1,))
    assert (integers.any_nan(), calls) == (False, [])


def test_a_sum_does_not_depend_on_what_is_cached():
    x = lazy(np.random.default_rng(4).normal(size=200) * 10.0 ** (np.arange(200) % 17), 1)
    cold = x.sum()
    x.reset()
    x[::-3]
    assert x.sum() == cold


@pytest.mark.parametrize("use", [np.sum, np.max, lambda x: x.mean(1), LazyArray.content_hash])
def test_streaming_holds_little(use):
    def fetch(chunks):
        return [np.ones((4, 2500)) for _ in chunks]

    x = LazyArray.from_fetch((800, 5000), (4, 2500), "f8", fetch, cache_bytes=0, batch_chunks=4)
    tracemalloc.start()
    try:
        use(x)
        assert tracemalloc.get_traced_memory()[1] < x.nbytes / 20
    finally:
        tracemalloc.stop()


def test_the_content_hash_has_a_fixed_form():
    values = np.arange(35, dtype="<i2").reshape(5, 7)
    expected = hashlib.sha256(b"zarrow-content-1 <i2 [5, 7]\n" + values.tobytes()).hexdigest()
    for same in (values, values.astype(">i2"), np.asfortranarray(values)):
        for chunks in (1, (2, 3), (5, 1), None):
            assert LazyArray(MemorySource(same, chunks)).content_hash() == expected
    assert lazy(values[::-1]).view[::-1].content_hash() == expected
    strings = b"zarrow-content-1 string [2]\ns\2\0\0\0\0\0\0\0\xc3\xa9s\0\0\0\0\0\0\0\0"
    assert lazy(["é", ""], dtype="T").content_hash() == hashlib.sha256(strings).hexdigest()


@pytest.mark.parametrize("most", [8, 24, 100, 400])
def test_rows_too_large_to_hold_are_split(most, monkeypatch):
    values = np.arange(120).reshape(6, 5, 4)
    expected = lazy(values).content_hash()
    monkeypatch.setattr(_array, "_LARGEST_SLAB_BYTES", most)
    assert lazy(values, 4).content_hash() == expected
    assert_same(np.array(list(lazy(values, 4))), values)


def test_content_hashes_tell_arrays_apart():
    arrays = [
        *(np.zeros(shape, dtype) for shape in ((), 0, 1, 2, (2, 1)) for dtype in ("i4", "f4")),
        np.array([-0.0], "f4"),
        *(np.array(texts, dtype) for texts in (["ab", "c"], ["a", "bc"]) for dtype in "TO"),
        np.array([b"ab", b"c"], object),
    ]
    assert len({lazy(array).content_hash() for array in arrays}) == len(arrays)


@pytest.mark.parametrize("dtype", [np.dtype("u1,f8", align=True), np.dtype(np.longdouble)])
def test_padding_is_not_hashed(dtype):
    hashes = set()
    for garbage in (0, 0xAB):
        values = np.full(4 * dtype.itemsize, garbage, np.uint8).view(dtype)
        for field in [values[name] for name in dtype.names] if dtype.names else [values]:
            np.add(np.zeros(4, field.dtype), 1, out=field)
        hashes.add(LazyArray(MemorySource(values)).content_hash())
    assert len(hashes) == 1


def test_only_implicit_conversion_is_guarded():
    values = np.arange(100.0)
    x, calls = recorded(values, (10,), max_materialize=799)
    for implicit in (np.asarray, np.sqrt, np.median, lambda x: x + 1, lambda x: values > x):
        with pytest.raises(zarrow.MaterializeError, match=r"800 bytes.*x\[\.\.\.\]"):
            implicit(x)
    assert not calls
    assert_same(x[...], values)
    assert np.mean(x) == 49.5
    assert_same(np.sqrt(x.view[1:]) + x.view[:-1], np.sqrt(values[1:]) + values[:-1])
    with pytest.raises(TypeError, match="read-only"):
        x += 1


@pytest.mark.parametrize("cache_bytes", [0, 1 << 20, 1 << 30])
@pytest.mark.parametrize("selection", [..., np.s_[:, 7], np.s_[:10]], ids=str)
def test_the_estimated_peak_is_near_the_real_one(selection, cache_bytes):
    def fetch(chunks):
        return [np.ones((10, 1000)) for _ in chunks]

    options = {"cache_bytes": cache_bytes, "batch_chunks": 8}
    x = LazyArray.from_fetch((300, 3000), (10, 1000), "f8", fetch, **options)
    estimate = x.cost(selection).estimated_peak_bytes
    tracemalloc.start()
    try:
        x[selection]
        assert estimate / 2.1 < tracemalloc.get_traced_memory()[1] < estimate * 1.05
    finally:
        tracemalloc.stop()
