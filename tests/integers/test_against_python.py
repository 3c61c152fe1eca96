"""Checked arithmetic agrees with Python's integers, at the limits too."""

import itertools
import math
import operator
import random

import numpy as np
import pytest

from zarrow import Int64Array, UInt64Array

LIMITS = {Int64Array: (-(2**63), 2**63 - 1), UInt64Array: (0, 2**64 - 1)}
KINDS = list(LIMITS)
POWERS = [0, 1, 31, 32, 53, 62, 63, 64]
EDGES = sorted({s * 2**p + d for s in (-1, 1) for p in POWERS for d in (-1, 0, 1)} | {3037000500})
HUGE = [s * 2**p for s in (-1, 1) for p in (65, 66, 127, 128, 400)]
ARITHMETIC = [operator.add, operator.sub, operator.mul]
RELATIONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]


def fits(kind, value):
    return LIMITS[kind][0] <= value <= LIMITS[kind][1]


def edges(kind):
    return [value for value in EDGES if fits(kind, value)]


def agrees(kind, expected, function, *arguments):
    """The call gives `expected` if all of that fits, and raises otherwise. Says which it was."""
    expected = np.array(expected, dtype=object)
    if not all(fits(kind, value) for value in expected.flat):
        with pytest.raises(OverflowError):
            function(*arguments)
        return False
    result = function(*arguments)
    assert type(result) is kind or (type(result) is int and expected.ndim == 0)
    assert np.shape(result) == expected.shape
    assert np.asarray(result).tolist() == expected.tolist()
    return True


def scattered(rng, kind, shape):
    """Random values at random strides, as a checked array and as Python's integers."""
    bits = rng.choice([1, 3, 20, 31, 61, 64])
    low, high = max(LIMITS[kind][0], -(2**bits)), min(LIMITS[kind][1], 2**bits)
    order = rng.sample(range(len(shape)), len(shape))
    steps = [rng.choice([1, 1, -1, 2, -3]) for _ in shape]
    room = np.zeros([shape[a] * abs(steps[a]) for a in order], kind([]).dtype)
    values = room.transpose(np.argsort(order))[(*(slice(None, None, s) for s in steps), ...)]
    drawn = [rng.choice([low, high, rng.randint(low, high)]) for _ in range(values.size)]
    values[...] = np.array(drawn, values.dtype).reshape(shape)
    return kind(values), values.astype(object)


@pytest.mark.parametrize("operation", ARITHMETIC)
@pytest.mark.parametrize(("left", "right"), list(itertools.product(KINDS, KINDS)))
def test_every_pair_of_edges(left, right, operation):
    for a, b in itertools.product(edges(left), edges(right)):
        agrees(left, [operation(a, b)], operation, left([a]), right([b]))


@pytest.mark.parametrize("operation", ARITHMETIC)
@pytest.mark.parametrize("kind", KINDS)
def test_python_integers_of_any_size_on_either_side(kind, operation):
    for a, b in itertools.product(edges(kind), EDGES + HUGE):
        agrees(kind, [operation(a, b)], operation, kind([a]), b)
        agrees(kind, [operation(b, a)], operation, b, kind([a]))


@pytest.mark.parametrize("kind", KINDS)
def test_unary_operations(kind):
    for value in edges(kind):
        agrees(kind, [-value], operator.neg, kind([value]))
        agrees(kind, [abs(value)], abs, kind([value]))
        agrees(kind, [(value > 0) - (value < 0)], kind.sign, kind([value]))


@pytest.mark.parametrize("relation", RELATIONS)
@pytest.mark.parametrize("kind", KINDS)
def test_comparisons_are_exact(kind, relation):
    values = edges(kind)
    floats = [*map(float, EDGES + HUGE), 0.5, -0.5, -0.0, math.inf, -math.inf, math.nan]
    for other in EDGES + HUGE + floats:
        assert relation(kind(values), other).tolist() == [relation(v, other) for v in values]
        assert relation(other, kind(values)).tolist() == [relation(other, v) for v in values]
    column = kind(values)[:, None]
    rows = [(k(edges(k)), edges(k)) for k in KINDS]
    for row, plain in [*rows, (np.array(floats), floats), (EDGES + HUGE, EDGES + HUGE)]:
        assert relation(column, row).tolist() == [[relation(a, b) for b in plain] for a in values]
        assert relation(row, column).tolist() == [[relation(b, a) for b in plain] for a in values]


@pytest.mark.parametrize("seed", range(4))
def test_strided_and_broadcast_operands(seed):
    rng = random.Random(seed)
    outcomes = set()
    for _ in range(150):
        shape = [rng.choice([0, 1, 2, 3, 3, 5, 13]) for _ in range(rng.randint(0, 3))]
        shapes = [[rng.choice([n, n, 1]) for n in shape[rng.randint(0, 1) :]] for _ in "ab"]
        (x, a), (y, b) = (scattered(rng, rng.choice(KINDS), each) for each in shapes)
        for operation in [*ARITHMETIC, np.minimum, np.maximum]:
            outcomes.add(agrees(type(x), operation(a, b), operation, x, y))
        assert np.array_equal(x < y, a < b)
    assert outcomes == {True, False}


@pytest.mark.parametrize("seed", range(4))
def test_reductions_over_any_axes(seed):
    rng = random.Random(seed)
    outcomes = set()
    for _ in range(150):
        kind = rng.choice(KINDS)
        x, plain = scattered(
            rng, kind, [rng.choice([1, 2, 3, 9]) for _ in range(rng.randint(1, 3))]
        )
        axis = rng.choice([None, -1, tuple(rng.sample(range(x.ndim), rng.randint(0, x.ndim)))])
        keep = rng.random() < 0.3
        for function in (np.sum, np.prod, np.min, np.max):

            def reduced(values, function=function, axis=axis, keep=keep):
                return function(values, axis=axis, keepdims=keep)

            outcomes.add(agrees(kind, reduced(plain), reduced, x))
    assert outcomes == {True, False}


@pytest.mark.parametrize("shape", [(5000,), (3, 2500), (2500, 3)])
def test_arrays_longer_than_a_block(shape):
    values = np.random.default_rng(0).integers(-(2**40), 2**40, shape)
    x = Int64Array(values)
    assert np.array_equal(x[::-1] * 3 - x, values[::-1] * 3 - values)
    for axis in (None, 0, -1):
        assert np.array_equal(x.sum(axis), values.sum(axis))
    values.flat[-1] = 2**63 - 1
    with pytest.raises(OverflowError, match=rf"9223372036854775807 \+ 1 .* {values.size - 1}\)"):
        x + 1


def test_only_the_final_result_of_a_reduction_has_to_fit():
    top = 2**63 - 1
    assert Int64Array([top, top, -top, -top, 5]).sum() == 5
    assert Int64Array([top, -top, top, top, top, 0]).prod() == 0
    assert Int64Array([-(2**63), -1, -1]).prod() == -(2**63)


def test_reductions_of_nothing():
    empty = Int64Array(np.zeros((0, 3), np.int64))
    assert (empty.sum(), empty.prod(), empty.sum(0).tolist()) == (0, 1, [0, 0, 0])
    assert empty.max(1).shape == (0,)
    with pytest.raises(ValueError, match="no minimum"):
        empty.min()


@pytest.mark.parametrize("kind", KINDS)
def test_to_float_is_exact_or_raises(kind):
    for value in edges(kind):
        if float(value) == value:
            assert kind([value]).to_float().tolist() == [value]
        else:
            with pytest.raises(ValueError, match=str(value)):
                kind([value]).to_float()
