"""Kernels on bare pointers, written into one LLVM module that numba optimises, runs and caches.

Numba carries an array's shape through every slice, and optimises each function alone and again inside every caller.
A detector's kernels would take several times as long to compile. `export/c/lowering.py` checks them against the subset.
"""

import ast
import inspect
import operator
import typing
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from sparsight.runtime.jit import Function
from sparsight.runtime.vectors.emitter import LONG, WORD, Emitter, Value
from sparsight.runtime.vectors.subset import PARSING

_OPERATORS: dict[type[ast.AST], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul,
    ast.LShift: operator.lshift, ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.BitXor: operator.xor,
}  # fmt: skip
_RELATIONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}


class _Typed(NamedTuple):
    value: Value
    kind: Any = int  # or an array's dtype, or a record's class


def _kind(annotation: Any) -> Any:
    if annotation in (int, None) or hasattr(annotation, "_fields"):
        return annotation
    element = typing.get_args(annotation)[-1]
    return np.dtype((typing.get_args(element) or [element])[0])


def _llvm_type(kind: Any) -> Any:
    if isinstance(kind, np.dtype):
        return ir.IntType(8 * kind.itemsize).as_pointer()
    return {int: LONG, None: ir.VoidType()}.get(kind, LONG.as_pointer())


def _from_number(number: Value, kind: Any) -> Value:
    return number if kind is int else number.new(number.builder.inttoptr(number.ir, _llvm_type(kind)))


def _call(emit: Emitter, function: Any, arguments: Sequence[Value], *, portable: bool = False) -> Value:
    """Write a kernel into the module, if this is its first call."""
    module, body = emit.builder.module, None if portable else function.body
    name = f"{function.__module__}.{function.__name__}{'.body' if body else ''}"
    if name not in module.globals:
        *parameters, result = map(_kind, function.__annotations__.values())
        written = ir.Function(module, ir.FunctionType(_llvm_type(result), list(map(_llvm_type, parameters))), name)
        written.linkage = "internal"
        inner: Emitter = Emitter(
            ir.IRBuilder(written.append_basic_block()), lambda *own: _call(inner, function, own, portable=True)
        )
        values = [Value(inner.builder, argument) for argument in written.args]
        if body:
            written.attributes.add("noinline")
            value = body(inner, *values)
            inner.builder.ret_void() if value is None else inner.builder.ret(value.ir)
        else:
            written.attributes.add("optsize")  # its loops are short, and vectorising them would only take time
            _Writer(inner, function).write(list(map(_Typed, values, parameters)))
    return Value(emit.builder, emit.builder.call(module.globals[name], [one.ir for one in arguments]))


