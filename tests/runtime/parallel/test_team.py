import multiprocessing
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from hornbeam.runtime.jit.decorators import task
from hornbeam.runtime.jit.intrinsics import atomic_add, atomic_load
from hornbeam.runtime.jit.struct import Array, Int, Struct
from hornbeam.runtime.parallel import cpus
from hornbeam.runtime.parallel import team as team_module
from hornbeam.runtime.parallel.team import Team, team


class Tally(Struct):
    visits = Array(np.int64)
    workers = Array(np.int64)
    raises_at = Int()
    arrived = Array(np.int64)
    quorum = Int()


@task
def visit(tally: Tally, item, worker):
    if item == tally.raises_at:
        raise ValueError
    atomic_add(tally.visits, item, 1)
    tally.workers[item] = worker
    atomic_add(tally.arrived, 0, 1)
    for _ in range(10**10):
        if atomic_load(tally.arrived, 0) >= tally.quorum:
            break


def run(threads, n_items, raises_at=-1, quorum=0):
    """An item waits some seconds for ``quorum`` items to have begun, which takes as many threads."""
    visits, workers, arrived = (np.zeros(size, np.int64) for size in (n_items + 1, n_items, 1))
    threads.run(
        visit, Tally(visits=visits, workers=workers, arrived=arrived, raises_at=raises_at, quorum=quorum), n_items
    )
    assert visits.tolist() == [1] * n_items + [0]
    return set(workers.tolist())


@pytest.mark.parametrize("size", [1, 2, 3, 8])
def test_every_item_runs_once(size):
    threads = Team(size)
    for n_items in [0, 1, 2, 3, 7, 8, 9, 500] * 100:
        assert run(threads, n_items) <= set(range(size))


def test_threads_come_back_from_sleep_and_from_exit(monkeypatch):
    monkeypatch.setattr(team_module, "_IDLE_SECONDS", 0.05)
    threads, before = Team(3), set(threading.enumerate())
    for pause in 0, 0.02:
        time.sleep(pause)
        assert run(threads, 3, quorum=3) == {0, 1, 2}
    for thread in set(threading.enumerate()) - before:
        thread.join(30)
        assert not thread.is_alive()
    assert run(threads, 3, quorum=3) == {0, 1, 2}


@pytest.mark.parametrize(("size", "n_items"), [(1, 1), (1, 5), (3, 1), (3, 50)])
def test_a_task_that_raises_is_reported_and_the_team_works_on(size, n_items):
    threads = Team(size)
    with pytest.raises(RuntimeError, match="the kernel visit failed"):
        run(threads, n_items, raises_at=n_items - 1)
    run(threads, 50)


def test_map_keeps_the_order_and_passes_errors_on():
    assert Team(3).map(abs, range(0, -20, -1)) == list(range(20))
    with pytest.raises(ZeroDivisionError):
        Team(3).map(lambda number: 1 / number, [1, 0, 2])


def test_concurrent_callers_have_their_own_teams(monkeypatch):
    def call(_):
        with team(2) as threads:
            together.wait(30)
            for _ in range(100):
                run(threads, 40)
            return threads

    monkeypatch.setattr(cpus, "usable_cpus", lambda: 2)
    together = threading.Barrier(4)
    with ThreadPoolExecutor(4) as pool:
        teams = set(pool.map(call, range(4)))
    assert len(teams) == 4
    with team(2) as again:
        assert again in teams


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_team_in_use_at_a_fork_has_threads_and_a_free_lock_in_the_child():
    def hold_the_lock():
        with threads._changed:
            held.set()
            forked.wait(30)

    threads, held, forked = Team(2), threading.Event(), threading.Event()
    run(threads, 2, quorum=2)
    threading.Thread(target=hold_the_lock).start()
    held.wait(30)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: os._exit(run(threads, 2, quorum=2) != {0, 1}), daemon=True
    )
    child.start()
    forked.set()
    child.join(30)
    assert child.exitcode == 0


def test_a_failure_in_any_thread_ends_a_map():
    def fail_elsewhere(item):
        begun.append(item)
        if threading.current_thread() is not threading.main_thread():
            raise KeyError(item)
        for thread in set(threading.enumerate()) - before:
            thread.join()

    begun, before = [], set(threading.enumerate())
    with pytest.raises(KeyError):
        Team(2).map(fail_elsewhere, range(100))
    assert len(begun) <= 2


@pytest.mark.skipif((3, 12) <= sys.version_info < (3, 12, 3), reason="these Pythons start no thread then")
def test_a_map_works_after_the_main_thread_has_ended():
    script = """
import threading
from hornbeam.runtime.parallel.team import Team
threading.Thread(target=lambda: (threading.main_thread().join(), print(Team(2).map(abs, [-1, -2, -3])))).start()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout == "[1, 2, 3]\n", done.stderr
