"""A selection of a cohort's variants and samples, and the reading of its fields."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from zarrow._array import ZarrArray
from zarrow._zarrow import VcfCalls
from zarrow.vcf._cohort import Cohort, Piece
from zarrow.vcf._fields import GENOTYPES, Field
from zarrow.vcf._indexes import Array, Index, as_key, gather, indexable, take
from zarrow.vcf._lengths import start_lengths
from zarrow.vcf._sentinels import FILL, MISSING, convert, full, sentinel
from zarrow.vcf._source import Source

Pending = Callable[[], Array]
"""A read that has been started. Calling it waits for the values."""


class Calls(NamedTuple):
    """Selected genotypes of one store. It is all that a task on another machine is sent."""

    genotypes: ZarrArray
    rows: Index
    columns: Index
    thresholds: tuple[tuple[ZarrArray, float], ...]

    def native(self) -> VcfCalls:
        # An array that came from another process may lie unaligned in a network buffer.
        rows, columns = (
            (index.start, len(index))
            if isinstance(index, range)
            else np.require(index, None, ["C", "A"])
            for index in (self.rows, self.columns)
        )
        thresholds = [(array._handle, least) for array, least in self.thresholds]
        return VcfCalls(self.genotypes._handle, rows, columns, thresholds)


class View(NamedTuple):
    """What a `ZarrVcf` shows."""

    cohort: Cohort
    rows: Index
    chosen: Index | None = None
    """Positions among the cohort's samples. None means all, and saves reading their IDs."""
    thresholds: tuple[tuple[str, float], ...] = ()
    """Call arrays, each with the least value that a call must have in it."""

    @property
    def samples(self) -> Index:
        return range(len(self.cohort.sources[0].shown)) if self.chosen is None else self.chosen

    @property
    def sample_ids(self) -> Array:
        return gather(self.cohort.samples, as_key(self.samples))

    def part(self, places: Index) -> "View":
        return View(self.cohort, take(self.rows, places), self.chosen, self.thresholds)

    def split(self, most: int) -> Iterator["View"]:
        """Cut the view into views of at most `most` variants."""
        return map(self.part, self.cohort.spans(self.rows, most))

    def columns(self, source: Source) -> Index:
        return source.shown if self.chosen is None else take(source.shown, self.chosen)

    def calls(self, piece: Piece) -> Calls:
        source = piece.source
        limits = ((source.get(name), least) for name, least in self.thresholds)
        thresholds = tuple((array, least) for array, least in limits if array is not None)
        return Calls(source.require(GENOTYPES), piece.rows, self.columns(source), thresholds)

    def shape(self, field: Field) -> tuple[int, ...]:
        samples = (len(self.samples),) if field.per_sample else ()
        return (len(self.rows), *samples, *field.trailing)

    def row_values(self, field: Field) -> int:
        return math.prod(self.shape(field)[1:])

    def read(self, field: Field) -> Array:
        return self._start(field, background=False)()

    def read_all(self, fields: list[Field]) -> list[Array]:
        """Read several fields at the same time, and each array only once."""
        arrays = {field.array: field._replace(name=field.array) for field in fields}
        pending = {array: self._start(field, background=True) for array, field in arrays.items()}
        values = {array: finish() for array, finish in pending.items()}
        return [_narrow(field, values[field.array]) for field in fields]

    def _start(self, field: Field, *, background: bool) -> Pending:
        shape = self.shape(field)
        pieces = list(self.cohort.pieces(self.rows))
        only = self._start_piece(field, pieces[0], background) if len(pieces) == 1 else None

        def finish() -> Array:
            values = only() if only else None
            if values is not None and values.shape == shape:
                return _narrow(field, values)
            out = np.empty(shape, indexable(field.dtype))
            if values is not None:
                _place(out, field, pieces[0].places, values)
            else:
                for piece in pieces:
                    self._read_into(out, field, piece)
            return _narrow(field, out.astype(field.dtype, copy=False))

        return finish

    def _read_into(self, out: Array, field: Field, piece: Piece) -> None:
        # In steps, so that little is held beside the result.
        row_bytes = max(1, out[:1].nbytes)
        chunk = piece.source.chunk_rows
        step = max(1, (32 << 20) // row_bytes // chunk) * chunk
        for start in range(0, len(piece.rows), step):
            part = Piece(piece.source, piece.rows[start:][:step], piece.places[start:][:step])
            _place(out, field, part.places, self._start_piece(field, part, False)())

    def _start_piece(self, field: Field, piece: Piece, background: bool) -> Pending:
        source = piece.source
        array = source.get(field.array)
        if array is None:
            if field.array == "variant_length":
                return start_lengths(source, piece.rows)
            shape = (len(piece.rows), *self.shape(field)[1:])
            return lambda: full(shape, field.dtype, MISSING)

        columns = (as_key(self.columns(source)),) if field.per_sample else ()
        key = (as_key(piece.rows), *columns)
        started = array._start(key, outer=True) if background else None

        def finish() -> Array:
            values = array._handle.read(key, "outer") if started is None else started.result()
            if field.array == "variant_contig":
                numbers = self.cohort.contig_numbers(source, values)
                return gather(self.cohort.names("contig"), numbers)
            if field.array == "variant_filter":
                return self._renumber_filters(source, values)
            if field.array == GENOTYPES and self.thresholds:
                self.calls(piece).native().apply_thresholds(values.view(np.uint8).reshape(-1))
            return convert(values, field.dtype)

        return finish

    def _renumber_filters(self, source: Source, stored: Array) -> Array:
        numbers = self.cohort.numbering("filter", source)
        if len(numbers) != stored.shape[1]:
            cause = f"it has {stored.shape[1]} columns, but the store names {len(numbers)} filters"
            raise source.error(cause, "variant_filter")
        applied = np.zeros((len(stored), len(self.cohort.names("filter"))), bool)
        for number, column in zip(numbers, stored.T, strict=True):
            applied[:, number] |= column != 0
        return applied


def _narrow(field: Field, values: Array) -> Array:
    """REF and ALT are parts of one array."""
    if field.array == "variant_allele" and field.name in ("REF", "ALT"):
        return values[:, 0] if field.name == "REF" else values[:, 1:]
    return values


def _place(out: Array, field: Field, places: Index, values: Array) -> None:
    """Put `values` at `places`, padded to the width of `out`."""
    values = values.reshape(values.shape + (1,) * (out.ndim - values.ndim))
    if values.shape[1:] != out.shape[1:]:
        out[as_key(places)] = sentinel(field.dtype, FILL)
    out[(as_key(places), *map(slice, values.shape[1:]))] = values
