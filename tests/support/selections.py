"""Seeded random indexes of every kind that NumPy takes."""

import numpy as np

_INDEX_TYPES = ["i1", "u1", "i2", ">i4", "u4", "i8", "u8"]


def random_slice(rng, length):
    def bound():
        return None if rng.random() < 0.4 else int(rng.integers(-length - 2, length + 3))

    steps = [None, None, None, 1, -1, 2, -2, 3, -5, length + 1]
    return slice(bound(), bound(), steps[rng.integers(len(steps))])


def random_positions(rng, length, shape):
    """Unsorted positions with repeats, as a list or as an array of any integer type."""
    dtype = np.dtype(rng.choice(_INDEX_TYPES if length < 128 else ["i8", "u8"]))
    positions = rng.integers(0 if dtype.kind == "u" else -length, length, shape)
    return positions.tolist() if positions.size and rng.random() < 0.3 else positions.astype(dtype)


def random_outer(rng, shape):
    """One integer, slice, list or mask for each axis."""

    def entry(length):
        kind = rng.integers(5) if length else 0
        if kind <= 1:
            return random_slice(rng, length)
        if kind == 2:
            return int(rng.integers(-length, length))
        if kind == 3:
            return random_positions(rng, length, rng.integers(0, min(length, 12) + 3))
        return rng.random(length) < rng.choice([0.05, 0.5, 0.95])

    return tuple(entry(length) for length in shape)


def outer(values, index):
    """What orthogonal indexing gives, worked out one axis at a time."""
    for axis in reversed(range(len(index))):
        values = values[(slice(None),) * axis + (index[axis], ...)]
    return values


def random_numpy(rng, shape):
    """Any index, now and then one that NumPy refuses."""
    broadcast = rng.integers(1, 5, rng.integers(0, 4))
    index, axis = [], 0
    while axis < len(shape):
        length, kind = shape[axis], rng.integers(20)
        if kind < 7 or length == 0:
            index.append(random_slice(rng, length))
        elif kind < 10:
            index.append(int(rng.integers(-length, length + (rng.random() < 0.05))))
        elif kind < 15:
            own = [n if rng.random() < 0.6 else 1 for n in broadcast][rng.integers(0, 2) :]
            index.append(random_positions(rng, length, own))
        elif kind == 15:
            taken = rng.integers(1, len(shape) - axis + 1)
            index.append(rng.random(shape[axis : axis + taken]) < 0.5)
            axis += taken - 1
        elif kind == 16:
            index.append([None, None, True, np.False_][rng.integers(4)])
            axis -= 1
        elif kind == 17:
            index.append(...)
            axis += rng.integers(-1, 2)
        elif kind == 18:
            index.append(random_positions(rng, length, 0))
        else:
            break
        axis += 1
    return index[0] if len(index) == 1 and rng.random() < 0.5 else tuple(index)
