"""Makes the machine code of a task, a kernel or a subroutine: a C wrapper and all that it calls, optimised as one."""

import gc
import os
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir

from hornbeam.runtime.jit.compiler.arrays import contiguous_array, strided_array
from hornbeam.runtime.jit.compiler.contexts import target_context
from hornbeam.runtime.jit.compiler.functions import Function, annotated_result, function_for, new_module
from hornbeam.runtime.jit.compiler.lowering import declare
from hornbeam.runtime.jit.compiler.struct_types import type_of
from hornbeam.runtime.jit.decorators import Code, Helper
from hornbeam.runtime.jit.failures import RECORD_FAILURE_ON_CPU, RECORD_FAILURE_ON_GPU
from hornbeam.runtime.jit.intrinsics import call_llvm
from hornbeam.runtime.jit.machine import held_over_fork, lock, target_machine
from hornbeam.runtime.jit.numba_internals import cgutils, default_flags, from_dtype, global_compiler_lock, types
from hornbeam.runtime.jit.subroutines import FILL_SLOT, Subroutine
from hornbeam.runtime.simd.lanes import I32, I64

_DATA, _SHAPE, _STRIDES = (object.__basicsize__ + 8 * word for word in (0, 2, 3))  # in NumPy's PyArrayObject

with lock:
    held_over_fork.append(global_compiler_lock)  # the user's own Numba may be compiling


@contextmanager
def _compiling() -> Iterator[Any]:
    """Takes the locks and gives the context. Garbage collection is paused: it would only walk objects still in use."""
    with lock, global_compiler_lock, default_flags():
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            yield target_context()
        finally:
            if was_collecting:
                gc.enable()


def build(function: Callable[..., Any], role: str, arguments: Any) -> Code:
    """Compile a function for one set of argument types, in a role: "task", "kernel" or "subroutine"."""
    with _compiling() as context:
        symbol = f"{function.__name__}_{os.urandom(8).hex()}"
        wrapper = new_module()
        body = _WRAPPERS[role](context, wrapper, symbol, Helper(function), arguments)
        module = llvm.parse_assembly(str(wrapper))
        requests = []
        for callee in _reached_from(body, into_subroutines=False):
            if isinstance(callee.helper, Subroutine):
                requests.append(callee.helper.request(callee.signature.args))
                module.link_in(_stub(context, callee, requests[-1]))
            else:
                module.link_in(callee.module.clone())
        _link_source(module, RECORD_FAILURE_ON_CPU)
        keep_only(module, symbol)
        _optimise(module)
        return Code(symbol, target_machine().emit_object(module), requests)


def portable_module(function: Callable[..., None], structs: tuple[Any, ...]) -> tuple[Any, str]:
    """The IR of a function of some ``Struct`` classes, not yet fitted to a processor, and its name there."""
    with _compiling() as context:
        body = function_for(context, Helper(function), tuple(map(type_of, structs)))
        module, *others = (callee.module.clone() for callee in _reached_from(body, into_subroutines=True))
        for other in others:
            module.link_in(other)
        _link_source(module, RECORD_FAILURE_ON_GPU)
        return module, body.symbol


def _link_source(module: Any, source: str) -> None:
    """Add definitions that are given as the text of LLVM's IR."""
    addition = llvm.parse_assembly(source)
    addition.triple = module.triple
    addition.data_layout = module.data_layout
    module.link_in(addition)


def _reached_from(body: Function, into_subroutines: bool) -> list[Function]:
    """A function and all that it calls, directly or not."""
    reached = [body]
    for function in reached:
        if into_subroutines or not function.is_subroutine:
            reached += [callee for callee in dict.fromkeys(function.callees) if callee not in reached]
    return reached


def keep_only(module: Any, entry: str) -> None:
    """Let the optimiser drop whatever the entry point does not need."""
    module.verify()
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name != entry:
            symbol.linkage = "internal"


def _optimise(module: Any) -> None:
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization = True
    options.slp_vectorization = False
    passes = llvm.create_pass_builder(target_machine(), options)
    passes.getModulePassManager().run(module, passes)
    for function in module.functions:
        if function.is_declaration and function.name.startswith(("numba", "NRT")):
            raise TypeError(f"compiled code calls {function.name}, which a process without Numba lacks")


def _begin(module: Any, symbol: str, n_words: int) -> Any:
    """A C function of integers or addresses, which returns whether it failed."""
    return ir.IRBuilder(ir.Function(module, ir.FunctionType(I32, [I64] * n_words), symbol).append_basic_block())


