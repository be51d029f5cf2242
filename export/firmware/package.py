"""Build files, an example and a datasheet, around a model's C."""

import json
from importlib import metadata

import jinja2

from sparsight.export.c.text import comment_text
from sparsight.export.targets.measure import Measurement
from sparsight.runtime.models.loading import AnyModel
from sparsight.runtime.units import show_time
from sparsight.runtime.windows.cascade import DetectorModel

_FILES = {
    "CMakeLists.txt": "CMakeLists.txt",
    "library.properties": "library.properties",
    "library.json": "library.json",
    "zephyr/module.yml": "module.yml",
    "examples/pipe/pipe.c": "pipe.c",
    "examples/Detect/Detect.ino": "Detect.ino",
    "README.md": "README.md",
}


def _render(template: str, **context: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sparsight.export.firmware"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(json=json.dumps, one_line=comment_text, time=show_time)
    return environment.get_template(f"{template}.jinja").render(context)


def package_files(model: AnyModel, name: str, target: str, measured: Measurement | None) -> dict[str, str]:
    """A detector's folder is a whole library.

    A classifier's three files need nothing more, and several can share a folder.
    """
    if not isinstance(model, DetectorModel):
        return {}
    context = {
        "name": name,
        "NAME": name.upper(),
        "model": model,
        "card": model.card,
        "target": target,
        "measured": measured,
    }
    return {
        file: _render(template, version=metadata.version("sparsight"), **context) for file, template in _FILES.items()
    }
