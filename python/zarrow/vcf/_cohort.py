"""Stores joined along variants."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple, TypeVar

import numpy as np

from zarrow.vcf._indexes import Array, Index, as_key, compact, gather
from zarrow.vcf._sentinels import TEXT
from zarrow.vcf._source import Source

T = TypeVar("T")
R = TypeVar("R")

_STORES_AT_ONCE = 32
AMBIGUOUS = -2
"""The position of an ID that several samples share."""


def overlapped(work: Callable[[T], R], items: Sequence[T], *, remote: bool) -> list[R]:
    """Apply `work` to each item: at the same time if they are stores that have to be waited for."""
    if not remote or len(items) < 2:
        return [work(item) for item in items]
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(min(len(items), _STORES_AT_ONCE), "zarrow-stores")
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


class Piece(NamedTuple):
    """The part of a selection that lies in one store."""

    source: Source
    rows: Index
    """The variants' numbers in that store."""
    places: Index
    """Where they go in the result."""


class Cohort:
    """One or more stores with the same samples.

    Its caches take no lock: a race only computes a value twice, and a fork can't catch one held.
    """

    def __init__(self, sources: Sequence[Source]) -> None:
        self.sources = sources
        self.offsets = [0, *accumulate(source.n_variants for source in sources)]
        self._sample_positions: dict[str, int] | None = None
        self._names: dict[str, Array] = {}
        self._numberings: dict[tuple[str, Source], Array] = {}

    def each(self, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """Apply `work` to items that each concern one of the stores."""
        return overlapped(work, items, remote=any("://" in one.path for one in self.sources))

    def check_samples(self) -> None:
        if len(self.sources) > 1:
            self.each(lambda source: source.shown, self.sources)
        for source in self.sources[1:]:
            ours, theirs = self.samples, gather(source.names("sample"), as_key(source.shown))
            if len(ours) != len(theirs):
                difference = f"{len(ours)} samples against {len(theirs)}"
            elif len(differing := np.flatnonzero(ours != theirs)):
                first = differing[0]
                difference = f"sample {first} is {ours[first]!r} against {theirs[first]!r}"
            else:
                continue
            raise ValueError(
                f"{self.sources[0].path} and {source.path} have different samples ({difference}); "
                "the stores of a cohort need the same samples in the same order"
            )

    def load(self, names: Iterable[str]) -> None:
        wanted = list(names)
        lacking = [source for source in self.sources if source.unopened(wanted)]
        self.each(lambda source: source.load(wanted), lacking)

    def has(self, name: str) -> bool:
        return any(source.get(name) is not None for source in self.sources)

    @property
    def samples(self) -> Array:
        return gather(self.sources[0].names("sample"), as_key(self.sources[0].shown))

    @property
    def sample_positions(self) -> dict[str, int]:
        if self._sample_positions is None:
            ids = self.samples.tolist()
            positions = dict(zip(ids, range(len(ids)), strict=True))
            if len(positions) < len(ids):
                positions.update({n: AMBIGUOUS for i, n in enumerate(ids) if positions[n] != i})
            self._sample_positions = positions
        return self._sample_positions

    def names(self, kind: str) -> Array:
        """Every store's "contig" or "filter" IDs, in order of first appearance."""
        if kind not in self._names:
            stored = self.each(lambda source: source.names(kind), self.sources)
            listed = (name for names in stored for name in names.tolist())
            self._names[kind] = np.array(list(dict.fromkeys(listed)), TEXT)
        return self._names[kind]

    def numbering(self, kind: str, source: Source) -> Array:
        """For each of a store's contigs or filters, its number in the cohort."""
        if (kind, source) not in self._numberings:
            numbers = {name: i for i, name in enumerate(self.names(kind).tolist())}
            own = source.names(kind).tolist()
            self._numberings[kind, source] = np.array([numbers[name] for name in own], np.int64)
        return self._numberings[kind, source]

    def contig_numbers(self, source: Source, stored: Array) -> Array:
        """Translate values of a store's variant_contig to the cohort's numbers."""
        numbers = self.numbering("contig", source)
        for value in (stored.min(), stored.max()) if len(stored) else ():
            if not 0 <= value < len(numbers):
                cause = f"it holds {value}, but the store names {len(numbers)} contigs"
                raise source.error(cause, "variant_contig")
        return np.asarray(numbers[stored])

    def pieces(self, rows: Index) -> Iterator[Piece]:
        """Split `rows` among the stores. Stores that have none of them are left out."""
        if len(self.sources) == 1:
            if len(rows):
                yield Piece(self.sources[0], rows, range(len(rows)))
            return
        for source, first in zip(self.sources, self.offsets, strict=False):
            end = first + source.n_variants
            if isinstance(rows, range):
                start, stop = max(rows.start, first), min(rows.stop, end)
                if start < stop:
                    places = range(start - rows.start, stop - rows.start)
                    yield Piece(source, range(start - first, stop - first), places)
            elif len(inside := np.flatnonzero((rows >= first) & (rows < end))):
                yield Piece(source, compact(rows[inside] - first), compact(inside))

    def spans(self, rows: Index, most: int) -> Iterator[range]:
        """Cut the places of `rows` into spans of at most `most`, at chunk borders where it can."""
        start = 0
        while start < len(rows):
            stop = min(start + max(1, most), len(rows))
            if stop < len(rows):
                border = self._chunk_start(int(rows[stop]))
                if isinstance(rows, range):
                    stop = border - rows.start if border > rows[start] else stop
                elif len(earlier := np.flatnonzero(rows[start:stop] < border)):
                    stop = start + int(earlier[-1]) + 1
            yield range(start, stop)
            start = stop

    def _chunk_start(self, row: int) -> int:
        number = bisect_right(self.offsets, row) - 1
        return row - (row - self.offsets[number]) % self.sources[number].chunk_rows
