"""Compiles a helper only as far as LLVM's IR, to be optimised once, inside its caller.

Numba would optimise each helper and generate its machine code, then do both again in every caller
up the chain. With many small helpers, that is half of the time that a first run waits.
"""

from typing import Any

from numba.core import codegen, compiler, registry, types


class _InlineLibrary(codegen.JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        """Left to the library that this one is linked into."""

    def _finalize_final_module(self) -> None:
        self._finalized = True


class InlineCompiler(compiler.Compiler):
    """Numba's usual passes, writing to a library that never becomes machine code."""

    def __init__(self, typing_context: Any, context: Any, library: Any, *others: Any) -> None:
        context = context.subtarget(get_executable=lambda *_: object())  # it only serves as a key
        library = _InlineLibrary(context.codegen(), "helper")  # type: ignore[no-untyped-call]
        super().__init__(typing_context, context, library, *others)  # type: ignore[no-untyped-call]


class InlineDispatcher(registry.CPUDispatcher):
    """A function that compiled code can call and Python cannot."""

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """Constants do not get a compilation each: they reach the body when it is inlined."""
        return super().get_call_template([types.unliteral(argument) for argument in arguments], keywords)

    def add_overload(self, result: Any) -> None:
        self.overloads[tuple(result.signature.args)] = result

    def _compile_for_args(self, *_: Any) -> None:
        raise TypeError("a helper can be called from compiled code only; its py_func is plain Python")
