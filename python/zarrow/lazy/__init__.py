"""Lazy arrays over any chunked source: free views, a chunk cache and streamed reductions."""

from zarrow.lazy._array import LazyArray
from zarrow.lazy._counting import CountingSource
from zarrow.lazy._file import FileSource
from zarrow.lazy._memory import MemorySource
from zarrow.lazy._protocol import Handle, Source
from zarrow.lazy._sharded import RowShardedSource
from zarrow.lazy._validation import validate_source
from zarrow.lazy._zarr import ZarrSource

__all__ = [
    "CountingSource",
    "FileSource",
    "Handle",
    "LazyArray",
    "MemorySource",
    "RowShardedSource",
    "Source",
    "ZarrSource",
    "validate_source",
]
