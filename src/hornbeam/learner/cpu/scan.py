"""Scores all the splits of one feature at once, in vectors."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.learner.cpu.buffers import Buffers
from hornbeam.learner.cpu.histogram import Planes
from hornbeam.learner.growth.fixed_point import LOW_HALF, PACKED
from hornbeam.learner.growth.gain import is_plain, split_score
from hornbeam.learner.growth.state import rules_of
from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.jit.intrinsics import reinterpret, unsigned


@helper
def sums_at(cells: Planes, index: int, packed: bool) -> tuple[int, int]:
    """The gradient and the hessian of a cell."""
    first = cells[0][unsigned(index)]
    return (first >> 32, first & LOW_HALF) if packed else (first, cells[1][unsigned(index)])


@helper
def as_float(whole: int, packed: bool) -> float:
    """A packed sum goes through 32 bits, which AVX2 converts in vectors too."""
    return float(np.int32(whole)) if packed else float(whole)


@helper
def _score_all(
    state: Buffers,
    work: Any,
    cells: Planes,
    extra: tuple[int, int],
    scores: NDArray[np.float64],
    packed: bool,
    plain: bool,
    direction: int,
) -> float:
    rules = rules_of(state.growth, work)
    unit_g = state.growth.unit_g
    unit_h = state.growth.unit_h
    total_g = work.g
    total_h = work.h
    own = work.score
    best = 0
    for i in range(len(scores)):
        g, h = sums_at(cells, i, packed)
        g = g + extra[0]
        h = h + extra[1]
        left_g = as_float(g, packed) * unit_g
        right_g = as_float(total_g - g, packed) * unit_g
        left_h = as_float(h, packed) * unit_h
        right_h = as_float(total_h - h, packed) * unit_h
        gain = scores[i] = split_score(left_g, left_h, right_g, right_h, rules, plain, direction) - own
        best = max(best, reinterpret(gain, np.int64))  # as integers, since a float maximum does not vectorise
    return float(reinterpret(best, np.float64))


@helper
def score_splits(
    state: Buffers, work: Any, cells: Planes, extra: tuple[int, int], direction: int, scores: NDArray[np.float64]
) -> float:
    """Write the gain of each cell, with ``extra`` added, as a split's left side. Returns the highest, or 0."""
    packed = state.form == PACKED
    plain = is_plain(rules_of(state.growth, work), direction)
    if packed and plain:  # separate calls become separate loops, free of these tests
        best = _score_all(state, work, cells, extra, scores, True, True, 0)
    elif plain:
        best = _score_all(state, work, cells, extra, scores, False, True, 0)
    else:
        best = _score_all(state, work, cells, extra, scores, packed, False, direction)
    return best


@helper
def locate(scores: NDArray[np.float64], gain: float, last: bool) -> int:
    """The first or last split that has a gain."""
    low = len(scores)
    high = 0
    for i in range(len(scores)):
        found = scores[i] == gain
        low = min(low, i if found else len(scores))
        high = max(high, i if found else 0)
    return high if last else low