def _call(context: Any, builder: Any, body: Function, arguments: Any) -> Any:
    return builder.call(declare(context, builder.module, body.symbol, body.signature), arguments)


def _wrap_task(context: Any, module: Any, symbol: str, helper: Helper, struct: Any) -> Function:
    n_integers = helper.py_func.__code__.co_argcount - 1
    body = function_for(context, helper, (type_of(struct), *[types.int64] * n_integers))
    builder = _begin(module, symbol, 1 + n_integers)
    state, *integers = builder.function.args
    outcome = _call(context, builder, body, [builder.inttoptr(state, I64.as_pointer()), *integers])
    builder.ret(builder.zext(builder.extract_value(outcome, 1), I32))
    return body


def _wrap_kernel(context: Any, module: Any, symbol: str, helper: Helper, signature: Any) -> Function:
    """The result and every argument come as NumPy's own objects, which spares Python looking up their addresses."""
    builder = _begin(module, symbol, 1 + len(signature))
    result, *arrays = builder.function.args
    unboxed = [_unbox(context, builder, array, *described) for array, described in zip(arrays, signature, strict=True)]
    kinds, values = zip(*unboxed, strict=True)
    body = function_for(context, helper, kinds, result_type := annotated_result(helper.py_func))
    outcome = _call(context, builder, body, values)
    if result_type != types.none:
        place = _pointer_at(builder, result, _DATA, context.get_data_type(result_type))
        context.pack_value(builder, result_type, builder.extract_value(outcome, 0), place)
    builder.ret(builder.zext(builder.extract_value(outcome, 1), I32))
    return body


def _pointer_at(builder: Any, address: Any, offset: int, kind: Any) -> Any:
    return builder.load(builder.inttoptr(builder.add(address, I64(offset)), kind.as_pointer().as_pointer()))


def _unbox(
    context: Any, builder: Any, array: Any, dtype: Any, ndim: int, is_contiguous: bool, tuple_length: int
) -> tuple[Any, Any]:
    """The type and the value of a kernel's argument."""

    def elements(offset: int, count: int) -> list[Any]:
        return [builder.load(builder.gep(_pointer_at(builder, array, offset, I64), [I64(i)])) for i in range(count)]

    item = from_dtype(dtype)
    data = _pointer_at(builder, array, _DATA, context.get_data_type(item))
    if not ndim:
        return item, context.unpack_value(builder, item, data)
    if tuple_length:
        numbers = [context.unpack_value(builder, item, builder.gep(data, [I64(i)])) for i in range(tuple_length)]
        return types.UniTuple(item, tuple_length), cgutils.pack_array(builder, numbers)
    kind = types.Array(item, ndim, "C" if is_contiguous else "A")
    shape = elements(_SHAPE, ndim)
    if is_contiguous:
        return kind, contiguous_array(context, builder, kind, data, shape)
    return kind, strided_array(context, builder, kind, data, shape, elements(_STRIDES, ndim))


def _wrap_subroutine(context: Any, module: Any, symbol: str, helper: Helper, argument_types: bytes) -> Function:
    body = function_for(context, helper, pickle.loads(argument_types), annotated_result(helper.py_func))
    builder = ir.IRBuilder(declare(context, module, symbol, body.signature).append_basic_block())
    builder.ret(_call(context, builder, body, builder.function.args))
    return body


_WRAPPERS = {"task": _wrap_task, "kernel": _wrap_kernel, "subroutine": _wrap_subroutine}


def _stub(context: Any, subroutine: Function, request: bytes) -> Any:
    """What a caller holds of a subroutine: a call through a slot, which Python fills with its address at first use."""
    module = new_module()
    function = declare(context, module, subroutine.symbol, subroutine.signature)
    function.attributes.add("alwaysinline")
    builder = ir.IRBuilder(function.append_basic_block())
    slot = ir.GlobalVariable(module, I64, f"{subroutine.symbol}.slot")
    slot.initializer = I64(0)
    text = cgutils.global_constant(module, f"{subroutine.symbol}.request", cgutils.make_bytearray(request))
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(slot))):
        for is_repeated in range(2):
            with builder.if_then(cgutils.is_null(builder, builder.load(slot))):
                call_llvm(builder, FILL_SLOT, ir.VoidType(), [text, I64(len(request)), slot, I64(is_repeated)])
        with builder.if_then(cgutils.is_null(builder, builder.load(slot))):
            context.call_conv.propagate(builder)
    builder.ret(builder.call(builder.inttoptr(builder.load(slot), function.type), function.args))
    return llvm.parse_assembly(str(module))
