"""The float32 short cuts of the search never rule out a split that the float64 formulas would take."""

import numpy as np
import pytest

from hornbeam.learner.cpu.levels import evidence, most_gain, tries_sets
from hornbeam.learner.cpu.screen import OVERRUN, ceiling_for, raise_ceilings, screen_for, write_ceilings
from hornbeam.learner.growth.fixed_point import PACKED, SPILLED, UNPACKED
from hornbeam.learner.growth.state import NODE_STATS, Growth
from hornbeam.runtime.jit.decorators import task
from hornbeam.runtime.jit.struct import Array, Float, Int, Ref, Struct

HESSIAN_BITS = {PACKED: 24, SPILLED: 40, UNPACKED: 55}


class Node(Struct):
    growth = Ref(Growth)
    cells = Array(np.int64, 2)
    n_cells = Int()
    missing = Array(np.int64)
    gains = Array(np.float64)
    ceilings = Array(np.float32)
    needed = Array(np.float32)
    highest = Float()
    most_gain = Float()
    evidence = Float()
    tries_sets = Int()


@task
def screen_node(node: Node, item, thread):
    cells = node.cells[0, : node.n_cells], node.cells[1, : node.n_cells]
    screen = screen_for(node.growth, node.growth.stats[0])
    highest = write_ceilings(node.growth, cells, screen, node.ceilings)
    missing = node.missing[0], node.missing[1]
    node.highest = max(highest, raise_ceilings(node.growth, cells, missing, screen, node.ceilings))
    for i in range(node.n_cells):
        node.needed[i] = ceiling_for(screen, node.gains[i])


@task
def weigh_levels(node: Node, item, thread):
    cells = node.cells[0, : node.n_cells], node.cells[1, : node.n_cells]
    stats = node.growth.stats[0]
    node.most_gain = most_gain(node.growth, stats, cells, (node.missing[0], node.missing[1]))
    node.evidence = evidence(node.growth, stats, cells)
    node.tries_sets = tries_sets(node.growth, stats, cells, cells)


def random_sums(random, form):
    """Integer gradients and hessians, (2, bins + 1). The last are those of the missing values."""
    count = random.choice([5, 16, 17, 18, 100])
    shares = random.random(count) ** random.choice([1, 8]) * (random.random(count) < 0.8) + (np.arange(count) < 2)
    hessians = shares / shares.sum() * 2.0 ** HESSIAN_BITS[form]
    gradients = hessians * (random.choice([0, 3, -30]) + random.normal(size=count) * random.choice([0.01, 1]))
    return np.array([gradients, hessians]).astype(np.int64)


def node_of(random, form, sums, cells):
    growth = Growth.__new__(Growth)
    hessian_unit = random.choice([10, 1e5]) / sums[1].sum()
    Struct.__init__(
        growth,
        form=form,
        gradient_unit=hessian_unit * random.choice([1e-20, 1, 1e20]),
        hessian_unit=hessian_unit,
        reg_lambda=random.choice([0, 1, 1000]),
        least_hessian=random.choice([1e-300, 1]),
        max_cat_to_onehot=4,
        stats=np.zeros(1, NODE_STATS),
    )
    growth.stats["sum_gradient"], growth.stats["sum_hessian"] = sums.sum(axis=1)
    growth.stats["score"] = score(growth, sums.sum(axis=1))
    padded = random.integers(-(2**62), 2**62, (2, cells.shape[1] + 16))  # other features' cells lie beyond the end
    padded[:, :-16] = (cells[0] << 32) + cells[1] if form == PACKED else cells
    room = np.zeros(cells.shape[1] + OVERRUN, np.float32)
    return Node(
        growth=growth, cells=padded, n_cells=cells.shape[1], missing=sums[:, -1].copy(), ceilings=room, needed=room + 0
    )


def score(growth, sums):
    hessian = sums[1] * growth.hessian_unit
    with np.errstate(all="ignore"):
        own = (sums[0] * growth.gradient_unit) ** 2 / (hessian + growth.reg_lambda)
    return np.where(hessian >= growth.least_hessian, own, -np.inf)


def gains_of(growth, sums, sides):
    return score(growth, sides) + score(growth, sums.sum(axis=1)[:, None] - sides) - growth.stats["score"]


@pytest.mark.parametrize("form", HESSIAN_BITS)
def test_a_ceiling_is_just_above_what_its_gain_needs(form):
    random = np.random.default_rng(form)
    excesses = []
    for _ in range(300):
        sums = random_sums(random, form)
        sides = sums[:, :-1].cumsum(axis=1)
        node = node_of(random, form, sums, sides)
        node.gains = np.maximum(gains_of(node.growth, sums, sides), gains_of(node.growth, sums, sides + sums[:, -1:]))
        screen_node.call(node.address, 0, 0)
        ceilings, needed = node.ceilings[: node.n_cells], node.needed[: node.n_cells]
        gaining = node.gains > 0
        assert (ceilings[gaining] >= needed[gaining]).all()
        assert not ceilings[node.gains == -np.inf].any()
        assert node.highest == ceilings.max()
        excesses += list(1 - needed[gaining] / ceilings[gaining])
    assert np.median(excesses) < 1e-3


@pytest.mark.parametrize("form", [PACKED, SPILLED])
def test_no_set_of_levels_gains_more_than_the_most(form):
    random = np.random.default_rng(form)
    for _ in range(300):
        sums = random_sums(random, form)
        node = node_of(random, form, sums, sums[:, :-1])
        weigh_levels.call(node.address, 0, 0)
        ordered = sums[:, np.argsort(sums[0] / np.maximum(sums[1], 1))].cumsum(axis=1)
        assert gains_of(node.growth, sums, ordered).max() <= node.most_gain < np.inf


@pytest.mark.parametrize("form", HESSIAN_BITS)
def test_sets_are_tried_by_the_sign_of_the_evidence_however_slight(form):
    random = np.random.default_rng(form)
    for _ in range(100):
        sums = random_sums(random, form)
        node = node_of(random, form, sums, sums[:, :-1])
        weigh_levels.call(node.address, 0, 0)
        hessians = sums[1, :-1][sums[1, :-1] > 0] * node.growth.hessian_unit
        balancing_noise = node.evidence / (hessians / (hessians + node.growth.reg_lambda)).sum()
        for excess in (-0.5, -1e-2, -1e-9, 1e-9, 1e-2, 1):
            node.growth.noise = balancing_noise * (1 + excess)
            weigh_levels.call(node.address, 0, 0)
            assert node.tries_sets == (excess < 0)
