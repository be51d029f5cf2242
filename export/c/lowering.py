"""Lowering kernels from Python to readable C: statements, functions and all that they use."""

import ast
import inspect
import io
import itertools
import textwrap
import tokenize
import typing
from collections.abc import Callable
from typing import Any

import numpy as np

from sparsight.export.c import text
from sparsight.export.c.bodies import Lowered, declaration
from sparsight.export.c.expressions import FLOAT, INT, VOID, Code, Expressions, refuse
from sparsight.export.c.remarks import Remark, remark_on
from sparsight.runtime.vectors.subset import PARSING


def _annotated_type(annotation: Any) -> str:
    if annotation in (int, float, None):
        return {int: INT, float: FLOAT, None: VOID}[annotation]
    if hasattr(annotation, "_fields"):
        return f"{annotation.__name__}&"
    element = typing.get_args(annotation)[-1]
    return text.c_type((typing.get_args(element) or [element])[0]) + "*"


def _root(node: ast.expr) -> str:
    while isinstance(node, ast.Subscript):
        node = node.value
    return ast.unparse(node) if isinstance(node, ast.Name | ast.Attribute) else ""


def _may_be_view(node: ast.expr) -> bool:
    return isinstance(node, ast.Name | ast.Attribute) or isinstance(getattr(node, "slice", None), ast.Slice)


class _Specialiser(ast.NodeTransformer):
    """Removes parameters whose values are fixed, with the branches on them, and calls that only the host makes."""

    def __init__(self, fixed: dict[str, int], namespace: dict[str, Any]) -> None:
        self._fixed, self._namespace = fixed, namespace

    def _holds(self, test: ast.expr) -> bool | None:
        """None unless it compares a fixed parameter."""
        match test:
            case ast.Compare(ast.Name(id=name), [ast.Eq()], [other]) if name in self._fixed:
                value = self._namespace[other.id] if isinstance(other, ast.Name) else ast.literal_eval(other)
                return bool(self._fixed[name] == value)
        return None

    def visit(self, node: ast.AST) -> Any:
        match node := self.generic_visit(node):
            case ast.If(test=ast.BoolOp(op=ast.And(), values=[first, rest])) if self._holds(first) is not None:
                node.test = rest
                return node if self._holds(first) else node.orelse
            case ast.If(test=test) | ast.IfExp(test=test) if self._holds(test) is not None:
                return node.body if self._holds(test) else node.orelse
            case ast.Call(args=arguments):
                node.args = [one for one in arguments if getattr(one, "id", None) not in self._fixed]
            case ast.Expr(value=ast.Call(func=ast.Name(id=name))) if hasattr(self._namespace.get(name), "host_only"):
                return None
        return node


class Unit:
    """A C translation unit that grows by kernels, each after those that it calls."""

    def __init__(self, **fixed: int) -> None:
        self.fixed = fixed
        self.records: dict[Any, set[str]] = {}  # the fields that are used
        self.written_fields: set[tuple[Any, str]] = set()
        self.constants: dict[str, Any] = {}
        self._remarks: dict[str, Remark] = {}
        self.helpers: dict[str, str] = {}
        self.functions: dict[Any, Lowered] = {}

    def add(self, kernel: Callable[..., Any]) -> Lowered:
        function = getattr(kernel, "definition", None) or getattr(kernel, "py_func", kernel)
        if function not in self.functions:
            self.functions[function] = _Function(self, function).lower()
        return self.functions[function]

    def constant(self, module: str, name: str, value: int | np.typing.NDArray[Any]) -> Code:
        if not np.array_equal(self.constants.setdefault(name, value), value):
            raise refuse(ast.Name(name), "two modules give this constant different values")
        self._remarks.setdefault(name, remark_on(module, name))
        return Code(name, text.c_type(value.dtype) + "*" if isinstance(value, np.ndarray) else INT)

    def fields(self, record: Any) -> list[str]:
        """The members of a record's struct. Those that no kernel uses are left out."""
        return [name for name in record._fields if name in self.records[record]]

    def _struct(self, record: Any) -> str:
        lines = ["typedef struct {"]
        for name in self.fields(record):
            kind = _annotated_type(record.__annotations__[name])
            member = declaration(name, kind, (record, name) in self.written_fields)
            lines.append(remark_on(record.__module__, name, record.__name__).around(f"    {member};"))
        return "\n".join([*lines, f"}} {record.__name__};"])

    def _constants(self) -> list[str]:
        """A paragraph for each module's, in the order of its source."""

        def definition(name: str) -> str:
            value = self.constants[name]
            if isinstance(value, int):
                return self._remarks[name].around(f"#define {name} {value if value >= 0 else f'({value})'}")
            return self._remarks[name].around(text.table(name, value))

        names = sorted(self.constants, key=self._remarks.__getitem__)
        modules = itertools.groupby(names, key=lambda name: self._remarks[name].module)
        return ["\n".join(map(definition, own)).strip() for _, own in modules]

    def source(self) -> str:
        functions = [lowered.source() for lowered in self.functions.values()]
        parts = [*self._constants(), *map(self._struct, self.records), "\n".join(self.helpers.values()), *functions]
        return text.wrapped("\n\n".join(filter(None, parts)))


