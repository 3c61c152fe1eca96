"""The `engine="zarrow"` back end. xarray finds it through the package's entry point."""

import asyncio
import base64
import os
import struct
from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import AbstractDataStore, BackendArray, BackendEntrypoint
from xarray.backends.store import StoreBackendEntrypoint
from xarray.core import indexing

from zarrow import MetadataError, ZarrArray, ZarrGroup, ZarrowError, ZarrStore, open_group
from zarrow._integrations.cluster import Parcel

_SUFFIXES = (".zarr", ".vcz", ".zarr.zip", ".vcz.zip")
_VCF_ARRAYS = {"variant_contig", "variant_position", "variant_allele"}
_SERIALIZERS = ("bytes", "vlen-utf8", "vlen-bytes", "numcodecs.pcodec", "numcodecs.zfpy")


class _Values(BackendArray):
    """An array that xarray indexes lazily."""

    def __init__(self, array: ZarrArray, dtype: np.dtype[Any]) -> None:
        self._parcel = Parcel(array)
        self.shape = array.shape
        self.dtype = dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        read = self._parcel.content
        if isinstance(key, indexing.OuterIndexer):
            read = read.oindex
        elif isinstance(key, indexing.VectorizedIndexer):
            read = read.vindex
        values = indexing.explicit_indexing_adapter(
            key, self.shape, indexing.IndexingSupport.VECTORIZED, read.__getitem__
        )
        return np.asarray(values, self.dtype)

    async def async_getitem(self, key: indexing.ExplicitIndexer) -> Any:
        """Read without holding up the event loop."""
        return await asyncio.to_thread(self.__getitem__, key)


def _visible(attrs: Mapping[str, Any]) -> dict[str, Any]:
    """Return the attributes less those that only describe the layout."""
    return {
        name: value
        for name, value in attrs.items()
        if name != "_ARRAY_DIMENSIONS" and not name.lower().startswith("_nc")
    }


def _decode_fill_attribute(value: Any, dtype: np.dtype[Any]) -> Any:
    """Undo the base64 in which xarray keeps a v3 `_FillValue` that JSON can't hold."""
    if dtype.kind == "c" and isinstance(value, list):
        return complex(*(_decode_fill_attribute(part, np.dtype(float)) for part in value))
    if isinstance(value, str) and dtype.kind == "f":
        if value in ("NaN", "Infinity", "-Infinity"):
            return float(value)
        return struct.unpack("<d", base64.b64decode(value))[0]
    if isinstance(value, str) and dtype.kind in "SO":
        return base64.b64decode(value)
    return value


def _v2_filters(filters: Iterable[dict[str, Any]]) -> tuple[Any, ...]:
    """Return numcodecs objects where possible, since `to_zarr` takes no other form of these."""
    try:
        return tuple(import_module("numcodecs").get_codec(config) for config in filters)
    except (ImportError, TypeError, ValueError):
        return tuple(filters)


