"""Turns a failure in compiled code into an error that says what failed and where.

A compiled function returns only whether it failed. Just before it does, the branch that fails notes
the cause in one record of the process, so code that does not fail pays nothing. The first cause is
kept: a caller that raises because its callee did cannot hide it.
"""

import ctypes
import sys
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm

from hornbeam.runtime.parallel import interrupts

RECORD_FAILURE = "hornbeam_record_failure"
"""The function ``(description, index, size)`` that compiled code calls. ``describe`` makes its first argument."""

RECORD_FAILURE_ON_CPU = f"""
@hornbeam_failure = external global {{ptr, i64, i64}}

define void @{RECORD_FAILURE}(ptr %description, i64 %index, i64 %size) cold noinline nounwind {{
  %exchange = cmpxchg ptr @hornbeam_failure, ptr null, ptr %description seq_cst seq_cst
  %is_first = extractvalue {{ptr, i1}} %exchange, 1
  br i1 %is_first, label %first, label %done
first:
  store i64 %index, ptr getelementptr (i64, ptr @hornbeam_failure, i64 1)
  store i64 %size, ptr getelementptr (i64, ptr @hornbeam_failure, i64 2)
  br label %done
done:
  ret void
}}
"""

RECORD_FAILURE_ON_GPU = f"define void @{RECORD_FAILURE}(ptr, i64, i64) alwaysinline {{ ret void }}"
"""A GPU cannot reach the record."""


class _Record(ctypes.Structure):
    _fields_ = (("description", ctypes.c_char_p), ("index", ctypes.c_int64), ("size", ctypes.c_int64))


_record = _Record()
llvm.add_symbol("hornbeam_failure", ctypes.addressof(_record))


def describe(function: Callable[..., Any], line: int, message: str) -> bytes:
    """A C string for one place that can fail. Its index and size replace ``{index}`` and ``{size}`` in the message.

    It names the module and not the file, because installs in other folders share cached code.
    """
    return f"{function.__module__}\n{function.__name__}\n{line}\n{message}\0".encode()


def failure_of(kernel: Callable[..., Any]) -> BaseException:
    """What to raise when a kernel or task has reported a failure. This clears the record."""
    cause = ""
    if description := _record.description:
        module, function, line, message = description.decode().split("\n", 3)
        message = message.replace("{index}", str(_record.index)).replace("{size}", str(_record.size))
        cause = f" in {function} ({getattr(sys.modules.get(module), '__file__', module)}, line {line}): {message}"
        _record.description = None
    return interrupts.take() or RuntimeError(f"the kernel {kernel.__name__} failed{cause}; this is a fault in Hornbeam")
