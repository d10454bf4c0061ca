"""What the compiler writes by itself, against the same Python function on NumPy's arrays."""

import itertools
import math
import os
import subprocess
import sys

import numpy as np
import pytest

from hornbeam.runtime.jit import helper, kernel

BOUNDS = range(-7, 8)


def same_compiled(function, *arguments):
    """Both forms return the same, and leave the same in their arrays."""
    twins = [argument.copy() if isinstance(argument, np.ndarray) else argument for argument in arguments]
    assert function(*arguments) == function.function(*twins)
    assert all(map(np.array_equal, arguments, twins))


@kernel
def mark_slices(cube, start, stop) -> int:
    cube[-1, start:stop].fill(1)
    cube[0, 1, start:].fill(2)
    cube[:stop, -2, 1:].fill(3)
    cube[1][start:stop][:, :2].fill(4)
    cube[2, 0, ::2].fill(5)
    return len(cube[start:stop]) + 10 * cube[:, start:, :stop].size + int(cube[-2, -1, np.uint64(1)])


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_slices_have_pythons_bounds(order):
    for start, stop in itertools.product(BOUNDS, BOUNDS):
        same_compiled(mark_slices, np.arange(120, dtype=np.int16).reshape(4, 5, 6).transpose(order), start, stop)


@kernel
def list_ranges(seen, start, stop, step) -> int:
    count = 0
    for i in range(stop):
        seen[count], count = i, count + 1
    for i in range(np.int32(start), np.int32(stop)):
        seen[count], count = i, count + 1
    for place, i in enumerate(range(start, stop, step)):
        seen[count], count = i * place, count + 1
    return count


def test_ranges_count_as_in_python():
    for start, stop, step in itertools.product(BOUNDS, BOUNDS, (-3, -1, 1, 4)):
        same_compiled(list_ranges, np.zeros(40, np.int64), start, stop, step)


def test_a_step_of_zero_fails():
    with pytest.raises(RuntimeError, match="list_ranges failed"):
        list_ranges(np.zeros(40, np.int64), 0, 5, 0)


@helper
def scaled(value, factor=2, addend=0.5):
    return value * factor + addend


@kernel
def combine(numbers, limits, count, is_doubled) -> float:
    quotient, remainder = divmod(count, -3)
    total = scaled(numbers[0], addend=quotient) if is_doubled else scaled(remainder, 3)
    return total + min(max(numbers[1], limits[0], count), limits[1]) + numbers[2] ** 2 + math.floor(math.exp(count))


@pytest.mark.parametrize(("count", "is_doubled"), [(-4, True), (2, False), (7, True)])
def test_a_kernel_takes_numbers_tuples_and_strided_arrays(count, is_doubled, monkeypatch):
    arguments = np.arange(9.0)[::-3], (5.5, 6.5), count, is_doubled
    result = combine(*arguments)
    monkeypatch.setitem(globals(), "scaled", scaled.py_func)
    assert result == combine.function(*arguments)


def test_the_users_own_numba_works_before_and_after(tmp_path):
    script = """
import numba, numpy as np
from hornbeam.data.binning.sketch import summarise
own = lambda values: min(np.sort(values)[1:].sum(), 9.0) + len(str(int(values[0])))
before = numba.njit(own)(np.arange(4.0))
print(before, summarise(np.ones((1, 3)), None, 2).weights[0, 0], numba.njit(own)(np.arange(4.0)))
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=environment, check=True)
    assert result.stdout.split() == ["7.0", "3.0", "7.0"]
