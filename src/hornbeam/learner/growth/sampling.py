"""Which rows, columns and thresholds a tree may use.

A random draw is a hash of a tree's *key* and a row's or feature's number, and the key is a hash of the seed, round and
output. There is no random state, so a draw is the same on any thread or machine, and after a save and a load. Uniform
``subsample`` needs only ``draw``, which the row stores call as they quantise.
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
from hornbeam.runtime.jit.intrinsics import call_llvm, intrinsic, reinterpret, unsigned
from hornbeam.runtime.jit.lazy_imports import types
from hornbeam.runtime.jit.struct import Array, Float, Int, Ref, Struct
from hornbeam.runtime.jit.subroutines import subroutine
from hornbeam.runtime.parallel.reducer import ALONE, Reducer
from hornbeam.runtime.simd.elementary import log
from hornbeam.runtime.simd.sorting import SORT_SCRATCH, sort_parts

ALL_ROWS = 1 << 32  # every draw is below it
_STRIDE = 0x9E3779B1


def sample_keys(settings: TreeSettings, round_number: int, output: int, parallel: int) -> tuple[int, int, int]:
    """The keys by which a tree draws its rows, its columns and its thresholds."""
    identity = (settings.seed, round_number, output) + ((parallel,) if parallel else ())
    row_key = _hashed("rows", *identity) if settings.subsample < 1 else 0
    column_key = _hashed("columns", *identity) if settings.masks_features else 0
    threshold_key = _hashed("thresholds", *identity) if settings.extra_trees else 0
    return row_key, column_key, threshold_key


def _hashed(*identity: int | str) -> int:
    return int.from_bytes(hashlib.blake2s(repr(identity).encode(), digest_size=4).digest(), "little")


@helper
def draw(key: int, number: int) -> Any:
    """A uniform 32-bit integer. The mixing constants are Chris Wellons's "lowbias32"."""
    bits = np.uint32(number * _STRIDE + key)
    bits = np.uint32(np.uint32(bits ^ (bits >> np.uint32(16))) * np.uint32(0x7FEB352D))
    bits = np.uint32(np.uint32(bits ^ (bits >> np.uint32(15))) * np.uint32(0x846CA68B))
    return np.int64(np.uint32(bits ^ (bits >> np.uint32(16))))


@helper
def draw_bin(key: int, node: int, feature: int, lowest: int, highest: int, has_missing: bool) -> int:
    """The highest bin that goes left in the one split that ``extra_trees`` tries, or NONE if there is no split.

    ``lowest`` and ``highest`` are the first and the last bin whose integer sum of hessians in the node is not zero. If
    there is none, ``lowest`` is the greater. Each boundary between them is equally likely. So is the one above
    ``highest`` if the node has missing values, since it parts those from all the others.
    """
    n_choices = highest - lowest + has_missing
    return lowest + (draw(draw(key, node), feature) * n_choices >> 32) if n_choices > 0 else NONE


_BY_TREE, _BY_DEPTH, _BY_NODE = 1, 2, 3  # the stages of column sampling; stage 0 has all features
_ON_PATH = 2  # this and the next are bits that a mask has while interaction constraints are applied
_ALLOWED = 4
_LEAST_WEIGHT = 1e-30  # a feature of no weight is drawn only when the others run out
_ROTATED_SHARES = np.array([1, 1, 1 / 4, 1, 1, 1 / 4, 1, 1, 1 / 16])  # of the rotated features, by round, in a cycle
_FIRST_ROTATION = 24  # before this round, few groups are at their minimum, so the best features are the useful ones


