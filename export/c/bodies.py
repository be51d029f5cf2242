"""A lowered function as C, with its body for each instruction set that has one."""

import dataclasses

from sparsight.export.c import text
from sparsight.export.c.expressions import BOOL
from sparsight.export.c.sets import SETS, InstructionSet, header


def declaration(name: str, kind: str, written: bool, qualifier: str = "") -> str:
    if kind.endswith("&"):
        return f"const {kind[:-1]} *{name}"
    if kind.endswith("*"):
        return f"{'' if written else 'const '}{kind[:-1]} *{qualifier}{name}"
    return f"{'int' if kind == BOOL else kind} {name}"


@dataclasses.dataclass(frozen=True)
class Lowered:
    name: str
    parameters: dict[str, str]
    written: frozenset[str]
    result: str
    description: str
    body: str

    def declarations(self) -> list[str]:
        return [declaration(name, kind, name in self.written, "__restrict ") for name, kind in self.parameters.items()]

    def _definition(self, name: str, body: str, qualifier: str = "KERNEL") -> str:
        return f"{text.parenthesised(f'{qualifier} {self.result} {name}', self.declarations())}\n{{\n{body}\n}}"

    def _body_for(self, one: InstructionSet) -> str:
        sections = header(one.name).sections
        qualifier = f"{one.macro}_KERNEL" if one.tried_if else "KERNEL"
        definition = self._definition(f"{self.name}_{one.name}", sections[self.name], qualifier)
        whole = "\n\n".join(filter(None, [sections.get(f"for {self.name}"), definition]))
        return f"#if WITH_{one.macro}\n{whole}\n#endif" if one.parent else definition

    def source(self) -> str:
        """A body may leave awkward cases to the definition, `NAME_portable`, or to an earlier set's."""
        lines = [text.comment(self.description)] if self.description else []
        sets = [one for one in SETS if self.name in header(one.name).sections]
        if not sets:
            return "\n".join([*lines, self._definition(self.name, self.body)])
        choices = [f"ON_{one.macro}({self.name}_{one.name})" for one in reversed(sets) if one.parent]
        choices.append(f"{self.name}_{'portable' if sets[0].parent else sets[0].name}")
        choice = " \\\n    ".join([f"#define {self.name} (", *choices]) if len(choices) > 2 else ""
        shared = header(SETS[0].name).sections.get(f"for {self.name}")
        lines += [
            self._definition(f"{self.name}_portable", self.body),
            *filter(None, [shared]),
            *map(self._body_for, sets),
        ]
        return "\n".join([*lines, f"{choice})" if choice else f"#define {self.name} ({' '.join(choices)})"])
