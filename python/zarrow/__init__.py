"""Read and write Zarr and VCF Zarr, on disk, in zips and in the cloud."""

from zarrow._integers import Int64Array, UInt64Array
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
    "ZarrObjectStore",
    "ZarrStore",
    "ZarrowError",
    "__version__",
    "configure",
]
