"""Stores: keys to bytes, with no knowledge of arrays."""

from __future__ import annotations

import builtins
import operator
import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple, TypeAlias

from zarrow import _html, _zarrow
from zarrow.errors import ReadOnlyError, UnsupportedError

_RECIPE_VERSION = 1
_LARGEST_OFFSET = 2**63 - 1
_URL = r"[A-Za-z0-9+.-]{2,}://"


class _Fields(dict[str, Any]):
    """A dictionary whose items can be read as attributes too."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]


class StoreStats(_Fields):
    """What a store has done since it was opened, as `stats.requests` or `stats["requests"]`."""

    __slots__ = ()
    requests: int
    bytes_read: int
    retries: int
    cache_hits: int


class StoreEntry(_Fields):
    """One line of a listing, as `entry.path` or `entry["path"]`. What isn't known is None."""

    __slots__ = ()
    path: str
    type: str
    size: int | None
    etag: str | None
    last_modified: datetime | None
    version: str | None
    content_type: str | None
    content_encoding: str | None


def _entry(fields: _zarrow._EntryFields) -> StoreEntry:
    path, kind, size, etag, seconds, version, content_type, content_encoding = fields
    return StoreEntry(
        path=path,
        type=kind,
        size=size,
        etag=etag,
        last_modified=None if seconds is None else datetime.fromtimestamp(seconds, UTC),
        version=version,
        content_type=content_type,
        content_encoding=content_encoding,
    )


class _Recipe(NamedTuple):
    """How a store was opened: a key of `_REBUILDERS`, and what that function takes."""

    kind: str
    arguments: tuple[Any, ...]

    def __repr__(self) -> str:
        # The arguments hold secrets, and debuggers and error reporters print attributes.
        return f"<recipe {self.kind!r}>"


