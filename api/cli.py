"""The `sparsight` command."""

import io
import os
import signal
import sys

import typer

from sparsight.commands import (
    classify,
    data,
    demo,
    detect,
    evaluate,
    export,
    front,
    grow,
    measure,
    optimize,
    quickstart,
    report,
    select,
    study,
    train_detector,
)
from sparsight.runtime.errors import SparsightError

app = typer.Typer(
    help="From labelled images to the fastest detector that a small device can run. Start with `sparsight quickstart`.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for module in (
    quickstart,
    data,
    optimize,
    front,
    select,
    report,
    train_detector,
    evaluate,
    export,
    measure,
    classify,
    detect,
    demo,
    grow,
    study,
):
    app.command(module.__name__.rpartition(".")[2].replace("_", "-"))(module.command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib import metadata

        print(metadata.version("sparsight"))
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(False, "--version", callback=_print_version, help="Print the version."),
) -> None:
    pass


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a service's stop finishes files as Ctrl-C does
    os.environ.setdefault("SPARSIGHT_ANNOUNCE_COMPILING", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file's name need not be text
    try:
        app()
    except SparsightError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except (PermissionError, IsADirectoryError, NotADirectoryError) as error:
        print(f"error: {error.filename}: {error.strerror}", file=sys.stderr)
        sys.exit(2)
