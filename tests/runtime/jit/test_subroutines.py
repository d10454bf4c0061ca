import ctypes
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numba.core.errors import TypingError

from hornbeam.learner.gpu.block import DeviceKernel
from hornbeam.learner.gpu.ptx import ptx_of
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.intrinsics import call_procedure
from hornbeam.runtime.jit.struct import Array, Float, Int, Struct
from hornbeam.runtime.jit.subroutines import subroutine
from hornbeam.runtime.parallel import interrupts
from hornbeam.runtime.parallel.team import Team

PAIR = np.dtype([("count", "i4"), ("size", "f8")], align=True)
SUM, MISTYPED, RAISE = range(3)


class Lines(Struct):
    values = Array(np.float32, 2)
    pairs = Array(PAIR)
    scale = Float()
    way = Int()


@subroutine
def total(line, start) -> np.float32:
    result = np.float32(0)
    for value in line[start:]:
        result += value
    return result


@subroutine
def describe(state, pair, halves) -> tuple[int, float]:
    pair.count += 1
    return len(halves[0]), state.scale * (total(halves[0], 0) + total(halves[1], 0))


@subroutine
def mistyped(state) -> None:
    state.scale = state.no_such_field


@subroutine
def refuse() -> None:
    raise RuntimeError


@helper
def halves_of(line):
    return line[:2], line[2:]


@task
def sum_line(state: Lines, item, worker):
    if state.way == MISTYPED:
        mistyped(state)
    if state.way == RAISE:
        refuse()
    length, size = describe(state, state.pairs[item], halves_of(state.values[item]))
    state.pairs[item].size = size + length


def lines(way):
    return Lines(values=np.arange(500, dtype=np.float32).reshape(100, 5), pairs=np.zeros(100, PAIR), scale=2, way=way)


def test_a_subroutine_takes_what_a_helper_takes_and_one_that_is_not_reached_is_not_compiled():
    state = lines(SUM)
    Team(3).run(sum_line, state, 100)
    assert state.pairs.tolist() == [(1, 2 * line.sum() + 2) for line in state.values]


@pytest.mark.parametrize("n_items", [1, 100])
@pytest.mark.parametrize(("way", "error"), [(MISTYPED, TypingError), (RAISE, RuntimeError)])
def test_a_failure_reaches_the_caller_and_spoils_nothing(way, error, n_items):
    threads, state = Team(3), lines(way)
    with pytest.raises(error, match=r"no_such_field|sum_line failed"):
        threads.run(sum_line, state, n_items)
    state.way = SUM
    threads.run(sum_line, state, 100)
    assert (state.pairs["count"] == 1).all()


@subroutine
def double(state) -> None:
    state.scale *= 2


@task
def interrupt_and_double(state: Lines, item, worker):
    if state.way:
        call_procedure(state.way)
    double(state)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_ctrl_c_that_waits_while_a_subroutine_is_asked_for_is_not_lost(request):
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background process has it ignored
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    state = Lines(scale=1, way=ctypes.cast(ctypes.pythonapi.PyErr_SetInterrupt, ctypes.c_void_p).value)
    with pytest.raises(KeyboardInterrupt):
        Team(1).run(interrupt_and_double, state)
    state.way = 0
    Team(1).run(interrupt_and_double, state)
    assert state.scale == 2


@task
def only_double(state: Lines, item, worker):
    double(state)


def test_a_ctrl_c_on_its_way_to_the_main_thread_stops_no_other():
    state = Lines(scale=1)
    interrupts.keep(ctrl_c := KeyboardInterrupt())
    with ThreadPoolExecutor(1) as pool:
        error = pool.submit(Team(1).run, only_double, state).exception()
    assert (interrupts.take(), error, state.scale) == (ctrl_c, None, 2)


def test_a_gpu_gets_a_subroutine_inlined():
    def run(state, block):
        double(state)

    ptx = ptx_of(DeviceKernel(run, 1), Lines)
    assert b".entry" in ptx
    assert b"call" not in ptx