class ZarrStore:
    """Keys to bytes. Make one with `open`, `memory` or `from_references`.

    A key is a relative path with `/` between its names. A store works from many threads and after
    `fork`, and pickles as the recipe that opened it.
    """

    _handle: _zarrow.Store
    _recipe: _Recipe

    def __init__(self) -> None:
        raise TypeError("make a store with ZarrStore.open, .memory or .from_references")

    @classmethod
    def _wrap(cls, handle: _zarrow.Store, kind: str, *arguments: Any) -> ZarrStore:
        store = object.__new__(cls)
        store._handle = handle
        store._recipe = _Recipe(kind, arguments)
        return store

    @classmethod
    def open(
        cls, target: Target, *, mode: str = "r", storage_options: Mapping[str, Any] | None = None
    ) -> ZarrStore:
        """Open a folder, a zip, or the URL of either, to read (`"r"`) or also write (`"r+"`)."""
        return as_store(target, mode=mode, storage_options=storage_options)

    @staticmethod
    def memory() -> ZarrStore:
        """Make an empty, writable store in memory. Its pickle holds its contents."""
        return ZarrStore._wrap(_zarrow.Store.memory(), "memory")

    @staticmethod
    def from_references(
        json_or_path: Mapping[str, Any] | str | bytes | os.PathLike[str],
        *,
        storage_options: Mapping[str, Any] | None = None,
    ) -> ZarrStore:
        """Open Kerchunk references, version 0 or 1, as a read-only store.

        They come as a dictionary, as JSON text, or as the path or URL of a JSON file.
        `storage_options` serve that URL and the files that the references name.
        """
        source: str | bytes
        if isinstance(json_or_path, Mapping):
            source = _to_json(json_or_path, _plain_reference).encode()
        elif isinstance(json_or_path, bytes):
            source = json_or_path
        elif isinstance(json_or_path, str) and re.match(r'\ufeff?\s*\{\s*["}]', json_or_path):
            source = json_or_path.encode()
        else:
            source = _url_or_absolute(json_or_path)
        return _open_references("r", source, os.getcwd(), _options_json(storage_options))

    @property
    def path(self) -> str:
        """Where the store is: an absolute path, or a URL with its secrets left out."""
        return self._handle.name

    @property
    def mode(self) -> str:
        """`"r+"` if the store can be written, else `"r"`."""
        return "r+" if self._handle.writable else "r"

    def read(self, key: str, start: int | None = None, end: int | None = None) -> bytes:
        """Return the bytes at `key`, or their slice `[start:end]`. NotFoundError if it's absent."""
        return self._handle.read(
            key, 0 if start is None else _offset(start), None if end is None else _offset(end)
        )

    def read_many(self, keys: Iterable[str]) -> builtins.list[bytes]:
        """Read whole objects concurrently, and return them in the order asked."""
        if isinstance(keys, str):
            raise TypeError("read_many takes a list of keys; use read for one")
        return self._handle.read_many(list(keys))

    def write(self, key: str, data: Any) -> None:
        """Create `key` from bytes or any buffer. AlreadyExistsError if it is there already."""
        self._handle.put(key, _as_bytes(data), False)

    def replace(self, key: str, data: Any) -> None:
        """Create or replace `key`. A reader sees all of the old bytes or all of the new."""
        self._handle.put(key, _as_bytes(data), True)

    def delete(self, key: str) -> None:
        """Remove `key`. An absent key is no error."""
        self._handle.delete(key)

    def exists(self, key: str) -> bool:
        """Whether an object is at `key`. A folder is not an object."""
        return self._handle.head(key) is not None

    def _head(self, key: str) -> StoreEntry | None:
        fields = self._handle.head(key)
        return None if fields is None else _entry(fields)

    def list(self, prefix: str = "", *, recursive: bool = False) -> builtins.list[StoreEntry]:
        """List the folder `prefix`, sorted by path. A recursive listing holds files only."""
        return [_entry(fields) for fields in self._handle.list(prefix, bool(recursive))]

    def cached(
        self,
        directory: str | os.PathLike[str],
        *,
        validate: str = "last_modified_size",
        max_bytes: int = 10 << 30,
    ) -> ZarrStore:
        """Return this store with its whole-key reads kept on disk, under `directory`.

        Before a kept copy is used, `validate` compares the parent's `"last_modified_size"` or
        `"etag"`; `"none"` asks the parent nothing. The copies used longest ago make way to stay
        within `max_bytes`. Stores and processes may share a directory.
        """
        if operator.index(max_bytes) < 0:
            raise ValueError(f"max_bytes can't be negative, as {max_bytes} is")
        settings = (_absolute(directory), validate, _offset(max_bytes))
        return self._wrap(self._handle.cached(*settings), "cached", self, *settings)

    def stats(self) -> StoreStats:
        """Return `requests`, `bytes_read`, `retries` and `cache_hits` since the store opened."""
        return StoreStats(self._handle.stats())

    def to_zip(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Copy every key into a new zip archive on this machine, which appears only when whole."""
        self._handle.to_zip(_absolute(path), bool(overwrite))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.path!r} mode={self.mode!r}>"

    def _repr_html_(self) -> str:
        rows = {"path": self.path, "mode": self.mode, **self.stats()}
        return _html.table(f"zarrow.{type(self).__name__}", {k: str(v) for k, v in rows.items()})

    def __reduce__(self) -> tuple[Any, ...]:
        kind, arguments = self._recipe
        if kind == "memory":
            keys = [entry.path for entry in self.list(recursive=True)]
            arguments = (dict(zip(keys, self.read_many(keys), strict=True)),)
        return _rebuild, (_RECIPE_VERSION, kind, self.mode, *arguments)


class ZarrObjectStore(ZarrStore):
    """A store at a `file`, `http(s)`, `s3`, `gs`, `az` or `abfs(s)` URL."""


Target: TypeAlias = "str | os.PathLike[str] | ZarrStore"


def _offset(value: int) -> int:
    return max(-_LARGEST_OFFSET, min(operator.index(value), _LARGEST_OFFSET))


def _absolute(path: str | os.PathLike[str]) -> str:
    # Not abspath, which resolves ".." without looking at symbolic links.
    path = os.path.expanduser(os.fsdecode(path))
    return path if os.path.isabs(path) else os.path.join(os.getcwd(), path)


def _url_or_absolute(target: str | os.PathLike[str]) -> str:
    text = os.fsdecode(target)
    if re.match(_URL, text):
        return text
    if re.match(r"[a-z0-9]+(://[^:]*)?::[a-z0-9]+://", text):
        raise UnsupportedError("chained URLs aren't supported; see ZarrStore.cached for caching")
    if not text:
        raise ValueError("the path is empty")
    return _absolute(text)


def _to_json(value: Any, convert: Callable[[Any], Any]) -> str:
    import json  # Slow to import, and most programs never get here.

    return json.dumps(value, default=convert)


def _plain_option(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return _absolute(value)
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"an object of type {type(value).__name__} can't be used here")


def _plain_reference(value: Any) -> Any:
    if isinstance(value, bytes):
        import base64

        text = value if value.startswith(b"base64:") else b"base64:" + base64.b64encode(value)
        return text.decode()
    return _plain_option(value)


def _options_json(options: Mapping[str, Any] | None) -> str:
    if options is not None and not isinstance(options, Mapping):
        raise TypeError(f"storage_options must be a dictionary, not {type(options).__name__}")
    return _to_json(options, _plain_option) if options else "{}"


def _as_bytes(data: Any) -> bytes:
    return data if isinstance(data, bytes) else memoryview(data).tobytes()


def _with_mode(store: ZarrStore, mode: str | None) -> ZarrStore:
    if mode is None or mode == store.mode:
        return store
    if mode == "r+":
        message = f'{store.path}: the store is read-only; open it with mode="r+"'
        raise ReadOnlyError(message, store.path)
    return store._wrap(store._handle.read_only(), store._recipe.kind, *store._recipe.arguments)


def as_store(
    target: Target,
    *,
    mode: str | None = "r",
    storage_options: Mapping[str, Any] | None = None,
    create: bool = False,
) -> ZarrStore:
    """Return the store that `target` names or is.

    A `mode` of None keeps a store's own, and means "r" for anything else. `create` is for
    writers: it implies "r+", and allows a folder that isn't there yet.
    """
    if mode not in ("r", "r+", None):
        raise ValueError(f'mode must be "r" or "r+", not {mode!r}')
    if create:
        mode = "r+"
    if isinstance(target, ZarrStore):
        if storage_options:
            raise ValueError("storage_options can't be applied to a store that is already open")
        return _with_mode(target, mode)
    if not isinstance(target, str | os.PathLike):
        raise TypeError(f"expected a path, a URL or a ZarrStore, not {type(target).__name__}")
    return _open(mode or "r", _url_or_absolute(target), _options_json(storage_options), create)


def _open(mode: str, target: str, options: str, create: bool) -> ZarrStore:
    is_url = re.match(_URL, target) is not None
    name = target.partition("?")[0] if is_url else target
    if (last := os.path.basename(name)) in ("zarr.json", ".zarray", ".zgroup", ".zmetadata"):
        raise ValueError(f"{last} is a node's metadata; give the folder that holds it")
    if name.endswith(".json") and not create and (is_url or os.path.isfile(target)):
        return _with_mode(_open_references("r", target, os.getcwd(), options), mode)
    if not is_url:
        handle = _zarrow.Store.open_path(target, mode == "r+", create, options)
        return ZarrStore._wrap(handle, "open", target, options)
    handle = _zarrow.Store.open_url(target, mode == "r+", create, options)
    # A file URL may be relative, and a pickle may be loaded in another directory.
    place = handle.name if target.lower().startswith("file:") else target
    return ZarrObjectStore._wrap(handle, "url", place, options)


def _open_references(_mode: str, source: str | bytes, folder: str, options: str) -> ZarrStore:
    if isinstance(source, bytes):
        handle = _zarrow.Store.references_from_json(source, folder, options)
    elif re.match(_URL, source):
        handle = _zarrow.Store.references_from_url(source, folder, options)
    else:
        handle = _zarrow.Store.references_from_path(source, folder, options)
    return ZarrStore._wrap(handle, "references", source, folder, options)


def _rebuild_opened(mode: str, target: str, options: str) -> ZarrStore:
    # A writer's folder may not have been made yet.
    return _open(mode, target, options, create=mode == "r+")


def _rebuild_url(mode: str, place: str, options: str) -> ZarrStore:
    return ZarrObjectStore._wrap(
        _rebuild_opened(mode, place, options)._handle, "url", place, options
    )


def _rebuild_cached(
    _mode: str, parent: ZarrStore, directory: str, validate: str, max_bytes: int
) -> ZarrStore:
    return parent.cached(directory, validate=validate, max_bytes=max_bytes)


def _rebuild_memory(_mode: str, contents: Mapping[str, bytes]) -> ZarrStore:
    store = ZarrStore.memory()
    for key, data in contents.items():
        store.write(key, data)
    return store


_REBUILDERS: dict[str, Any] = {
    "open": _rebuild_opened,
    "url": _rebuild_url,
    "memory": _rebuild_memory,
    "references": _open_references,
    "cached": _rebuild_cached,
}


def _rebuild(version: int, kind: str, mode: str, *arguments: Any) -> ZarrStore:
    """Unpickle a store. Stored pickles name this function, so it must stay where it is."""
    if "distributed" in sys.modules:
        # Every pickled array passes here, so this is where a Dask worker first meets zarrow.
        from zarrow._integrations.cluster import share_cores

        share_cores()
    if version != _RECIPE_VERSION or kind not in _REBUILDERS:
        raise UnsupportedError("this store was pickled by a newer zarrow; upgrade to load it")
    return _with_mode(_REBUILDERS[kind](mode, *arguments), mode)
