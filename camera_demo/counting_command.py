"""The `count` command that matches what the demo is set to."""

import shlex
import subprocess
import sys
from collections.abc import Sequence
from typing import NamedTuple

from sparsight.camera_demo.controls import Controls
from sparsight.runtime.tracking.shapes import LINE_CORNERS

_join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join


class Invocation(NamedTuple):
    """How the demo was started."""

    models: Sequence[str]
    source: str  # with no password
    options: Sequence[str] = ()  # those that `count` takes too
    concealed: bool = False  # the source's name lacks a password or a query


def counting_command(invocation: Invocation, controls: Controls) -> str:
    """A line for each model. A run's member is selected first."""
    shapes = [
        word
        for name, corners in controls.shapes.items()
        for word in (
            "--line" if len(corners) == LINE_CORNERS else "--zone",
            f"{name}={','.join(f'{value:g}' for value in corners.ravel())}",
        )
    ]
    lines = []
    for model, channel in zip(invocation.models, controls.channels, strict=True):
        selecting = ""
        if channel.front:
            run, member = model, channel.front[channel.position].id
            model = f"member-{member}.sparsight"
            selecting = _join(["sparsight", "select", run, "--id", str(member), "-o", model]) + " && "
        threshold = [] if channel.threshold is None else ["--threshold", f"{channel.threshold:g}"]
        words = ["sparsight", "count", model, invocation.source, *shapes, *threshold, *invocation.options]
        lines.append(selecting + _join(words))
    return "\n".join(lines)
