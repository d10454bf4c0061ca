"""Compiles a kernel to PTX, the GPU's portable assembly, with the NVPTX back end of Numba's own LLVM.

No multiplication is fused with an addition unless a helper allows it, so the GPU rounds as the CPU does.
"""

from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from hornbeam.learner.gpu.block import BARRIER, DeviceKernel, ThreadBlock
from hornbeam.runtime.jit import machine
from hornbeam.runtime.jit.cache import KernelCache, source_digest
from hornbeam.runtime.jit.lazy_imports import entries
from hornbeam.runtime.jit.struct import Struct, layout_of

ENTRY = "entry"
LEAST_CAPABILITY = 75  # the driver compiles this PTX for any later GPU
_TRIPLE = "nvptx64-nvidia-cuda"

# Fills a ThreadBlock, field by field, and calls the kernel.
_ENTRY_SOURCE = """
@shared = external addrspace(3) global [0 x i8], align 16
declare {{ptr, i1}} @"{body}"(ptr, ptr)
declare i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
declare void @llvm.nvvm.barrier0()

define void @{barrier}(ptr %block) alwaysinline convergent {{
  call void @llvm.nvvm.barrier0()
  ret void
}}

define ptx_kernel void @{entry}(ptr byval([{n_words} x i64]) align 8 %state, i64 %n_items, i64 %size) {{
  %block = alloca [10 x i64]
  %index32 = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %thread32 = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %index = zext i32 %index32 to i64
  %thread = zext i32 %thread32 to i64
  %memory = addrspacecast ptr addrspace(3) @shared to ptr
{stores}
  call {{ptr, i1}} @"{body}"(ptr %state, ptr %block)
  ret void
}}

!nvvm.annotations = !{{!0}}
!0 = !{{ptr @{entry}, !"maxntidx", i32 {n_threads}}}
"""


def _optimise(module: Any) -> None:
    """Inline everything first: a barrier must be in sight before any branch is copied."""
    builder = llvm.create_pass_builder(_machine(), llvm.create_pipeline_tuning_options(speed_level=3))
    inliner = llvm.create_new_module_pass_manager()
    inliner.add_always_inliner_pass()
    inliner.run(module, builder)
    builder.getModulePassManager().run(module, builder)


@cache
def _machine() -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(_TRIPLE).create_target_machine(
        cpu=f"sm_{LEAST_CAPABILITY}", opt=3, codemodel="default"
    )


def _entry_module(kernel: DeviceKernel, state: type[Struct], body: str) -> Any:
    words = ["i64 %index", "i64 %thread", "i64 %size", "i64 %n_items"]
    for width in (4, 8, 8):
        words += ["ptr %memory", f"i64 {kernel.shared_bytes // width}"]
    stores = "\n".join(
        f"  %word{i} = getelementptr i64, ptr %block, i64 {i}\n  store {word}, ptr %word{i}"
        for i, word in enumerate(words)
    )
    return llvm.parse_assembly(
        _ENTRY_SOURCE.format(
            body=body, barrier=BARRIER, entry=ENTRY, n_words=state.n_words, n_threads=kernel.n_threads, stores=stores
        )
    )


def _compile(kernel: DeviceKernel, state: type[Struct]) -> bytes:
    module, body = entries.portable_module(kernel.function, (state, ThreadBlock))
    entry = _entry_module(kernel, state, body)
    for part in (module, entry):
        part.triple = _TRIPLE
        part.data_layout = str(_machine().target_data)
    module.link_in(entry)
    entries.keep_only(module, ENTRY)
    _optimise(module)
    return str(_machine().emit_assembly(module)).encode()


def ptx_of(kernel: DeviceKernel, state: type[Struct]) -> bytes:
    """The PTX of a kernel for one kind of state, from the disk cache if it is there."""
    cached = KernelCache(kernel.function, kernel.variant)
    facts = _TRIPLE, layout_of(state), machine.target().checks_bounds, source_digest(Path(__file__))
    return bytes(cached.fetch(facts, lambda: _compile(kernel, state)))
