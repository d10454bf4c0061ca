"""NVIDIA's assembler must accept all that a GPU is given. It needs no GPU."""

import pkgutil
import shutil
import subprocess
from importlib import import_module

import pytest

from hornbeam.learner import gpu
from hornbeam.learner.gpu.block import DeviceKernel, task_kernel
from hornbeam.learner.gpu.gradients import DeviceGradients
from hornbeam.learner.gpu.ptx import LEAST_CAPABILITY, ptx_of
from hornbeam.learner.growth import sampling
from hornbeam.learner.objectives import aft
from hornbeam.learner.objectives.registry import OBJECTIVES
from hornbeam.runtime.jit.cache import KernelCache
from hornbeam.runtime.jit.decorators import Task


def launches():
    """Each kernel, and the state that it takes."""
    modules = [import_module(found.name) for found in pkgutil.walk_packages(gpu.__path__, "hornbeam.learner.gpu.")]
    found = {
        each: next(iter(each.function.__annotations__.values()))
        for module in (*modules, sampling)
        for each in vars(module).values()
        if isinstance(each, DeviceKernel | Task) and each.function.__module__ == module.__name__
    }
    chosen_by_class = [getattr(kind, "gradient_kernel", None) for kind in OBJECTIVES.values() if kind.row_by_row]
    found |= dict.fromkeys(filter(None, [*chosen_by_class, *aft._GRADIENT_KERNELS.values()]), DeviceGradients)
    return [(task_kernel(each) if isinstance(each, Task) else each, state) for each, state in found.items()]


LAUNCHES = launches()
NAMES = [KernelCache(kernel.function, kernel.variant).name for kernel, _ in LAUNCHES]


def test_no_kernel_takes_the_place_of_another_in_the_cache():
    assert len(set(NAMES)) == len(NAMES)


@pytest.mark.parametrize(("kernel", "state"), LAUNCHES, ids=NAMES)
def test_a_kernel_assembles(kernel, state, tmp_path):
    ptx = ptx_of(kernel, state)
    assert b".extern .func" not in ptx, "a GPU has no C library to call"
    assert b".approx" not in ptx, "it would round otherwise than the CPU"
    if not shutil.which("ptxas"):
        pytest.skip("ptxas is not installed")
    (tmp_path / "kernel.ptx").write_bytes(ptx)
    subprocess.run(["ptxas", f"-arch=sm_{LEAST_CAPABILITY}", "kernel.ptx"], cwd=tmp_path, check=True)
