"""``device="cuda:1"``, against a stand-in for CuPy that has two GPUs and records which one is current."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

import hornbeam as hb
from hornbeam.learner.backends.choice import backend_for
from hornbeam.learner.gpu.device import Device
from tests.gpu.simulator import Simulator
from tests.gpu.tables import numbers


@pytest.fixture(autouse=True)
def fresh_back_ends():
    backend_for.cache_clear()
    yield
    backend_for.cache_clear()


@pytest.fixture
def cupy(monkeypatch):
    class Gpu:
        compute_capability = "90"

        def __init__(self, number=None):
            self.id = module.current if number is None else number
            self.attributes = {"MultiProcessorCount": 10 + self.id}

        def use(self):
            module.current = self.id

    def empty(shape, dtype):
        def record(*_):
            module.calls.append(module.current)

        pointer = SimpleNamespace(memset_async=record, copy_from_host_async=record, copy_to_host_async=record)
        return SimpleNamespace(device=Gpu(), data=pointer, shape=shape, dtype=dtype, nbytes=8)

    stream = SimpleNamespace(synchronize=lambda: None)
    cuda = SimpleNamespace(Device=Gpu, runtime=SimpleNamespace(getDeviceCount=lambda: 2))
    cuda.get_current_stream = lambda: stream
    module = SimpleNamespace(current=0, calls=[], cuda=cuda, empty=empty)
    monkeypatch.setitem(sys.modules, "cupy", module)
    return module


def test_each_device_works_on_its_own_gpu_whichever_was_used_last(cupy):
    devices = [Device("cuda"), Device("cuda:1")]
    assert [device.n_processors for device in devices] == [10, 11]
    arrays = [device.empty(1, float) for device in devices]
    assert [array.device.id for array in arrays] == [0, 1]
    for work in (Device.clear, Device.download, lambda device, array: device.copy_in(array, np.zeros(1))):
        for device, array in zip(devices, arrays, strict=True):
            work(device, array)
    assert cupy.calls == [0, 1] * 3


def test_an_array_on_another_gpu_is_refused(cupy):
    array = Device("cuda:0").empty(1, float)
    Device("cuda:0").check_holds(array)
    with pytest.raises(ValueError, match="the data is on GPU 0, but device='cuda:1'"):
        Device("cuda:1").check_holds(array)


def test_a_gpu_that_is_not_there_is_a_clear_error(cupy):
    with pytest.raises(ValueError, match=r"device='cuda:2' was asked for, but .* numbered 0 to 1"):
        hb.train({"device": "cuda:2"}, hb.DMatrix(*numbers(10)), 1)


def test_training_and_prediction_ask_for_the_named_gpu(monkeypatch):
    names = []
    monkeypatch.setattr("hornbeam.learner.backends.gpu.Device", lambda name: names.append(name) or Simulator(name))
    X, y = numbers(500)
    on_cpu, on_gpu = (hb.train({"device": name, "max_depth": 2}, hb.DMatrix(X, y), 2) for name in ("cpu", "cuda:1"))
    np.testing.assert_array_equal(on_gpu.predict(hb.DMatrix(X)), on_cpu.predict(hb.DMatrix(X)))
    assert names == ["cuda:1"]


@pytest.mark.parametrize("name", ["cuda:", "cuda:-1", "cuda:one", "cpu:1"])
def test_a_malformed_name_is_refused(name):
    with pytest.raises(ValueError, match="device must be"):
        hb.Booster({"device": name})
