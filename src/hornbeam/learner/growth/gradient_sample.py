"""Gradient-based sampling: a row is kept with a chance in proportion to its size, and scaled up to stay unbiased.

A row's size is ``sqrt(g^2 + 0.1 h^2)``. Rows of at least the size ``certain`` are always kept, and
that size is set so that the chances add up to the wanted number of rows.
"""

from typing import Any

import numpy as np

from hornbeam.learner.growth.draws import draw, key_from
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.intrinsics import call_llvm, intrinsic
from hornbeam.runtime.jit.lazy_imports import types
from hornbeam.runtime.jit.struct import Array, Float, Int, Struct
from hornbeam.runtime.parallel.reducer import ALONE, Reducer

_BLOCK_ROWS = 512
_MOST_STEPS = 30


class GradientSampler(Struct):
    """Its arrays lie where the gradients do, and ``runner`` is the team or device that works on them."""

    gradient = Array(np.float32)
    hessian = Array(np.float32)
    kept_gradient = Array(np.float32)
    kept_hessian = Array(np.float32)
    sums = Array(np.float64, 2)  # (2, blocks): the rows above ``certain``, and the sizes of the others
    certain = Float()
    key = Int()

    def __init__(self, like: Any, runner: Any, reducer: Reducer = ALONE) -> None:
        sums = np.empty_like(like, np.float64, shape=(2, -(-len(like) // _BLOCK_ROWS)))
        super().__init__(kept_gradient=np.empty_like(like), kept_hessian=np.empty_like(like), sums=sums)
        self._runner = runner
        self._reducer = reducer
        self._first_row, self._n_rows = reducer.place(len(like))

    def sample(self, gradient: Any, hessian: Any, rate: float, key: int) -> tuple[Any, Any]:
        """The sampled gradients and hessians. Each step moves the rows that prove certain out of the rest."""
        self.gradient = gradient
        self.hessian = hessian
        self.certain = np.inf
        self.key = key_from(key, self._first_row)
        wanted = max(1, int(rate * self._n_rows))
        n_blocks = self.sums.shape[1]
        for _ in range(_MOST_STEPS):
            self._runner.run(_sum_sizes, self, n_blocks)
            n_certain, rest = self._reducer.total(self.sums.sum(axis=1).tolist()).tolist()
            before = self.certain
            self.certain = float(np.float32(rest / max(wanted - n_certain, 1)))
            if not self.certain < 0.999 * before:
                break
        self._runner.run(_keep_rows, self, n_blocks)
        return self.kept_gradient, self.kept_hessian


@intrinsic
def _square_root(_: Any, value: Any) -> Any:
    """Numba's own is a call to the C library, which a GPU lacks."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return call_llvm(builder, "llvm.sqrt.f64", arguments[0].type, list(arguments))

    return types.float64(types.float64), emit


@helper
def _size(g: float, h: float) -> float:
    return float(_square_root(np.float64(g) * g + 0.1 * h * h))


@task
def _sum_sizes(state: GradientSampler, block: int, worker: int) -> None:
    start = block * _BLOCK_ROWS
    certain = state.certain
    n_certain = 0
    rest = 0.0
    gradient = state.gradient[start : start + _BLOCK_ROWS]
    hessian = state.hessian[start:]
    for i in range(len(gradient)):
        size = _size(gradient[i], hessian[i])
        n_certain = n_certain + (size > certain)
        rest = rest + (0.0 if size > certain else size)
    state.sums[0, block], state.sums[1, block] = n_certain, rest


@task
def _keep_rows(state: GradientSampler, block: int, worker: int) -> None:
    start = block * _BLOCK_ROWS
    certain = state.certain
    key = state.key
    gradient = state.gradient[start : start + _BLOCK_ROWS]
    hessian = state.hessian[start:]
    kept_gradient = state.kept_gradient[start:]
    kept_hessian = state.kept_hessian[start:]
    for i in range(len(gradient)):
        size = _size(gradient[i], hessian[i])
        chance = size / certain if size < certain else 1.0
        scale = 1 / chance if draw(key, start + i) < chance * 2**32 else 0.0
        kept_gradient[i], kept_hessian[i] = gradient[i] * scale, hessian[i] * scale
