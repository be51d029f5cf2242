"""Lowering expressions of the kernel subset to C. Whatever numba and C could read differently is refused."""

import ast
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

INT, FLOAT, BOOL, VOID = "int32_t", "float", "bool", "void"
ATOM, UNARY, CONDITIONAL = 15, 14, 3

_OPERATORS: dict[type[ast.AST], tuple[str, int]] = {
    ast.Mult: ("*", 13), ast.Div: ("/", 13), ast.Add: ("+", 12), ast.Sub: ("-", 12),
    ast.LShift: ("<<", 11), ast.RShift: (">>", 11),
    ast.Lt: ("<", 10), ast.LtE: ("<=", 10), ast.Gt: (">", 10), ast.GtE: (">=", 10),
    ast.Eq: ("==", 9), ast.NotEq: ("!=", 9), ast.BitAnd: ("&", 8), ast.BitXor: ("^", 7), ast.BitOr: ("|", 6),
    ast.And: ("&&", 5), ast.Or: ("||", 4),
}  # fmt: skip
_HELPERS = {"min": ("a, b", "a < b ? a : b"), "max": ("a, b", "a > b ? a : b"), "abs": ("a", "a < 0 ? -a : a")}


class OutsideSubsetError(Exception):
    """A kernel uses Python that cannot be lowered faithfully."""


class Code(NamedTuple):
    text: str
    kind: str  # a C type; a pointer ends in *
    precedence: int = ATOM

    def within(self, precedence: int) -> str:
        return self.text if self.precedence >= precedence else f"({self.text})"


def refuse(node: ast.AST, reason: str) -> OutsideSubsetError:
    return OutsideSubsetError(f"{reason}: {ast.unparse(node).splitlines()[0]}")


def float_literal(value: float) -> str:
    """The shortest text that reads back as the same float32."""
    return f"{np.float32(value)!s}f"


