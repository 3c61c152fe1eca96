"""`read(checked=True)` on arrays that zarr-python wrote."""

import numpy as np
import pytest
import zarr

import zarrow


def written(path, values, **options):
    zarr.create_array(path, data=values, chunks=(2,), **options)
    return zarrow.open_array(path)


@pytest.mark.parametrize("dtype", ["i1", "u2", ">i4", "i8", ">u8"])
def test_integers_keep_their_limits(tmp_path, dtype):
    limits = np.iinfo(dtype)
    values = [limits.min, 1, limits.max]
    array = written(tmp_path, np.array(values, dtype), zarr_format=2)
    x = array.read(checked=True)
    assert type(x) is (zarrow.Int64Array if limits.min else zarrow.UInt64Array)
    assert (x.tolist(), int(array.read(2, checked=True))) == (values, limits.max)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_times_keep_their_unit_and_scale_factor(tmp_path, zarr_format):
    values = np.array([5, "NaT", -7], "m8[25ms]")
    x = written(tmp_path, values, zarr_format=zarr_format).read(checked=True)
    assert (x.zarr_dtype, x.unit, x.scale_factor) == ("numpy.timedelta64", "ms", 25)
    assert x.tolist() == [5, None, -7]


def test_floats_are_refused(tmp_path):
    with pytest.raises(TypeError, match="float32"):
        written(tmp_path, np.zeros(3, "f4")).read(checked=True)
