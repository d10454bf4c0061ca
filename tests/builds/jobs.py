"""What test_instruction_sets.py runs in processes that compile for one processor or another."""

import pickle
from pathlib import Path
from unittest import mock

from hornbeam.cli import warmup
from hornbeam.cli.main import main
from hornbeam.runtime.jit.decorators import Kernel, Task


def kernels():
    return {entry.cache.name: entry for entry in warmup.cpu_entry_points() if isinstance(entry, Kernel)}


def save_signatures(path):
    """The argument types of each ``@kernel``, which only running it shows."""
    warmup.rehearse()
    Path(path).write_bytes(pickle.dumps({name: list(entry.addresses) for name, entry in kernels().items()}))


def compile_everything(path):
    """The warm-up, with saved argument types in place of its small jobs, so that no compiled code runs."""

    def compile_kernels():
        signatures = pickle.loads(Path(path).read_bytes())
        for name, entry in kernels().items():
            for signature in signatures[name]:
                entry.address_of(signature, "kernel", signature)

    with (
        mock.patch.object(warmup, "rehearse", compile_kernels),
        mock.patch.object(Kernel, "__call__", None),  # this machine may be unable to run the code
        mock.patch.object(Task, "call", None),
    ):
        assert main(["warmup"]) == 0
