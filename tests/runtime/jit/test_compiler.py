"""What the compiler writes by itself, against the same Python function on NumPy's arrays."""

import itertools
import math
import os
import subprocess
import sys

import numpy as np
import pytest

from hornbeam.runtime.jit.decorators import helper, kernel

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
def mark_other_slices(grid, start, stop) -> int:
    grid[1, np.int8(start) : np.int32(stop)] = 7
    grid[np.uint8(2), np.uint64(abs(start)) :].fill(8)
    grid[None:stop, -1].fill(9)
    grid[:, ::-1][3, start:stop].fill(10)
    grid.T[start:, 0].fill(11)
    return len(grid[0, stop:start:-2]) + 10 * len(grid[0, 1:-1][start:][:stop])


def test_slices_take_any_integers_and_steps():
    for start, stop in itertools.product(BOUNDS, BOUNDS):
        same_compiled(mark_other_slices, np.arange(24).reshape(4, 6), start, stop)


@kernel
def carry_values(seen, count) -> int:
    a, b, c, last, before = 1, 2, 3, -1, -2
    for i in range(count):
        a, b, c = b, c, a
        before, last = last, i
        for j in range(i, -1, -1):
            if j == 3:
                break
            seen[i] += a * j
        else:
            continue
        a, b = b, a
    seen[-5], seen[-4], seen[-3], seen[-2] = a, b, c, before
    return last


def test_variables_swap_and_outlive_loops_as_in_python():
    for count in range(8):
        same_compiled(carry_values, np.zeros(12, np.int64), count)


@kernel
def extremes(out, left, right) -> None:
    out[0], out[1], out[2] = min(left, right), max(left, right), max(left, right, 1.0)


@pytest.mark.parametrize("pair", list(itertools.permutations([math.nan, -0.0, 0.0, 2.0], 2)), ids=str)
def test_min_and_max_keep_the_first_of_a_tie_or_a_nan(pair):
    compiled, plain = np.empty(3), np.empty(3)
    extremes(compiled, *pair)
    extremes.function(plain, *pair)
    assert compiled.tobytes() == plain.tobytes()


@kernel
def fold_in_two(line) -> float:
    return line.reshape(2, 2)[1, 0]


def test_code_that_a_warm_process_could_not_load_is_refused():
    with pytest.raises(TypeError, match="which a process without Numba lacks"):
        fold_in_two(np.arange(4.0))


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
from hornbeam.data.binning.summary import summarise
own = lambda values: min(np.sort(values)[1:].sum(), 9.0) + len(str(int(values[0])))
before = numba.njit(own)(np.arange(4.0))
print(before, summarise(np.ones((1, 3)), None, 2).weights[0, 0], numba.njit(own)(np.arange(4.0)))
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "HORNBEAM_PRECOMPILED": "0"}
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=environment, check=True)
    assert result.stdout.split() == ["7.0", "3.0", "7.0"]
