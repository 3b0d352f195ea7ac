"""Adding rows of weights with vector instructions, which numba does not use on short loops."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from streaming_bls.compiled import inlined
from streaming_bls.policies.structure import Rows

LANES = 8


@inlined
def add_row(target: Rows, target_row: int, source: Rows, source_row: int) -> None:
    width = target.shape[1]
    for block in range(width // LANES):
        _add_lanes(target, target_row, source, source_row, block * LANES)
    for column in range(width - width % LANES, width):
        target[target_row, column] += source[source_row, column]


@intrinsic
def _add_lanes(_: Any, target: Any, target_row: Any, source: Any, source_row: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def pointer(array: int) -> Any:
            kind = signature.args[array]
            view = context.make_array(kind)(context, builder, arguments[array])
            index = [arguments[array + 1], arguments[4]]
            item = cgutils.get_item_pointer(context, builder, kind, view, index)
            return builder.bitcast(item, ir.VectorType(ir.FloatType(), LANES).as_pointer())

        total = builder.fadd(builder.load(pointer(0), align=4), builder.load(pointer(2), align=4))
        builder.store(total, pointer(0), align=4)

    return types.void(target, types.intp, source, types.intp, types.intp), generate