class _Function:
    """A variable is declared where it is first assigned, and lives to the end of that block."""

    def __init__(self, unit: Unit, function: Callable[..., Any]) -> None:
        source = textwrap.dedent(inspect.getsource(function))
        self._unit, self._function = unit, function
        with PARSING:
            self._tree: ast.FunctionDef = _Specialiser(unit.fixed, function.__globals__).visit(
                ast.parse(source).body[0]
            )
        tokens = tokenize.generate_tokens(io.StringIO(source).readline)
        self._comments = {
            token.start[0]: token.string[1:].strip() for token in tokens if token.type == tokenize.COMMENT
        }
        self._types = {name: _annotated_type(annotation) for name, annotation in function.__annotations__.items()}
        self._result = self._types.pop("return")
        self._types = {name: kind for name, kind in self._types.items() if name not in unit.fixed}
        self._scopes = [dict(self._types)]
        self._expressions = Expressions(self._lookup, self._call, function.__globals__, unit.helpers)
        self._written = self._written_arrays()

    def lower(self) -> Lowered:
        description = ast.get_docstring(self._tree) or ""
        named = {node.id for node in ast.walk(self._tree) if isinstance(node, ast.Name)}
        unused = [f"    (void){name};" for name in self._types if name not in named]
        body = "\n".join(unused + self._block(self._tree.body[bool(description) :], 1))
        return Lowered(self._tree.name, self._types, frozenset(self._written), self._result, description, body)

    def _callee(self, node: ast.Call) -> Lowered | None:
        function: Any = self._function.__globals__.get(_root(node.func))
        return self._unit.add(function) if hasattr(function, "py_func") or hasattr(function, "definition") else None

    def _written_arrays(self) -> set[str]:
        written: set[str] = set()
        views = []
        for node in ast.walk(self._tree):
            if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
                written.add(_root(node))
            elif isinstance(node, ast.Call) and (callee := self._callee(node)):
                pairs = zip(node.args, callee.parameters, strict=True)
                written.update(_root(argument) for argument, name in pairs if name in callee.written)
            elif isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name) and _may_be_view(node.value):
                views.append((node.targets[0].id, _root(node.value)))
        while bases := {base for view, base in views if view in written} - written:
            written |= bases
        return written

    def _declared(self, name: str) -> str | None:
        return next((scope[name] for scope in self._scopes if name in scope), None)

    def _lookup(self, node: ast.Name | ast.Attribute) -> Code:
        if isinstance(node, ast.Attribute):
            record = self._function.__annotations__.get(_root(node.value))
            if node.attr not in getattr(record, "_fields", ()):
                raise refuse(node, "not a field of a record that is a parameter")
            self._unit.records.setdefault(record, set()).add(node.attr)
            if _root(node) in self._written:
                self._unit.written_fields.add((record, node.attr))
            return Code(f"{_root(node.value)}->{node.attr}", _annotated_type(record.__annotations__[node.attr]))
        if kind := self._declared(node.id):
            return Code(node.id, kind)
        value = self._function.__globals__.get(node.id)
        if node.id in self._function.__code__.co_varnames or not isinstance(value, int | np.ndarray):
            raise refuse(node, "neither a variable of this block nor an integer constant")
        return self._unit.constant(self._function.__module__, node.id, value)

    def _call(self, node: ast.Call, arguments: list[Code]) -> Code:
        callee = self._callee(node)
        if callee is None:
            raise refuse(node, "calls something that is not a kernel")
        if [argument.kind for argument in arguments] != list(callee.parameters.values()):
            raise refuse(node, "the arguments' types differ from the annotations")
        return Code(f"{callee.name}({', '.join(argument.text for argument in arguments)})", callee.result)

    def _block(self, statements: list[ast.stmt], depth: int, **variables: str) -> list[str]:
        self._scopes.append(variables)
        indent, lines = "    " * depth, []
        for statement in statements:
            above = [self._comments.pop(line) for line in sorted(self._comments) if line < statement.lineno]
            lines += [f"{indent}/* {text.comment_text(remark)} */" for remark in above]
            beside = self._comments.pop(statement.lineno, None)
            first, *rest = self._statement(statement, depth)
            lines += [indent + first + (f" /* {text.comment_text(beside)} */" if beside else ""), *rest]
        self._scopes.pop()
        return lines

    def _statement(self, node: ast.stmt, depth: int) -> list[str]:
        """The first line has no indent yet."""
        lower, close = self._expressions.lower, "    " * depth + "}"
        match node:
            case ast.Assign(targets=[target], value=value) | ast.AnnAssign(target=target, value=ast.expr() as value):
                return [self._assign(target, lower(value))]
            case ast.AugAssign(target=target, op=op, value=value):
                return [self._update(target, op, value)]
            case ast.For(target=ast.Name(id=name), iter=ast.Call(func=ast.Name(id="range"), args=bounds), orelse=[]):
                return [self._loop_head(node, name, bounds), *self._block(node.body, depth + 1, **{name: INT}), close]
            case ast.While(test=ast.Constant(value=True), orelse=[]):
                return ["for (;;) {", *self._block(node.body, depth + 1), close]
            case ast.While(test=test, orelse=[]):
                return [
                    f"while ({self._expressions.condition(test).text}) {{",
                    *self._block(node.body, depth + 1),
                    close,
                ]
            case ast.If(test=test, body=body, orelse=orelse):
                lines = [f"if ({self._expressions.condition(test).text}) {{", *self._block(body, depth + 1)]
                if len(orelse) == 1 and isinstance(orelse[0], ast.If):
                    first, *rest = self._statement(orelse[0], depth)
                    return [*lines, f"{close} else {first}", *rest]
                return (
                    [*lines, f"{close} else {{", *self._block(orelse, depth + 1), close] if orelse else [*lines, close]
                )
            case ast.Return(value=None):
                return ["return;"]
            case ast.Return(value=ast.expr() as value) if lower(value).kind == self._result:
                return [f"return {lower(value).text};"]
            case ast.Break() | ast.Continue():
                return [f"{ast.unparse(node)};"]
            case ast.Expr(value=ast.Call(func=ast.Name(id=name), args=arguments) as call) if self._callee(call):
                lower(call)  # checks the types of its arguments
                return [text.parenthesised(name, [lower(one).text for one in arguments], ";", "    " * depth).lstrip()]
        raise refuse(node, "not in the kernel subset")

    def _assign(self, target: ast.expr, value: Code) -> str:
        if isinstance(target, ast.Name) and not self._declared(target.id):
            if value.kind.startswith("uint") and not value.kind.endswith("*"):
                raise refuse(target, "would be unsigned in numba; wrap its value in i32()")
            self._scopes[-1][target.id] = value.kind
            return f"{declaration(target.id, value.kind, target.id in self._written)} = {value.text};"
        if isinstance(target, ast.Attribute):
            raise refuse(target, "records do not change")
        place = self._expressions.lower(target)
        stored = self._stored_type(target)
        if place.kind == value.kind == stored:
            return f"{place.text} = {value.text};"
        if isinstance(target, ast.Name) or not (stored.endswith("_t") and value.kind.endswith("_t")):
            raise refuse(target, f"holds {stored}, and cannot take {value.kind}")
        return (
            f"{place.text} = {value.text};" if value.text.isdigit() else f"{place.text} = ({stored}){value.within(14)};"
        )

    def _stored_type(self, target: ast.expr) -> str:
        if isinstance(target, ast.Subscript):
            return self._expressions.lower(target.value).kind.removesuffix("*")
        return self._expressions.lower(target).kind

    def _update(self, target: ast.expr, op: ast.operator, value: ast.expr) -> str:
        narrow = self._stored_type(target) not in (INT, FLOAT)
        result = self._expressions.lower(
            ast.BinOp(ast.Call(ast.Name("i32"), [target], []) if narrow else target, op, value)
        )
        if narrow or not isinstance(op, ast.Add | ast.Sub):
            return self._assign(target, result)
        sign = "+" if isinstance(op, ast.Add) else "-"
        return f"{self._expressions.lower(target).text} {sign}= {self._expressions.lower(value).text};"

    def _loop_head(self, node: ast.For, name: str, bounds: list[ast.expr]) -> str:
        # Python reads the bounds once and C on every turn, so nothing in the loop may change them.
        inside = [inner for statement in node.body for inner in ast.walk(statement)]
        changed = {inner.id for inner in inside if isinstance(inner, ast.Name) and isinstance(inner.ctx, ast.Store)}
        read = {
            inner.id for bound in bounds[len(bounds) > 1 :] for inner in ast.walk(bound) if isinstance(inner, ast.Name)
        }
        if self._declared(name) or (changed & (read | {name})) or read & self._written:
            raise refuse(node, "the loop's variable must be new, and its bounds must not change")
        if len(bounds) == 3 and isinstance(bounds[2], ast.UnaryOp):
            raise refuse(node, "loops count upwards")
        codes = [self._expressions.number(bound) for bound in bounds]
        start, stop = (codes[0].text, codes[1]) if len(codes) > 1 else ("0", codes[0])
        advance = f"{name} += {codes[2].text}" if len(codes) == 3 else f"{name}++"
        return f"for (int32_t {name} = {start}; {name} < {stop.within(12)}; {advance}) {{"
