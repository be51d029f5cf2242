"""Arrays as bare pointers, and records as references, as they are in C.

Numba carries an array's shape through every slice and call. Without that, the same kernels compile several times
sooner, and a call from Python passes one address.
"""

import operator
import typing
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr, infer_global
from numba.extending import intrinsic, lower_builtin, lower_getattr_generic, models, register_model

_LONG = ir.IntType(64)


def numba_type(annotation: Any) -> Any:
    """Of a kernel's parameter."""
    if annotation is int:
        return types.int64
    if hasattr(annotation, "_fields"):
        return _Reference(annotation)
    element = typing.get_args(annotation)[-1]
    return types.CPointer(numba.from_dtype(np.dtype((typing.get_args(element) or [element])[0])))


@infer_global(operator.getitem)
class _Slicing(AbstractTemplate):  # type: ignore[misc]
    def generic(self, arguments: Any, _: Any) -> Any:
        pointer, index = arguments
        return pointer(*arguments) if isinstance(pointer, types.CPointer) and index == types.slice2_type else None


@lower_builtin(operator.getitem, types.CPointer, types.SliceType)  # type: ignore[untyped-decorator]
def _advance(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.gep(arguments[0], [context.make_helper(builder, signature.args[1], arguments[1]).start])


class _Reference(types.Type):  # type: ignore[misc]
    """The address of a named tuple's `packed` fields."""

    def __init__(self, record: Any) -> None:
        self.fields = {name: numba_type(annotation) for name, annotation in record.__annotations__.items()}
        super().__init__(name=f"Reference({record.__name__})")


@register_model(_Reference)
class _ReferenceModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, reference: _Reference) -> None:
        super().__init__(manager, reference, _LONG.as_pointer())


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = _Reference

    def generic_resolve(self, reference: _Reference, name: str) -> Any:
        return reference.fields.get(name)


@lower_getattr_generic(_Reference)  # type: ignore[untyped-decorator]
def _field(context: Any, builder: Any, reference: _Reference, address: Any, name: str) -> Any:
    value = builder.load(builder.gep(address, [_LONG(list(reference.fields).index(name))]))
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    kind = reference.fields[name]
    return value if kind == types.int64 else builder.inttoptr(value, context.get_value_type(kind))


def packed(record: Any) -> np.typing.NDArray[np.int64]:
    """A record's numbers, and the addresses of its arrays. Whoever holds this must also hold the record."""
    return np.array([field.ctypes.data if isinstance(field, np.ndarray) else field for field in record], np.int64)


def reference_to(record: Any) -> Any:
    """A function for kernels, from the address of a `packed` record of this class to that record."""

    @intrinsic  # type: ignore[untyped-decorator]
    def at(_: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.inttoptr(arguments[0], _LONG.as_pointer())

        return _Reference(record)(types.int64), generate

    return at


@intrinsic  # type: ignore[untyped-decorator]
def pointer(_: Any, array: Any) -> Any:
    """To the first element of a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.make_array(array)(context, builder, arguments[0]).data

    return types.CPointer(array.dtype)(array), generate
