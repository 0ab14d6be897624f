"""What the CPU kernels need and numba lacks: raw pointers, half precision and an atomic counter."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
import torch
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic as _intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])
intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = _intrinsic

# numba has no 16-bit floats, so each travels as an integer type of its own.
STORAGE = {
    torch.float16: np.int16,
    torch.bfloat16: np.uint16,
    torch.float32: np.float32,
    torch.float64: np.float64,
}
_I16, _I32, _F32 = ir.IntType(16), ir.IntType(32), ir.FloatType()


def inlined(function: Function) -> Function:
    """Compile a helper into its callers, so that their loops still vectorise."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(forceinline=True, error_model="numpy", **options)(function))


def entry_point(function: Callable[[Any], None]) -> Any:
    """Compile `void function(int64 *task)` for ctypes, cached wherever numba can write."""
    signature = types.void(types.CPointer(types.int64))
    try:
        return numba.cfunc(signature, cache=True, error_model="numpy")(function).ctypes
    except (RuntimeError, OSError):
        return numba.cfunc(signature, error_model="numpy")(function).ctypes


@intrinsic
def pointer(_: Any, address: Any, storage: Any) -> Any:
    """An address as a pointer. Unlike an array, it does not test each index for wrapping."""
    result = types.CPointer(storage.instance_type)

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(result))

    return result(address, storage), build


@intrinsic
def claim(_: Any, counter: Any) -> Any:
    """Return counter[0] and add one to it, atomically."""

    def build(_context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.atomic_rmw("add", args[0], ir.IntType(64)(1), "monotonic")

    return types.int64(counter), build


@intrinsic
def advanced(_: Any, start: Any, count: Any) -> Any:
    """A pointer `count` values further on."""
    return start(start, count), lambda _context, builder, _, args: builder.gep(args[0], [args[1]])


@intrinsic
def stack_array(_: Any, count: Any, storage: Any) -> Any:
    """Zeroed room for a constant number of values, aligned to a cache line."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        with builder.goto_entry_block():
            room = builder.alloca(context.get_data_type(storage.instance_type), count.literal_value)
        room.align = 64
        cgutils.memset(
            builder, room, _I32(count.literal_value * storage.instance_type.bitwidth // 8), 0
        )
        return room

    if isinstance(count, types.IntegerLiteral):
        return types.CPointer(storage.instance_type)(count, storage), build
    return None


@intrinsic
def widen(_: Any, stored: Any) -> Any:
    """A stored value as float32, or float64 if it is one."""

    def build(_context: Any, builder: Any, _: Any, args: Any) -> Any:
        if stored == types.int16:
            return builder.fpext(builder.bitcast(args[0], ir.HalfType()), _F32)
        if stored == types.uint16:
            return builder.bitcast(builder.shl(builder.zext(args[0], _I32), _I32(16)), _F32)
        return args[0]

    return (types.float64 if stored == types.float64 else types.float32)(stored), build


@intrinsic
def narrow(_: Any, value: Any, storage: Any) -> Any:
    """A value as it is stored, rounded to nearest even."""
    stored = storage.instance_type

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        if stored == types.int16:
            return builder.bitcast(builder.fptrunc(args[0], ir.HalfType()), _I16)
        if stored == types.uint16:
            # A NaN here came from bfloat16 or from arithmetic, so rounding cannot carry out of it.
            bits = builder.bitcast(args[0], _I32)
            odd = builder.and_(builder.lshr(bits, _I32(16)), _I32(1))
            rounded = builder.add(builder.add(bits, _I32(0x7FFF)), odd)
            return builder.trunc(builder.lshr(rounded, _I32(16)), _I16)
        return context.cast(builder, args[0], value, stored)

    return stored(value, storage), build
