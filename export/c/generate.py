"""Any model as C99, and that C built for this machine."""

import functools
import threading
from collections.abc import Callable
from typing import Any

from sparsight.export.backends import Sources, program_of
from sparsight.export.toolchain import shared_library
from sparsight.runtime.backends.library import Library
from sparsight.runtime.models.base import Model


def generate_c(model: Model, name: str) -> Sources:
    """`name` is a C identifier. The same model always gives the same bytes."""
    return program_of(model).generate(model, name)


def load_c(sources: Sources, name: str) -> Library:
    return Library(shared_library(sources.files), name, sources.scratch_bytes, sources.declarations)


def libraries(model: Model) -> Callable[..., Library]:
    """Builds the model with some changes to its card, once for each."""
    building = threading.Lock()  # threads would each compile it

    @functools.cache
    def build(**changes: Any) -> Library:
        return load_c(generate_c(model.with_card(**changes), "model"), "model")

    def library(**changes: Any) -> Library:
        with building:
            return build(**changes)

    return library