def _codec_encoding(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """Return the codecs in the form that `to_zarr` takes, so that a copy is stored alike."""
    if metadata["zarr_format"] == 2:
        compressor = metadata.get("compressor")
        return {
            "compressors": (compressor,) if compressor else (),
            "filters": _v2_filters(metadata.get("filters") or ()),
        }
    codecs: list[Any] = [
        {"name": codec} if isinstance(codec, str) else codec for codec in metadata["codecs"]
    ]
    if len(codecs) == 1 and codecs[0]["name"] == "sharding_indexed":
        return _codec_encoding({"zarr_format": 3, **codecs[0]["configuration"]})
    for at, codec in enumerate(codecs):
        if codec["name"] in _SERIALIZERS:
            before, after = tuple(codecs[:at]), tuple(codecs[at + 1 :])
            return {"filters": before, "serializer": codec, "compressors": after}
    return {}


def _variable(array: ZarrArray, *, is_vcf: bool, fill_is_mask: bool | None) -> xr.Variable:
    dimensions = array.dimension_names or ()
    if len(dimensions) != array.ndim or None in dimensions:
        raise MetadataError(
            f"{array.store.path}: the array {array.path!r} has no name for some of its dimensions, "
            "which xarray needs; leave it out with drop_variables=, or read it with zarrow.open",
            array.store.path,
            array.path,
        )
    attrs = _visible(array.attrs)
    encoding = {
        "chunks": array.chunks,
        "preferred_chunks": dict(zip(dimensions, array.chunks, strict=True)),
        "shards": array.shards,
        **_codec_encoding(array.metadata),
    }
    dtype = array.dtype
    if dtype.kind == "T" and is_vcf:
        dtype = np.dtype(object, metadata={"element_type": str})  # sgkit refuses StringDType.
    elif dtype.kind == "T":
        encoding["dtype"] = dtype

    if fill_is_mask is None:
        # In VCF Zarr the fill value is often 0, which is also the reference allele.
        fill_is_mask = array.zarr_format == 2 and not is_vcf
    if fill_is_mask:
        if array.fill_value is not None:
            attrs["_FillValue"] = array.fill_value
    elif array.zarr_format == 3:
        encoding["fill_value"] = array.fill_value
        if "_FillValue" in attrs:
            attrs["_FillValue"] = _decode_fill_attribute(attrs["_FillValue"], array.dtype)
    values = indexing.LazilyIndexedArray(_Values(array, dtype))
    return xr.Variable(dimensions, values, attrs, encoding)


class _Contents(AbstractDataStore):
    """Variables and attributes as they are stored, for xarray to decode."""

    def __init__(self, variables: dict[str, xr.Variable], attrs: dict[str, Any]) -> None:
        self._variables = variables
        self._attrs = attrs

    def get_variables(self) -> dict[str, xr.Variable]:
        """Return the group's arrays."""
        return self._variables

    def get_attrs(self) -> dict[str, Any]:
        """Return the group's attributes."""
        return self._attrs


def _open_root(
    target: Any,
    group: str | None = None,
    storage_options: Mapping[str, Any] | None = None,
    missing_chunks: Any = "fill",
    zarr_format: int | None = None,
) -> ZarrGroup:
    path = (group or "").strip("/")
    if isinstance(target, ZarrGroup):
        if target._handle.location.requires_chunks:
            missing_chunks = "error"
        target, path = target.store, f"{target.path}/{path}".strip("/")
    root = open_group(
        target, storage_options=storage_options, missing_chunks=missing_chunks, path=path
    )
    if zarr_format not in (None, root.zarr_format):
        raise ValueError(f"zarr_format is {zarr_format}, but the group is Zarr v{root.zarr_format}")
    return root


def _dataset(
    group: ZarrGroup,
    *,
    drop_variables: str | Iterable[str] | None = None,
    use_zarr_fill_value_as_mask: bool | None = None,
    **decoders: Any,
) -> xr.Dataset:
    members = group._listing()
    is_vcf = "vcf_zarr_version" in group.attrs or members.keys() >= _VCF_ARRAYS
    dropped = {drop_variables} if isinstance(drop_variables, str) else set(drop_variables or ())
    variables = {}
    for name, member in members.items():
        if name in dropped or isinstance(member, ZarrGroup):
            continue
        if isinstance(member, ZarrowError):
            raise member
        variables[name] = _variable(member, is_vcf=is_vcf, fill_is_mask=use_zarr_fill_value_as_mask)
    # Masking would turn VCF integers into floats, and joining characters would merge alleles.
    defaults: dict[str, Any] = {"mask_and_scale": not is_vcf, "concat_characters": not is_vcf}
    given = {name: value for name, value in decoders.items() if value is not None}
    contents = _Contents(variables, _visible(group.attrs))
    return StoreBackendEntrypoint().open_dataset(contents, **(defaults | given))


class ZarrowBackend(BackendEntrypoint):
    """Opens Zarr v2 and v3 groups, from a folder, a zip, a URL, a ZarrStore or a ZarrGroup."""

    description = "Open Zarr and VCF Zarr with zarrow"
    supports_groups = True

    def guess_can_open(self, filename_or_obj: Any) -> bool:
        """Claim our own objects, and the usual names. xarray asks `engine="zarr"` first."""
        if isinstance(filename_or_obj, str | os.PathLike):
            return os.fsdecode(filename_or_obj).partition("?")[0].rstrip("/").endswith(_SUFFIXES)
        return isinstance(filename_or_obj, ZarrStore | ZarrGroup)

    def open_dataset(
        self,
        filename_or_obj: Any,
        *,
        mask_and_scale: Any = None,
        decode_times: Any = None,
        concat_characters: Any = None,
        decode_coords: Any = None,
        drop_variables: str | Iterable[str] | None = None,
        use_cftime: Any = None,
        decode_timedelta: Any = None,
        group: str | None = None,
        storage_options: Mapping[str, Any] | None = None,
        missing_chunks: str = "fill",
        zarr_format: int | None = None,
        use_zarr_fill_value_as_mask: bool | None = None,
        consolidated: bool | None = None,
    ) -> xr.Dataset:
        """Open one group. `consolidated` is accepted, as `engine="zarr"` has it, and ignored."""
        return _dataset(
            _open_root(filename_or_obj, group, storage_options, missing_chunks, zarr_format),
            mask_and_scale=mask_and_scale,
            decode_times=decode_times,
            concat_characters=concat_characters,
            decode_coords=decode_coords,
            drop_variables=drop_variables,
            use_cftime=use_cftime,
            decode_timedelta=decode_timedelta,
            use_zarr_fill_value_as_mask=use_zarr_fill_value_as_mask,
        )

    def open_groups_as_dict(
        self,
        filename_or_obj: Any,
        *,
        group: str | None = None,
        storage_options: Mapping[str, Any] | None = None,
        missing_chunks: str = "fill",
        zarr_format: int | None = None,
        consolidated: bool | None = None,
        **decoding: Any,
    ) -> dict[str, xr.Dataset]:
        """Open a group and all those below it, with the options of `open_dataset`."""
        root = _open_root(filename_or_obj, group, storage_options, missing_chunks, zarr_format)
        # These are the names that `engine="zarr"` gives: relative when `group` is.
        found = [("." if group else "/", root)]
        for path, node in found:
            prefix = "" if path == "." else f"{path.rstrip('/')}/"
            members = node._listing().items()
            found += [
                (prefix + name, child) for name, child in members if isinstance(child, ZarrGroup)
            ]
        return {path: _dataset(node, **decoding) for path, node in found}

    def open_datatree(self, filename_or_obj: Any, **options: Any) -> xr.DataTree:
        """Open a group and all those below it as a tree."""
        return xr.DataTree.from_dict(self.open_groups_as_dict(filename_or_obj, **options))
