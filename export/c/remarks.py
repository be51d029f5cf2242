"""The comments that Python's source has on constants and on records' fields, so that the C can have them too."""

import ast
import functools
import itertools
import sys
from pathlib import Path
from typing import NamedTuple

from sparsight.export.c import text
from sparsight.runtime.vectors.subset import PARSING


class Remark(NamedTuple):
    module: str
    line: int
    above: str
    beside: str

    def around(self, code: str) -> str:
        lines = [f"\n{text.comment(self.above)}"] if self.above else []
        remark = f"/* {text.comment_text(self.beside)} */" if self.beside else ""
        if len(f"{code} {remark}") > text.LINE:
            return "\n".join(filter(None, [*lines, remark, code]))
        return "\n".join([*lines, f"{code} {remark}".rstrip()])


@functools.cache
def _parsed(module: str) -> tuple[ast.Module, list[str]]:
    source = Path(str(sys.modules[module].__file__)).read_text(encoding="utf-8")
    with PARSING:
        return ast.parse(source), source.splitlines()


def remark_on(module: str, name: str, record: str | None = None) -> Remark:
    """A module's constant, wherever that is defined; or a field of one of its records."""
    tree, lines = _parsed(module)
    scope = next((node for node in tree.body if isinstance(node, ast.ClassDef) and node.name == record), tree)
    for node in scope.body:
        if isinstance(node, ast.ImportFrom) and any(alias.name == name for alias in node.names):
            return remark_on(str(node.module), name)
        target = node.targets[0] if isinstance(node, ast.Assign) else getattr(node, "target", None)
        if target and any(getattr(inner, "id", None) == name for inner in ast.walk(target)):
            earlier = itertools.takewhile(lambda line: line.startswith("#"), reversed(lines[: node.lineno - 1]))
            above = " ".join(line[2:] for line in reversed(list(earlier)))
            is_first = ast.unparse(target).strip("(").split(",")[0] == name
            beside = lines[node.lineno - 1].partition("  # ")[2]
            return Remark(module, node.lineno, above * is_first, beside * is_first)
    return Remark(module, 0, "", "")
