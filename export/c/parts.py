"""What the C of every family shares."""

import functools

import jinja2

from sparsight.export.c import text
from sparsight.export.c.sets import SETS, header
from sparsight.runtime.media.images import MAX_SIDE

MAX_STRIDE = 4 * MAX_SIDE


@functools.cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sparsight.export.c"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(comment_text=text.comment_text, string_literal=text.string_literal)
    environment.globals.update(instruction_sets=SETS, set_header=header)
    return environment
