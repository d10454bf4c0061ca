"""Numba's two contexts, for types and for IR, with only what kernels use. The user's own Numba is left alone."""

import operator
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from functools import cache
from typing import Any

from hornbeam.runtime.jit.compiler import arrays, ranges, struct_types, vector_types  # noqa: F401 (two only register)
from hornbeam.runtime.jit.compiler.callables import Builtin, Emitter, OwnCallable
from hornbeam.runtime.jit.compiler.functions import function_for
from hornbeam.runtime.jit.compiler.lowering import Convention
from hornbeam.runtime.jit.decorators import Helper
from hornbeam.runtime.jit.intrinsics import Intrinsic, intrinsic
from hornbeam.runtime.jit.machine import target, target_machine
from hornbeam.runtime.jit.numba_internals import (
    BaseTargetContext,
    BaseTypingContext,
    callconv,
    do_minmax,
    errors,
    intrinsic_definition,
    is_overloaded_attribute,
    templates,
    types,
)


def _min_or_max(is_better: Callable[..., Any]) -> Any:
    """Numba's ``min`` or ``max`` of numbers, without the function that it wraps around each use."""

    def define(context: Any, *numbers: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return do_minmax(context, builder, signature.args, arguments, is_better)

        return len(numbers) > 1 and (context.unify_types(*numbers)(*numbers), emit)

    return intrinsic(define)


_REPLACED = {id(min): _min_or_max(operator.lt), id(max): _min_or_max(operator.gt)}


class _Fill(templates.AbstractTemplate):
    key = "fill"
    this: Any

    def generic(self, arguments: Any, keywords: Any) -> Any:
        return templates.signature(types.none, *arguments, recvr=self.this)


class _TypingContext(BaseTypingContext):
    target_context: Any

    def __init__(self) -> None:
        self._types: dict[Any, Any] = {}
        self._signatures: dict[Any, Any] = {}
        self._attribute_types: dict[Any, Any] = {}
        super().__init__()

    def install_registry(self, registry: Any) -> None:
        """Methods that Numba writes in Python are left out: each would load all the rest of it."""
        kept = copy(registry)
        kept.attributes = [kind for kind in registry.attributes if not is_overloaded_attribute(kind)]
        super().install_registry(kept)

    def _callable_type(self, callee: Any) -> Any:
        """The type of a helper or an intrinsic, or what stands here for a type of Numba's."""
        if callee not in self._types:
            self._types[callee] = Builtin(callee) if isinstance(callee, types.Function) else OwnCallable(callee)
        return self._types[callee]

    def _lookup_function(self, value: Any) -> Any:
        found = self.type_of_global(value)
        return self._callable_type(found) if type(found) is types.Function else None

    def resolve_value_type(self, value: Any) -> Any:
        value = _REPLACED.get(id(value), value)
        if definition := intrinsic_definition(value):
            value = intrinsic(definition)
        if isinstance(value, Helper | Intrinsic):
            return self._callable_type(value)
        return (callable(value) and self._lookup_function(value)) or super().resolve_value_type(value)

    def resolve_value_type_prefer_literal(self, value: Any) -> Any:
        return types.maybe_literal(value) or self.resolve_value_type(value)

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        """Remembers each answer, because type inference asks the same question many times."""
        if not all(isinstance(argument, types.Type) for argument in arguments):  # a constant index comes as its value
            return super().resolve_function_type(function, arguments, keywords)
        key = function, tuple(arguments), tuple(dict(keywords).items())
        if self._signatures.get(key) is None:
            function = self._lookup_function(function) or function
            self._signatures[key] = super().resolve_function_type(function, arguments, keywords)
        return self._signatures[key]

    def resolve_getattr(self, kind: Any, name: str) -> Any:
        if (kind, name) not in self._attribute_types:
            is_fill = name == "fill" and isinstance(kind, types.Array)
            found = types.BoundFunction(_Fill, kind) if is_fill else super().resolve_getattr(kind, name)
            self._attribute_types[kind, name] = found
        return self._attribute_types[kind, name]


def _with_bounds_checks(emit: Callable[..., Any]) -> Callable[..., Any]:
    def check_and_emit(*arguments: Any) -> Any:
        arrays.check_integer_indices(*arguments)
        return emit(*arguments)

    return check_and_emit


class _TargetContext(BaseTargetContext):
    allow_dynamic_globals = False
    call_conv = Convention()

    def init(self) -> None:
        self.is32bit = False
        self.enable_boundscheck = target().checks_bounds
        self.error_model = callconv.create_error_model("numpy", self)
        self._sizes: dict[Any, int] = {}

    @property
    def target_data(self) -> Any:
        return target_machine().target_data

    def get_abi_sizeof(self, kind: Any) -> int:
        if kind not in self._sizes:
            self._sizes[kind] = super().get_abi_sizeof(kind)
        return self._sizes[kind]

    def get_constant_generic(self, builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, OwnCallable):
            return self.get_dummy_value()
        return super().get_constant_generic(builder, kind, value)

    def get_function(self, function: Any, signature: Any, _firstcall: bool = True) -> Any:
        signature = signature.as_function()
        emit = self._emitter(function, signature)
        return lambda builder, arguments, loc=None: emit(self, builder, signature, arguments)

    def _emitter(self, function: Any, signature: Any) -> Any:
        key = function.get_impl_key(signature) if isinstance(function, types.Callable) else function
        if isinstance(key, Emitter):
            return key.emit
        if emit := arrays.shortcut(key, signature) or ranges.shortcut(key, signature):
            return emit
        for name in (key, type(function)):
            with suppress(errors.NumbaNotImplementedError):
                emit = self.find_implementation(name, signature.args)
                is_indexing = key is operator.getitem or key is operator.setitem
                return _with_bounds_checks(emit) if is_indexing and self.enable_boundscheck else emit
        raise NotImplementedError(f"{key} cannot be compiled for {signature}")

    def add_linking_libs(self, libraries: Any) -> None:
        """Helpers are linked by ``entries``."""

    def pair_first(self, builder: Any, pair: Any, kind: Any) -> Any:
        return builder.extract_value(pair, 0)

    def pair_second(self, builder: Any, pair: Any, kind: Any) -> Any:
        return builder.extract_value(pair, 1)

    def compile_internal(self, builder: Any, body: Any, signature: Any, arguments: Any, _: Any = None) -> Any:
        """Some of Numba's emitters call a function that is written in Python."""
        function = function_for(self, Helper(body), signature.args, signature.return_type)
        return function.call(self, builder, signature, arguments)


@cache
def target_context() -> Any:
    typing_context = _TypingContext()
    context = typing_context.target_context = _TargetContext(typing_context, "cpu")
    context.refresh()
    return context
