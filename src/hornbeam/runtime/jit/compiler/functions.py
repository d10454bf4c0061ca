"""A Python function for one set of argument types: typed when a caller is, and lowered when a call is written."""

import itertools
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any, get_args

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir

from hornbeam.runtime.jit.compiler.lowering import Lowering, declare
from hornbeam.runtime.jit.decorators import Helper
from hornbeam.runtime.jit.machine import target, target_machine
from hornbeam.runtime.jit.numba_internals import (
    allow_fast_math,
    cgutils,
    from_dtype,
    infer_types,
    read_function,
    types,
    without_phi_nodes,
)
from hornbeam.runtime.jit.subroutines import Subroutine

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
        return types.none if annotation is None else from_dtype(np.dtype(annotation))

    return convert(function.__annotations__.get("return"))


class Function:
    """A helper, a subroutine or the body of an entry point. Make it with ``function_for``."""

    def __init__(self, context: Any, helper: Helper, argument_types: tuple[Any, ...], result_type: Any) -> None:
        self.helper = helper
        self._context = context
        self._argument_types = argument_types
        self.is_subroutine = isinstance(helper, Subroutine)
        self._result_type = annotated_result(helper.py_func) if self.is_subroutine else result_type
        self.symbol = f"{helper.__name__}.{next(_numbers)}"

    @cached_property
    def _typed(self) -> Any:
        body = read_function(self.helper.py_func, self._argument_types)
        return infer_types(self._context, body, self._argument_types, self._result_type)

    @cached_property
    def signature(self) -> Any:
        result = self._typed.restype if self._result_type is None else self._result_type
        return result(*self._argument_types)

    @cached_property
    def _lowered(self) -> tuple[Any, list["Function"], bool]:
        """Its IR, the functions that it calls, and whether it can fail."""
        module = new_module()
        typed = self._typed
        module.callees = []
        function = declare(self._context, module, self.symbol, self.signature)
        function.attributes.add("alwaysinline")
        function.can_raise = False
        function.python_function = self.helper.py_func
        Lowering(self._context, function, without_phi_nodes(typed.body), typed).lower()
        if self.helper.fast_math:
            allow_fast_math(module, self.helper.fast_math)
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
        if self.is_subroutine or self._lowered[2]:
            with cgutils.if_unlikely(builder, builder.extract_value(outcome, 1)):
                context.call_conv.propagate(builder)
        return builder.extract_value(outcome, 0)


@cache
def function_for(context: Any, helper: Helper, argument_types: tuple[Any, ...], result_type: Any = None) -> Function:
    """The result's type is inferred unless it is given."""
    return Function(context, helper, argument_types, result_type)
