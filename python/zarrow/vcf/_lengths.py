"""How many bases each record spans."""

from collections.abc import Callable

import numpy as np

from zarrow.vcf._indexes import Array, Index, as_key
from zarrow.vcf._sentinels import TEXT, convert
from zarrow.vcf._source import Source


def start_lengths(source: Source, rows: Index) -> Callable[[], Array]:
    """Start reading variant_length, or what stands in for it: INFO/END where set, else REF."""
    key = as_key(rows)
    stored = source.get("variant_length")
    if stored is not None:
        read = stored._start((key,), outer=True)
        return lambda: read.result().astype(np.int64)

    source.load(["variant_allele", "variant_END"])
    refs = source.require("variant_allele")._start((key, 0), outer=True)
    ends = source.get("variant_END")

    def finish() -> Array:
        lengths = np.strings.str_len(convert(refs.result(), TEXT)).astype(np.int64)
        if ends is None or ends.dtype.kind not in "iu" or 0 in ends.shape[1:]:
            return lengths
        last = ends.oindex[(key,) + (0,) * (ends.ndim - 1)].astype(np.int64)
        first = source.require("variant_position").oindex[key].astype(np.int64)
        return np.where(last >= first, last - first + 1, lengths)

    return finish
