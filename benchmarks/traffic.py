"""What a worker sends: once, while the bins are chosen, and then for each tree.

The workers are threads of this process, linked over loopback, so it counts bytes and measures no time.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import hornbeam
from benchmarks import generated
from benchmarks.problem import Problem
from hornbeam import collective

_MEGABYTE = 1e6


def count_traffic(problem: Problem, n_workers: int, depth: int, rounds: int) -> str:
    """A line of the table, for the worker that sends most."""
    tracker = hornbeam.RabitTracker(n_workers, "127.0.0.1", sortby="task")
    tracker.start()
    params = {"objective": "binary:logistic", "max_depth": depth, "eta": 0.1, "nthread": 1}
    shares = list(zip(*(np.array_split(each, n_workers) for each in (problem.features, problem.labels)), strict=True))

    def work(task: int) -> list[float]:
        with collective.CommunicatorContext(**tracker.worker_args(), dmlc_task_id=task):
            matrix = hornbeam.QuantileDMatrix(*shares[task])
            hornbeam.train(params, matrix, 0)
            once = np.array(collective.traffic())
            hornbeam.train(params, matrix, rounds)
            return [once[0], *((collective.traffic() - 2 * once) / rounds)]

    with ThreadPoolExecutor(n_workers) as pool:
        once, n_bytes, n_exchanges = np.max(list(pool.map(work, range(n_workers))), axis=0)
    tracker.wait_for()
    sizes = f"{once / _MEGABYTE:.1f} | {n_bytes / _MEGABYTE:.2f} | {n_exchanges:.1f}"
    return f"| {len(problem.labels):,} | {n_workers} | {sizes} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[500_000, 2_000_000])
    parser.add_argument("--columns", type=int, default=30)
    parser.add_argument("--workers", type=int, nargs="+", default=[2, 4, 5, 32])
    parser.add_argument("--depth", type=int, default=6)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    print("| Rows | Workers | MB once | MB a tree | Exchanges a tree |\n|---|---|---|---|---|")
    for n_rows in options.rows:
        problem = generated.dense(n_rows, options.columns)
        for n_workers in options.workers:
            print(count_traffic(problem, n_workers, options.depth, options.rounds), flush=True)


if __name__ == "__main__":
    main()
