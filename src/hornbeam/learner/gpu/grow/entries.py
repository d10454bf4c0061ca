"""On the host: copies what the device must know of a step's nodes into one array, and takes its answers back."""

import numpy as np

from hornbeam.learner.gpu.grow.buffers import ENTRY
from hornbeam.learner.growth.state import NONE, Growth
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.struct import Array, Int, Ref, Struct


class Message(Struct):
    growth = Ref(Growth)
    entries = Array(ENTRY)
    chunk_rows = Int()
    n_chunks = Int()
    n_sent = Array(np.int64)


@helper
def _describe(message: Message, at: int, node: int) -> None:
    growth = message.growth
    entry = message.entries[at]
    entry.stats = growth.stats[node]
    entry.node = growth.nodes[node]
    entry.value = growth.values[node, 0]
    entry.start = growth.spans[0, node, 0]
    entry.slot = growth.stats[node].slot
    entry.first_chunk = message.n_chunks


@helper
def _describe_rows(message: Message, at: int, node: int) -> None:
    _describe(message, at, node)
    message.n_chunks += -(-message.growth.stats[node].n_rows // message.chunk_rows)


@task
def describe_jobs(message: Message, item: int, worker: int) -> None:
    """The built nodes, then the searched ones. A histogram that is not kept borrows its job's spare slot."""
    growth = message.growth
    message.n_chunks = 0
    for search in range(growth.n_searches):
        _describe(message, growth.n_jobs + search, growth.searches[search])
    for number in range(growth.n_jobs):
        job = growth.jobs[number]
        entry = message.entries[number]
        _describe_rows(message, number, job.built)
        entry.derived_slot = NONE if job.derived == NONE else growth.stats[job.derived].slot
        if entry.slot == NONE:
            entry.slot = len(growth.free_slots) + number
            if entry.stats.search != NONE:
                message.entries[growth.n_jobs + entry.stats.search].slot = entry.slot


@task
def describe_moves(message: Message, item: int, worker: int) -> None:
    """The batch of splits, or if there is none the whole tree."""
    growth = message.growth
    message.n_chunks = 0
    for at in range(growth.n_splits):
        _describe_rows(message, at, growth.splits[at])
    for node in range(0 if growth.n_splits else growth.n_nodes):
        _describe(message, node, node)


@task
def note_spans(message: Message, item: int, worker: int) -> None:
    growth = message.growth
    spans = message.growth.spans[0]
    for at in range(growth.n_splits):
        node = growth.splits[at]
        left = growth.nodes[node].left
        middle = spans[node, 1] - (message.n_sent[at] >> 32)
        spans[left, 0], spans[left, 1], spans[left + 1, 0], spans[left + 1, 1] = (
            spans[node, 0],
            middle,
            middle,
            spans[node, 1],
        )
