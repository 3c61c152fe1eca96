"""One VCF Zarr store, with the differences between its versions and writers smoothed over."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from zarrow._array import ZarrArray
from zarrow._group import ZarrGroup
from zarrow._open import open as open_node
from zarrow._store import Target
from zarrow.errors import MetadataError, NotFoundError, ZarrowError
from zarrow.vcf._indexes import Array, Index, compact
from zarrow.vcf._sentinels import TEXT, convert

_VCF_ENDINGS = (".vcf", ".vcf.gz", ".vcf.bgz", ".gvcf", ".gvcf.gz", ".bcf")
# The arrays whose form the reader relies on: the possible kinds of their type, and their rank.
_FORMS = {
    "variant_position": ("iu", 1),
    "variant_contig": ("iu", 1),
    "variant_length": ("iu", 1),
    "variant_allele": ("TUSO", 2),
    "variant_filter": ("biu", 2),
    "call_genotype": ("iu", 3),
    "call_genotype_phased": ("biu", 2),
    "sample_id": ("TUSOiu", 1),
    "contig_id": ("TUSOiu", 1),
    "filter_id": ("TUSO", 1),
}


class Source:
    """A store's arrays, each opened when it is first needed."""

    def __init__(self, group: ZarrGroup) -> None:
        self.group = group
        self._names: dict[str, Array] = {}
        self._shown: Index | None = None
        first = ["variant_position", "sample_id", "call_genotype"]
        position, ids, genotypes = nodes = group._open_many(first)
        if not isinstance(position, ZarrArray):
            raise self.error(
                "this is Zarr, but not VCF Zarr: it has no variant_position array. "
                "Open it with zarrow.open, or look at it with `zarrow info`"
            )
        self.n_variants = position.shape[0] if position.shape else 0
        self.n_columns = 0
        if isinstance(ids, ZarrArray) and ids.shape:
            self.n_columns = ids.shape[0]
        elif isinstance(genotypes, ZarrArray):
            raise self.error("it has genotypes but no sample_id array")
        self._arrays = {name: self._checked(name, n) for name, n in zip(first, nodes, strict=True)}

    @classmethod
    def open(
        cls, target: Target | ZarrGroup | ZarrArray, options: Mapping[str, Any] | None
    ) -> Source:
        try:
            node = (
                target
                if isinstance(target, ZarrGroup | ZarrArray)
                else open_node(target, storage_options=options)
            )
        except ZarrowError as error:
            if isinstance(target, str | os.PathLike) and _is_vcf(os.fspath(target), error):
                name = error.store or os.path.basename(os.fspath(target)).partition("?")[0]
                raise MetadataError(
                    f"{name}: this is a VCF or BCF file, not VCF Zarr. Convert it with bio2zarr: "
                    "pip install 'bio2zarr[vcf]', then vcf2zarr convert FILE cohort.vcz",
                    error.store,
                ) from None
            raise
        if not isinstance(node, ZarrGroup):
            raise MetadataError(
                f"{node.store.path}: this is a single Zarr array, not VCF Zarr. "
                "Give the group that holds variant_position, or open it with zarrow.open",
                node.store.path,
            )
        return cls(node)

    @property
    def path(self) -> str:
        return self.group.store.path

    def error(self, cause: str, key: str | None = None) -> MetadataError:
        place = f"'{key}' in {self.path}" if key else self.path
        return MetadataError(f"{place}: {cause}", self.path, key)

    def unopened(self, names: Iterable[str]) -> list[str]:
        return [name for name in dict.fromkeys(names) if name not in self._arrays]

    def load(self, names: Iterable[str]) -> None:
        """Open several arrays at once, so that a remote store is waited for only once."""
        if new := self.unopened(names):
            for name, node in zip(new, self.group._open_many(new), strict=True):
                self._arrays[name] = self._checked(name, node)

    def get(self, name: str) -> ZarrArray | None:
        if name not in self._arrays:
            self.load([name])
        return self._arrays[name]

    def require(self, name: str) -> ZarrArray:
        array = self.get(name)
        if array is not None:
            return array
        if name == "call_genotype":
            raise NotFoundError(
                f"{self.path} has no genotypes (no call_genotype array): it is a sites-only store, "
                "or its VCF had no GT. Positions, alleles and INFO fields can still be read",
                self.path,
                name,
            )
        raise self.error(f"VCF Zarr needs a {name} array, and this store has none")

    def _checked(self, name: str, node: ZarrArray | ZarrGroup | None) -> ZarrArray | None:
        if not isinstance(node, ZarrArray):
            return None
        shape = node.shape
        if name in _FORMS:
            kinds, rank = _FORMS[name]
            if len(shape) != rank or node.dtype.kind not in kinds:
                raise self.error(
                    f"VCF Zarr doesn't allow {node.dtype} with the shape {shape}", name
                )
        axes = {"variant": (self.n_variants,), "call": (self.n_variants, self.n_columns)}
        leading = axes.get(name.partition("_")[0], ())
        if shape[: len(leading)] != leading:
            raise self.error(
                f"its shape is {shape}, but the store has {self.n_variants} variants "
                f"and {self.n_columns} samples",
                name,
            )
        return node

    def names(self, kind: str) -> Array:
        """The IDs of every "sample", "contig" or "filter", in stored order."""
        if kind not in self._names:
            array = self.get(f"{kind}_id")
            if array is not None:
                names = convert(array[...], TEXT)
            else:
                listed = [] if kind == "sample" else self.group.attrs.get(f"{kind}s", [])
                if not isinstance(listed, list):
                    raise self.error(f"the attribute '{kind}s' is not a list")
                names = np.array([str(name) for name in listed], TEXT)
            self._names[kind] = names
        return self._names[kind]

    @property
    def shown(self) -> Index:
        """The columns of the samples that haven't been removed."""
        if self._shown is None:
            present = self.names("sample").astype(bool)
            self._shown = range(len(present)) if present.all() else compact(np.flatnonzero(present))
        return self._shown

    @property
    def chunk_rows(self) -> int:
        """The variants in a chunk of genotypes, or else in a chunk of positions."""
        array = self.get("call_genotype")
        rows = (self.require("variant_position") if array is None else array).chunks[0]
        return max((1, *rows)) if isinstance(rows, tuple) else max(1, int(rows))


def _is_vcf(target: str, error: ZarrowError) -> bool:
    if "://" in target:
        named = target.partition("?")[0].lower().endswith(_VCF_ENDINGS)
        return named and isinstance(error, NotFoundError | MetadataError)
    path = os.path.expanduser(target)
    if not os.path.isfile(path):
        return False
    import zlib

    try:
        with open(path, "rb") as file:
            start = file.read(1 << 16)
        if start.startswith(b"\x1f\x8b"):
            start = zlib.decompressobj(wbits=31).decompress(start, 64)
    except (OSError, zlib.error):
        return False
    return start.startswith((b"##fileformat=VCF", b"BCF")) or path.lower().endswith(_VCF_ENDINGS)
