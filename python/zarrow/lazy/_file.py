"""A source over anything that can be sliced from a file."""

import functools
import os
import types
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zarrow.errors import NotFoundError, StaleSourceError, StoreError, ZarrowError
from zarrow.lazy._base import BuiltInHandle, BuiltInSource, digest, stable_pickle, unique_evidence
from zarrow.lazy._protocol import Chunks, Coordinates, Geometry


class FileSource(BuiltInSource):
    """An array in a file: HDF5, netCDF, NIfTI, .npy or anything else that can be sliced.

    `opener(path)` returns an object with a `shape` that takes a tuple of slices, or a context
    manager that gives one. The file is opened once here, to learn its shape and type. `chunks`
    defaults to the file's own, or else to contiguous blocks of about 1 MiB.

    Once the file's size or modification time changes, fetching raises `StaleSourceError`.
    """

    __module__ = "zarrow.lazy"
    _RECIPE = ("path", "opener", "_evidence")

    def __init__(
        self,
        path: str | os.PathLike[str],
        opener: Callable[[str], Any],
        chunks: Chunks | int | None = None,
    ) -> None:
        if not callable(opener):
            raise TypeError(f"opener must be callable, not {type(opener).__name__}")
        self.path = os.path.join(os.getcwd(), os.path.expanduser(os.fsdecode(path)))
        self.opener = opener
        self._evidence = self._inspect()
        if self._evidence is None:
            raise NotFoundError(f"{self.path}: there is no such file", self.path)
        with self._guarded(), ExitStack() as resources:
            geometry = _geometry(self._open(resources), chunks)
        self._describe(geometry, self.path, self._evidence, _identity(opener))

    @property
    def capabilities(self) -> frozenset[str]:
        """`read_native`, which returns what the opener gave."""
        return frozenset({"read_native"})

    def open(self) -> "_FileHandle":
        """Open the file."""
        return _FileHandle(self)

    def _origin(self) -> str:
        return f"{self.path!r} "

    def _open(self, resources: ExitStack) -> Any:
        opened = self.opener(self.path)
        if hasattr(opened, "__enter__"):
            opened = resources.enter_context(opened)
        elif callable(getattr(opened, "close", None)):
            resources.callback(opened.close)
        if not (hasattr(opened, "shape") and hasattr(opened, "__getitem__")):
            raise TypeError(
                f"the opener gave a {type(opened).__name__}, which is no array: it must have a "
                "shape and take slices, as an h5py dataset or a nibabel image's dataobj does"
            )
        return opened

    def _inspect(self) -> tuple[int, int] | None:
        try:
            status = os.stat(self.path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise self._failed(error) from error
        return status.st_size, status.st_mtime_ns

    def _check_unchanged(self) -> None:
        if (evidence := self._inspect()) != self._evidence:
            change = "been removed" if evidence is None else "changed"
            raise StaleSourceError(
                f"{self.path}: the file has {change} since this source was made", self.path
            )

    def _failed(self, error: Exception) -> StoreError:
        return StoreError(f"{self.path}: can't read the file: {error}", self.path)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """Tells a file that changed, before or during the work, from a back end that failed."""
        self._check_unchanged()
        try:
            yield
        except Exception as error:
            self._check_unchanged()
            if isinstance(error, OSError | EOFError) and not isinstance(error, ZarrowError):
                raise self._failed(error) from error
            raise
        self._check_unchanged()


class _FileHandle(BuiltInHandle):
    GIVES_NEW_ARRAYS = True

    def __init__(self, source: FileSource) -> None:
        super().__init__(source._geometry)
        self._source = source
        with ExitStack() as resources:
            with source._guarded():
                self._array = source._open(resources)
            self._resources = resources.pop_all()
        # A memory map or a bare h5py dataset closes its file when the last reference goes.
        self._resources.callback(delattr, self, "_array")

    def _fetch(self, chunks: Coordinates) -> list[NDArray[Any]]:
        with self._source._guarded():
            return [_slice(self._array, self._geometry.region(at)) for at in chunks.tolist()]

    def read_native(self) -> Any:
        """Return what the opener gave. It is good until the handle closes."""
        self._check_open()
        self._source._check_unchanged()
        return self._array


def _slice(array: Any, region: tuple[slice, ...]) -> NDArray[Any]:
    values = array[region or ...]
    if np.ma.is_masked(values) and values.dtype.kind in "fc":
        values = values.filled(np.nan)
    # A view of a memory map would be read later, after the file was last seen unchanged.
    plain = np.asarray(values)
    return plain if plain.flags.owndata and plain is not array else plain.copy()


def _geometry(array: Any, chunks: Any) -> Geometry:
    # A reader that scales its values, as nibabel does, reports the stored type, so try a slice.
    dtype = _slice(array, tuple(slice(0, 1) for _ in array.shape)).dtype
    if chunks is None:
        own = array.chunking() if hasattr(array, "chunking") else getattr(array, "chunks", None)
        chunks = own if isinstance(own, tuple | list) else None
    fortran = np.isfortran(array) if isinstance(array, np.ndarray) else _is_fortran(array)
    return Geometry(array.shape, dtype, chunks, order="F" if fortran else "C")


def _is_fortran(array: Any) -> bool:
    return getattr(array, "order", None) == "F"


def _identity(opener: Any) -> str:
    """Tells openers apart, since one file may hold many arrays."""
    try:
        recipe = stable_pickle(opener)
    except Exception:
        return unique_evidence()
    while isinstance(opener, functools.partial):
        opener = opener.func
    # A pickle holds only a function's name, and a notebook may give that name to another.
    code = getattr(getattr(opener, "__wrapped__", opener), "__code__", None)
    if code is None or opener.__module__ != "__main__":
        return digest(recipe)
    constants = [value for value in code.co_consts if not isinstance(value, types.CodeType)]
    return digest(recipe, code.co_code, code.co_names, constants)
