"""Threads that wait inside compiled code and share out the items of a task.

A job's items are dealt into one lane per thread, so the same item meets the same cache in job
after job. A thread that empties its lane takes from the others. The caller works too and waits
only for items already begun, never for a thread: one that is asleep or has lost its core costs
nothing, and there is no barrier at which a failure could leave the others.

An idle worker spins briefly, then yields its core, then sleeps in Python, and at last exits.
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

from hornbeam.runtime.jit.decorators import Task, failure_of, helper, task
from hornbeam.runtime.jit.intrinsics import atomic_add, atomic_load, atomic_store, call_procedure, call_task, pause
from hornbeam.runtime.jit.struct import Array, Int, Struct
from hornbeam.runtime.jit.subroutines import subroutine
from hornbeam.runtime.parallel.background import meanwhile
from hornbeam.runtime.parallel.cpus import thread_count

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_SPINS = 400  # about 10 microseconds: the gap between two steps of a tree
_YIELDS = 3000  # about a millisecond on an idle machine: the gap between two rounds
_IDLE_SECONDS = 2.0
_LINE = 16  # counters lie this many words apart, so that no two share a cache line
if sys.platform == "win32":
    _YIELD = ctypes.windll.kernel32.SwitchToThread
else:
    _YIELD = ctypes.CDLL(None).sched_yield


class Board(Struct):
    """The current job. Counter 0 is its unfinished items; counter 1 + i is lane i."""

    counters = Array(np.int64)  # a lane holds (end << 32) + next
    n_threads = Int()
    function = Int()
    state = Int()
    failed = Int()
    led = Int()  # set while jobs may be posted: compiled code could not wake a worker, so none may sleep
    yield_function = Int()


@helper
def _has_items(lane: int) -> bool:
    return lane & 0xFFFFFFFF < lane >> 32


@helper
def _work(board: Board, worker: int) -> None:
    """Run items until none is left. The job is read after a claim, which keeps it from changing."""
    counters = board.counters
    finished = 0
    for turn in range(board.n_threads):
        at = (1 + (worker + turn) % board.n_threads) * _LINE
        while _has_items(atomic_load(counters, at)):
            lane = atomic_add(counters, at, 1)
            if _has_items(lane):
                if call_task(board.function, board.state, lane & 0xFFFFFFFF, worker):
                    board.failed = 1
                finished += 1
    if finished:
        atomic_add(counters, 0, -finished)


@helper
def _wait(board: Board, waited: int) -> None:
    if waited < _SPINS:
        pause()
    else:
        call_procedure(board.yield_function)


@helper
def _post(board: Board, function: int, state: int, n_items: int) -> None:
    counters = board.counters
    n_threads = board.n_threads
    waited = 0
    board.function = function
    board.state = state
    counters[0] = n_items
    for lane in range(n_threads):
        start = -(-n_items * lane // n_threads)
        end = -(-n_items * (lane + 1) // n_threads)
        atomic_store(counters, (1 + lane) * _LINE, (end << 32) + start)
    _work(board, 0)
    while atomic_load(counters, 0):
        _wait(board, waited)
        waited += 1


@subroutine
def share_out(board: Board, function: int, state: int, n_items: int) -> None:
    """As ``Team.run``, by addresses, from a task that ``Team.lead`` runs."""
    if n_items > 1 and board.n_threads > 1:
        _post(board, function, state, n_items)
    else:
        for item in range(n_items):
            board.failed |= call_task(function, state, item, 0)
    if board.failed:
        board.failed = 0
        raise RuntimeError


@task
def _take_part(board: Board, worker: int, function: int, state: int, n_items: int) -> None:
    """As worker 0, post a job and see it done. As another, serve jobs until they stop coming."""
    counters = board.counters
    waited = 0
    if worker == 0:
        share_out(board, function, state, n_items)
    while worker and (waited < _SPINS + _YIELDS or board.led):
        if _has_items(atomic_load(counters, (1 + worker) * _LINE)):
            _work(board, worker)
            waited = 0
        _wait(board, waited)
        waited += 1


class Team:
    """``size`` threads, the caller's among them. One caller uses it at a time: see ``team``."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.board = Board(
            counters=np.zeros((1 + size) * _LINE, np.int64),
            n_threads=size,
            yield_function=ctypes.cast(_YIELD, ctypes.c_void_p).value,
        )
        self._begin_without_threads()
        _teams.add(self)

    def _begin_without_threads(self) -> None:
        self.board.counters.fill(0)
        self.board.led = 0
        self._changed = threading.Condition()
        self._asleep: set[int] = set()
        self._absent = set(range(1, self.size))

    def run(self, work: Task, state: Struct, n_items: int = 1) -> None:
        """Call ``work(state, item, worker)`` for each item below ``n_items``; ``worker < size``."""
        if n_items == 1:
            failed = work.call(state.address, 0, 0)
        else:
            failed = self._while_awake(_take_part.call, self.board.address, 0, work.address, state.address, n_items)
        if failed:
            raise failure_of(work.function)

    def lead(self, work: Task, state: Struct) -> None:
        """Run one item of a task that shares out jobs on this team's board."""
        self._while_awake(self.run, work, state)

    def _while_awake(self, function: Callable[..., _Result], *arguments: object) -> _Result:
        try:
            self.board.led = 1
            if self._asleep or self._absent:
                self._rouse()
            return function(*arguments)
        finally:
            self.board.led = 0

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
                others.enter_context(meanwhile(work))
            work()
        return [results[number] for number in range(len(items))]

    def _rouse(self) -> None:
        serve = _take_part.call
        with self._changed:
            self._asleep.clear()
            self._changed.notify_all()
            while self._absent:
                threading.Thread(None, self._serve, "hornbeam", (serve, self._absent.pop()), daemon=True).start()

    def _serve(self, serve: Callable[..., int], worker: int) -> None:
        while True:
            serve(self.board.address, worker, 0, 0, 0)
            with self._changed:
                self._asleep.add(worker)
                if self.board.led:  # the leader looked for sleepers too soon
                    self._asleep.remove(worker)
                    continue
                if not self._changed.wait_for(lambda: worker not in self._asleep, _IDLE_SECONDS):
                    self._asleep.remove(worker)
                    self._absent.add(worker)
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
