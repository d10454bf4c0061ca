"""The types of what compiled code calls: helpers, intrinsics, and the functions that Numba knows."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

from hornbeam.runtime.jit.compiler.functions import function_for
from hornbeam.runtime.jit.decorators import Helper
from hornbeam.runtime.jit.intrinsics import Intrinsic
from hornbeam.runtime.jit.numba_internals import errors, models, overload_definition, register_model, templates, types


class Emitter:
    """In place of the key by which Numba looks up an operation's IR, the function that writes it."""

    def __init__(self, emit: Callable[..., Any]) -> None:
        self.emit = emit


class OwnCallable(types.Callable, types.Dummy):
    """The type of one helper or intrinsic."""

    def __init__(self, callee: Helper | Intrinsic) -> None:
        self._callee = callee
        self._emitters: dict[Any, Emitter] = {}
        super().__init__(f"{type(callee).__name__}({callee.__name__})")

    @property
    def key(self) -> Any:
        return self._callee

    def get_call_type(self, context: Any, arguments: Any, keywords: Any) -> Any:
        if isinstance(self._callee, Helper):
            signature, emit = _type_helper(context.target_context, self._callee, arguments, keywords)
        else:
            signature, emit = _type_intrinsic(context, self._callee, arguments)
        self._emitters[signature.args] = Emitter(emit)
        return signature

    def get_impl_key(self, signature: Any) -> Emitter:
        return self._emitters[signature.args]

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [], True


register_model(OwnCallable)(models.OpaqueModel)


def _type_helper(context: Any, helper: Helper, arguments: Any, keywords: Any) -> tuple[Any, Any]:
    """Constants do not get a compilation each: they reach the body when it is inlined."""
    parameters = inspect.signature(helper.py_func)
    folded = templates.fold_arguments(
        parameters,
        [types.unliteral(argument) for argument in arguments],
        {name: types.unliteral(argument) for name, argument in dict(keywords).items()},
        lambda _, __, given: given,
        lambda _, __, default: context.typing_context.resolve_value_type(default),
        lambda _, __, rest: types.StarArgTuple(rest),
    )
    function = function_for(context, helper, folded)
    return function.signature.replace(pysig=parameters), function.call


def _type_intrinsic(context: Any, intrinsic: Intrinsic, arguments: Any) -> tuple[Any, Any]:
    """A definition that needs the value of a constant declines the plain type."""
    for given in ([types.unliteral(argument) for argument in arguments], arguments):
        if found := intrinsic.definition(context, *given):
            return found[0], found[1]
    raise errors.TypingError(f"{intrinsic.__name__} does not take {arguments}")


class Builtin(types.Function):
    """One of Numba's functions or operators. It searches its many templates only once for each set of types."""

    def __init__(self, original: Any) -> None:
        super().__init__([_as_helper(template) for template in original.templates])
        self._signatures: dict[Any, Any] = {}

    def get_call_type(self, context: Any, arguments: Any, keywords: Any) -> Any:
        key = tuple(arguments), tuple(dict(keywords).items())
        if key not in self._signatures:
            self._signatures[key] = super().get_call_type(context, arguments, keywords)
        return self._signatures[key]


@cache
def _as_helper(template: Any) -> Any:
    """A typing template that compiles what Numba implements in Python as a helper. Other templates stay as they are."""
    definition = overload_definition(template)
    if definition is None:
        return template

    class AsHelper(template):  # type: ignore[misc]
        def generic(self, arguments: Any, keywords: Any) -> Any:
            try:
                inspect.signature(definition).bind(*arguments, **keywords)
            except TypeError:
                return None
            if (body := definition(*arguments, **keywords)) is None:
                return None
            signature, self._emit = _type_helper(self.context.target_context, Helper(body), arguments, keywords)
            return signature

        def get_impl_key(self, signature: Any) -> Emitter:
            return Emitter(self._emit)

    return AsHelper
