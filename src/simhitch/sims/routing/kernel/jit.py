"""How the kernel is compiled."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
from numba.extending import register_jitable

Record: TypeAlias = Any
"""An element of a structured array. Numba gives its fields as attributes, and writes through."""

_Function = TypeVar("_Function", bound=Callable[..., Any])

# The kernel allocates nothing, so it runs without reference counts. Counting each array of a
# tuple at every call would cost more than the simulation.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def entry_point(function: _Function) -> _Function:
    """Called from Python."""
    return cast(_Function, numba.njit(cache=True, **_OPTIONS)(function))


def compiled_for(function: Any, arguments: tuple[Any, ...]) -> Any:
    """An entry point for just these types. Numba takes 6 µs a call to tell them by itself."""
    return function.compile(tuple(map(numba.typeof, arguments)))


def jit(function: _Function) -> _Function:
    """Called from the kernel. LLVM inlines it, since a call would copy every tuple of arrays."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def expanded(function: _Function) -> _Function:
    """Numba writes it out in its caller, which lets it return a tuple that holds a record."""
    return cast(_Function, numba.njit(inline="always")(function))
