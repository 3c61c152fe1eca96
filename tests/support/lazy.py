"""Sources, openers and random selections for the tests of lazy arrays."""

import contextlib

import numpy as np

from zarrow.lazy import LazyArray


def cut(values, chunk_shape, chunk):
    """One chunk of `values`, clipped at the edge."""
    spans = (slice(at * n, (at + 1) * n) for at, n in zip(chunk, chunk_shape, strict=True))
    return values[*spans, ...]


def recorded(values, chunk_shape, **options):
    """A lazy array over `values`, and a list that gains the chunks of each call of `fetch`."""
    calls = []

    def fetch(chunks):
        calls.append([tuple(chunk) for chunk in chunks.tolist()])
        return [cut(values, chunk_shape, chunk) for chunk in chunks]

    return LazyArray.from_fetch(values.shape, chunk_shape, values.dtype, fetch, **options), calls


class PlainSource:
    """A source as another project would write one, with nothing from zarrow in it."""

    capabilities = ()
    fingerprint = "plain"

    def __init__(self, values, chunks):
        self.values, self.chunks = values, chunks
        self.shape, self.dtype = values.shape, values.dtype

    def open(self):
        return contextlib.nullcontext(self)

    def fetch(self, chunks):
        return [self.chunk(chunk) for chunk in chunks]

    def chunk(self, chunk):
        return cut(self.values, self.chunks, chunk)


class ReadingSource(PlainSource):
    """One that also offers orthogonal reads, and holds its callers to their promise."""

    capabilities = ("read",)

    def read(self, indexes):
        for positions, length in zip(indexes, self.shape, strict=True):
            assert positions.dtype == np.int64
            assert (np.diff(positions) > 0).all()
            assert 0 <= positions[0] <= positions[-1] < length
        return self.values.astype(object)[*np.ix_(*indexes), ...].astype(self.dtype)


def open_npy(path):
    return np.load(path, mmap_mode="r")


@contextlib.contextmanager
def open_hdf5(path, name="data"):
    import h5py

    with h5py.File(path) as file:
        yield file[name]


def open_bare_hdf5(path):
    import h5py

    return h5py.File(path)["data"]


def open_nifti(path):
    import nibabel

    return nibabel.load(path).dataobj


def axis_index(rng, length):
    """A random integer, slice, list or mask for one axis."""
    kind = rng.integers(5) if length else 0
    if kind < 2:
        ends = [None, None, *range(-length - 1, length + 2, max(1, length // 3))]
        start, stop = (ends[i] for i in rng.integers(len(ends), size=2))
        return slice(start, stop, int(rng.choice([1, 1, 2, 5, -1, -3])))
    if kind == 2:
        return int(rng.integers(-length, length))
    if kind == 3:
        return rng.integers(-length, length, rng.choice([0, 1, 2, 3, 3, 7, 7]))
    return rng.random(length) < 0.6


def outer_selection(rng, shape):
    return tuple(axis_index(rng, length) for length in shape[: rng.integers(len(shape) + 3)])


def take_outer(values, selection):
    """What `oindex` means, one axis at a time."""
    for axis, index in reversed(list(enumerate(selection))):
        values = values[*[slice(None)] * axis, index, ...]
    return values


def numpy_selection(rng, shape):
    """A random index that NumPy accepts."""
    if len(shape) > 1 and rng.random() < 0.1:
        return rng.random(shape[:2]) < 0.4
    points = [(3,), (2, 1), (2, 3), (1,), ()]
    selection = [axis_index(rng, length) for length in shape]
    if sum(isinstance(index, np.ndarray) for index in selection) > 1:
        # Several arrays must broadcast together.
        selection = [
            rng.integers(-length, length, points[rng.integers(len(points))])
            if isinstance(index, np.ndarray)
            else index
            for index, length in zip(selection, shape, strict=True)
        ]
    if rng.random() < 0.2:
        selection.insert(rng.integers(len(selection) + 1), None)
    if rng.random() < 0.2:
        selection.insert(rng.integers(len(selection) + 1), ...)
    return tuple(selection)


def assert_same(found, expected):
    assert type(found) is type(expected)
    np.testing.assert_array_equal(found, expected, strict=True)
