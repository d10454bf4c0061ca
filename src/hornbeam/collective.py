"""Training across workers, under XGBoost's names.

Each worker trains on its own rows, inside a context that joins it to the others::

    with CommunicatorContext(**tracker.worker_args(), dmlc_task_id=str(number)):
        booster = hornbeam.train(params, hornbeam.DMatrix(own_rows, own_labels), 100)

Every worker gets the model of all their rows. A context belongs to the thread that entered it.
"""

from hornbeam.distributed.collective import (
    CommunicatorContext,
    Config,
    Op,
    allreduce,
    broadcast,
    empty_matrix,
    finalize,
    get_processor_name,
    get_rank,
    get_world_size,
    init,
    is_distributed,
    signal_error,
    traffic,
)
from hornbeam.errors import ClusterError
from hornbeam.runtime.parallel.current import communicator_print

__all__ = [
    "ClusterError",
    "CommunicatorContext",
    "Config",
    "Op",
    "allreduce",
    "broadcast",
    "communicator_print",
    "empty_matrix",
    "finalize",
    "get_processor_name",
    "get_rank",
    "get_world_size",
    "init",
    "is_distributed",
    "signal_error",
    "traffic",
]
