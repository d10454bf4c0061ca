"""A team of threads, in OpenMP's sense: the caller and some workers run a loop over the items of a task together.

A loop's items are split into one range for each thread, so that in loop after loop the same item
runs on the same core, whose cache holds its data. A thread that finishes its range steals items from
the others. The caller works too, and waits only for items already begun, never for a thread. So a
worker that is asleep or has lost its core costs nothing, and there is no barrier to be left at.

Between loops a worker waits inside compiled code, which is much faster to wake than Python: it spins
briefly, and then yields its core. If no loop comes, it sleeps in Python, and at last exits.
"""

import ctypes
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TypeVar
from weakref import WeakSet

import numpy as np

from hornbeam.runtime.jit.decorators import Task, helper, task
from hornbeam.runtime.jit.failures import failure_of
from hornbeam.runtime.jit.intrinsics import atomic_add, atomic_load, atomic_store, call_procedure, call_task, pause
from hornbeam.runtime.jit.struct import Array, Int, Struct
from hornbeam.runtime.jit.subroutines import subroutine
from hornbeam.runtime.parallel.background import background_thread
from hornbeam.runtime.parallel.cpus import thread_count

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_SPINS = 400  # about 10 microseconds: the gap between two steps of a tree
_YIELDS = 3000  # about a millisecond on an idle machine: the gap between two rounds
_IDLE_SECONDS = 2.0
_PADDING = 16  # counters lie this many words apart, so that no two share a cache line
if sys.platform == "win32":
    _YIELD = ctypes.windll.kernel32.SwitchToThread
else:
    _YIELD = ctypes.CDLL(None).sched_yield


class WorkQueue(Struct):
    """The loop that a team is running."""

    # ((1 + n_threads) * _PADDING,). Counter 0 is the number of unfinished items. Counter 1 + i is the range
    # of items that thread i starts with, as (end << 32) + next, so that one atomic addition claims an item.
    counters = Array(np.int64)
    n_threads = Int()
    function = Int()  # the address of the task
    state = Int()  # the address of its Struct
    failed = Int()
    is_open = Int()  # set while loops may be started: compiled code cannot wake a worker, so none may sleep
    yield_function = Int()


@helper
def _has_items(item_range: int) -> bool:
    return item_range & 0xFFFFFFFF < item_range >> 32


@helper
def _work(queue: WorkQueue, worker: int) -> None:
    """Run items until none is left. The task is read after claiming an item, when no new loop can start."""
    counters = queue.counters
    finished = 0
    for offset in range(queue.n_threads):
        at = (1 + (worker + offset) % queue.n_threads) * _PADDING
        while _has_items(atomic_load(counters, at)):
            item_range = atomic_add(counters, at, 1)
            if _has_items(item_range):
                if call_task(queue.function, queue.state, item_range & 0xFFFFFFFF, worker):
                    queue.failed = 1
                finished += 1
    if finished:
        atomic_add(counters, 0, -finished)


@helper
def _wait(queue: WorkQueue, waited: int) -> None:
    if waited < _SPINS:
        pause()
    else:
        call_procedure(queue.yield_function)