class ColumnSampler(Struct):
    """Chooses the features that each node may split on.

    ``colsample_bytree``, ``colsample_bylevel`` and ``colsample_bynode`` are three stages, each a sample of the one
    before. Interaction constraints then leave the features on the node's path, and those of each group that holds them
    all.
    """

    growth = Ref(Growth)
    key = Int()  # this tree's
    round_number = Int()
    rotated = Array(np.int64)  # see TreeSettings.rotated_features
    rotated_shares = Array(np.float64)
    weights = Array(np.float32)  # (features,); empty if all are equally likely
    group_starts = Array(np.int64)  # the interaction constraints; see ``interaction_groups``
    members = Array(np.int64)

    sizes = Array(np.int64)  # (4,): how many features each stage keeps
    samples = Array(np.int64, 2)  # (4, features): a draw in each high half, and its feature in the low half
    depth = Int()  # that the stage _BY_DEPTH was last drawn for
    scratch = Array(np.int64)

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
    """Write ``sampler.samples[stage]``: the features of the stage before, with those of the lowest draws first."""
    key = draw(sampler.key + stage, number)
    size = sampler.sizes[stage]
    source = sampler.samples[stage - 1]
    keys = sampler.samples[stage, : sampler.sizes[stage - 1]]
    for i in range(len(keys)):
        feature = source[i] & LOW_HALF
        rank = draw(key, feature) >> 1
        if len(sampler.weights):  # weighted sampling without replacement, after Efraimidis and Spirakis
            exponential = abs(log(np.float32((rank + 1) / 2**31))) / sampler.weights[feature]
            rank = reinterpret(exponential, np.int32)
        keys[i] = (rank << 32) + feature
    if size < len(keys):
        sort_parts(keys, size - 1, size, len(keys), sampler.scratch)


@helper
def _write_mask(sampler: ColumnSampler, stage: int, mask: NDArray[np.uint8]) -> None:
    """Write to ``mask``, (features,), a 1 for each feature that a stage keeps, unless this round rotates it out."""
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
    """Clear in ``mask`` the features that the interaction constraints forbid below the node's ancestors."""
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
    """Write ``growth.masks`` for each node in ``growth.searches``, and at the root, ``growth.tree_mask``."""
    growth = sampler.growth
    for node in growth.searches[: growth.n_searches]:
        stats = growth.stats[node]
        first_stage = _BY_TREE if node == 0 else _BY_DEPTH if stats.depth != sampler.depth else _BY_NODE
        sampler.depth = stats.depth
        stats.mask = stats.search if len(growth.masks) > 1 else 0
        for stage in range(first_stage, _BY_NODE + 1):
            _sample(sampler, stage, NONE if stage == _BY_TREE else stats.depth if stage == _BY_DEPTH else node)
        mask = growth.masks[stats.mask]
        _write_mask(sampler, _BY_NODE, mask)
        if node == 0:
            _write_mask(sampler, _BY_TREE, growth.tree_mask)
        if len(sampler.group_starts) > 1 and node:
            _keep_interacting(sampler, node, mask)


_BLOCK_ROWS = 512
_MOST_PASSES = 30


class Runner(Protocol):
    """What runs tasks on the gradients, where they lie: a ``Team`` of threads, or a GPU."""

    def run(self, work: Task, state: Struct, n_items: int, /) -> None: ...


