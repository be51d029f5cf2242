"""Checking exported C against its model, before anything is written."""

from sparsight.export.backends import Sources, program_of
from sparsight.export.c.generate import load_c
from sparsight.runtime.errors import require
from sparsight.runtime.models.base import Model


def verify_c(model: Model, name: str, sources: Sources) -> str:
    """Compiles and runs the very files that are exported. Returns what was found."""
    for opening in [*(f"#define {macro}\n" for macro in sources.variants), ""]:
        files = {file: opening + text if file.endswith(".c") else text for file, text in sources.files.items()}
        library = load_c(sources._replace(files=files), name)
        require(library.self_test_failures() == 0, "the C fails its own self-test")
        found = program_of(model).check(model, library)
    return found
