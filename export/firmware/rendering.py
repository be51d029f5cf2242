"""The templates of the files that go around an exported model."""

import functools
import json
from importlib import metadata

import jinja2

from sparsight.export.c.text import comment_text
from sparsight.runtime.units import show_time


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sparsight.export.firmware"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(json=json.dumps, python=ascii, one_line=comment_text, time=show_time)
    return environment


def render(template: str, *, name: str, **context: object) -> str:
    """`name` is a C identifier."""
    common = {"name": name, "NAME": name.upper(), "version": metadata.version("sparsight")}
    return _environment().get_template(f"{template}.jinja").render(common | context)
