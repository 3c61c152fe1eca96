"""Ticks of time: units, scale factors and NaT."""

import datetime
import operator
import pickle

import numpy as np
import pytest

from zarrow import Int64Array

NAT = -(2**63)


def ticks(values, dtype):
    return Int64Array(np.array(values, np.int64).view(dtype))


def test_ticks_keep_their_meaning():
    x = pickle.loads(pickle.dumps(ticks([7, NAT], "M8[10us]")))
    assert (x.zarr_dtype, x.unit, x.scale_factor) == ("numpy.datetime64", "us", 10)
    assert x.to_numpy().tolist() == np.asarray(x).tolist() == [7, NAT]
    assert x.to_time().dtype == "M8[10us]"
    assert x.is_missing().tolist() == [False, True]
    assert (x.tolist(), str(x)) == ([7, None], "[7 NaT]")
    assert repr(Int64Array(list(x))) == repr(x) == "Int64Array([7, NaT], datetime64[10us])"
    assert (int(x[0]), x[0].unit) == (7, "us")
    with pytest.raises(ValueError, match="NaT"):
        int(x[1])


def test_nat_propagates():
    x = ticks([-4, NAT], "m8[s]")
    results = [x + 1, 1 - x, x * 0, -x, abs(x), x.sign(), x + x, np.maximum(x, 0)]
    assert [each.tolist() for each in results] == [[v, None] for v in (-3, 5, 0, 4, 4, -1, -8, 0)]
    assert all(each.is_missing() for each in (x.sum(), *x.range()))
    assert np.stack([x, x]).sum(0).tolist() == [-8, None]
    assert np.array_equal(x.to_float(), [-4, np.nan], equal_nan=True)
    assert ((x == x).tolist(), (x != x).tolist()) == ([True, False], [False, True])
    assert (x < 0).tolist() == [True, False]


def test_the_least_integer_is_nat_only_in_times():
    assert not Int64Array([NAT]).is_missing().any()
    with pytest.raises(OverflowError):
        ticks([NAT + 1], "m8[s]") - 1


@pytest.mark.parametrize(
    ("left", "operation", "right"),
    [
        ("M8[s]", operator.sub, "M8[s]"),
        ("M8[s]", operator.sub, "M8[ms]"),
        ("M8[D]", operator.add, "m8[6h]"),
        ("m8[10s]", operator.add, "m8[15s]"),
        ("m8[W]", operator.add, "M8[m]"),
        ("M8[Y]", operator.add, "m8[M]"),
        ("m8[ns]", np.minimum, "m8[us]"),
    ],
)
def test_units_combine_as_in_numpy(left, operation, right):
    a, b = ticks([3, -40, NAT], left), ticks([5, 6, 7], right)
    result, expected = operation(a, b).to_time(), operation(a.to_time(), b.to_time())
    assert result.dtype == expected.dtype
    assert result.tobytes() == expected.tobytes()


def test_a_change_of_unit_is_checked():
    days = ticks([10**6], "M8[D]")
    assert (days > np.datetime64("2020-01-01T12:00")).all()
    with pytest.raises(OverflowError):
        days + np.timedelta64(1, "ns")


@pytest.mark.parametrize(
    "meaningless",
    [
        lambda x: x + x,
        lambda x: x * 2,
        lambda x: -x,
        lambda x: x.sum(),
        lambda x: (x - x).prod(),
        lambda x: x < x - x,
        lambda x: x + np.timedelta64(1, "M"),
        lambda x: x == datetime.date(2020, 1, 1),
        lambda x: np.asarray(x, "M8[ns]"),
    ],
)
def test_meaningless_operations_are_refused(meaningless):
    with pytest.raises(TypeError):
        meaningless(ticks([1], "M8[s]"))