class _Writer:
    """One function's statements. Numbers have 64 bits, as in numba."""

    def __init__(self, emit: Emitter, function: Any) -> None:
        self._emit, self._builder, self._function = emit, emit.builder, function
        self._variables: dict[str, _Typed] = {}  # their places
        self._loops: list[dict[type[ast.stmt], Any]] = []  # where `break` and `continue` go

    def write(self, arguments: Sequence[_Typed]) -> None:
        with PARSING:
            tree: Any = ast.parse(inspect.getsource(self._function)).body[0]
        for parameter, argument in zip(tree.args.args, arguments, strict=True):
            self._assign(ast.Name(parameter.arg), argument)
        self._block(tree.body[bool(ast.get_docstring(tree)) :])
        if not self._builder.block.is_terminated:
            self._builder.unreachable() if self._function.__annotations__["return"] else self._builder.ret_void()

    def _block(self, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            self._statement(statement)

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign(targets=[target], value=value) | ast.AnnAssign(target=target, value=ast.expr() as value):
                self._assign(target, self._typed(value))
            case ast.AugAssign(target=target, op=op, value=value):
                self._assign(target, self._typed(ast.BinOp(target, op, value)))
            case ast.If(test=test, body=body, orelse=orelse):
                with self._emit.either(self._value(test)) as branches:
                    for branch, statements in zip(branches, (body, orelse), strict=True):
                        with branch:
                            self._block(statements)
            case ast.For(target=target, iter=ast.Call(args=bounds), body=body):
                start, stop, step, *_ = [ast.Constant(0)] * (len(bounds) == 1) + [*bounds, ast.Constant(1)]
                self._assign(target, self._typed(start))
                end = self._value(stop)
                advance = ast.Assign([target], ast.BinOp(target, ast.Add(), step))
                self._loop(lambda: self._value(target).compared("<", end), body, [advance])
            case ast.While(test=test, body=body):
                self._loop(lambda: self._value(test), body, [])
            case ast.Break() | ast.Continue():
                self._builder.branch(self._loops[-1][type(node)])
            case ast.Return(value=value):
                self._builder.ret_void() if value is None else self._builder.ret(self._value(value).ir)
            case ast.Expr(value=value):
                self._typed(value)
            case _:
                raise TypeError(f"not in the kernel subset: {ast.unparse(node)}")

    def _loop(self, test: Callable[[], Value], body: Sequence[ast.stmt], advance: Sequence[ast.stmt]) -> None:
        builder = self._builder
        head, inside, turn, after = (builder.append_basic_block() for _ in range(4))
        builder.branch(head)
        builder.position_at_end(head)
        builder.cbranch(test().ir, inside, after)
        self._loops.append({ast.Break: after, ast.Continue: turn})
        for block, statements, following in (inside, body, turn), (turn, advance, head):
            builder.position_at_end(block)
            self._block(statements)
            if not builder.block.is_terminated:
                builder.branch(following)
        self._loops.pop()
        builder.position_at_end(after)

    def _assign(self, target: ast.expr, given: _Typed) -> None:
        if isinstance(target, ast.Subscript):
            place = self._value(target.value) + self._value(target.slice)
            place.store(given.value.to(place.type.pointee))
            return
        name = ast.unparse(target)
        if name not in self._variables or self._variables[name].kind != given.kind:
            self._variables[name] = _Typed(
                given.value.new(cgutils.alloca_once(self._builder, given.value.type)), given.kind
            )
        self._variables[name].value.store(given.value)

    def _value(self, node: ast.expr) -> Value:
        return self._typed(node).value

    def _choice(self, test: Value, *options: ast.expr) -> Value:
        """Only the chosen option is worked out."""
        ends = []
        with self._emit.either(test) as branches:
            for branch, option in zip(branches, options, strict=True):
                with branch:
                    ends.append((self._value(option).ir, self._builder.block))
        chosen = self._builder.phi(ends[0][0].type)
        for end in ends:
            chosen.add_incoming(*end)
        return test.new(chosen)

    def _typed(self, node: ast.expr) -> _Typed:
        emit = self._emit
        match node:
            case ast.Constant(value=value):
                return _Typed(emit.constant(value, ir.IntType(1) if isinstance(value, bool) else LONG))
            case ast.Name(id=name) if name in self._variables:
                return self._variables[name]._replace(value=self._variables[name].value.load())
            case ast.Name(id=name):
                return self._global(name)
            case ast.Attribute(value=base, attr=field):
                address, record = self._typed(base)
                number = (address + record._fields.index(field)).load()
                number.ir.set_metadata("invariant.load", self._builder.module.add_metadata([]))
                kind = _kind(record.__annotations__[field])
                return _Typed(_from_number(number, kind), kind)
            case ast.Subscript(value=base, slice=index):
                address, dtype = self._typed(base)
                if isinstance(index, ast.Slice) and index.lower:
                    return _Typed(address + self._value(index.lower), dtype)
                return _Typed((address + self._value(index)).load().to(LONG, signed=dtype.kind == "i"))
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return _Typed(emit.constant(0) - self._value(operand))
            case ast.BinOp(left=left, op=op, right=right):
                return _Typed(_OPERATORS[type(op)](self._value(left), self._value(right)))
            case ast.Compare(left=left, ops=[relation], comparators=[right]):
                return _Typed(self._value(left).compared(_RELATIONS[type(relation)], self._value(right)))
            case ast.BoolOp(op=joint, values=[first, *others]):
                rest = others[0] if len(others) == 1 else ast.BoolOp(joint, others)
                options = (rest, ast.Constant(False)) if isinstance(joint, ast.And) else (ast.Constant(True), rest)
                return _Typed(self._choice(self._value(first), *options))
            case ast.IfExp(test=test, body=body, orelse=orelse):
                return _Typed(self._choice(self._value(test), body, orelse))
            case ast.Call(func=ast.Name(id=name), args=arguments):
                return _Typed(self._called(name, [self._value(argument) for argument in arguments]))
        raise TypeError(f"not in the kernel subset: {ast.unparse(node)}")

    def _global(self, name: str) -> _Typed:
        value = self._function.__globals__[name]
        if isinstance(value, int):
            return _Typed(self._emit.constant(value))
        module, pointer = self._builder.module, _llvm_type(value.dtype)
        constant = ir.ArrayType(pointer.pointee, len(value))(value.tolist())
        table = module.globals.get(name) or cgutils.global_constant(module, name, constant)
        return _Typed(Value(self._builder, table).view(pointer), value.dtype)

    def _called(self, name: str, values: list[Value]) -> Value:
        match name:
            case "min" | "max":
                return (values[0].least if name == "min" else values[0].greatest)(values[1])
            case "i32":
                return values[0].to(WORD).to(LONG, signed=True)
            case "quotient" | "remainder":
                divide = self._builder.sdiv if name == "quotient" else self._builder.srem
                return values[0].new(divide(*(value.to(WORD).ir for value in values))).to(LONG, signed=True)
        return _call(self._emit, self._function.__globals__[name], values)


def emitted(body: Callable[..., Value | None] | None) -> Callable[[Function], Function]:
    """For a primitive. `body` takes an `Emitter` and the arguments, and writes what merged kernels run.

    The decorated function stays its definition and its portable C.
    """

    def attach(definition: Function) -> Function:
        vars(definition).update(definition=definition, body=body)
        return definition

    return attach


merged = emitted(None)  # a kernel on integers, arrays and records, which only another of its kind or `entry` calls


def packed(record: Any) -> np.typing.NDArray[np.int64]:
    """A record's numbers, and the addresses of its arrays. Whoever holds this must also hold the record."""
    return np.array([field.ctypes.data if isinstance(field, np.ndarray) else field for field in record], np.int64)


def entry(kernel: Callable[..., int]) -> Any:
    """A merged kernel for numba's own to call, on a tuple of numbers and addresses. A record must be `packed`."""
    *kinds, _ = map(_kind, kernel.__annotations__.values())

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        numbers = (Value(builder, one) for one in cgutils.unpack_tuple(builder, arguments[0]))
        return _call(Emitter(builder), kernel, list(map(_from_number, numbers, kinds))).ir

    return intrinsic(lambda _, numbers: (types.int64(types.UniTuple(types.int64, len(kinds))), generate))
