"""Shapes, chunks and shards: checking those that are given, and choosing the rest."""

import math
import operator
from collections.abc import Iterable
from typing import Any

# Large enough to be worth a request or a file, and small enough to read part of an array.
_CHUNK_BYTES = 2 << 20
_LARGEST_LENGTH = 2**63 - 1

Shape = tuple[int, ...]


def checked_shape(given: Any) -> Shape:
    """From one length or several."""
    lengths = given if isinstance(given, Iterable) else [given]
    shape = tuple(map(operator.index, lengths))
    if not all(0 <= length <= _LARGEST_LENGTH for length in shape):
        raise ValueError(f"each length of a shape must be from 0 to 2^63 - 1, unlike in {shape}")
    return shape


def checked_blocks(name: str, given: Any, shape: Shape) -> Shape | None:
    """The shape of a chunk or shard, or None if it is left to us.

    One length stands for every axis. -1 or None among several stands for the whole axis.
    """
    if given is None or (isinstance(given, str) and given == "auto"):
        return None
    lengths = list(given) if isinstance(given, Iterable) else [given] * len(shape)
    if isinstance(given, bool) or len(lengths) != len(shape):
        raise ValueError(f"{name} must give a length for each of {len(shape)} axes, not {given!r}")
    blocks = tuple(
        max(whole, 1) if length is None or operator.index(length) == -1 else operator.index(length)
        for length, whole in zip(lengths, shape, strict=True)
    )
    if any(length < 1 for length in blocks):
        raise ValueError(f"each length of {name} must be at least 1, unlike in {blocks}")
    return blocks


def default_chunks(shape: Shape, itemsize: int) -> Shape:
    """Halve the longest side until a chunk is small enough. An empty axis is expected to grow."""
    most = max(1, _CHUNK_BYTES // itemsize)
    chunks = [length or most for length in shape]
    while math.prod(chunks) > most:
        longest = chunks.index(max(chunks))
        chunks[longest] = (chunks[longest] + 1) // 2
    return tuple(chunks)


def chunks_in_shard(shards: Shape, itemsize: int) -> Shape:
    """Chunks that divide `shards`, and are small enough if its lengths allow."""
    chunks = list(shards)
    while math.prod(chunks) * itemsize > _CHUNK_BYTES:
        options = [
            (-n, axis, k) for axis, n in enumerate(chunks) for k in range(2, 64) if n % k == 0
        ]
        if not options:
            break
        _, axis, parts = min(options)
        chunks[axis] //= parts
    return tuple(chunks)
