"""The exchanges between workers, and who may take part in them."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import numpy as np
import pytest

import hornbeam
from hornbeam import collective
from hornbeam.collective import ClusterError, CommunicatorContext, Op
from hornbeam.distributed import communicator
from hornbeam.distributed.channel import connect
from tests.distributed.jobs import coarse_table, messages, outcomes, results, share

LOOPBACK = "127.0.0.1"


def test_outside_a_job_there_is_one_worker(capsys):
    assert (collective.get_rank(), collective.get_world_size(), collective.is_distributed()) == (0, 1, False)
    assert collective.allreduce(np.arange(3), Op.SUM).tolist() == [0, 1, 2]
    assert collective.broadcast("text", 0) == "text"
    collective.communicator_print(5)
    assert capsys.readouterr().out == "5\n"
    with pytest.raises(ValueError, match="the data is empty"):
        hornbeam.train({}, collective.empty_matrix())


@pytest.mark.parametrize("n_workers", [1, 2, 3, 4, 7, 12])
def test_allreduce_of_any_length(n_workers):
    arrays = [np.random.default_rng(0).integers(-99, 99, (n_workers, length)) for length in (0, 1, 1001, 400_001)]
    operations = {Op.SUM: np.add, Op.MAX: np.maximum, Op.MIN: np.minimum, Op.BITWISE_XOR: np.bitwise_xor}
    cases = [(array, op) for array in arrays for op in operations if op == Op.SUM or array.shape[1] == 1001]
    for found in results(n_workers, lambda rank: [collective.allreduce(array[rank], op) for array, op in cases]):
        for result, (array, op) in zip(found, cases, strict=True):
            np.testing.assert_array_equal(result, operations[op].reduce(array))


def test_broadcast_keeps_types_and_refuses_objects():
    value = {1: (b"\0" * 2_000_000, None), "dict": [float("inf"), 2**70, "é", np.float32(1.5)], (1, 2): {}}
    assert results(3, lambda rank: collective.broadcast(value if rank == 1 else None, 1)) == [value] * 3
    for unsafe in (object(), np.array([{}])):
        sent = messages(2, lambda rank, unsafe=unsafe: collective.broadcast(unsafe, 0))
        assert all("no pickles" in text for text in sent)


def test_different_calls_are_an_error():
    found = messages(3, lambda rank: collective.allreduce(np.zeros(2 + (rank == 2)), Op.SUM))
    assert all("disagree on the call" in text for text in found)


def test_a_signalled_error_reaches_all():
    found = messages(4, lambda rank: collective.signal_error() if rank == 3 else collective.broadcast(1, 0))
    assert all("worker 3" in text and "signal_error was called" in text for text in found[:3])


def test_a_stalled_worker_times_out():
    released = threading.Event()

    def work(rank):
        try:
            return released.wait(30) if rank else collective.broadcast(1, 0)
        finally:
            released.set()

    assert "waited 2 seconds for worker 1" in str(outcomes(2, work, dmlc_timeout=2)[0])


def test_a_worker_that_leaves_early_is_named(monkeypatch):
    monkeypatch.setattr(communicator, "_CAUSE_SECONDS", 0.1)
    assert "worker 1, which may have left early" in str(outcomes(2, lambda rank: rank or collective.broadcast(1, 0))[0])


def test_a_worker_that_never_joins():
    tracker = hornbeam.RabitTracker(2, LOOPBACK, timeout=1)
    tracker.start()
    with pytest.raises(ClusterError, match=r"of 2 workers joined within 1 seconds|cannot be joined"):
        collective.init(**tracker.worker_args())
    assert not collective.is_distributed()


def test_bad_arguments():
    with pytest.raises(ValueError, match="every interface"):
        hornbeam.RabitTracker(2, "0.0.0.0")
    with pytest.raises(ValueError, match="lacks secret"):
        collective.init(dmlc_tracker_uri=LOOPBACK, dmlc_tracker_port=1)
    with pytest.raises(ValueError, match="did you mean 'dmlc_timeout'"):
        collective.init(dmlc_timout=1)


def wait_until_closed(stream):
    """It raises ``TimeoutError`` if the other end keeps the connection."""
    with suppress(ConnectionResetError):
        while stream.recv(1000):
            pass


def test_strangers_are_refused_and_delay_nobody(monkeypatch):
    listeners, opened, open_listener = [], threading.Semaphore(0), communicator.Listener.open
    monkeypatch.setattr(
        communicator.Listener,
        "open",
        lambda listener: (open_listener(listener), listeners.append(listener), opened.release()),
    )
    tracker = hornbeam.RabitTracker(2, LOOPBACK, sortby="task", timeout=30)
    tracker.start()

    def work(task):
        with CommunicatorContext(**tracker.worker_args(), dmlc_task_id=task):
            return collective.allreduce(np.array([task + 1]), Op.SUM).item()

    with ThreadPoolExecutor(2) as pool, ExitStack() as streams:
        first = pool.submit(work, 0)
        assert all(opened.acquire(timeout=30) for _ in ("the tracker's", "the first worker's"))
        for listener in listeners:
            assert listener.host == LOOPBACK
            address = listener.host, listener.port
            silent = [streams.enter_context(socket.create_connection(address, 10)) for _ in range(130)]
            wait_until_closed(silent[0])
            for noise in (b"GET / HTTP/1.0\r\n\r\n", b"\x7f\xff\xff\xff", b"\0\0\0\2hi"):
                stream = streams.enter_context(socket.create_connection(address, 10))
                stream.sendall(noise)
                wait_until_closed(stream)
            with pytest.raises(Exception, match="digest"):
                connect(*address, b"another job's secret")
        assert [pool.submit(work, 1).result(10), first.result(10)] == [3, 3]
    tracker.wait_for(10)


def test_bytes_depend_on_neither_rows_nor_workers():
    def bytes_per_tree(n_workers, n_rows):
        data, label = coarse_table(n_rows)
        data, bounds = np.clip(data, -1, 1), np.linspace(0, n_rows, n_workers + 1).astype(int)

        def work(rank):
            booster, matrix = hornbeam.Booster({"nthread": 1}), share(bounds, rank, data, label=label)
            booster.update(matrix)
            before, _ = collective.traffic()
            booster.update(matrix)
            booster.reset()
            return collective.traffic()[0] - before

        return max(results(n_workers, work))

    histograms = 32 * 6 * 41 * 8  # the nodes built at depth 6, the features, their bins, and a packed cell
    assert histograms <= bytes_per_tree(4, 20_000) == pytest.approx(bytes_per_tree(4, 100_000), rel=0.02)
    assert bytes_per_tree(4, 20_000) < 2 * histograms
    assert bytes_per_tree(13, 20_000) < 3.2 * histograms
