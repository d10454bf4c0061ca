"""The nodes that wait to be split, as a binary heap: by number, or for lossguide by gain."""

from hornbeam.learner.growth.state import Growth
from hornbeam.runtime.jit.decorators import helper


@helper
def _comes_first(growth: Growth, node: int, other: int) -> bool:
    gain = growth.work[node].split.gain
    other_gain = growth.work[other].split.gain
    return bool(gain > other_gain) if growth.by_gain and gain != other_gain else node < other


@helper
def push(growth: Growth, node: int) -> None:
    heap = growth.queue
    at = growth.n_queued
    growth.n_queued += 1
    while at and _comes_first(growth, node, heap[(at - 1) >> 1]):
        heap[at] = heap[(at - 1) >> 1]
        at = (at - 1) >> 1
    heap[at] = node


@helper
def pop(growth: Growth) -> int:
    growth.n_queued -= 1
    heap = growth.queue
    size = growth.n_queued
    at = 0
    first: int = heap[0]
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += child + 1 < size and _comes_first(growth, heap[child + 1], heap[child])
        if _comes_first(growth, heap[size], heap[child]):
            break
        heap[at], at = heap[child], child
    heap[at] = heap[size]
    return first
