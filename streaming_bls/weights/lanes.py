"""Eight float32 values in one SIMD register, for compiled code.

LLVM vectorises a loop over a row well only if it is long, and rows are 8 to 64 wide. With these
few operations the row kernels spell their vectors out. LLVM maps them to any processor.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)
_LOWEST_EXPONENT = -40.0  # Squares of smaller probabilities would be denormal, and slow.

Build = Callable[..., Any]


class Vector(types.Type):
    """numba's type for a register of several `element`s."""

    def __init__(self, name: str, register: ir.VectorType, element: types.Type) -> None:
        super().__init__(name)
        self.register, self.element = register, element

    def define(self, **instructions: str) -> None:
        """Give each operator of two such vectors its LLVM instruction."""

        def result_type(left: Any, right: Any) -> Any:
            return self if left == right == self else None

        for name, instruction in instructions.items():
            type_callable(getattr(operator, name))(lambda context: result_type)
            build = _plain(getattr(ir.IRBuilder, instruction))
            lower_builtin(getattr(operator, name), self, self)(build)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.register)


_lanes = Vector("Lanes", _FLOATS, types.float32)


def padded(count: int) -> int:
    """The width of a row that holds `count` values."""
    return -(-count // LANES) * LANES


@intrinsic
def load(_: Any, row: Any, start: Any) -> Any:
    """`row[start : start + LANES]` of a contiguous float32 row."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = address(context, builder, _lanes, row, *arguments)
        return builder.load(pointer, align=4, typ=_FLOATS)

    return _lanes(row, types.intp), build


@intrinsic
def store(_: Any, row: Any, start: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], address(context, builder, _lanes, row, *arguments[:2]), align=4)

    return types.void(row, types.intp, _lanes), build


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Start to fetch the cache line at an address. Any number is harmless."""

    def fetch(builder: Any, address: Any) -> None:
        pointer = builder.inttoptr(address, cgutils.voidptr_t)
        read, keep, data = (ir.IntType(32)(flag) for flag in (0, 3, 1))
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, read, keep, data)

    return types.void(types.intp), _plain(fetch)


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """One number in every lane."""
    return _lanes(types.float32), _plain(lambda builder, x: spread(builder, _lanes, x))


@intrinsic
def sqrt(_: Any, value: Any) -> Any:
    return _lanes(_lanes), _plain(lambda builder, x: _call(builder, "llvm.sqrt.v8f32", _FLOATS, x))


@intrinsic
def exp(_: Any, value: Any) -> Any:
    """e^x for x up to 0, to five digits; it stops falling at e^-40."""
    return _lanes(_lanes), _plain(_exp)


@intrinsic
def maximum(_: Any, left: Any, right: Any) -> Any:
    return _lanes(_lanes, _lanes), _plain(_maximum)


@intrinsic
def minimum(_: Any, left: Any, right: Any) -> Any:
    def choose(builder: Any, left: Any, right: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", left, right), left, right)

    return _lanes(_lanes, _lanes), _plain(choose)


@intrinsic
def where(_: Any, mask: Any, allowed: Any, otherwise: Any) -> Any:
    """`allowed` in the lanes where the mask is not zero."""

    def choose(builder: Any, mask: Any, allowed: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered("!=", mask, _FLOATS(None)), allowed, otherwise)

    return _lanes(_lanes, _lanes, _lanes), _plain(choose)


@intrinsic
def total(_: Any, value: Any) -> Any:
    """The sum of the lanes."""
    return types.float32(_lanes), _plain(lambda builder, x: _fold(builder, x, ir.IRBuilder.fadd))


@intrinsic
def largest(_: Any, value: Any) -> Any:
    return types.float32(_lanes), _plain(lambda builder, x: _fold(builder, x, _maximum))


@intrinsic
def first_at_least(_: Any, value: Any, bound: Any) -> Any:
    """The first lane that reaches its bound, or `LANES` if none does."""

    def find(builder: Any, value: Any, bound: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">=", value, bound), ir.IntType(LANES))
        return builder.zext(builder.cttz(bits, cgutils.false_bit), ir.IntType(64))

    return types.int64(_lanes, _lanes), _plain(find)


def _plain(build: Build) -> Build:
    return lambda context, builder, signature, arguments: build(builder, *arguments)


def address(context: Any, builder: Any, vector: Vector, row_type: Any, row: Any, start: Any) -> Any:
    """A pointer to the vector at `row[start]`."""
    if (row_type.dtype, row_type.ndim, row_type.layout) != (vector.element, 1, "C"):
        raise TypeError(f"{vector} need a contiguous {vector.element} row, not {row_type}")
    array = context.make_array(row_type)(context, builder, row)
    if context.enable_boundscheck:
        for index in (start, builder.add(start, start.type(vector.register.count - 1))):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    return builder.bitcast(builder.gep(array.data, [start]), vector.register.as_pointer())


def spread(builder: Any, vector: Vector, value: Any) -> Any:
    first = builder.insert_element(vector.register(None), value, ir.IntType(32)(0))
    zeros = ir.VectorType(ir.IntType(32), vector.register.count)(None)
    return builder.shuffle_vector(first, first, zeros)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _maximum(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


def _fold(builder: Any, value: Any, combine: Build) -> Any:
    for distance in (4, 2, 1):
        partners = _INTEGERS([lane ^ distance for lane in range(LANES)])
        value = combine(builder, value, builder.shuffle_vector(value, value, partners))
    return builder.extract_element(value, ir.IntType(32)(0))


def _exp(builder: Any, exponent: Any) -> Any:
    """2^whole, written into a float's exponent bits, times the Taylor series of the rest."""

    def constant(value: float) -> Any:
        return _FLOATS([value] * LANES)

    exponent = _maximum(builder, exponent, constant(_LOWEST_EXPONENT))
    halvings = builder.fmul(exponent, constant(1 / math.log(2)))
    whole = _call(builder, "llvm.rint.v8f32", _FLOATS, halvings)
    rest = builder.fsub(exponent, builder.fmul(whole, constant(math.log(2))))
    series = constant(1 / math.factorial(5))
    for power in range(4, -1, -1):
        term = constant(1 / math.factorial(power))
        series = _call(builder, "llvm.fmuladd.v8f32", _FLOATS, series, rest, term)
    biased = builder.add(builder.fptosi(whole, _INTEGERS), _INTEGERS([127] * LANES))
    scale = builder.bitcast(builder.shl(biased, _INTEGERS([23] * LANES)), _FLOATS)
    return builder.fmul(series, scale)


_lanes.define(add="fadd", sub="fsub", mul="fmul", truediv="fdiv")
