"""Checked arrays as containers, and among NumPy's functions."""

import pickle
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest

from zarrow import Int64Array, UInt64Array
from zarrow._integers import checked

TOP = 2**63 - 1


def test_wrapping_and_slicing_share_memory():
    values = np.arange(12).reshape(3, 4)
    x = Int64Array(values)
    assert x.to_numpy() is values
    for same in (np.asarray(x), x[1:, ::-2].to_numpy(), UInt64Array(x).to_numpy()):
        assert np.shares_memory(same, values)
    assert not np.shares_memory(np.array(x), values)


def test_operands_are_not_copied():
    x = Int64Array(np.ones((1000, 2000), np.int64)[::-1, ::2])
    tracemalloc.start()
    try:
        assert x.sum() == x.size
        assert tracemalloc.get_traced_memory()[1] < x.nbytes / 100
        x + x[0]
        assert tracemalloc.get_traced_memory()[1] < x.nbytes * 1.01
    finally:
        tracemalloc.stop()


def test_a_container_of_python_integers():
    x = UInt64Array([[1, 2**64 - 1], [2**63, 0]])
    assert (x.shape, x.ndim, x.size, len(x), x.dtype) == ((2, 2), 2, 4, 2, np.uint64)
    assert type(x[0, 1]) is int
    assert [list(row) for row in x] == x.tolist() == [[1, 2**64 - 1], [2**63, 0]]
    assert x[x > TOP].tolist() == [2**64 - 1, 2**63]
    assert x.range() == (0, 2**64 - 1)
    assert 2**63 in x
    assert -1 not in x
    assert str(x[0]) == "[1 18446744073709551615]"
    assert repr(x[0]) == "UInt64Array([1, 18446744073709551615])"
    assert (x.zarr_dtype, x.unit, x.scale_factor) == ("uint64", None, None)
    assert np.array_equal(pickle.loads(pickle.dumps(x)), x)


def test_swapped_and_unaligned_inputs():
    records = np.array([(1, -5), (2, TOP)], [("tag", "u1"), ("value", "i8")])
    assert (Int64Array(records["value"]) - 1).tolist() == [-6, TOP - 1]
    assert Int64Array(np.array([1, -2], ">i8")).sum() == -1


@pytest.mark.parametrize(
    ("kind", "values", "error"),
    [
        (Int64Array, [2**63], OverflowError),
        (Int64Array, [-1, 2**63], OverflowError),
        (Int64Array, np.array([2**63], np.uint64), OverflowError),
        (UInt64Array, [-1], OverflowError),
        (UInt64Array, [2**64], OverflowError),
        (Int64Array, [1.0], TypeError),
        (Int64Array, np.zeros(2), TypeError),
        (Int64Array, ["1"], TypeError),
        (Int64Array, np.ma.masked_equal([1, 2], 2), TypeError),
        (UInt64Array, np.zeros(1, "m8[s]"), TypeError),
    ],
)
def test_values_that_do_not_belong(kind, values, error):
    with pytest.raises(error):
        kind(values)


@pytest.mark.parametrize(
    "leave",
    [
        lambda x: x / 2,
        lambda x: x + 0.5,
        lambda x: 1.0 * x,
        lambda x: x**2,
        lambda x: np.ones(2) + x,
        lambda x: np.float64(2) * x,
        lambda x: x * Fraction(1, 2),
        lambda x: np.add(x, 1, dtype=float),
        lambda x: np.add(x, 1, out=np.zeros(2, np.int8)),
        lambda x: np.sum(x, dtype=np.int8),
        lambda x: np.dot(x, x),
        np.sqrt,
        np.mean,
        np.cumsum,
        np.add.accumulate,
    ],
)
def test_leaving_the_integers_is_refused(leave):
    with pytest.raises(TypeError):
        leave(Int64Array([1, TOP]))


@pytest.mark.parametrize(
    "overflow",
    [
        lambda x: np.array([0, 1]) + x,
        lambda x: np.int8(2) * x,
        lambda x: np.subtract(-2, x),
        lambda x: np.asarray(x, np.int32),
        lambda x: np.diff(x * [1, -1] - [-1, 0]),
        np.square,
        np.sum,
        np.add.reduce,
    ],
)
def test_numpy_is_checked_too(overflow):
    with pytest.raises(OverflowError):
        overflow(Int64Array([1, TOP]))


def test_functions_that_only_move_values():
    x = Int64Array([TOP, -1])
    joined = np.sort(np.concatenate([x, UInt64Array([TOP - 1])]))
    assert type(joined) is Int64Array
    assert joined.tolist() == [-1, TOP - 1, TOP]
    assert np.argmin(x) == 1
    assert np.diff(joined[1:]).tolist() == [1]
    values, counts = np.unique(np.concatenate([x, x]), return_counts=True)
    assert (type(values), values.tolist(), counts.tolist()) == (Int64Array, [-1, TOP], [2, 2])
    assert ("ab"[Int64Array(1)], np.arange(3)[Int64Array([2])].tolist()) == ("b", [2])
    assert not np.array_equal(x, np.array([2.0**63, -1]))


def test_conversions_through_numpy_are_exact():
    assert np.asarray(Int64Array([2**53]), float).tolist() == [2.0**53]
    with pytest.raises(ValueError, match="no exact float64"):
        np.asarray(Int64Array([2**53 + 1]), float)
    with pytest.raises(ValueError, match="exact float32"):
        np.asarray(Int64Array([2**24 + 1]), np.float32)


def test_other_kinds_of_number_compare_exactly():
    x = Int64Array([2**53 + 1, 1])
    assert (x == Fraction(1)).tolist() == [False, True]
    assert (x == [2**53 + 1, 0.5]).tolist() == [True, False]
    assert (x == "1") is False


def test_what_a_read_returns_is_widened_or_refused():
    assert type(checked(np.zeros(1, np.uint8))) is UInt64Array
    assert (checked(np.array([127], np.int8)) + 1).tolist() == [128]
    assert int(checked(np.int16(-3))) == -3
    for dtype in (bool, float, "U1"):
        with pytest.raises(TypeError, match="checked=True needs integers"):
            checked(np.zeros(1, dtype))