@helper
def _run_loop(queue: WorkQueue, function: int, state: int, n_items: int) -> None:
    """Give each thread its range of items, work as thread 0, and wait until all items are done."""
    counters = queue.counters
    n_threads = queue.n_threads
    waited = 0
    queue.function = function
    queue.state = state
    counters[0] = n_items
    for thread in range(n_threads):
        start = -(-n_items * thread // n_threads)
        end = -(-n_items * (thread + 1) // n_threads)
        atomic_store(counters, (1 + thread) * _PADDING, (end << 32) + start)
    _work(queue, 0)
    while atomic_load(counters, 0):
        _wait(queue, waited)
        waited += 1


@subroutine
def parallel_for(queue: WorkQueue, function: int, state: int, n_items: int) -> None:
    """``Team.run`` for compiled code, given the addresses of a task and its state. See ``Team.run_nested``."""
    if n_items > 1 and queue.n_threads > 1:
        _run_loop(queue, function, state, n_items)
    else:
        for item in range(n_items):
            queue.failed |= call_task(function, state, item, 0)
    if queue.failed:
        queue.failed = 0
        raise RuntimeError("an item of a parallel loop failed")


@task
def _run_or_serve(queue: WorkQueue, worker: int, function: int, state: int, n_items: int) -> None:
    """As worker 0, run one loop. As any other, work on loops until they stop coming."""
    counters = queue.counters
    waited = 0
    if worker == 0:
        parallel_for(queue, function, state, n_items)
    while worker and (waited < _SPINS + _YIELDS or queue.is_open):
        if _has_items(atomic_load(counters, (1 + worker) * _PADDING)):
            _work(queue, worker)
            waited = 0
        _wait(queue, waited)
        waited += 1


class Team:
    """``size`` threads, the caller's among them. One caller uses it at a time: see ``team``."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.queue = WorkQueue(
            counters=np.zeros((1 + size) * _PADDING, np.int64),
            n_threads=size,
            yield_function=ctypes.cast(_YIELD, ctypes.c_void_p).value,
        )
        self._begin_without_threads()
        _teams.add(self)

    def _begin_without_threads(self) -> None:
        self.queue.counters.fill(0)
        self.queue.is_open = 0
        self._changed = threading.Condition()
        self._asleep: set[int] = set()
        self._not_running = set(range(1, self.size))

    def run(self, work: Task, state: Struct, n_items: int = 1) -> None:
        """Call ``work(state, item, worker)`` for each item below ``n_items``; ``worker < size``."""
        if n_items == 1:
            failed = work.call(state.address, 0, 0)
        else:
            failed = self._while_awake(_run_or_serve.call, self.queue.address, 0, work.address, state.address, n_items)
        if failed:
            raise failure_of(work.function)

    def run_nested(self, work: Task, state: Struct) -> None:
        """Run one item of a task that starts loops of its own, by calling ``parallel_for`` on this team's queue."""
        self._while_awake(self.run, work, state)

    def _while_awake(self, function: Callable[..., _Result], *arguments: object) -> _Result:
        try:
            self.queue.is_open = 1
            if self._asleep or self._not_running:
                self._wake_workers()
            return function(*arguments)
        finally:
            self.queue.is_open = 0

    def map(self, function: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
        """Apply a Python function that mostly runs without the GIL, such as a NumPy sort."""
        results = {}
        waiting = iter(range(len(items)))

        def work() -> None:
            try:
                for number in waiting:
                    results[number] = function(items[number])
            finally:
                deque(waiting, 0)  # after a failure, no thread begins another item

        with ExitStack() as others:
            for _ in range(min(self.size, len(items)) - 1):
                others.enter_context(background_thread(work))
            work()
        return [results[number] for number in range(len(items))]

    def _wake_workers(self) -> None:
        serve = _run_or_serve.call
        with self._changed:
            self._asleep.clear()
            self._changed.notify_all()
            while self._not_running:
                threading.Thread(None, self._serve, "hornbeam", (serve, self._not_running.pop()), daemon=True).start()

    def _serve(self, serve: Callable[..., int], worker: int) -> None:
        while True:
            serve(self.queue.address, worker, 0, 0, 0)
            with self._changed:
                self._asleep.add(worker)
                if self.queue.is_open:  # the caller looked for sleeping workers just before this one was listed
                    self._asleep.remove(worker)
                    continue
                if not self._changed.wait_for(lambda: worker not in self._asleep, _IDLE_SECONDS):
                    self._asleep.remove(worker)
                    self._not_running.add(worker)
                    return


_teams: WeakSet[Team] = WeakSet()
_idle_teams: dict[int, list[Team]] = {}


def _after_fork() -> None:
    """A child inherits the teams, borrowed ones too, and perhaps their locks, but none of their threads."""
    for inherited in _teams:
        inherited._begin_without_threads()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@contextmanager
def team(nthread: int | None) -> Iterator[Team]:
    """Borrow a team for a user's ``nthread``. Concurrent callers each get their own."""
    size = thread_count(nthread)
    idle = _idle_teams.setdefault(size, [])
    try:
        borrowed = idle.pop()
    except IndexError:
        borrowed = Team(size)
    try:
        yield borrowed
    finally:
        idle.append(borrowed)
