"""A thread's best split of one feature, and the choice among the threads' offers."""

from typing import Any

from hornbeam.learner.gpu.block import Block
from hornbeam.learner.gpu.grow.buffers import Buffers
from hornbeam.learner.growth.state import NONE, gain_of
from hornbeam.runtime.jit.decorators import helper

SEATS = 512
"""Shared memory is ``LINES`` lines of this many words. The first six hold offers, one to a seat."""

LINES = 11
FIRST_FREE_LINE = 6

Offer = tuple[float, int, int, int, int, int]
"""Gain; the place in the CPU's order, which settles ties; then a candidate's bin, missing_left and two left sums."""

NO_OFFER: Offer = 0.0, 0, 0, 0, 0, 0


@helper
def _better(offer: Offer, other: Offer) -> Offer:
    return offer if offer[0] > other[0] or (offer[0] == other[0] and offer[1] < other[1]) else other


@helper
def consider(
    state: Buffers, stats: Any, best: Offer, order: int, at: int, missing_left: int, g: int, h: int, direction: int = 0
) -> Offer:
    """The better of an offer and the split whose left side has the sums ``g`` and ``h``."""
    gain = gain_of(state, stats, g, h, direction)  # type: ignore[arg-type]
    return _better((gain, order, at, missing_left, g, h), best)


@helper
def post(block: Block, seat: int, offer: Offer) -> None:
    block.floats[seat] = offer[0]
    for line, word in enumerate(offer[1:]):
        block.longs[(1 + line) * SEATS + seat] = word


@helper
def accept(block: Block, seats: range, position: int, ordered: bool, found: Any) -> None:
    """Write the best of some seats' offers as a feature's candidate."""
    best = NO_OFFER
    words = block.longs
    for seat in seats:
        rest = words[SEATS + seat], words[2 * SEATS + seat], words[3 * SEATS + seat], words[4 * SEATS + seat]
        best = _better((block.floats[seat], *rest, words[5 * SEATS + seat]), best)
    found.gain, _, found.bin, found.missing_left, found.left_gradient, found.left_hessian = best
    found.position = position if found.gain > 0 else NONE
    found.ordered = ordered


@helper
def cell_sums(state: Buffers, slot: int, place: Any, code: int) -> tuple[int, int]:
    cell = place.cell + code * place.stride
    return state.histograms[slot, 0, cell], state.histograms[slot, 1, cell]
