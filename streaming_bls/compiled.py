"""Decorators that compile functions with numba."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, Generic, TypeVar

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.typing.collections import NamedTupleAttribute
from numba.experimental import structref
from numba.extending import infer_getattr, overload_method, register_jitable

from streaming_bls.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])
Interface = TypeVar("Interface", bound=type)
Value = TypeVar("Value")

_PROTOCOLS: list[type] = []
# Sums may be reordered so that they vectorise; infinities and NaNs keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}
OPTIONS: dict[str, Any] = {"fastmath": _FAST_MATH, "error_model": "numpy", "no_cfunc_wrapper": True}


class _LinkedOnly(JITCodeLibrary):
    """Code that is only ever linked into a kernel, which then optimises and emits all of it."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _InnerCompiler(Compiler):
    """numba would make machine code for each inner function, with all that it calls, and so for a
    leaf once at every level above it."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        context = self.state.targetctx
        self.state.library = _LinkedOnly(context.codegen(), function.__qualname__)
        self.state.flags = self.state.flags.copy()
        self.state.flags.no_compile = True
        result = super().compile_extra(function)
        key = [].clear  # numba files a function under a built-in one, which is never called.
        context.insert_user_function(key, result.fndesc, [result.library])
        return result._replace(entry_point=key)


# Without numba's runtime a function cannot allocate, but passing arrays costs no reference counts.
INNER_OPTIONS: dict[str, Any] = {**OPTIONS, "_nrt": False, "pipeline_class": _InnerCompiler}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and may allocate."""
    dispatcher = numba.njit(nogil=True, **OPTIONS)(function)
    dispatcher._cache = KernelCache(function, _PROTOCOLS, compiler=__file__)
    return dispatcher


def inner(function: Function) -> Function:
    """Compile a function that only compiled code calls. It cannot allocate or return an array.

    numba compiles a copy for each literal that is passed to it; `int64(0)` is not a literal.
    """
    return numba.njit(no_cpython_wrapper=True, **INNER_OPTIONS)(function)


def inlined(function: Function) -> Function:
    """Like `inner`, for a few lines in a hot loop."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **INNER_OPTIONS)(function)


def also_compiled(function: Function) -> Function:
    """Leave a function as it is for Python, and let kernels call it too. It may allocate."""
    return register_jitable(**OPTIONS, pipeline_class=_InnerCompiler)(function)


class Held(structref.StructRefProxy, Generic[Value]):
    """A tuple of arrays in a kernel's own form. Only kernels make one, or `borrow` its value.

    Passing it costs a microsecond, where the tuple would cost half of one for each array.
    """


@structref.register
class _HeldType(numba.types.StructRef):
    pass


structref.define_proxy(Held, _HeldType, ["value"])


def compiled_methods(protocol: Interface) -> Interface:
    """Let compiled code call a protocol's methods on NamedTuples, with its own as defaults."""
    return _compile_methods(protocol, OPTIONS)


def inlined_methods(protocol: Interface) -> Interface:
    """Like `compiled_methods`, with each method compiled like `inlined`."""
    return _compile_methods(protocol, {**INNER_OPTIONS, "forceinline": True})


@infer_getattr
class _FieldsFirst(NamedTupleAttribute):
    """Without this, a compiled method of any NamedTuple hides every field of the same name."""

    key = numba.types.NamedTuple


def _compile_methods(protocol: Interface, options: dict[str, Any]) -> Interface:
    _PROTOCOLS.append(protocol)
    for name, declared in vars(protocol).items():
        if inspect.isfunction(declared) and not name.startswith("_"):
            _compile_method(name, declared, options)
    return protocol


def _compile_method(name: str, declared: Callable[..., Any], options: dict[str, Any]) -> None:
    @overload_method(numba.types.BaseNamedTuple, name, jit_options=options, strict=False)
    @wraps(declared)  # numba binds a call's arguments by this signature.
    def implementation(owner: Any, *arguments: Any) -> Any:
        return getattr(owner.instance_class, name, declared)
