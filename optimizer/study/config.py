"""The study file: which methods to compare, on which data."""

import dataclasses
import re
from pathlib import Path
from typing import Annotated, Any

import msgspec

from sparsight.export.targets.boards import find_board
from sparsight.optimizer.windows.evolution.settings import Settings, make_settings
from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.files import read_toml

# The methods of a scenario must agree on these, or their fronts could not be compared.
SHARED = (
    "task",
    "cost",
    "target",
    "hardware",
    "precision",
    "split_seed",
    "object_class",
    "references",
)


class _Scenario(msgspec.Struct, forbid_unknown_fields=True):
    data: Annotated[str, msgspec.Meta(min_length=1)]
    methods: dict[str, dict[str, Any]]
    settings: dict[str, Any] = {}


class _File(msgspec.Struct, forbid_unknown_fields=True):
    scenarios: dict[str, Any]
    trials: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 10


@dataclasses.dataclass(frozen=True)
class Scenario:
    name: str
    data: Path
    methods: dict[str, Settings]


@dataclasses.dataclass(frozen=True)
class Study:
    trials: int
    scenarios: list[Scenario]


def _check_names(names: list[str], kind: str) -> None:
    require(names, f"no {kind} is given")
    for name in names:
        require(
            re.fullmatch(r"\w[\w-]{0,63}", name),
            f"the {kind} name {name!r} names a folder, so use only letters, digits, - and _",
        )
    require(len({name.lower() for name in names}) == len(names), f"two {kind} names differ only in case")


def _scenario(name: str, table: Any, folder: Path) -> Scenario:
    place = f"scenarios.{name}"
    try:
        given = msgspec.convert(table, _Scenario)
        _check_names(list(given.methods), "method")
        data = folder / Path(given.data).expanduser()
        require(data.exists(), f"data = {given.data!r}, but {data} does not exist")
        place = f"scenarios.{name}.settings"
        make_settings(given.settings)
        methods = {}
        for label, options in given.methods.items():
            place = f"scenarios.{name}.methods.{label}"
            methods[label] = settings = make_settings({**given.settings, **options})
            if settings.target != "host":
                find_board(settings.target)
            first = next(iter(methods.values()))
            for key in SHARED:
                require(
                    getattr(settings, key) == getattr(first, key),
                    f"{key} must be the same for every method of a scenario",
                )
    except (msgspec.ValidationError, SparsightError) as error:
        raise SparsightError(f"in [{place}]: {str(error).replace('`$.', '`')}") from error
    return Scenario(name, data, methods)


def read_study(path: Path) -> Study:
    """Checks every key and value. Data paths are relative to the file."""
    given = read_toml(path, _File)
    try:
        _check_names(list(given.scenarios), "scenario")
        return Study(given.trials, [_scenario(name, table, path.parent) for name, table in given.scenarios.items()])
    except SparsightError as error:
        raise SparsightError(f"{path}: {error}") from error
