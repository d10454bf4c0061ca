"""One worker as a process: ``python -m tests.distributed.worker FOLDER TASK N_WORKERS ROUNDS [TRACKER_HOST]``.

It reads the tracker's arguments from the folder. With a host, it runs the tracker too, and writes them there.
"""

import json
import sys
import time
from pathlib import Path

import hornbeam
from hornbeam import collective
from hornbeam.api.callbacks import TrainingCallback, TrainingCheckPoint
from hornbeam.model.formats.atomic import write_atomically
from tests.distributed.jobs import coarse_table, share

PARAMS = {"max_depth": 4, "subsample": 0.8, "nthread": 1}
N_ROWS = 3000
X, LABEL = coarse_table(N_ROWS)


class Announce(TrainingCallback):
    def after_iteration(self, model, epoch, evals_log):
        if epoch == 5:
            print("training", flush=True)  # noqa: T201


def main(folder, task, n_workers, rounds, host=None):
    folder, n_workers = Path(folder), int(n_workers)
    if host:
        tracker = hornbeam.RabitTracker(n_workers, host, sortby="task", timeout=100)
        tracker.start()
        write_atomically(folder / "job.json", json.dumps(tracker.worker_args()).encode())
    for _ in range(1000):
        if not (folder / "job.json").exists():
            time.sleep(0.1)
    with collective.CommunicatorContext(**json.loads((folder / "job.json").read_text()), dmlc_task_id=task):
        bounds = [N_ROWS * rank // n_workers for rank in range(n_workers + 1)]
        matrix, hooks = share(bounds, int(task), X, label=LABEL), [TrainingCheckPoint(folder, interval=4), Announce()]
        booster = hornbeam.train(PARAMS, matrix, int(rounds), callbacks=hooks)
    booster.save_model(folder / f"final-{task}.ubj")
    if host:
        tracker.wait_for(30)


if __name__ == "__main__":
    main(*sys.argv[1:])
