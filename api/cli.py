"""The `sparsight` command."""

import io
import os
import re
import signal
import sys

import typer

from sparsight.commands import (
    classify,
    count,
    data,
    demo,
    detect,
    evaluate,
    export,
    front,
    grow,
    label,
    measure,
    optimize,
    quickstart,
    report,
    select,
    study,
    train_detector,
)
from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.media.addresses import conceal, is_address

# These would use an address's name as it stands, for a file or as text, and so must not be given one in silence.
_VERBATIM = {"-o", "--output", "--save", "--csv", "--plot", "--run", "--set", "--class", "--find", "--line", "--zone"}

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
    label,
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
    count,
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


def _without_secrets(arguments: list[str]) -> list[str]:
    """Commands get only the names of addresses, so no message, log or file can repeat a password.

    The code that connects asks for the address behind a name.
    """
    safe: list[str] = []
    for index, argument in enumerate(arguments):
        joined = re.match(r"--[\w-]+=|-o(?=.)|data[-_]terms\s*=", argument)
        prefix = joined[0] if joined else ""
        option, value = prefix.rstrip("= ") or (safe[-1] if safe else ""), argument[len(prefix) :]
        if "@" in value and any(map(_ends_in_password, arguments[:index])):  # an unquoted space split the address
            start = next(place for place, earlier in enumerate(arguments) if _ends_in_password(earlier))
            name = conceal(" ".join(arguments[start : index + 1]).removeprefix("--source="))
            raise SparsightError(f"the address {name} has a space; put it in quotes")
        if re.fullmatch(r"(--)?data[-_]terms", option) or not is_address(value):  # terms are there to be shown
            safe.append(argument)
            continue
        name = conceal(value)
        require(
            name == value or option not in _VERBATIM,
            f"{option} cannot take the address {name}; if that is a file's name, start it with ./",
        )
        safe.append(prefix + name)
    return safe


def _ends_in_password(argument: str) -> bool:
    return bool(re.fullmatch(r"(--source=)?\w+://[^/@:\[]+:(?!\d+(/|$))[^@]*", argument))


def main() -> None:
    for name in "SIGTERM", "SIGHUP":  # a service's stop, or a closed terminal, finishes files as Ctrl-C does
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), signal.default_int_handler)
    os.environ.setdefault("SPARSIGHT_ANNOUNCE_COMPILING", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file's name need not be text
    try:
        sys.argv[1:] = _without_secrets(sys.argv[1:])
        app()
    except SparsightError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except (PermissionError, IsADirectoryError, NotADirectoryError) as error:
        print(f"error: {error.filename}: {error.strerror}", file=sys.stderr)
        sys.exit(2)
