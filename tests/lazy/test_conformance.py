"""`validate_source` and `check_source` catch sources that are broken on purpose."""

import contextlib
import dataclasses
import functools
import itertools
import os
import sqlite3
import threading

import h5py
import numpy as np
import pytest

from support.lazy import PlainSource, ReadingSource, open_npy
from zarrow.lazy import CountingSource, FileSource, LazyArray, RowShardedSource, validate_source
from zarrow.testing import check_source

VALUES = np.arange(36.0).reshape(6, 6)
LEAKED = []
SERIALS = itertools.count()


class Transposed(PlainSource):
    def chunk(self, chunk):
        return super().chunk(chunk).T


class WrongChunk(PlainSource):
    def chunk(self, chunk):
        return super().chunk(chunk[::-1])


class Sorting(PlainSource):
    def fetch(self, chunks):
        return super().fetch(sorted(chunks.tolist()))


class OneWrongBit(PlainSource):
    def chunk(self, chunk):
        return np.where(super().chunk(chunk) == 0, -0.0, super().chunk(chunk))


class KeepsItsHandle(PlainSource):
    def open(self):
        self.handle = Handle(self.values, self.chunks)
        return self.handle


class Handle:
    def __init__(self, values, chunks):
        self.source = PlainSource(values, chunks)

    def fetch(self, chunks):
        return self.source.fetch(chunks)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        pass


class NeverCloses(PlainSource):
    def open(self):
        LEAKED.append(open(__file__))  # noqa: SIM115
        return super().open()


class ForgetsToClose(PlainSource):
    def open(self):
        handle = Handle(self.values, self.chunks)
        handle.database = sqlite3.connect(":memory:")
        LEAKED.append(handle.database)
        return handle


class Swallows(PlainSource):
    @contextlib.contextmanager
    def open(self):
        with contextlib.suppress(Exception):
            yield self


class Boasts(PlainSource):
    capabilities = ("read_native",)


class ReadsWrongly(ReadingSource):
    def read(self, indexes):
        return super().read(indexes)[::-1]


class Restless(PlainSource):
    @property
    def fingerprint(self):
        return str(next(SERIALS))


class ForgetsInAPickle(PlainSource):
    def __getstate__(self):
        return vars(self) | {"values": np.zeros(self.shape)}


@pytest.fixture(autouse=True)
def _close_what_leaked():
    yield
    while LEAKED:
        LEAKED.pop().close()


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        (Transposed, r"fetching chunks: chunk \(0, 0\) has .*6\.0.* at \(0, 1\)"),
        (WrongChunk, r"fetching chunks: chunk \(0, 1\)"),
        (Sorting, "fetching chunks"),
        (OneWrongBit, "fetching chunks"),
        (KeepsItsHandle, r"opening and closing.*\.handle is an open handle"),
        (ForgetsToClose, "its database is open"),
        (Swallows, "swallows exceptions"),
        (Boasts, "declares read_native"),
        (ReadsWrongly, "law of reads"),
        (Restless, "fingerprint differs"),
        (ForgetsInAPickle, "pickle round trip"),
    ],
)
def test_a_broken_source_fails(broken, message):
    with pytest.raises(AssertionError, match=message):
        check_source(broken(VALUES, (3, 3)), VALUES)


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="this system doesn't list open files")
def test_a_file_that_is_never_closed_fails():
    with pytest.raises(AssertionError, match="files stay open"):
        check_source(NeverCloses(VALUES, (3, 3)), VALUES)


@pytest.mark.parametrize("other", [VALUES[1:], VALUES.astype("f4"), VALUES + 1])
def test_another_reference_fails(other):
    with pytest.raises(AssertionError):
        check_source(PlainSource(VALUES, (3, 3)), other)


def closure():
    secret = 1

    def inner():
        return secret

    return inner


@dataclasses.dataclass(slots=True)
class Options:
    decode: object


@pytest.mark.parametrize(
    ("field", "message"),
    [
        (lambda: 0, r"PlainSource\.extra is a lambda"),
        (closure(), r"extra is a closure"),
        ({"steps": [len, lambda: 0]}, r"extra\['steps'\]\[1\] is a lambda"),
        (functools.partial(map, closure()), r"extra\.args\[0\] is a closure"),
        (Options(lambda: 0), r"extra\.decode is a lambda"),
        (threading.Lock(), r"extra can't be pickled"),
    ],
)
def test_fields_that_are_no_description_are_named(field, message):
    source = PlainSource(VALUES, (3, 3))
    source.extra = field
    with pytest.raises(TypeError, match=message):
        validate_source(source)


class Hides(PlainSource):
    def __getstate__(self):
        return vars(self) | {"extra": None}


@pytest.mark.parametrize("kind", [PlainSource, Hides])
def test_open_handles_are_named(tmp_path, kind):
    np.save(tmp_path / "a.npy", VALUES)
    with (
        open(__file__) as file,
        h5py.File(tmp_path / "a.h5", "w") as hdf5,
        contextlib.closing(sqlite3.connect(":memory:")) as database,
    ):
        dataset = hdf5.create_dataset("data", data=VALUES)
        for handle in (file, hdf5, dataset, database, open_npy(tmp_path / "a.npy")):
            source = kind(VALUES, (3, 3))
            source.extra = handle
            with pytest.raises(TypeError, match=r"\.extra is an open handle"):
                validate_source(source)


def test_faults_inside_built_in_sources_are_named(tmp_path):
    np.save(tmp_path / "a.npy", VALUES)
    inner = CountingSource(FileSource(tmp_path / "a.npy", lambda path: np.load(path)))
    with pytest.raises(TypeError, match=r"sources\[0\]\.source\.opener is a lambda"):
        validate_source(RowShardedSource([inner]))
    with pytest.raises(TypeError, match="fetch is a lambda"):
        validate_source(LazyArray.from_fetch((1,), (1,), int, lambda chunks: []).source)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("shape", (6, -1)),
        ("shape", (6, 6.0)),
        ("dtype", "no such type"),
        ("dtype", "U"),
        ("chunks", (3,)),
        ("chunks", (3, 0)),
        ("chunks", (3, (2, 2))),
        ("chunks", None),
        ("capabilities", "read"),
        ("fingerprint", None),
        ("open", 1),
    ],
)
def test_a_description_that_makes_no_sense_is_named(name, value):
    source = PlainSource(VALUES, (3, 3))
    setattr(source, name, value)
    for check in (validate_source, LazyArray):
        with pytest.raises((TypeError, ValueError), match=f"^{name} "):
            check(source)


def test_an_array_is_no_source():
    with pytest.raises(TypeError, match="MemorySource"):
        LazyArray(VALUES)
