"""Decoded chunks, kept within a budget of bytes."""

import os
import sys
import threading
from collections import OrderedDict
from typing import Any

from numpy.typing import NDArray

Key = tuple[int, ...]

LOCK = threading.RLock()
"""Guards every cache and counter, briefly. There is one, so that a fork can wait for it."""

if hasattr(os, "register_at_fork"):
    # The child's thread has another identity on some systems, so it can't release the lock.
    os.register_at_fork(
        before=LOCK.acquire,
        after_in_parent=LOCK.release,
        after_in_child=LOCK._at_fork_reinit,  # type: ignore[attr-defined]
    )

# About what Python spends on one entry, which dwarfs the values of a tiny chunk.
_ENTRY_BYTES = 512
_FEW_ENTRIES = 1024


class ChunkCache:
    """Drops the chunk that has gone unused the longest."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._most_entries = max(_FEW_ENTRIES, capacity // _ENTRY_BYTES)
        self._entries: OrderedDict[Key, tuple[NDArray[Any], int]] = OrderedDict()
        self._bytes = self._hits = self._misses = self._evictions = 0

    def get(self, key: Key) -> NDArray[Any] | None:
        """The chunk, which callers must not change, or None."""
        with LOCK:
            entry = self._entries.get(key)
            if entry is None:
                self._misses += 1
                return None
            self._hits += 1
            self._entries.move_to_end(key)
            return entry[0]

    def put(self, key: Key, chunk: NDArray[Any]) -> None:
        """Keep a chunk that nothing else can change, unless it exceeds the whole budget."""
        size = _footprint(chunk)
        with LOCK:
            if size > self.capacity or key in self._entries:
                return
            while self._bytes + size > self.capacity or len(self._entries) >= self._most_entries:
                self._bytes -= self._entries.popitem(last=False)[1][1]
                self._evictions += 1
            self._entries[key] = chunk, size
            self._bytes += size

    def stats(self) -> dict[str, int]:
        """The counters, and what is held now."""
        with LOCK:
            return {
                "cache_hits": self._hits,
                "cache_misses": self._misses,
                "evictions": self._evictions,
                "cached_chunks": len(self._entries),
                "cached_bytes": self._bytes,
            }


def _footprint(chunk: NDArray[Any]) -> int:
    """The bytes of a chunk, with those that its values point to."""
    if chunk.dtype.names and chunk.dtype.hasobject:
        return sum(_footprint(chunk[name]) for name in chunk.dtype.names)
    if chunk.dtype.kind == "O":
        return chunk.nbytes + sum(map(sys.getsizeof, chunk.flat))
    if chunk.dtype.kind == "T":
        text = "".join(value for value in chunk.ravel().tolist() if isinstance(value, str))
        return chunk.nbytes + (len(text) if text.isascii() else len(text.encode()))
    return chunk.nbytes
