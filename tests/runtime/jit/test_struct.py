import pickle

import numpy as np
import pytest

from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.struct import Array, Float, Int, Ref, Struct
from hornbeam.runtime.parallel.team import Team

PAIR = np.dtype([("count", "i4"), ("size", "f8")], align=True)


class Inner(Struct):
    scale = Float()


class Base(Struct):
    cube = Array(np.int16, 3)


class Outer(Base):
    inner = Ref(Inner)
    pairs = Array(PAIR)
    never_set = Array(np.float32)
    length = Int()


@helper
def corner(cube):
    return cube[1, 2, 3]


@task
def exchange(state: Outer, item, worker):
    state.pairs[1].size = corner(state.cube) * state.inner.scale
    state.inner.scale = state.pairs[0].count
    state.length = state.cube.shape[2] + len(state.never_set)


def test_python_and_tasks_share_the_fields():
    cube, pairs = np.arange(60, dtype=np.int16).reshape(3, 4, 5), np.array([(7, 0), (0, 0)], PAIR)
    state = Outer(cube=cube, pairs=pairs, inner=Inner(scale=0.5))
    Team(1).run(exchange, state)
    assert (pairs["size"][1], state.inner.scale, state.length) == (cube[1, 2, 3] / 2, 7, 5)


@pytest.mark.parametrize("cube", [np.zeros((2, 2, 2)), np.zeros((2, 2), np.int16), np.zeros((2, 2, 2), np.int16).T])
def test_an_array_of_another_kind_is_refused(cube):
    with pytest.raises(TypeError, match="cube must be a contiguous 3-D array of int16"):
        Outer(cube=cube)


def test_addresses_do_not_leave_the_process():
    with pytest.raises(TypeError, match="cannot be copied"):
        pickle.dumps(Inner())


def test_python_cannot_call_a_helper():
    with pytest.raises(TypeError, match="compiled code only"):
        corner(np.zeros((4, 4, 4)))
