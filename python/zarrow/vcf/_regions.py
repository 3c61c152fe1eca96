"""Finding the records that lie in a set of regions."""

import os
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from zarrow._array import ZarrArray
from zarrow._zarrow import VcfIntervals
from zarrow.vcf._cohort import Cohort, Piece
from zarrow.vcf._files import names_a_file, read_text
from zarrow.vcf._indexes import Array, Index, as_key, compact, expand, take
from zarrow.vcf._lengths import start_lengths
from zarrow.vcf._messages import name_some, warn
from zarrow.vcf._source import Source

Regions = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_SCAN_ROWS = 1 << 19
_UNBOUNDED = np.iinfo(np.int64).max
# No record is longer than this, unless its store needed 64 bits to say so.
_LONGEST_RECORD = 1 << 30


def choose(cohort: Cohort, rows: Index, regions: Regions, *, overlap: bool) -> Index:
    """Keep the `rows` that overlap `regions` or, without `overlap`, that start in them."""
    lengths = ["variant_length"] if overlap else []
    cohort.load(["contig_id", "variant_contig", "region_index", *lengths])
    intervals, exclude = _parse(regions, cohort.names("contig").tolist())
    if exclude and overlap:
        raise ValueError("only targets can be excluded with '^', not regions")

    def search(piece: Piece) -> Array:
        hits = _Search(cohort, piece.source, intervals, overlap).among(piece.rows)
        return expand(take(piece.places, hits))

    found = cohort.each(search, list(cohort.pieces(rows)))
    places = np.sort(np.concatenate([np.empty(0, np.int64), *found]), kind="stable")
    if exclude:
        kept = np.ones(len(rows), bool)
        kept[places] = False
        places = np.flatnonzero(kept)
    return take(rows, compact(places))


def _parse(regions: Regions, contigs: list[str]) -> tuple[VcfIntervals, bool]:
    several = isinstance(regions, Iterable) and not isinstance(regions, str | bytes)
    items: Iterable[object] = regions if several else [regions]  # type: ignore[assignment]
    known = set(contigs)
    texts, files, exclude = [], [], False
    for number, item in enumerate(items):
        if not isinstance(item, str | os.PathLike):
            raise TypeError(f"a region is text such as 'chr1:100-200', or a path, not {item!r}")
        text = os.fspath(item)
        if text.startswith("^") and text not in known:
            if number > 0 and not exclude:
                raise ValueError("targets can't be both chosen and excluded (^) in one list")
            exclude, text = True, text[1:]
        typed = text in known or text.rpartition(":")[0] in known
        if isinstance(item, str) and (typed or not names_a_file(text)):
            texts.append(text)
        else:
            bed = text.lower().endswith((".bed", ".bed.gz", ".bed.bgz"))
            files.append((text, read_text(text, "region"), bed))
    intervals = VcfIntervals(contigs, texts, files)
    _report_unknown(intervals.unknown_contigs(), contigs)
    return intervals, exclude


def _report_unknown(unknown: list[str], contigs: list[str]) -> None:
    def plain(name: str) -> str:
        name = name.lower().removeprefix("chr")
        return "m" if name == "mt" else name

    if not unknown:
        return
    spellings = {plain(name): name for name in contigs}
    for name in unknown:
        if plain(name) in spellings:
            raise ValueError(
                f"there is no contig {name!r}: the store spells it {spellings[plain(name)]!r}"
            )
    warn(f"unknown contigs match nothing: {name_some(unknown)}; the store has {name_some(contigs)}")


