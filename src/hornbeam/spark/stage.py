"""A job as one barrier stage. Only the model comes back to the driver."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from py4j.protocol import Py4JJavaError
from pyspark import BarrierTaskContext, cloudpickle
from pyspark.sql import DataFrame

from hornbeam.collective import Config
from hornbeam.distributed.job import TrainingOutput, WorkerArgs, first_cause, start_tracker
from hornbeam.errors import ClusterError
from hornbeam.tracker import RabitTracker

_WEEK = 7 * 24 * 3600  # the driver's tracker also waits for all that Spark must compute before the stage
_UNFIT_PLAN = "Barrier execution mode does not allow the following pattern"  # as after a union or a coalesce
_LEAVING_SECONDS = 30
_PIECE_BYTES = 1 << 24


class PartitionsError(ClusterError):
    """The partitions as they are cannot run as one barrier stage, so the caller must shuffle them first."""


@dataclass(frozen=True)
class Stage:
    work: Callable[[Iterable[Any]], TrainingOutput]
    """Trains on a partition's Arrow batches."""

    n_workers: int
    config: Config

    def run(self, frame: DataFrame, tracker_on_driver: bool) -> TrainingOutput:
        """The secret travels with the tasks' code, or in the barrier's messages, and nowhere else."""
        context = frame.sparkSession.sparkContext
        # A real cluster is not checked: it may still gain executors, for which Spark waits ten minutes.
        if str(context.master).startswith("local"):
            self._check_slots(context._jsc.sc())
        if not tracker_on_driver:
            return self._collect(frame, None)
        tracker = start_tracker(self.n_workers, context.getConf().get("spark.driver.host", ""), self.config, _WEEK)
        try:
            return self._collect(frame, WorkerArgs(tracker.worker_args(), self.config))
        finally:
            tracker.free()

    def _check_slots(self, context: Any) -> None:
        n_slots = context.maxNumConcurrentTasks(context.resourceProfileManager().defaultResourceProfile())
        if self.n_workers > n_slots:
            raise ValueError(f"num_workers is {self.n_workers}, but this Spark runs only {n_slots} tasks at once")

    def _collect(self, frame: DataFrame, worker_args: WorkerArgs | None) -> TrainingOutput:
        def task(batches: Iterable[Any]) -> Iterator[Any]:
            return self._task(worker_args, batches)

        try:
            rows = frame.mapInArrow(task, "task int, piece binary", barrier=True).collect()
        except Py4JJavaError as error:
            reason = str(error.java_exception.getMessage())
            kind = PartitionsError if _UNFIT_PLAN in reason else ClusterError
            raise kind(f"the job has stopped, since Spark lost or could not run a task: {reason:.2000}") from error
        outcomes = [
            cloudpickle.loads(b"".join(row.piece for row in rows if row.task == number))
            for number in sorted({row.task for row in rows})
        ]
        if errors := [outcome for outcome in outcomes if isinstance(outcome, Exception)]:
            raise first_cause(errors)
        if not outcomes:
            raise ValueError("the data is empty: no partition has a row")
        trained: TrainingOutput = outcomes[0]
        return trained

    def _task(self, worker_args: WorkerArgs | None, batches: Iterable[Any]) -> Iterator[Any]:
        """Yield the pickled model, in pieces. An error is returned in the same way, so the driver can raise it."""
        context = BarrierTaskContext.get()
        try:
            outcome: object = self._run_worker(context, worker_args, batches)
        except Exception as error:  # noqa: BLE001
            outcome = error
        content = cloudpickle.dumps(outcome)
        for start in range(0, len(content), _PIECE_BYTES):
            piece = pa.array([content[start : start + _PIECE_BYTES]], pa.binary())
            yield pa.record_batch({"task": pa.array([context.partitionId()], pa.int32()), "piece": piece})

    def _run_worker(
        self, context: BarrierTaskContext, worker_args: WorkerArgs | None, batches: Iterable[Any]
    ) -> TrainingOutput | None:
        number = context.partitionId()
        tasks = context.getTaskInfos()
        if len(tasks) != self.n_workers:
            raise PartitionsError(f"the stage has {len(tasks)} tasks, but num_workers is {self.n_workers}")
        with ExitStack() as stack:
            worker_args = worker_args or self._share_tracker(
                context, tasks[0].address.rpartition(":")[0].strip("[]"), stack
            )
            return worker_args.run(number, context.cpus(), lambda: self.work(batches))

    def _share_tracker(self, context: BarrierTaskContext, host: str, stack: ExitStack) -> WorkerArgs:
        """The first task starts the tracker and tells the others, who must not be left waiting if it cannot."""
        message = ""
        try:
            if context.partitionId() == 0:
                tracker = start_tracker(self.n_workers, host, self.config)
                stack.callback(_close, tracker)
                message = json.dumps(tracker.worker_args())
        finally:
            message = context.allGather(message)[0]
        if not message:
            raise ClusterError("the first task could not start the tracker")
        return WorkerArgs(json.loads(message), self.config)


def _close(tracker: RabitTracker) -> None:
    """Let the other workers finish. If one has failed, it reports that itself."""
    with suppress(ClusterError):
        tracker.wait_for(_LEAVING_SECONDS)
    tracker.free()
