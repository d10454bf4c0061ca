"""Every name that Hornbeam takes from Numba. No other module imports it, as a test checks.

Most of them are outside Numba's documented API and may change in any release, which is why
pyproject.toml has an upper limit. To try a new version, start here. Then check the methods that
``compiler/contexts.py``, ``callables.py`` and ``lowering.py`` override in the classes named here.

Importing this module imports Numba, which is slow. Outside ``compiler/``, use ``lazy_imports.py``.
"""

from collections.abc import Callable
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from numba import from_dtype
from numba.core import (
    analysis,
    bytecode,
    callconv,
    cgutils,
    compiler,
    cpu,
    debuginfo,
    errors,
    extending,
    fastmathpass,
    interpreter,
    lowering,
    ssa,
    targetconfig,
    transforms,
    typed_passes,
    types,
)
from numba.core import ir as statements
from numba.core.compiler_lock import global_compiler_lock
from numba.core.rewrites import static_binop, static_getitem, static_raise
from numba.core.typing import mathdecl, npydecl, templates
from numba.core.typing.context import Context
from numba.cpython import mathimpl
from numba.cpython.builtins import do_minmax
from numba.extending import (
    infer_getattr,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    type_callable,
)
from numba.np import npyimpl

__all__ = [
    "analysis",
    "callconv",
    "cgutils",
    "do_minmax",
    "errors",
    "from_dtype",
    "global_compiler_lock",
    "infer_getattr",
    "lower_builtin",
    "lower_getattr_generic",
    "lower_setattr_generic",
    "models",
    "register_model",
    "statements",
    "templates",
    "type_callable",
    "types",
]

# Strings, containers, linear algebra and the like would take as long to load as a kernel takes to compile.
_IMPLEMENTATIONS = "cpython.iterators cpython.numbers cpython.rangeobj cpython.slicing cpython.tupleobj np.arrayobj"
_REWRITES = static_getitem.RewriteConstGetitems, static_raise.RewriteConstRaises, static_binop.DetectStaticBinops

ARRAY_SIZE, ARRAY_ITEM_SIZE, ARRAY_DATA, ARRAY_SHAPE, ARRAY_STRIDES = range(2, 7)
"""The positions of the fields in the LLVM structure that holds an array."""

RANGE_START, RANGE_STOP, RANGE_STEP = range(3)
"""The same for a range, and for its iterator, whose first field is a pointer to the counter."""


def default_flags() -> Any:
    """A context manager that sets the compiler options, which some of Numba's stages look up."""
    return targetconfig.ConfigStack().enter(compiler.Flags())


def read_function(function: Callable[..., Any], argument_types: tuple[Any, ...]) -> Any:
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


def infer_types(context: Any, body: Any, argument_types: tuple[Any, ...], result_type: Any) -> Any:
    """The types of a function's variables, result and calls, under the names that lowering expects."""
    typemap, restype, calltypes, _ = typed_passes.type_inference_stage(
        context.typing_context, context, body, argument_types, result_type
    )
    return SimpleNamespace(body=body, typemap=typemap, restype=restype, calltypes=calltypes)


def without_phi_nodes(body: Any) -> Any:
    """Statements out of static single assignment form, as lowering needs them."""
    return typed_passes.PreLowerStripPhis()._strip_phi_nodes(body)


def allow_fast_math(module: Any, flags: tuple[str, ...]) -> None:
    """Set LLVM's fast-math flags on every floating-point instruction of a module."""
    fastmathpass.rewrite_module(module, SimpleNamespace(flags=flags))


def intrinsic_definition(value: Any) -> Any:
    """The function under one of Numba's own ``@intrinsic`` decorators, or None for any other value."""
    return value._defn if isinstance(value, extending._Intrinsic) else None


def overload_definition(template: Any) -> Any:
    """The function under the ``@overload`` that made a typing template, or None for any other template."""
    return template._overload_func if issubclass(template, templates._OverloadFunctionTemplate) else None


def is_overloaded_attribute(template: Any) -> bool:
    """Whether a typing template is that of an attribute or method that Numba writes in Python."""
    return issubclass(template, templates._OverloadAttributeTemplate)


class BaseTypingContext(Context):
    """Infers types, and knows ``math`` and NumPy's functions of numbers."""

    def load_additional_registries(self) -> None:
        self.install_registry(mathdecl.registry)
        self.install_registry(npydecl.registry)

    def type_of_global(self, value: Any) -> Any:
        """The type that is registered for a function or module, or None."""
        return self._lookup_global(value)


class BaseTargetContext(cpu.CPUContext):
    """Writes LLVM's IR for numbers, tuples, ranges and arrays."""

    def load_additional_registries(self) -> None:
        for name in _IMPLEMENTATIONS.split():
            import_module(f"numba.{name}")
        for registry in (mathimpl.registry, npyimpl.registry):
            self.install_registry(registry)

    def find_implementation(self, key: Any, argument_types: tuple[Any, ...]) -> Any:
        """The registered function that writes an operation's IR. Raises ``NumbaNotImplementedError`` if none does."""
        return self._defns[key].find(argument_types)


class BaseLowering(lowering.Lower):
    """Translates each statement to LLVM's IR, without debugging information."""

    debuginfo = debuginfo.DummyDIBuilder(None, None, None, None)
    _loc_notify_registry = ()
