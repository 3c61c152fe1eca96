"""`ZarrVcf`: the public face of the reader."""

from __future__ import annotations

import math
import numbers
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, cast

from numpy.typing import DTypeLike

from zarrow import _html
from zarrow._array import ZarrArray
from zarrow._group import ZarrGroup
from zarrow._progress import Callback
from zarrow._store import Target, ZarrStore
from zarrow.errors import NotFoundError, StaleSourceError, UnsupportedError
from zarrow.vcf import _batches, _fields, _regions, _samples, _sentinels, _statistics
from zarrow.vcf._cohort import Cohort, overlapped
from zarrow.vcf._dosage import Dosage, Missing
from zarrow.vcf._indexes import Array, Selector, expand, resolve, take
from zarrow.vcf._regions import Regions
from zarrow.vcf._samples import Samples
from zarrow.vcf._source import Source
from zarrow.vcf._statistics import Executor, Runner
from zarrow.vcf._view import View

_RECIPE_VERSION = 1


class ZarrVcf:
    """A VCF Zarr store, several joined along variants, or a selection from them.

    Make one with `ZarrVcf.open`. It never changes, and holds no genotypes. Arrays keep the
    format's sentinels: -1, "." or a NaN for a missing value, and -2, "" or another NaN for padding.
    """

    __slots__ = ("__weakref__", "_known_fields", "_view")

    def __init__(self, view: View) -> None:
        if not isinstance(view, View):
            raise TypeError("use ZarrVcf.open(target) to open a store")
        self._view = view
        self._known_fields: dict[tuple[str, str], _fields.Field] = {}

    @classmethod
    def open(
        cls,
        target: Target | ZarrGroup | Iterable[Target | ZarrGroup],
        *,
        storage_options: Mapping[str, Any] | None = None,
    ) -> ZarrVcf:
        """Open a folder, zip, URL, store or group, or a list of them as one cohort.

        The stores of a cohort must have the same samples. Their contigs and filters match by name.
        """
        single = isinstance(target, str | bytes | os.PathLike | ZarrStore | ZarrGroup | ZarrArray)
        targets: list[Any] = [target] if single else list(cast(Iterable[Any], target))
        remote = any(isinstance(one, str) and "://" in one for one in targets)
        sources = overlapped(lambda one: Source.open(one, storage_options), targets, remote=remote)
        if not sources:
            raise ValueError("the list of stores is empty")
        cohort = Cohort(sources)
        cohort.check_samples()
        return cls(View(cohort, range(cohort.offsets[-1])))

    @property
    def version(self) -> str | None:
        """The version of VCF Zarr that the (first) store claims, or None if it claims none."""
        version = self._view.cohort.sources[0].group.attrs.get("vcf_zarr_version")
        return None if version is None else str(version)

    @property
    def n_variants(self) -> int:
        """The number of selected variants."""
        return len(self._view.rows)

    @property
    def n_samples(self) -> int:
        """The number of selected samples."""
        return len(self._view.samples)

    @property
    def samples(self) -> Array:
        """The selected samples' IDs, read-only."""
        return _read_only(self._view.sample_ids)

    @property
    def contigs(self) -> Array:
        """The names of all the contigs, whether or not they have variants; read-only."""
        return _read_only(self._view.cohort.names("contig"))

    @property
    def filters(self) -> Array:
        """The names of all the filters, read-only: the columns of `variant("FILTER")`."""
        return _read_only(self._view.cohort.names("filter"))

    @property
    def fields(self) -> list[str]:
        """The fields there are, such as "POS", "INFO/DP" and "FORMAT/GT".

        This lists the store, so it raises StoreError on a server that can't list and has no
        consolidated metadata. Fields can still be read by name there.
        """
        return _fields.names(self._view.cohort)

    def select(
        self,
        regions: Regions | None = None,
        targets: Regions | None = None,
        variants: Selector | None = None,
        samples: Samples | None = None,
        min_dp: float | None = None,
        min_gq: float | None = None,
    ) -> ZarrVcf:
        """Return a narrower reader. No genotypes are read.

        `regions` keeps the records that overlap, as `bcftools -r` does. `targets` keeps those
        whose POS is inside, as `-t` does, or outside after a leading `^`. Both take text such as
        "chr1:100-200,chr2", a path, or a list of those.

        `variants` is a slice, indexes or a mask over this reader's variants. `samples` is the
        same, or IDs, or the path of a file of IDs; a leading `^` excludes. Both keep the order
        asked. Calls whose DP or GQ is below `min_dp` or `min_gq` become missing.
        """
        view = self._narrowed(variants, samples)
        cohort, rows = view.cohort, view.rows
        thresholds = dict(view.thresholds)
        for name, least in (("DP", min_dp), ("GQ", min_gq)):
            if least is not None:
                array = _threshold_array(cohort, name, least)
                thresholds[array] = max(float(least), thresholds.get(array, -math.inf))
        if regions is not None:
            rows = _regions.choose(cohort, rows, regions, overlap=True)
        if targets is not None:
            rows = _regions.choose(cohort, rows, targets, overlap=False)
        return ZarrVcf(View(cohort, rows, view.chosen, tuple(thresholds.items())))

    def _narrowed(self, variants: Selector | None, samples: Samples | None) -> View:
        cohort, rows, chosen, thresholds = self._view
        if variants is not None:
            rows = take(rows, resolve(variants, len(rows), "variant"))
        if samples is not None:
            chosen = _samples.choose(cohort, self._view.samples, samples)
        return View(cohort, rows, chosen, thresholds)

    def variant_index(self) -> Array:
        """Return the selected variants' numbers in the whole store, or the whole cohort."""
        return expand(self._view.rows).copy()

    def variant_position(self) -> Array:
        """Return POS, which counts from 1."""
        return self.variant("POS")

    def variant_contig(self) -> Array:
        """Return each variant's contig, by name."""
        return self.variant("CHROM")

    def variant_allele(self) -> Array:
        """Return the (variants, alleles) strings: REF first, padded with ""."""
        return self.variant("variant_allele")

    def variant(self, name: str, *, masked: bool = False) -> Array:
        """Return an INFO field such as "DP", or a fixed one such as "QUAL" or "ID".

        With `masked`, the result is a masked array in which missing values and padding are masked.
        """
        values = self._view.read(self._field(name, "variant_"))
        return _sentinels.mask(values) if masked else values

    def call(self, name: str, *, masked: bool = False) -> Array:
        """Return a FORMAT field such as "GQ", as (variants, samples) or (variants, samples, n).

        With `masked`, the result is a masked array in which missing values and padding are masked.
        """
        values = self._view.read(self._field(name, "call_"))
        return _sentinels.mask(values) if masked else values

    def genotypes(self, variants: Selector | None = None, samples: Samples | None = None) -> Array:
        """Return allele numbers as (variants, samples, ploidy): -1 is missing and -2 is padding.

        The arguments are those of `select`. A single index keeps its axis.
        """
        return self._narrowed(variants, samples).read(self._field(_fields.GENOTYPES, "call_"))

    def call_genotype_phased(
        self, variants: Selector | None = None, samples: Samples | None = None
    ) -> Array:
        """Return whether each call is phased, as (variants, samples)."""
        return self._narrowed(variants, samples).read(self._field(_fields.PHASED, "call_"))

    def _field(self, name: str, prefix: _fields.Prefix) -> _fields.Field:
        if (name, prefix) not in self._known_fields:
            self._known_fields[name, prefix] = _fields.find(self._view.cohort, name, prefix)
        return self._known_fields[name, prefix]

    def allele_counts(
        self, *, executor: Executor | None = None, progress: bool | Callback = False
    ) -> Array:
        """Count each allele in the selected samples, as (variants, alleles) with REF first.

        Here and in the other statistics, `executor` is a Dask client or a `concurrent.futures`
        executor to spread the work over. `progress` is True for a bar, or a function that is
        called with the variants done and their total.
        """
        return _statistics.allele_counts(self._view, Runner(executor, progress))

    def variant_stats(
        self, *, executor: Executor | None = None, progress: bool | Callback = False
    ) -> dict[str, Array]:
        """Return quality-control columns with a row for each variant.

        They are `contig`, `position`, `an`, `ac` and `af` (all ALTs together), `n_called`,
        `call_rate`, `n_hom_ref`, `n_het`, `n_hom_alt`, and `p_hwe`: the two-sided exact test of
        REF against the rest, on complete diploid calls.
        """
        return _statistics.variant_stats(self._view, Runner(executor, progress))

    def sample_stats(
        self, *, executor: Executor | None = None, progress: bool | Callback = False
    ) -> dict[str, Array]:
        """Return quality-control columns with a row for each sample.

        They are `sample`, `n_called`, `call_rate`, `n_hom_ref`, `n_het` and `n_hom_alt`.
        """
        return _statistics.sample_stats(self._view, Runner(executor, progress))

    def af_dist(
        self, *, executor: Executor | None = None, progress: bool | Callback = False
    ) -> Array:
        """Count calls by genotype probability, in the ten bins of `bcftools +af-dist`.

        With p the frequency of allele 1, a complete call with one copy of it falls at 2p(1-p),
        and one with two copies at p².
        """
        return _statistics.af_dist(self._view, Runner(executor, progress))

    def dosage(
        self, *, allele: int | None = None, dtype: DTypeLike = "int8", missing: Missing = None
    ) -> Array:
        """Count the copies of `allele`, by default of any ALT, as (variants, samples).

        A call that isn't called gives `missing`: by default -1 for integers and NaN for floats.
        "mean" gives the mean of the variant's other calls, and needs a float `dtype`.
        """
        return Dosage(self._view, allele, dtype, missing).read(self._view)

    def batches(
        self,
        size: int,
        *,
        fields: Iterable[str] = ("dosage",),
        part: tuple[int, int] = (0, 1),
        allele: int | None = None,
        dtype: DTypeLike = "int8",
        missing: Missing = None,
    ) -> Iterator[dict[str, Array]]:
        """Iterate over the variants, `size` at a time, as dicts of arrays; the last may be short.

        `fields` names "dosage", "genotypes", "variant_index" or any field. `part=(i, n)` gives
        worker i of n its share, and the shares cover each variant exactly once. `allele`, `dtype`
        and `missing` are those of `dosage`.
        """
        view = self._view
        return _batches.batches(
            view, size, _listed(fields), part, lambda: Dosage(view, allele, dtype, missing)
        )

    def to_arrow(self, fields: Iterable[str] | None = None) -> Any:
        """Return a `pyarrow.Table` with a row for each variant. It needs pyarrow.

        By default the columns are `contig`, `position`, `id`, `allele`, `quality`, `filter` and
        every INFO field. Missing values are nulls, and lists have no padding. A FORMAT field
        becomes a list with an entry for each sample.
        """
        from zarrow.vcf import _arrow

        return _arrow.reader(self._view, None if fields is None else _listed(fields)).read_all()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Stream the table of `to_arrow()` to polars, pandas, DuckDB and the like."""
        from zarrow.vcf import _arrow

        return _arrow.reader(self._view, None).__arrow_c_stream__(requested_schema)

    def __reduce__(self) -> tuple[Any, ...]:
        cohort, *selection = self._view
        groups = [source.group for source in cohort.sources]
        sizes = [(source.n_variants, source.n_columns) for source in cohort.sources]
        return _restore, (_RECIPE_VERSION, groups, sizes, *selection)

    def __repr__(self) -> str:
        sources = self._view.cohort.sources
        others = f" and {len(sources) - 1} more" if len(sources) > 1 else ""
        limits = "".join(f", {name}" for name in self._limits())
        size = f"{self.n_variants} variants, {self.n_samples} samples"
        return f"<ZarrVcf {sources[0].path}{others}: {size}{limits}>"

    def _repr_html_(self) -> str:
        def some(names: Array) -> str:
            return ", ".join([*names[:8].tolist(), *(["..."] if len(names) > 8 else [])])

        rows = {
            "Stores": "\n".join(source.path for source in self._view.cohort.sources),
            "Version": self.version or "not given",
            "Variants": f"{self.n_variants:,}",
            "Samples": f"{self.n_samples:,}: {some(self.samples)}" if self.n_samples else "0",
            "Contigs": some(self.contigs),
            "Thresholds": ", ".join(self._limits()),
        }
        return _html.table("ZarrVcf", {name: value for name, value in rows.items() if value})

    def _limits(self) -> list[str]:
        return [f"{array[5:]} >= {least:g}" for array, least in self._view.thresholds]


def _restore(version: int, *recipe: Any) -> ZarrVcf:
    if version != _RECIPE_VERSION:
        raise UnsupportedError(f"this ZarrVcf was pickled in form {version}, by a newer zarrow")
    groups, sizes, *selection = recipe
    sources = [Source(group) for group in groups]
    for source, size in zip(sources, sizes, strict=True):
        if (source.n_variants, source.n_columns) != tuple(size):
            cause = "its variants or samples have changed since the reader was pickled"
            raise StaleSourceError(f"{source.path}: {cause}", source.path)
    return ZarrVcf(View(Cohort(sources), *selection))


def _threshold_array(cohort: Cohort, name: str, least: float) -> str:
    option, array = f"min_{name.lower()}", f"call_{name}"
    if not isinstance(least, numbers.Real):
        raise TypeError(f"{option} must be a number, not {least!r}")
    if math.isnan(least):
        raise ValueError(f"{option} must be a number, not NaN")
    if not cohort.has(array):
        path = cohort.sources[0].path
        raise NotFoundError(f"{option} needs FORMAT/{name}, which {path} lacks", path, array)
    return array


def _listed(fields: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(fields.split(",") if isinstance(fields, str) else fields))


def _read_only(values: Array) -> Array:
    view = values.view()
    view.flags.writeable = False
    return view
