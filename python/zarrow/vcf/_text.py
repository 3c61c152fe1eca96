"""Fields and statistics as tab-separated text. Rust does the formatting."""

import math
from typing import Any

import numpy as np

from zarrow._zarrow import vcf_format
from zarrow.vcf import _fields
from zarrow.vcf._fields import GENOTYPES, PHASED, Field
from zarrow.vcf._indexes import Array
from zarrow.vcf._sentinels import convert
from zarrow.vcf._view import View


def header(view: View, fields: list[Field]) -> bytes:
    """The column names: a sample's ID alone, or `ID:FIELD` if it has several columns."""
    per_sample = [field for field in fields if field.per_sample]
    names: list[str] = []
    for field in fields:
        if not field.per_sample:
            names.append(field.name)
        elif field is per_sample[0]:
            ids = view.sample_ids.tolist()
            tags = [f":{one.name.rpartition('/')[2]}" for one in per_sample]
            names += ids if len(tags) == 1 else [sample + tag for sample in ids for tag in tags]
    return "\t".join(names).encode() + b"\n"


def records(view: View, fields: list[Field]) -> bytes:
    """One line for each variant."""
    phasing = []
    if any(field.array == GENOTYPES for field in fields) and view.cohort.has(PHASED):
        phasing = [_fields.find(view.cohort, PHASED)]
    arrays = view.read_all([*fields, *phasing])
    phased = arrays.pop().reshape(-1) if phasing else None
    columns = []
    for field, values in zip(fields, arrays, strict=True):
        width = math.prod(values.shape[2 if field.per_sample else 1 :])
        flat = values.ravel()
        extra: Any = None
        if field.array == GENOTYPES:
            kind, flat, extra = "genotypes", flat.astype(np.int32), phased
        elif field.array == "variant_filter":
            kind, extra = "filters", view.cohort.names("filter").tolist()
        elif flat.dtype.kind == "f":
            kind, flat = "floats", convert(flat, np.dtype(np.float64))
        else:
            kind, flat = _exact(flat)
        columns.append((kind, flat, extra, width, field.per_sample))
    samples = len(view.samples) if any(field.per_sample for field in fields) else 0
    return vcf_format(columns, len(view.rows), samples)


def table(columns: dict[str, Array]) -> bytes:
    """The rows of `variant_stats()` or `sample_stats()`."""
    kinds = [
        ("statistics", values) if values.dtype.kind == "f" else _exact(values)
        for values in map(np.ravel, columns.values())
    ]
    rows = len(next(iter(columns.values())))
    return vcf_format([(kind, values, None, 1, False) for kind, values in kinds], rows, 0)


def _exact(values: Array) -> tuple[str, Any]:
    if values.dtype.kind == "b":
        return "flags", values
    if np.can_cast(values.dtype, np.int64):
        return "integers", values.astype(np.int64, copy=False)
    return "strings", values.astype(np.dtypes.StringDType(), copy=False).tolist()
