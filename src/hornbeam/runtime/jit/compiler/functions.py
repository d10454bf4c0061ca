"""A Python function for one set of argument types: typed when a caller is, and lowered when a call is written."""

import itertools
from collections.abc import Callable
from functools import cache, cached_property
from types import SimpleNamespace
from typing import Any, get_args

import llvmlite.binding as llvm
import numba
import numpy as np
from llvmlite import ir
from numba.core import analysis, bytecode, cgutils, fastmathpass, interpreter, ssa, transforms, typed_passes, types
from numba.core.rewrites import static_binop, static_getitem, static_raise

from hornbeam.runtime.jit.compiler.lowering import Lowering, declare
from hornbeam.runtime.jit.decorators import Helper
from hornbeam.runtime.jit.machine import target, target_machine
from hornbeam.runtime.jit.subroutines import Piece

_REWRITES = static_getitem.RewriteConstGetitems, static_raise.RewriteConstRaises, static_binop.DetectStaticBinops
_numbers = itertools.count()


def new_module() -> Any:
    module = ir.Module()
    module.triple = target().triple
    module.data_layout = str(target_machine().target_data)
    return module


def annotated_result(function: Callable[..., Any]) -> Any:
    """The type of a result that callers must know without compiling the function."""

    def convert(annotation: Any) -> Any:
        if parts := get_args(annotation):
            return types.Tuple([convert(part) for part in parts])
        return types.none if annotation is None else numba.from_dtype(np.dtype(annotation))

    return convert(function.__annotations__.get("return"))


def _read(function: Callable[..., Any], argument_types: tuple[Any, ...]) -> Any:
    """Numba's statements for a function's bytecode, in static single assignment form."""
    identity = bytecode.FunctionIdentity.from_function(function)
    body = interpreter.Interpreter(identity).interpret(bytecode.ByteCode(identity))
    body.blocks = transforms.canonicalize_cfg(body.blocks)
    if types.none in argument_types or function.__closure__:
        analysis.dead_branch_prune(body, argument_types)
    for rewrite in [kind(None) for kind in _REWRITES]:
        for label, block in list(body.blocks.items()):
            if rewrite.match(body, block, None, None):
                body.blocks[label] = rewrite.apply()
    return ssa.reconstruct_ssa(body)


class Function:
    """A helper, a piece or the body of an entry point. Make it with ``function_for``."""

    def __init__(self, context: Any, helper: Helper, argument_types: tuple[Any, ...], result_type: Any) -> None:
        self.helper = helper
        self._context = context
        self._argument_types = argument_types
        self.is_piece = isinstance(helper, Piece)
        self._result_type = annotated_result(helper.py_func) if self.is_piece else result_type
        self.symbol = f"{helper.__name__}.{next(_numbers)}"

    @cached_property
    def _typed(self) -> Any:
        context = self._context
        body = _read(self.helper.py_func, self._argument_types)
        typemap, result, calltypes, _ = typed_passes.type_inference_stage(
            context.typing_context, context, body, self._argument_types, self._result_type
        )
        return SimpleNamespace(body=body, typemap=typemap, restype=result, calltypes=calltypes)

    @cached_property
    def signature(self) -> Any:
        result = self._typed.restype if self._result_type is None else self._result_type
        return result(*self._argument_types)

    @cached_property
    def _lowered(self) -> tuple[Any, list["Function"], bool]:
        module = new_module()
        typed = self._typed
        module.callees = []
        function = declare(self._context, module, self.symbol, self.signature)
        function.attributes.add("alwaysinline")
        function.can_raise = False
        Lowering(self._context, function, typed_passes.PreLowerStripPhis()._strip_phi_nodes(typed.body), typed).lower()
        if self.helper.fast_math:
            fastmathpass.rewrite_module(module, SimpleNamespace(flags=self.helper.fast_math))
        del self._typed
        return llvm.parse_assembly(str(module)), module.callees, function.can_raise

    @property
    def module(self) -> Any:
        """Its IR, in which the functions that it calls are only declared."""
        return self._lowered[0]

    @property
    def callees(self) -> list["Function"]:
        return self._lowered[1]

    def call(self, context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        """Write a call. If it raises, so does the caller."""
        builder.module.callees.append(self)
        outcome = builder.call(declare(context, builder.module, self.symbol, self.signature), arguments)
        if self.is_piece or self._lowered[2]:
            with cgutils.if_unlikely(builder, builder.extract_value(outcome, 1)):
                context.call_conv.return_exc(builder)
        return builder.extract_value(outcome, 0)


@cache
def function_for(context: Any, helper: Helper, argument_types: tuple[Any, ...], result_type: Any = None) -> Function:
    """The result's type is inferred unless it is given."""
    return Function(context, helper, argument_types, result_type)