class GradientSampler(Struct):
    """``sampling_method="gradient_based"``: keeps a row with a probability in proportion to its size.

    A row's size is ``sqrt(gradient^2 + 0.1 hessian^2)``, with the squares summed over a vector leaf's outputs. Rows
    of at least ``threshold`` are always kept, and that is set so that the probabilities add up to the wanted number of
    rows. A kept row is divided by its probability, so sums stay unbiased.
    """

    gradient = Array(np.float32, 2)  # (outputs, rows)
    hessian = Array(np.float32, 2)
    kept_gradient = Array(np.float32, 2)  # (outputs, rows): scaled up, or zero for a row that is left out
    kept_hessian = Array(np.float32, 2)
    sizes = Array(np.float64)  # (rows,)
    sums = Array(np.float64, 2)  # (2, blocks): the count of rows above ``threshold``, and the sum of the others' sizes
    threshold = Float()
    first_row = Int()  # this worker's, in the whole table
    key = Int()

    def __init__(self, like: Any, runner: Runner, reducer: Reducer = ALONE) -> None:
        """``like`` is (rows,), or (outputs, rows) for vector leaves. The samples have its shape and its device."""
        n_rows = like.shape[-1]
        self._shape = (len(like) if like.ndim > 1 else 1), n_rows
        self._kept = np.empty_like(like), np.empty_like(like)
        super().__init__(
            kept_gradient=self._kept[0].reshape(self._shape),
            kept_hessian=self._kept[1].reshape(self._shape),
            sizes=np.empty_like(like, np.float64, shape=(n_rows,)),
            sums=np.empty_like(like, np.float64, shape=(2, -(-n_rows // _BLOCK_ROWS))),
        )
        self._runner = runner
        self._reducer = reducer
        self.first_row, self._n_rows = reducer.place(n_rows)

    def sample(self, gradient: Any, hessian: Any, rate: float, key: int) -> tuple[Any, Any]:
        """The sampled gradients and hessians. The threshold falls with each pass, as more rows exceed it."""
        self.gradient = gradient.reshape(self._shape)
        self.hessian = hessian.reshape(self._shape)
        self.threshold = np.inf
        self.key = key
        wanted = max(1, int(rate * self._n_rows))
        n_blocks = self.sums.shape[1]
        self._runner.run(_measure_rows, self, n_blocks)
        for _ in range(_MOST_PASSES):
            self._runner.run(_sum_sizes, self, n_blocks)
            n_certain, rest = self._reducer.total(self.sums.sum(axis=1).tolist()).tolist()
            before = self.threshold
            self.threshold = float(np.float32(rest / max(wanted - n_certain, 1)))
            if not self.threshold < 0.999 * before:
                break
        self._runner.run(_keep_rows, self, n_blocks)
        return self._kept


@intrinsic
def _square_root(_: Any, value: Any) -> Any:
    """Numba's own is a call to the C library, which a GPU lacks."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return call_llvm(builder, "llvm.sqrt.f64", arguments[0].type, list(arguments))

    return types.float64(types.float64), emit


@helper
def _size(sampler: GradientSampler, row: int) -> float:
    square = 0.0
    for output in range(len(sampler.gradient)):
        gradient = sampler.gradient[output, unsigned(row)]
        hessian = sampler.hessian[output, unsigned(row)]
        square += np.float64(gradient) * gradient + 0.1 * hessian * hessian
    return float(_square_root(square))


@helper
def _rows_of(sampler: GradientSampler, block: int) -> tuple[int, int]:
    start = block * _BLOCK_ROWS
    return start, min(start + _BLOCK_ROWS, sampler.gradient.shape[1])


@task
def _measure_rows(sampler: GradientSampler, block: int, thread: int) -> None:
    """Write ``sampler.sizes`` for one block of rows."""
    start, stop = _rows_of(sampler, block)
    for row in range(start, stop):
        sampler.sizes[unsigned(row)] = _size(sampler, row)


@task
def _sum_sizes(sampler: GradientSampler, block: int, thread: int) -> None:
    """Write ``sampler.sums`` for one block of rows."""
    start, stop = _rows_of(sampler, block)
    threshold = sampler.threshold
    n_certain = 0
    rest = 0.0
    for size in sampler.sizes[start:stop]:
        n_certain = n_certain + (size > threshold)
        rest = rest + (0.0 if size > threshold else size)
    sampler.sums[0, block] = n_certain
    sampler.sums[1, block] = rest


@task
def _keep_rows(sampler: GradientSampler, block: int, thread: int) -> None:
    """Write ``sampler.kept_gradient`` and ``sampler.kept_hessian`` for one block of rows."""
    start, stop = _rows_of(sampler, block)
    threshold = sampler.threshold
    key = sampler.key
    first_row = sampler.first_row + start
    sizes = sampler.sizes[start:stop]
    for output in range(len(sampler.gradient)):
        gradient = sampler.gradient[output, start:]
        hessian = sampler.hessian[output, start:]
        kept_gradient = sampler.kept_gradient[output, start:]
        kept_hessian = sampler.kept_hessian[output, start:]
        for i in range(len(sizes)):
            probability = sizes[i] / threshold if sizes[i] < threshold else 1.0
            scale = 1 / probability if draw(key, first_row + i) < probability * 2**32 else 0.0
            kept_gradient[i], kept_hessian[i] = gradient[i] * scale, hessian[i] * scale
