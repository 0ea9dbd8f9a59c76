"""What compiled Go code needs from numba: helpers that only it can call, and two machine operations."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit, void
from numba.core.cgutils import raw_memcpy
from numba.extending import intrinsic

_Function = TypeVar("_Function", bound=Callable[..., Any])

as_int: Any = np.int64  # numba compiles a function again for each type of integer that it is given


def called(function: _Function, inline: bool = False) -> _Function:
    """Compile a helper for compiled code only. Leaving out the wrappers for Python saves compile time."""
    no_wrappers: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(_Function, njit(error_model="numpy", forceinline=inline, **no_wrappers)(function))


def inner(function: _Function) -> _Function:
    """The same, inlined in its callers."""
    return called(function, inline=True)


@intrinsic
def copy_bytes(context: object, target: Any, source: Any, count: Any) -> tuple[object, object]:
    def emit(context: Any, builder: object, signature: object, arguments: list[object]) -> object:
        target, source, count = arguments
        raw_memcpy(builder, target, source, count, itemsize=1)
        return context.get_dummy_value()

    return void(target, source, count), emit


@inner
def n_bits(bits: Any) -> int:
    """The compiler knows this idiom, and makes one instruction of it."""
    bits -= bits >> np.uint64(1) & np.uint64(0x5555555555555555)
    bits = (bits & np.uint64(0x3333333333333333)) + (bits >> np.uint64(2) & np.uint64(0x3333333333333333))
    bits = (bits + (bits >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return int(as_int(bits * np.uint64(0x0101010101010101) >> np.uint64(56)))
