import numpy as np
import pytest

from hornbeam.runtime.jit.decorators import kernel
from hornbeam.runtime.simd.sorting import RADIX_COUNTS, SORT_SCRATCH, float_key, key_float, radix_sort, sort_parts


@kernel
def sort_some(keys, start, stop, tail, scratch):
    sort_parts(keys, start, stop, tail, scratch)


@kernel
def sort_floats(values, keys, loads, counts) -> int:
    for i in range(len(values)):
        keys[0, i] = float_key(values[i])
    line = radix_sort(keys, loads, len(values), counts)
    for i in range(len(values)):
        values[i] = key_float(keys[line, i])
    return line


@pytest.mark.parametrize("count", [0, 1, 2, 31, 32, 33, 100, 5000])
def test_the_wanted_parts_are_sorted(count):
    random = np.random.default_rng(count)
    ordered = np.sort(random.integers(-(2**63), 2**63 - 1, count))
    peaked = np.concatenate([ordered[::2], ordered[1::2][::-1]])
    for source in [ordered, ordered[::-1], peaked, *(random.permutation(ordered) for _ in range(10))]:
        keys, (start, stop, tail) = source.copy(), np.sort(random.integers(0, count + 1, 3))
        sort_some(keys, start, stop, tail, np.empty(SORT_SCRATCH, np.int64))
        wanted = np.r_[start:stop, tail:count]
        np.testing.assert_array_equal(keys[wanted], ordered[wanted])
        np.testing.assert_array_equal(np.sort(keys), ordered)


EXTREMES = [-np.inf, -1.7e308, -1.0, -5e-324, -0.0, 0.0, 5e-324, 1.0, 1.7e308, np.inf]
DRAWS = {
    "float64": lambda random, count: random.normal(size=count),
    "float32": lambda random, count: random.normal(size=count).astype(np.float32),
    "whole": lambda random, count: random.integers(-3, 200, count),
    "ids": lambda random, count: random.integers(0, 10**6, count) + 10**15,
    "near pairs": lambda random, count: (
        np.resize(random.normal(size=count // 2 + 1), count) + random.random(count) / 1e13
    ),
    "crowded": lambda random, count: np.where(random.random(count) < 0.1, -1e9, 1 + random.random(count) / 1e9),
    "constant": lambda random, count: np.full(count, 2.5),
    "extremes": lambda random, count: random.choice(EXTREMES, count),
}


@pytest.mark.parametrize("count", [0, 1, 2, 70, 40_000])
@pytest.mark.parametrize("kind", DRAWS)
def test_the_radix_sort_is_stable(kind, count):
    values = DRAWS[kind](np.random.default_rng(0), count).astype(np.float64)
    result, loads = values.copy(), np.tile(np.arange(count), (2, 1))
    line = sort_floats(result, np.empty((2, count), np.int64), loads, np.empty(RADIX_COUNTS, np.uint32))
    np.testing.assert_array_equal(result, np.sort(values))
    np.testing.assert_array_equal(loads[line], np.argsort(values, kind="stable"))
