"""What may happen to a process while it compiles for the first time."""

import subprocess
import sys

import pytest

PRELUDE = """
import os, signal, sys, threading, time, warnings
import numpy as np
from hornbeam.data.binning.summary import summarise
from hornbeam.runtime.jit import notice
from hornbeam.runtime.parallel.team import _run_or_serve

def on_import(module, action):
    class Finder:
        def find_spec(self, name, *_):
            if name == module:
                sys.meta_path.remove(self)
                action()
    sys.meta_path.insert(0, Finder())

def count():
    return summarise(np.ones((1, 3)), None, 2).weights[0, 0]

notice.silence()
warnings.simplefilter("ignore", DeprecationWarning)
signal.signal(signal.SIGINT, signal.default_int_handler)
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a script with an empty cache, and gives what it printed to both streams."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("HORNBEAM_PRECOMPILED", "0")
    return lambda script: subprocess.check_output(
        [sys.executable, "-u", "-c", PRELUDE + script], stderr=subprocess.STDOUT, text=True, timeout=120
    )


def test_ctrl_c_while_numba_is_imported_leaves_it_usable(run):
    script = """
on_import("numba.core.cpu", lambda: signal.raise_signal(signal.SIGINT))
try:
    count()
except KeyboardInterrupt:
    print("stopped", count(), signal.getsignal(signal.SIGINT) is signal.default_int_handler)
"""
    assert run(script) == "stopped 3.0 True\n"


def test_a_fork_while_another_thread_imports_the_compiler_and_compiles(run):
    script = """
from hornbeam.learner.cpu.quantise import summarise_gradients
begun = threading.Event()
on_import("numba", begun.set)
others = [threading.Thread(target=getattr, args=(task, "call")) for task in (_run_or_serve, summarise_gradients)]
others[0].start()
begun.wait()
threading.Timer(0.05, others[1].start).start()  # it waits behind the fork
if os.fork() == 0:
    signal.alarm(100)
    os._exit(not (summarise_gradients.call and count() == 3))
print(os.wait()[1], count())
"""
    assert run(script) == "0 3.0\n"


def test_a_processor_that_llvm_does_not_know_is_only_a_warning(run, monkeypatch):
    monkeypatch.setenv("NUMBA_CPU_NAME", "native")
    *warnings, result = run("print(count())").splitlines()
    assert result == "3.0"
    assert "'native' is not a recognized processor" in warnings[0]
