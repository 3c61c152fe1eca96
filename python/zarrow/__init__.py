"""Read and write Zarr and VCF Zarr, on disk, in zips and in the cloud."""

from zarrow._array import ZarrArray
from zarrow._codecs import codec_capabilities
from zarrow._group import ZarrGroup
from zarrow._integers import Int64Array, UInt64Array
from zarrow._open import example, open, open_array, open_group
from zarrow._settings import configure
from zarrow._store import ZarrObjectStore, ZarrStore
from zarrow._zarrow import __version__
from zarrow.errors import (
    AlreadyExistsError,
    CorruptChunkError,
    MaterializeError,
    MetadataError,
    NotFoundError,
    ReadOnlyError,
    StaleSourceError,
    StoreError,
    UnsupportedError,
    ZarrowError,
)

__all__ = [
    "AlreadyExistsError",
    "CorruptChunkError",
    "Int64Array",
    "MaterializeError",
    "MetadataError",
    "NotFoundError",
    "ReadOnlyError",
    "StaleSourceError",
    "StoreError",
    "UInt64Array",
    "UnsupportedError",
    "ZarrArray",
    "ZarrGroup",
    "ZarrObjectStore",
    "ZarrStore",
    "ZarrowError",
    "__version__",
    "codec_capabilities",
    "configure",
    "example",
    "open",
    "open_array",
    "open_group",
]
