"""Fields as Arrow tables, with nulls and lists in place of sentinels and padding."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from zarrow._extras import require
from zarrow.errors import StoreError
from zarrow.vcf import _fields
from zarrow.vcf._batches import span_rows
from zarrow.vcf._fields import Field
from zarrow.vcf._indexes import Array, gather
from zarrow.vcf._messages import warn
from zarrow.vcf._sentinels import FILL, MISSING, convert, find
from zarrow.vcf._view import View

_FIXED_COLUMNS = ["contig", "position", "id", "allele", "quality", "filter"]


def reader(view: View, names: list[str] | None) -> Any:
    """Return a `pyarrow.RecordBatchReader` that reads the variants as it is advanced."""
    pa = require("pyarrow", "arrow")
    fields = _default_fields(view) if names is None else _fields.find_all(view.cohort, names)
    row_bytes = sum(view.row_values(field) * max(4, field.dtype.itemsize) for field in fields)
    schema = record_batch(view.part(range(0)), fields).schema
    spans = view.split(span_rows(row_bytes))
    return pa.RecordBatchReader.from_batches(schema, (record_batch(s, fields) for s in spans))


def _default_fields(view: View) -> list[Field]:
    try:
        info = [name for name in _fields.names(view.cohort) if name.startswith("INFO/")]
    except StoreError as error:
        warn(
            f"the table has no INFO fields, as they can't be listed ({error}); "
            "name them with to_arrow(fields=...)"
        )
        info = []
    fields = _fields.find_all(view.cohort, [*_FIXED_COLUMNS, *info])
    return [field._replace(name=field.array.removeprefix("variant_")) for field in fields]


def record_batch(view: View, fields: list[Field]) -> Any:
    pa = require("pyarrow", "arrow")
    pairs = zip(fields, view.read_all(fields), strict=True)
    columns = [_column(pa, view, field, values) for field, values in pairs]
    return pa.record_batch(columns, names=[field.name for field in fields])


def plain_batch(columns: dict[str, Array]) -> Any:
    """Convert columns that have no sentinels."""
    pa = require("pyarrow", "arrow")
    return pa.record_batch([_flat(pa, v, None) for v in columns.values()], names=list(columns))


def _column(pa: Any, view: View, field: Field, values: Array) -> Any:
    if field.array == "variant_filter":
        names = gather(view.cohort.names("filter"), np.nonzero(values)[1])
        return _lists(pa, values.sum(axis=1), _flat(pa, names, None), None)
    if values.dtype == np.float16:
        values = convert(values, np.dtype(np.float32))

    if values.ndim == (2 if field.per_sample else 1):
        outer = values.shape
        values = values.reshape(-1)
        column = _flat(pa, values, find(values, MISSING) | find(values, FILL))
    else:
        outer = values.shape[:-1]
        column = _unpadded(pa, field, values.reshape(math.prod(outer), values.shape[-1]))
    for axis in range(len(outer) - 1, 0, -1):
        column = _lists(pa, np.full(math.prod(outer[:axis]), outer[axis]), column, None)
    return column


def _unpadded(pa: Any, field: Field, values: Array) -> Any:
    missing = find(values, MISSING)
    # Only a trailing run is padding: a -2 with values after it is a real one.
    kept = np.logical_or.accumulate(~find(values, FILL)[:, ::-1], axis=1)[:, ::-1]
    absent = None
    if field.array not in ("variant_allele", _fields.GENOTYPES):
        # A record without the field is all missing or all fill, and "." is one missing value.
        absent = missing.all(axis=1) | ((kept.sum(axis=1) <= 1) & (missing | ~kept).all(axis=1))
        kept = kept & ~absent[:, None]
    return _lists(pa, kept.sum(axis=1), _flat(pa, gather(values, kept), missing[kept]), absent)


def _flat(pa: Any, values: Array, nulls: Array | None) -> Any:
    if values.dtype.kind == "T":
        return pa.array(values.astype(object), pa.string(), mask=nulls)
    return pa.array(values, mask=nulls if nulls is not None and nulls.any() else None)


def _lists(pa: Any, lengths: Array, items: Any, nulls: Array | None) -> Any:
    offsets = pa.array(np.concatenate([[0], np.cumsum(lengths)]), pa.int32())
    return pa.ListArray.from_arrays(offsets, items, mask=None if nulls is None else pa.array(nulls))


def write_parquet(file: Any, batches: Iterable[Any], schema: Any) -> None:
    with require("pyarrow.parquet", "arrow").ParquetWriter(file, schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
