"""Kernels on pointers that are written into their caller's module, so that LLVM optimises them all once.

Numba optimises every function alone and again inside each caller, which takes several times as long for a detector.
"""

import types as python_types
from collections.abc import Callable, Sequence
from typing import Any

from numba import types
from numba.core import compiler, funcdesc, ir, lowering, postproc, typed_passes
from numba.core.typing.templates import ConcreteTemplate, infer_global
from numba.extending import intrinsic, lower_builtin

from sparsight.runtime.jit import Function
from sparsight.runtime.vectors.pointers import numba_type

Generate = Callable[[Any, Any, Sequence[Any]], Any]  # numba's context, LLVM's builder, the arguments -> the result


def _extreme(relation: str) -> Any:
    @intrinsic  # type: ignore[untyped-decorator]
    def choose(_: Any, first: Any, second: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.select(builder.icmp_signed(relation, *arguments), *arguments)

        return types.int64(types.int64, types.int64), generate

    return choose


_BUILTINS = {"min": _extreme("<"), "max": _extreme(">")}  # numba compiles its own anew for each pair of types


def _signature(function: Callable[..., Any]) -> Any:
    *parameters, result = (
        types.void if kind is None else numba_type(kind) for kind in function.__annotations__.values()
    )
    return result(*parameters)


class _SharedLibrary:
    """Hands numba's lowering the caller's module in place of a new one."""

    def __init__(self, library: Any, module: Any) -> None:
        self._library, self._module = library, module

    def create_ir_module(self, name: str) -> Any:
        return self._module

    def add_ir_module(self, module: Any) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        return getattr(self._library, name)


def _write(context: Any, module: Any, function: Any) -> Any:
    signature = _signature(function)
    code = compiler.run_frontend(python_types.FunctionType(function.__code__, function.__globals__ | _BUILTINS))
    for assignment in (one for block in code.blocks.values() for one in block.find_insts(ir.Assign)):
        if isinstance(assignment.value, ir.Global) and isinstance(assignment.value.value, int):
            assignment.value = ir.Const(assignment.value.value, assignment.loc, use_literal_type=False)
    typed = typed_passes.type_inference_stage(
        context.typing_context, context, code, signature.args, signature.return_type
    )
    postproc.PostProcessor(code).run(emit_dels=True)
    description = funcdesc.PythonFunctionDescriptor.from_specialized_function(
        code,
        typed.typemap,
        signature.return_type,
        typed.calltypes,
        context.mangler,
        inline=False,
        noalias=False,
        abi_tags=(),
    )
    library = _SharedLibrary(context.active_code_library, module)
    with context.push_code_library(library):
        lowering.Lower(context, library, description, code, metadata={}).lower()
    module.get_global(description.mangled_name).linkage = "internal"
    return description


def call_merged(context: Any, builder: Any, function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    written = vars(builder.module).setdefault("merged_kernels", {})
    if function not in written:
        written[function] = _write(context, builder.module, function)
    return context.call_internal_no_propagate(builder, written[function], _signature(function), arguments)[1]


def register(definition: Function, generate: Generate) -> Function:
    """Let kernels call a plain function, with the types of its annotations. Python can still call it on arrays."""
    signature = _signature(definition)
    template = type(definition.__name__, (ConcreteTemplate,), {"key": definition, "cases": [signature]})
    infer_global(definition, types.Function(template))
    lower_builtin(definition, *signature.args)(lambda context, builder, _, values: generate(context, builder, values))
    definition.definition = definition  # type: ignore[attr-defined]
    return definition


def merged(function: Function) -> Function:
    """A kernel on integers, pointers and references. It cannot raise."""
    return register(function, lambda context, builder, arguments: call_merged(context, builder, function, arguments))
