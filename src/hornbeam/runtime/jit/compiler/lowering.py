"""Writes a typed function as LLVM's IR.

A function takes its arguments as they are, and returns its result together with whether it raised.
``failures.py`` keeps what it raised. Nothing counts references, so Numba's ``del`` statements are not needed.
"""

import operator
from collections import Counter
from typing import Any

from llvmlite import ir

from hornbeam.runtime.jit.failures import RECORD_FAILURE, describe
from hornbeam.runtime.jit.intrinsics import I8, call_llvm
from hornbeam.runtime.jit.numba_internals import BaseLowering, analysis, cgutils, statements
from hornbeam.runtime.simd.lanes import I64

_TRUTH = ir.IntType(1)


def declare(context: Any, module: Any, symbol: str, signature: Any) -> Any:
    """A function of Numba's types, under this module's convention."""
    result = ir.LiteralStructType([context.get_value_type(signature.return_type), _TRUTH])
    kind = ir.FunctionType(result, [context.get_value_type(argument) for argument in signature.args])
    return cgutils.get_or_insert_function(module, kind, symbol)


class Convention:
    """The part of Numba's calling convention that ends a function."""

    def return_value(self, builder: Any, value: Any) -> None:
        builder.ret(builder.insert_value(builder.function.ftype.return_type(None), value, 0))

    def propagate(self, builder: Any) -> None:
        """Fail because a callee did, which has recorded the cause."""
        builder.function.can_raise = True
        builder.ret(builder.function.ftype.return_type([None, True]))

    def fail(self, builder: Any, message: str, index: Any = None, size: Any = None) -> None:
        """Record a cause, at the line that is being lowered, and fail. ``index`` and ``size`` are int64 values."""
        function = builder.function
        text = cgutils.make_bytearray(describe(function.python_function, function.line, message))
        constant = cgutils.global_constant(builder.module, "failure", text)
        numbers = [I64(0), I64(0)] if index is None else [index, size]
        call_llvm(builder, RECORD_FAILURE, ir.VoidType(), [constant.bitcast(I8.as_pointer()), *numbers])
        self.propagate(builder)

    def return_user_exc(self, builder: Any, exc: type, exc_args: Any = None, **_: Any) -> None:
        """Numba calls this for a ``raise`` statement, and where one of its own checks fails."""
        self.fail(builder, ": ".join([exc.__name__, *map(str, exc_args or ())]))


class Lowering(BaseLowering):
    """Numba's translation of each statement, with variables in registers where they are set only once."""

    def __init__(self, context: Any, function: Any, body: Any, typed: Any) -> None:
        self.context = context
        self.function = function
        self.func_ir = body
        self.blocks = body.blocks
        self.fndesc = typed
        self.fnargs = function.args
        self.builder = ir.IRBuilder(function.append_basic_block())
        self._values: dict[str, Any] = {}
        self._slots: dict[str, Any] = {}
        self._times_set = Counter(
            statement.target.name for block in body.blocks.values() for statement in block.find_insts(statements.Assign)
        )

    def lower(self) -> None:
        """A block comes after those that dominate it, and so after the values that it uses."""
        order = analysis.compute_cfg_from_blocks(self.blocks).topo_order()
        self.blkmap = {label: self.function.append_basic_block() for label in order}
        self.builder.branch(self.blkmap[order[0]])
        for label in order:
            self.builder.position_at_end(self.blkmap[label])
            for statement in self.blocks[label].body:
                self.loc = statement.loc
                self.function.line = statement.loc.line
                self.lower_inst(statement)

    def lower_inst(self, statement: Any) -> None:
        if isinstance(statement, statements.Assign):
            self.storevar(self.lower_assign(self.typeof(statement.target.name), statement), statement.target.name)
        elif isinstance(statement, statements.Return):
            self.call_conv.return_value(self.builder, self.loadvar(statement.value.name))
        else:
            super().lower_inst(statement)

    def lower_binop(self, result_type: Any, expression: Any, operation: Any) -> Any:
        """Only a power has a form for a constant operand, which Numba would seek for every operator."""
        if operation not in (operator.pow, operator.ipow):
            expression.static_lhs = expression.static_rhs = statements.UNDEFINED
        return super().lower_binop(result_type, expression, operation)

    def _slot(self, name: str) -> Any:
        if name not in self._slots:
            self._slots[name] = cgutils.alloca_once(self.builder, self.context.get_value_type(self.typeof(name)))
        return self._slots[name]

    def loadvar(self, name: str) -> Any:
        return self._values[name] if self._times_set[name] == 1 else self.builder.load(self._slot(name))

    def storevar(self, value: Any, name: str, argidx: Any = None) -> None:
        if self._times_set[name] == 1:
            self._values[name] = value
        else:
            self.builder.store(value, self._slot(name))
