"""Random draws as hashes of (seed, round, output, number).

No stream is kept, so a draw is the same on any thread or machine, and after a save and a load.
"""

import hashlib
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.schema import Schema
from hornbeam.learner.growth.fixed_point import LOW_HALF
from hornbeam.learner.growth.settings import TreeSettings, interaction_groups
from hornbeam.learner.growth.state import NONE, Growth
from hornbeam.runtime.jit.decorators import Task, helper, task
from hornbeam.runtime.jit.intrinsics import call_llvm, intrinsic, reinterpret
from hornbeam.runtime.jit.lazy_imports import types
from hornbeam.runtime.jit.struct import Array, Float, Int, Ref, Struct
from hornbeam.runtime.jit.subroutines import subroutine
from hornbeam.runtime.parallel.reducer import ALONE, Reducer
from hornbeam.runtime.simd.elementary import log
from hornbeam.runtime.simd.sorting import SORT_SCRATCH, sort_parts

ALL_ROWS = 1 << 32  # every draw is below it
_STRIDE = 0x9E3779B1


def sample_keys(settings: TreeSettings, round_number: int, output: int, parallel: int) -> tuple[int, int]:
    """The keys by which a tree draws its rows and its columns."""
    identity = (settings.seed, round_number, output) + ((parallel,) if parallel else ())
    row_key = _hashed("rows", *identity) if settings.subsample < 1 else 0
    column_key = _hashed("columns", *identity) if settings.masks_features else 0
    return row_key, column_key


def _hashed(*identity: int | str) -> int:
    return int.from_bytes(hashlib.blake2s(repr(identity).encode(), digest_size=4).digest(), "little")


@helper
def draw(key: int, number: int) -> Any:
    """A uniform 32-bit integer. The mixing constants are Chris Wellons's "lowbias32"."""
    bits = np.uint32(number * _STRIDE + key)
    bits = np.uint32(np.uint32(bits ^ (bits >> np.uint32(16))) * np.uint32(0x7FEB352D))
    bits = np.uint32(np.uint32(bits ^ (bits >> np.uint32(15))) * np.uint32(0x846CA68B))
    return np.int64(np.uint32(bits ^ (bits >> np.uint32(16))))


_ON_PATH = 2
_ALLOWED = 4
_LEAST_WEIGHT = 1e-30  # a feature of no weight is drawn only when the others run out
_ROTATED_SHARES = np.array([1, 1, 1 / 4, 1, 1, 1 / 4, 1, 1, 1 / 16])  # of the rotated features, by round, in a cycle
_FIRST_ROTATION = 24  # before this round, few groups are at their minimum, so the best features are the useful ones


class ColumnSampler(Struct):
    """Writes the masks of a step's searches."""

    growth = Ref(Growth)
    key = Int()
    round_number = Int()
    rotated = Array(np.int64)  # see TreeSettings.rotated_features
    rotated_shares = Array(np.float64)
    sizes = Array(np.int64)  # of the table, and of the three nested samples
    samples = Array(np.int64, 2)  # their features, in the low halves
    level = Int()  # the depth that the level's sample was drawn for
    scratch = Array(np.int64)
    weights = Array(np.float32)  # empty if all features are equally likely
    group_starts = Array(np.int64)
    members = Array(np.int64)

    def __init__(
        self, growth: Growth, settings: TreeSettings, schema: Schema, weights: NDArray[np.float32] | None
    ) -> None:
        sizes = [growth.masks.shape[1]]
        for rate in (settings.colsample_bytree, settings.colsample_bylevel, settings.colsample_bynode):
            sizes.append(max(1, int(np.float32(rate) * np.float32(sizes[-1]))))
        samples = np.tile(np.arange(sizes[0], dtype=np.int64), (4, 1))
        super().__init__(
            growth=growth, sizes=np.array(sizes), samples=samples, scratch=np.empty(SORT_SCRATCH, np.int64)
        )
        self.rotated = np.array(settings.rotated_features, np.int64)
        self.rotated_shares = _ROTATED_SHARES
        self.group_starts, self.members = interaction_groups(settings.interaction_constraints, schema)
        if weights is not None:
            self.weights = np.maximum(weights / (weights.max() or 1), _LEAST_WEIGHT, dtype=np.float32)


@helper
def _sample(sampler: ColumnSampler, stage: int, number: int) -> None:
    """Keep the features of the stage before whose draws are lowest."""
    key = draw(sampler.key + stage, number)
    size = sampler.sizes[stage]
    source = sampler.samples[stage - 1]
    keys = sampler.samples[stage, : sampler.sizes[stage - 1]]
    for i in range(len(keys)):
        feature = source[i] & LOW_HALF
        rank = draw(key, feature) >> 1
        if len(sampler.weights):  # the first to ring among clocks that run at the weights' rates
            waited = abs(log(np.float32((rank + 1) / 2**31))) / sampler.weights[feature]
            rank = reinterpret(waited, np.int32)
        keys[i] = (rank << 32) + feature
    if size < len(keys):
        sort_parts(keys, size - 1, size, len(keys), sampler.scratch)