class Expressions:
    """Lowers the expressions of one function. The callbacks resolve its names, and the functions that it calls."""

    def __init__(
        self,
        lookup: Callable[[ast.Name | ast.Attribute], Code],
        call: Callable[[ast.Call, list[Code]], Code],
        namespace: dict[str, Any],
        helpers: dict[str, str],
    ) -> None:
        self._lookup, self._call, self._namespace, self._helpers = lookup, call, namespace, helpers

    def lower(self, node: ast.expr) -> Code:
        match node:
            case ast.Constant(value=int() as value) if not isinstance(value, bool) and value < 1 << 31:
                return Code(str(value), INT)
            case ast.Name() | ast.Attribute():
                return self._lookup(node)
            case ast.Subscript(value=base, slice=ast.Slice(lower=ast.expr() as start, upper=None, step=None)):
                array = self._array(base)
                return Code(f"{array.within(12)} + {self._index(start).within(13)}", array.kind, 12)
            case ast.Subscript(value=base, slice=index) if not isinstance(index, ast.Slice | ast.Tuple):
                array = self._array(base)
                element = array.kind.removesuffix("*")
                return Code(
                    f"{array.within(ATOM)}[{self._index(index).text}]", INT if element.startswith("int") else element
                )
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                number = self.number(operand)
                return Code(f"-{number.within(ATOM)}", number.kind, UNARY)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return Code(f"!{self.condition(operand).within(UNARY)}", BOOL, UNARY)
            case ast.BinOp(left=left, op=op, right=right):
                return self._binary(node, op, left, right)
            case ast.Compare(left=left, ops=[op], comparators=[right]):
                return self._binary(node, op, left, right)._replace(kind=BOOL)
            case ast.BoolOp(op=op, values=values):
                symbol, precedence = _OPERATORS[type(op)]
                return Code(f" {symbol} ".join(self.condition(value).within(6) for value in values), BOOL, precedence)
            case ast.IfExp(test=test, body=body, orelse=orelse):
                yes, no = self._alike(node, [body, orelse])
                return Code(f"{self.condition(test).text} ? {yes.within(4)} : {no.within(4)}", yes.kind, CONDITIONAL)
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                return self._builtin(node, name, arguments) or self._call(node, [self.lower(one) for one in arguments])
        raise refuse(node, "not in the kernel subset")

    def condition(self, node: ast.expr) -> Code:
        code = self.lower(node)
        if code.kind != BOOL:
            raise refuse(node, "a condition must be a comparison")
        return code

    def number(self, node: ast.expr) -> Code:
        code = self.lower(node)
        if code.kind not in (INT, FLOAT):
            raise refuse(
                node, "needs a signed number; wrap unsigned elements in i32(), since numba keeps them unsigned"
            )
        return code

    def _array(self, node: ast.expr) -> Code:
        code = self.lower(node)
        if not code.kind.endswith("*"):
            raise refuse(node, "not an array")
        return code

    def _index(self, node: ast.expr) -> Code:
        code = self.lower(node)
        if isinstance(node, ast.UnaryOp) or not code.kind.endswith("_t"):
            raise refuse(node, "an index must be a whole number from 0")
        return code

    def _alike(self, node: ast.expr, operands: list[ast.expr]) -> list[Code]:
        codes = [self.number(operand) for operand in operands]
        if len({code.kind for code in codes}) > 1:
            raise refuse(node, "mixes integers and floats, which numba would widen to 64 bits; use f32()")
        return codes

    def _binary(self, node: ast.expr, op: ast.AST, left: ast.expr, right: ast.expr) -> Code:
        first, second = self._alike(node, [left, right])
        if type(op) not in _OPERATORS or (isinstance(op, ast.Div) and first.kind == INT):
            raise refuse(node, "C rounds this differently; use quotient() or a shift")
        symbol, precedence = _OPERATORS[type(op)]
        # Compilers warn of bare arithmetic beside a shift or a bitwise operator.
        binding = UNARY if symbol in ("<<", ">>", "&", "^", "|") else precedence
        return Code(
            f"{first.within(binding)} {symbol} {second.within(min(binding + 1, UNARY))}", first.kind, precedence
        )

    def _builtin(self, node: ast.Call, name: str, arguments: list[ast.expr]) -> Code | None:
        match name, arguments:
            case "i32", [argument]:
                code = self.lower(argument)
                if not code.kind.endswith("_t"):
                    raise refuse(node, "i32() takes an integer")
                return code._replace(kind=INT)  # C promotes narrow integers by itself
            case "f32", [argument]:
                constant = self._float_constant(argument)
                if constant is None:
                    return Code(f"(float){self.number(argument).within(UNARY)}", FLOAT, UNARY)
                return Code(float_literal(constant), FLOAT, UNARY)
            case "quotient" | "remainder", [_, _]:
                dividend, divisor = self._alike(node, arguments)
                return Code(
                    f"{dividend.within(13)} {'/' if name == 'quotient' else '%'} {divisor.within(UNARY)}", INT, 13
                )
            case ("min" | "max", [_, _]) | ("abs", [_]):
                codes = self._alike(node, arguments)
                kind = codes[0].kind
                helper = f"{name}_{'i32' if kind == INT else 'f32'}"
                names, result = _HELPERS[name]
                parameters = ", ".join(f"{kind} {one}" for one in names.split(", "))
                self._helpers[helper] = f"KERNEL {kind} {helper}({parameters}) {{ return {result}; }}"
                return Code(f"{helper}({', '.join(code.text for code in codes)})", kind)
        return None

    def _float_constant(self, node: ast.expr) -> float | None:
        match node:
            case ast.Constant(value=float() as value):
                return value
            case ast.Name(id=name) if isinstance(self._namespace.get(name), float):
                return float(self._namespace[name])
            case ast.UnaryOp(op=ast.USub(), operand=operand) if (positive := self._float_constant(operand)) is not None:
                return -positive
        return None
