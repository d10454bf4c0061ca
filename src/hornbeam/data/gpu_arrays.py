"""Arrays that a user keeps on a GPU: CuPy's, PyTorch's, and any other that speaks DLPack."""

from typing import Any

import numpy as np

from hornbeam.runtime.optional import require

_CUDA = 2  # DLPack's number for the kind of device


def is_gpu_array(data: Any) -> bool:
    if isinstance(data, np.ndarray) or hasattr(type(data), "__arrow_c_array__"):
        return False  # asked for its device, an older Arrow's array raises if it has nulls or is not numeric
    return hasattr(type(data), "__dlpack__") and data.__dlpack_device__()[0] == _CUDA


def _cupy() -> Any:
    return require("cupy", "an array on a GPU")


def to_gpu(array: Any) -> Any:
    return _cupy().asarray(array)


def as_cupy(data: Any) -> Any:
    """A view of a GPU array's memory."""
    return _cupy().from_dlpack(data.detach() if hasattr(data, "detach") else data)


def to_host(data: Any) -> Any:
    """A NumPy copy of a GPU array. Anything else is returned as it is."""
    return as_cupy(data).get() if is_gpu_array(data) else data
