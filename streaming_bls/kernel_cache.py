"""Compiled kernels on disk, each under a digest of everything that it was compiled from.

numba's own cache misses a change to a callee or a constant in another file. This one follows the
names in a kernel's code, as the compiler does, so there is no list of dependencies to keep.
"""

import hashlib
import inspect
import pickle
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

from streaming_bls.errors import FileError
from streaming_bls.files import open_atomically, user_cache

_COMPILERS = (numba, llvmlite, np)
_KNOWN_BY_VERSION = sys.stdlib_module_names | {package.__name__ for package in _COMPILERS}


class KernelCache(NullCache):
    """What a numba dispatcher asks before it compiles `function`, and tells afterwards.

    `compiler` is the file that holds the options and passes with which it is compiled.
    """

    def __init__(
        self, function: Callable[..., Any], protocols: Sequence[type], compiler: str
    ) -> None:
        self._function, self._protocols = function, protocols
        self._compiler = _file_digest(compiler)

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        try:
            stored = self._path(signature, context.codegen()).read_bytes()
        except OSError:
            return None
        return CompileResult._rebuild(context, *pickle.loads(stored))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # It holds addresses of this process.
            return
        # A read-only home costs a compilation at each start, nothing more.
        with suppress(FileError), open_atomically(self._path(signature, compiled.codegen)) as file:
            file.write(dumps(compiled._reduce()))

    def _path(self, signature: Any, codegen: Any) -> Path:
        versions = sys.version, *(package.__version__ for package in _COMPILERS)
        machine = versions, self._compiler, codegen.magic_tuple(), numba.config.BOUNDSCHECK
        digest = _Inputs(self._protocols).digest((self._function, signature, machine))
        folder = Path(numba.config.CACHE_DIR or user_cache() / "kernels")
        return folder / f"{self._function.__name__.strip('_')}-{digest}"


class _Inputs:
    """The functions and values that the compiler can reach from a kernel and its arguments' types.

    A name in reached code reaches the global of that name, and that attribute of every reached
    class and module, and of every protocol, whose methods are the defaults.
    """

    def __init__(self, protocols: Sequence[type]) -> None:
        self._names = {"_fields", "_field_defaults"}
        self._namespaces = {_name(protocol): vars(protocol) for protocol in protocols}
        self._functions: set[FunctionType] = set()
        self._facts: set[str] = set()

    def digest(self, root: Any) -> str:
        self._facts.add(self._describe(root))
        read: set[tuple[str, str]] = set()
        while unread := set(self._attributes()) - read:
            for owner, name in unread:
                self._facts.add(f"{owner}.{name} {self._describe(self._namespaces[owner][name])}")
            read |= unread
        return hashlib.sha256("\n".join(sorted(self._facts)).encode()).hexdigest()[:24]

    def _attributes(self) -> Iterator[tuple[str, str]]:
        for owner, namespace in self._namespaces.items():
            yield from ((owner, name) for name in namespace if name in self._names)

    def _describe(self, value: Any) -> str:
        """Text that is the same in every process, and changes when the value does."""
        match value:
            case ModuleType() | type():
                for owner in getattr(value, "__mro__", [value]):
                    if not _known_by_version(owner):
                        self._namespaces[_name(owner)] = vars(owner)
                return _name(value)
            case _ if callable(value) and isinstance(plain := inspect.unwrap(value), FunctionType):
                if plain not in self._functions and not _known_by_version(plain):
                    self._read(plain)
                return _name(plain)
            case numba.types.Type():
                for named_tuple in _classes_in(value):
                    self._describe(named_tuple)
                return str(value)
            case CodeType():
                return self._describe((value.co_code, value.co_names, value.co_consts))
            case property():
                return self._describe(value.fget)
            case np.ndarray():
                return f"{value.dtype} {value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}"
            case tuple() | list():
                return f"{self._describe(type(value))}{[*map(self._describe, value)]}"
            case Mapping():
                return self._describe([*value.items()])
            case set() | frozenset():
                return str(sorted(map(self._describe, value)))
        return repr(value)

    def _read(self, function: FunctionType) -> None:
        self._functions.add(function)
        code, scope = function.__code__, function.__globals__
        names = set(_names_in(code))
        self._names |= names
        used = {name: scope[name] for name in sorted(names) if name in scope}
        enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
        # The file holds decorators and what is registered with numba. It may be newer than `code`.
        parts = _file_digest(code.co_filename), code, function.__defaults__, enclosed, used
        self._facts.add(f"{_name(function)} {self._describe(parts)}")


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _classes_in(part: Any) -> Iterator[type]:
    """The Python classes in a numba type, at any depth."""
    if isinstance(part, type):
        yield part
    elif isinstance(part, numba.types.Type | tuple):
        for each in part if isinstance(part, tuple) else vars(part).values():
            yield from _classes_in(each)


def _name(value: Any) -> str:
    if isinstance(value, ModuleType):
        return value.__name__
    return f"{value.__module__}.{value.__qualname__}"


def _known_by_version(value: Any) -> bool:
    return _name(value).partition(".")[0] in _KNOWN_BY_VERSION


@cache
def _file_digest(filename: str) -> str:
    path = Path(filename)
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else ""
