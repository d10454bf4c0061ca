"""What the error of a kernel says."""

import inspect

import numpy as np
import pytest

from hornbeam.runtime.jit import machine
from hornbeam.runtime.jit.decorators import helper, kernel, task
from hornbeam.runtime.jit.struct import Array, Int, Struct
from hornbeam.runtime.parallel.team import Team


class Cells(Struct):
    values = Array(np.int64, 2)
    column = Int()
    by_slice = Int()


def place_of(function, text):
    lines, first = inspect.getsourcelines(function)
    (number,) = (number for number, line in enumerate(lines, first) if text in line)
    return f"{function.__name__} ({__file__}, line {number})"


def message_of(call, *arguments):
    with pytest.raises(RuntimeError) as caught:
        call(*arguments)
    return str(caught.value).removesuffix("; this is a fault in Hornbeam")


@helper
def check_sign(number):
    if number < 0:
        raise ValueError("the number is negative")


@kernel
def check_digit(number) -> int:
    check_sign(number)
    if number > 9:
        raise OverflowError
    return number


@task
def check_column(cells: Cells, item, worker):
    check_sign(cells.column + item)


def test_each_error_has_its_own_place_and_message():
    assert [message_of(check_digit, number) for number in (-1, 10)] == [
        f"the kernel check_digit failed in {place_of(check_sign.py_func, 'raise')}: ValueError: the number is negative",
        f"the kernel check_digit failed in {place_of(check_digit.function, 'raise')}: OverflowError",
    ]
    assert check_digit(3) == 3


def test_the_first_cause_is_not_hidden_by_the_loop_that_passes_it_on():
    message = message_of(Team(3).run, check_column, Cells(column=-50), 100)
    assert message.endswith(f"{place_of(check_sign.py_func, 'raise')}: ValueError: the number is negative")


@helper
def write_cell(values, column):
    values[1, column] = 1


@helper
def write_slice(values, column):
    values[1:2, column] = 1


@task
def overrun(cells: Cells, item, worker):
    if cells.by_slice:
        write_slice(cells.values, cells.column)
    else:
        write_cell(cells.values, cells.column)


@pytest.mark.parametrize("write", [write_cell, write_slice], ids=["a cell", "a slice"])
@pytest.mark.parametrize("column", [3, -4])
def test_a_bounds_check_gives_the_index_and_the_size(column, write):
    """The checks are off unless NUMBA_BOUNDSCHECK is set, as tests/builds/test_bounds.py does."""
    memory = np.zeros((3, 3), np.int64)
    cells = Cells(values=memory, column=column, by_slice=write is write_slice)
    if machine.target().checks_bounds:
        assert message_of(Team(1).run, overrun, cells) == (
            f"the kernel overrun failed in {place_of(write.py_func, '= 1')}: "
            f"IndexError: index {column} is out of bounds for axis 1 with size 3"
        )
    else:
        Team(1).run(overrun, cells)
    assert memory.sum() == (not machine.target().checks_bounds)
