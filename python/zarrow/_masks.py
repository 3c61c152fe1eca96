"""Masking the fill value."""

from __future__ import annotations

from typing import Any

import numpy as np


def _equals(values: Any, fill: Any) -> Any:
    """Equality in which NaN equals NaN and NaT equals NaT, through fields and complex parts."""
    if values.dtype.names:
        same = np.ones(values.shape, dtype=bool)
        for name in values.dtype.names:
            field = _equals(values[name], fill[name])
            same &= field.all(axis=tuple(range(values.ndim, field.ndim)))
        return same
    if values.dtype.kind == "c":
        return _equals(values.real, fill.real) & _equals(values.imag, fill.imag)
    if values.dtype.kind in "fmM":
        return np.asarray((values == fill) | (np.isnan(values) & np.isnan(fill)))
    return np.asarray(values == fill)


def mask_fill(values: Any, dtype: np.dtype[Any], fill_value: Any) -> Any:
    """Wrap `values` without a copy, masked where they equal `fill_value`, if there is one."""
    if not isinstance(values, np.ndarray):
        values = np.array(values, dtype=dtype)
    if fill_value is None:
        return np.ma.MaskedArray(values, mask=np.ma.make_mask_none(values.shape, dtype))
    fill = np.array(fill_value, dtype=dtype)
    return np.ma.MaskedArray(values, mask=_equals(values, fill), fill_value=fill_value)