@helper
def _write_mask(sampler: ColumnSampler, stage: int, mask: NDArray[np.uint8]) -> None:
    mask.fill(0)
    for key in sampler.samples[stage, : sampler.sizes[stage]]:
        mask[key & LOW_HALF] = 1
    share = sampler.rotated_shares[sampler.round_number % len(sampler.rotated_shares)]
    if share < 1 and sampler.round_number >= _FIRST_ROTATION:
        round_key = draw(0, sampler.round_number)  # without the seed, since the user asked for no sampling
        for feature in sampler.rotated:
            mask[feature] &= draw(round_key, feature) < share * 2**32


@helper
def _keep_interacting(sampler: ColumnSampler, node: int, mask: NDArray[np.uint8]) -> None:
    """Clear the features that may not join a node's path. The mask's higher bits serve as marks."""
    growth = sampler.growth
    members = sampler.members
    starts = sampler.group_starts
    n_on_path = 0
    while node:
        node = growth.stats[node].parent
        n_on_path += not mask[growth.nodes[node].feature] & _ON_PATH
        mask[growth.nodes[node].feature] |= _ON_PATH | _ALLOWED
    for group in range(len(starts) - 1):
        own = members[starts[group] : starts[group + 1]]
        n_held = 0
        for feature in own:
            n_held += mask[feature] & _ON_PATH != 0
        for feature in own[: len(own) if n_held == n_on_path else 0]:
            mask[feature] |= _ALLOWED
    for feature in range(len(mask)):
        mask[feature] = mask[feature] & 1 if mask[feature] & _ALLOWED else 0


@subroutine
def sample_columns(sampler: ColumnSampler) -> None:
    growth = sampler.growth
    for node in growth.searches[: growth.n_searches]:
        stats = growth.stats[node]
        first_stage = 1 if node == 0 else 2 if stats.depth != sampler.level else 3
        sampler.level = stats.depth
        stats.mask = stats.search if len(growth.masks) > 1 else 0
        for stage in range(first_stage, 4):
            _sample(sampler, stage, NONE if stage == 1 else stats.depth if stage == 2 else node)
        mask = growth.masks[stats.mask]
        _write_mask(sampler, 3, mask)
        if node == 0:
            _write_mask(sampler, 1, growth.tree_mask)
        if len(sampler.group_starts) > 1 and node:
            _keep_interacting(sampler, node, mask)


_BLOCK_ROWS = 512
_MOST_STEPS = 30


class Runner(Protocol):
    """What runs tasks on the gradients, where they lie: a ``Team`` of threads, or a GPU."""

    def run(self, work: Task, state: Struct, n_items: int, /) -> None: ...


class GradientSampler(Struct):
    """Its arrays lie where the gradients do, and ``runner`` is the team or device that works on them."""

    gradient = Array(np.float32)
    hessian = Array(np.float32)
    kept_gradient = Array(np.float32)
    kept_hessian = Array(np.float32)
    sums = Array(np.float64, 2)  # (2, blocks): the rows above ``certain``, and the sizes of the others
    certain = Float()
    first_row = Int()  # this worker's, in the whole table
    key = Int()

    def __init__(self, like: Any, runner: Runner, reducer: Reducer = ALONE) -> None:
        sums = np.empty_like(like, np.float64, shape=(2, -(-len(like) // _BLOCK_ROWS)))
        super().__init__(kept_gradient=np.empty_like(like), kept_hessian=np.empty_like(like), sums=sums)
        self._runner = runner
        self._reducer = reducer
        self.first_row, self._n_rows = reducer.place(len(like))

    def sample(self, gradient: Any, hessian: Any, rate: float, key: int) -> tuple[Any, Any]:
        """The sampled gradients and hessians. Each step moves the rows that prove certain out of the rest."""
        self.gradient = gradient
        self.hessian = hessian
        self.certain = np.inf
        self.key = key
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
def _size(gradient: float, hessian: float) -> float:
    return float(_square_root(np.float64(gradient) * gradient + 0.1 * hessian * hessian))


@task
def _sum_sizes(state: GradientSampler, block: int, thread: int) -> None:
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
def _keep_rows(state: GradientSampler, block: int, thread: int) -> None:
    start = block * _BLOCK_ROWS
    certain = state.certain
    key = state.key
    first_row = state.first_row + start
    gradient = state.gradient[start : start + _BLOCK_ROWS]
    hessian = state.hessian[start:]
    kept_gradient = state.kept_gradient[start:]
    kept_hessian = state.kept_hessian[start:]
    for i in range(len(gradient)):
        size = _size(gradient[i], hessian[i])
        chance = size / certain if size < certain else 1.0
        scale = 1 / chance if draw(key, first_row + i) < chance * 2**32 else 0.0
        kept_gradient[i], kept_hessian[i] = gradient[i] * scale, hessian[i] * scale
