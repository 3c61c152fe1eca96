"""The names of fields, and the type and shape that each has across a cohort."""

from typing import Any, Literal, NamedTuple

import numpy as np

from zarrow.errors import NotFoundError, StoreError
from zarrow.vcf._cohort import Cohort
from zarrow.vcf._sentinels import TEXT

GENOTYPES = "call_genotype"
PHASED = "call_genotype_phased"
Prefix = Literal["variant_", "call_"]

_FIXED = {
    "CHROM": "variant_contig",
    "POS": "variant_position",
    "ID": "variant_id",
    "REF": "variant_allele",
    "ALT": "variant_allele",
    "QUAL": "variant_quality",
    "FILTER": "variant_filter",
}
_OTHER_NAMES = {
    **dict.fromkeys(["GT", "FORMAT/GT", "FMT/GT", "genotypes"], GENOTYPES),
    "alleles": "variant_allele",
    "filters": "variant_filter",
    "phased": PHASED,
}
_PREFIXES = {"INFO": "variant_", "FORMAT": "call_", "FMT": "call_"}
# Arrays that a store may leave out, and the type that they then read as.
_OPTIONAL: dict[str, np.dtype[Any]] = {
    "variant_id": TEXT,
    "variant_quality": np.dtype(np.float32),
    "variant_filter": np.dtype(bool),
    "variant_length": np.dtype(np.int64),
    PHASED: np.dtype(bool),
}
_REQUIRED = {"variant_contig", "variant_position", "variant_allele", GENOTYPES}
_DERIVED = {"variant_id_mask", "call_genotype_mask", "call_genotype_fill"}


class Field(NamedTuple):
    """A field as it is read from a cohort."""

    name: str
    """As it was asked for."""
    array: str
    dtype: np.dtype[Any]
    trailing: tuple[int, ...]
    """The lengths of the axes after the variants and samples, in the widest store."""

    @property
    def per_sample(self) -> bool:
        return self.array.startswith("call_")


def find(cohort: Cohort, name: str, prefix: Prefix | None = None) -> Field:
    """Look up a field by any of its spellings. A bare name is tried as INFO, then as FORMAT."""
    arrays = _candidates(name, prefix)
    for array in arrays:
        if array in _REQUIRED or array in _OPTIONAL or cohort.has(array):
            return _describe(cohort, name, array)
    try:
        advice = f"it has {', '.join(names(cohort))}"
    except StoreError:
        advice = "names are case-sensitive"
    kind = {"variant_": "variant ", "call_": "call ", None: ""}[prefix]
    path = cohort.sources[0].path
    raise NotFoundError(
        f"{path} has no {kind}field {name!r}; {advice}", path, arrays[0] if arrays else None
    )


def find_all(cohort: Cohort, wanted: list[str]) -> list[Field]:
    """Look up several fields, opening their arrays together."""
    cohort.load(array for name in wanted for array in _candidates(name, None)[:1])
    return [find(cohort, name) for name in wanted]


def _candidates(name: str, prefix: str | None) -> list[str]:
    if not isinstance(name, str):
        raise TypeError(f"a field's name is text such as 'DP', not {name!r}")
    section, slash, rest = name.partition("/")
    if name in _FIXED or name in _OTHER_NAMES:
        arrays = [_FIXED.get(name) or _OTHER_NAMES[name], f"call_{name}"]
    elif slash:
        arrays = [_PREFIXES[section] + rest] if section in _PREFIXES else []
    else:
        arrays = [f"variant_{name}", f"call_{name}"]
        if name.startswith(("variant_", "call_")):
            arrays.insert(0, name)
    return [array for array in arrays if array.startswith(prefix or "") and "/" not in array]


def _describe(cohort: Cohort, name: str, array: str) -> Field:
    if array == PHASED and not cohort.has(array):
        cohort.sources[0].require(GENOTYPES)
    stored = [s.require(array) if array in _REQUIRED else s.get(array) for s in cohort.sources]
    present = [one for one in stored if one is not None]
    dtypes = {one.dtype for one in present}
    if array in _OPTIONAL and (len(present) < len(stored) or _OPTIONAL[array].kind == "b"):
        dtype = _OPTIONAL[array]
    elif array == "variant_contig" or any(dtype.kind in "TUSO" for dtype in dtypes):
        dtype = TEXT
    elif np.dtype(np.int8) in dtypes and array != GENOTYPES and _is_flag(present[0].attrs):
        dtype = np.dtype(bool)
    else:
        dtype = np.result_type(*dtypes)
        if dtype.kind == "u" and len(stored) > 1:
            # Joining may call for missing values and padding, which are negative.
            dtype = np.dtype(f"i{min(8, 2 * dtype.itemsize)}")

    shapes = [one.shape[2 if array.startswith("call_") else 1 :] for one in present]
    rank = max(map(len, shapes), default=0)
    trailing = tuple(max((*shape, *[1] * rank)[axis] for shape in shapes) for axis in range(rank))
    if array == "variant_filter":
        trailing = (len(cohort.names("filter")),)
    return Field(name, array, dtype, trailing)


def _is_flag(attrs: Any) -> bool:
    """xarray stores booleans as int8, and says so in an attribute."""
    return bool(attrs.get("dtype") == "bool")


def names(cohort: Cohort) -> list[str]:
    """The cohort's fields, spelled as in bcftools. This lists the stores."""
    arrays = {path for source in cohort.sources for path in source.group}
    fixed = [name for name, array in _FIXED.items() if array in arrays]
    rest = sorted(arrays - {*_FIXED.values(), *_REQUIRED, *_OPTIONAL, *_DERIVED})
    info = [f"INFO/{a.removeprefix('variant_')}" for a in rest if a.startswith("variant_")]
    calls = [f"FORMAT/{a.removeprefix('call_')}" for a in rest if a.startswith("call_")]
    return [*fixed, *info, *(["FORMAT/GT"] if GENOTYPES in arrays else []), *calls]
