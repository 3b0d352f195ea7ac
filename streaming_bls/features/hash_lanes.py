"""Sixteen 32-bit hashes in SIMD registers, for compiled code: one template at sixteen positions."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from streaming_bls.weights.lanes import Vector, address, spread

HASH_LANES = 16
_hashes = Vector("HashLanes", ir.VectorType(ir.IntType(32), HASH_LANES), types.uint32)


@intrinsic
def load_hashes(_: Any, row: Any, start: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = address(context, builder, _hashes, row, *arguments)
        return builder.load(pointer, align=4, typ=_hashes.register)

    return _hashes(row, types.intp), build


@intrinsic
def store_hashes(_: Any, row: Any, start: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], address(context, builder, _hashes, row, *arguments[:2]), 4)

    return types.void(row, types.intp, _hashes), build


@intrinsic
def splat_hash(_: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return spread(builder, _hashes, arguments[0])

    return _hashes(types.uint32), build


_hashes.define(add="add", mul="mul", xor="xor", rshift="lshr")