class _Search:
    """A search of one store. Its index only narrows down the records that are looked at."""

    def __init__(
        self, cohort: Cohort, source: Source, intervals: VcfIntervals, overlap: bool
    ) -> None:
        self.cohort, self.source, self.intervals, self.overlap = cohort, source, intervals, overlap

    def among(self, rows: Index) -> Index:
        """Return the places in `rows` of the records that match."""
        index = self._read_index()
        if index is not None:
            places = _places_in_blocks(rows, index, self._promising(index))
            hits = self._scan(take(rows, places), index)
            if hits is not None:
                return take(places, hits)
        hits = self._scan(rows, None)
        assert hits is not None
        return hits

    def _read_index(self) -> NDArray[np.int64] | None:
        """Return the region index, or None if there is none or it can't be right."""
        array = self.source.get("region_index")
        # In a narrower type any column may have wrapped around, and such stores are small.
        if array is None or array.dtype.kind not in "iu" or array.dtype.itemsize < 4:
            return None
        if array.shape[1:] != (6,) or not 0 < array.shape[0] <= self.source.n_variants:
            return None
        index: NDArray[np.int64] = array[...].astype(np.int64)
        _, contig, first, last, _, count = index.T
        sound = (
            count.min() > 0
            and count.sum() == self.source.n_variants
            and 0 <= contig.min() <= contig.max() < len(self.source.names("contig"))
            and ((first >= 0) & (first <= last)).all()
            and ((first[1:] >= last[:-1]) | (contig[1:] != contig[:-1])).all()
        )
        if sound and self.overlap:
            index[:, 4] = self._safe_ends(index, array)
        return index if sound else None

    def _safe_ends(self, index: Array, array: ZarrArray) -> Array:
        # One record's end can wrap around and leave another's, which looks sane, as the greatest.
        last, ends = index[:, 3], index[:, 4]
        lengths = self.source.get("variant_length")
        if lengths is None:
            return np.full(len(index), _UNBOUNDED)
        longest = np.iinfo(lengths.dtype).max
        longest = min(longest, _LONGEST_RECORD if lengths.dtype.itemsize < 8 else 1 << 62)
        doubtful = (ends < last) | (last > min(np.iinfo(array.dtype).max, _UNBOUNDED) - longest)
        return np.where(doubtful, _UNBOUNDED, ends)

    def _promising(self, index: Array) -> NDArray[np.bool_]:
        contigs = self.cohort.contig_numbers(self.source, index[:, 1])
        ends = index[:, 4 if self.overlap else 3]
        return self.intervals.overlaps(contigs, index[:, 2].copy(), ends.copy())

    def _scan(self, rows: Index, index: Array | None) -> Index | None:
        """Return the places in `rows` that match, or None if the records contradict `index`."""
        source, found = self.source, [np.empty(0, np.int64)]
        for start in range(0, len(rows), _SCAN_ROWS):
            part = rows[start : start + _SCAN_ROWS]
            reads = [
                source.require(name)._start((as_key(part),), outer=True)
                for name in ("variant_contig", "variant_position")
            ]
            lengths = start_lengths(source, part) if self.overlap else None
            contigs, starts = (read.result().astype(np.int64) for read in reads)
            if index is not None and not _agrees(index, expand(part), contigs, starts):
                return None
            ends = starts if lengths is None else starts + np.maximum(lengths(), 1) - 1
            contigs = self.cohort.contig_numbers(source, contigs)
            found.append(start + np.flatnonzero(self.intervals.overlaps(contigs, starts, ends)))
        return compact(np.concatenate(found))


def _places_in_blocks(rows: Index, index: Array, wanted: NDArray[np.bool_]) -> Index:
    """Return the places in `rows` of the records that the `wanted` rows of the index cover."""
    # Tools disagree on what the index's chunk column counts, so go by its record counts.
    stops = np.cumsum(index[:, 5])
    if not isinstance(rows, range):
        return compact(np.flatnonzero(wanted[np.searchsorted(stops, rows, "right")]))
    starts, stops = (
        np.clip(edge[wanted], rows.start, rows.stop) - rows.start
        for edge in (stops - index[:, 5], stops)
    )
    counts = stops - starts
    return compact(np.repeat(stops - np.cumsum(counts), counts) + np.arange(counts.sum()))


def _agrees(index: Array, rows: Array, contigs: Array, positions: Array) -> bool:
    stops = np.cumsum(index[:, 5])
    block = np.searchsorted(stops, rows, "right")
    first, last = index[block, 2], index[block, 3]
    inside = (contigs == index[block, 1]) & (positions >= first) & (positions <= last)
    is_first, is_last = rows == (stops - index[:, 5])[block], rows == stops[block] - 1
    wrong_edge = (is_first & (positions != first)) | (is_last & (positions != last))
    return bool((inside & ~wrong_edge).all())
