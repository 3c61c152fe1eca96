"""Streaming a view in pieces of bounded size."""

import operator
import os
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import TypeVar

import numpy as np

from zarrow.vcf import _fields
from zarrow.vcf._dosage import Dosage
from zarrow.vcf._indexes import Array, expand
from zarrow.vcf._view import View

T = TypeVar("T")
Batch = dict[str, Array]

# Three spans may be alive at once: one being read, one being served, and the last batch's.
SPAN_BYTES = 24 << 20
_MOST_SPAN_ROWS = 1 << 17


def span_rows(row_bytes: int) -> int:
    """How many variants to read at a time."""
    return max(1, min(_MOST_SPAN_ROWS, SPAN_BYTES // max(1, row_bytes)))


def read_ahead(read: Callable[[View], T], spans: Iterable[View]) -> Iterator[T]:
    """Yield `read(span)` for each span, reading the next in a thread while this one is in use."""
    spans = iter(spans)
    first, second = next(spans, None), next(spans, None)
    if first is None or second is None:
        yield from () if first is None else (read(first),)
        return
    # Imported late, as a short query never needs it.
    from concurrent.futures import ThreadPoolExecutor

    # One thread does every read, so that the allocator reuses the same memory for each.
    process, pool = os.getpid(), ThreadPoolExecutor(1, "zarrow-read-ahead")
    try:
        ready = [pool.submit(read, first).result()]
        for span in chain([second], spans):
            # The thread doesn't follow a fork, so a child that resumes here reads for itself.
            future = pool.submit(read, span) if os.getpid() == process else None
            yield ready.pop()
            ready.append(future.result() if future and os.getpid() == process else read(span))
        yield ready.pop()
    finally:
        if os.getpid() == process:
            pool.shutdown(wait=False)


def batches(
    view: View, size: int, names: list[str], part: tuple[int, int], coding: Callable[[], Dosage]
) -> Iterator[Batch]:
    """Check the arguments now, and return an iterator that reads when it is advanced."""
    size = operator.index(size)
    number, parts = map(operator.index, part)
    if size < 1:
        raise ValueError(f"size must be at least 1, not {size}")
    if not 0 <= number < parts:
        raise ValueError(f"part must be (i, n) with 0 <= i < n, not {part}")
    if not names:
        raise ValueError("fields is empty: name at least one, such as 'dosage'")
    dosage = coding() if "dosage" in names else None
    fields = _fields.find_all(
        view.cohort, [n for n in names if n not in ("dosage", "variant_index")]
    )

    def read(span: View) -> Batch:
        values = dict(zip((field.name for field in fields), span.read_all(fields), strict=True))
        if dosage is not None:
            values["dosage"] = dosage.read(span)
        values["variant_index"] = expand(span.rows).copy()
        return {name: values[name] for name in names}

    # Parts are whole batches, so that the batches are the same however many parts there are.
    total = -(-len(view.rows) // size)
    start, stop = (min(len(view.rows), total * i // parts * size) for i in (number, number + 1))
    row_bytes = sum(view.row_values(field) * field.dtype.itemsize for field in fields)
    row_bytes += len(view.samples) * dosage.dtype.itemsize if dosage else 0
    spans = view.part(range(start, stop)).split(span_rows(row_bytes))
    return _regroup(read_ahead(read, spans), size, stop - start)


def _regroup(spans: Iterator[Batch], size: int, remaining: int) -> Iterator[Batch]:
    """Turn spans of any length into batches of `size`, each with memory of its own."""
    batch: Batch = {}
    filled = 0
    for span in spans:
        length, used = len(next(iter(span.values()))), 0
        while used < length:
            wanted = min(size, remaining)
            if filled == 0 and used == 0 and length == wanted:
                batch, count = span, length
            else:
                if filled == 0:
                    batch = {n: np.empty((wanted, *v.shape[1:]), v.dtype) for n, v in span.items()}
                count = min(wanted - filled, length - used)
                for name in span:
                    batch[name][filled : filled + count] = span[name][used : used + count]
            filled, used = filled + count, used + count
            if filled == wanted:
                filled, remaining = 0, remaining - wanted
                yield batch
