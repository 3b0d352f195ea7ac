"""`borrow`: passing a named tuple through compiled code as one address.

numba passes a tuple as every word of every array in it, and counts a reference to each array at
each step. A learner's batch has some seventy arrays, so that took longer to compile than the
arithmetic did, and longer to run than a sentence does.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
)


class _Borrowed(types.Type):
    def __init__(self, whole: Any) -> None:
        self.whole = whole
        super().__init__(f"Borrowed({whole})")


@register_model(_Borrowed)
class _Address(models.PrimitiveModel):
    def __init__(self, manager: Any, borrowed: _Borrowed) -> None:
        address = manager.lookup(borrowed.whole).get_value_type().as_pointer()
        super().__init__(manager, borrowed, address)


@intrinsic
def borrow(_: Any, source: Any) -> Any:
    """A shallow copy of a named tuple, a `Held` or a borrowed one, whose fields can be set.

    A field that holds named tuples is borrowed in its turn. The copy keeps no array alive, so give
    it only what came as an argument, and never return it.
    """
    is_held = isinstance(source, types.StructRef)
    whole = source.field_dict["value"] if is_held else getattr(source, "whole", source)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (given,) = arguments
        if source == whole:
            return cgutils.alloca_once_value(builder, given)
        if is_held:
            given = context.nrt.meminfo_data(builder, builder.extract_value(given, 0))
        layout = context.get_value_type(whole)
        copy = cgutils.alloca_once(builder, layout)
        size = context.get_constant(types.intp, context.get_abi_sizeof(layout))
        cgutils.raw_memcpy(builder, copy, given, size, 1)
        return copy

    return _Borrowed(whole)(source), generate


def _field_type(borrowed: _Borrowed, name: str) -> Any:
    field = borrowed.whole[borrowed.whole.fields.index(name)]
    is_nested = _is_named(field) and any(map(_is_named, field))
    return _Borrowed(field) if is_nested else field


def _is_named(kind: Any) -> bool:
    return isinstance(kind, types.BaseNamedTuple)


@infer_getattr
class _Fields(AttributeTemplate):
    key = _Borrowed

    def generic_resolve(self, borrowed: _Borrowed, name: str) -> Any:
        return _field_type(borrowed, name) if name in borrowed.whole.fields else None


def _place(builder: Any, borrowed: _Borrowed, address: Any, name: str) -> Any:
    return cgutils.gep_inbounds(builder, address, 0, borrowed.whole.fields.index(name))


@lower_getattr_generic(_Borrowed)
def _read_field(context: Any, builder: Any, borrowed: _Borrowed, address: Any, name: str) -> Any:
    field, place = _field_type(borrowed, name), _place(builder, borrowed, address, name)
    if isinstance(field, _Borrowed):
        return place
    value = builder.load(place)
    if context.enable_nrt:
        context.nrt.incref(builder, field, value)
    return value


@lower_setattr_generic(_Borrowed)
def _write_field(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    (borrowed, given), (address, value) = signature.args, arguments
    value = context.cast(builder, value, given, _field_type(borrowed, name))
    builder.store(value, _place(builder, borrowed, address, name))
