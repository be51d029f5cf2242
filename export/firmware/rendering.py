"""The templates of the files that go around an exported model."""

import functools
import json
import re
from importlib import metadata

import jinja2

from sparsight.export.c.text import comment_text, string_literal


def _markdown(text: str) -> str:
    """One line, in which nothing is markup."""
    return re.sub(r"([\\`*_\[\]<>|&])", r"\\\1", " ".join(text.split()))


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sparsight.export.firmware"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(json=json.dumps, python=ascii, markdown=_markdown)
    environment.filters.update(one_line=comment_text, string_literal=string_literal)
    return environment


def render(template: str, *, name: str, **context: object) -> str:
    """`name` is a C identifier."""
    common = {"name": name, "NAME": name.upper(), "version": metadata.version("sparsight")}
    return _environment().get_template(f"{template}.jinja").render(common | context)
