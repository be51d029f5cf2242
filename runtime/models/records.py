"""Cards and settings from plain values, with their types' constraints applied."""

from typing import Any, TypeVar

import msgspec

from sparsight.runtime.errors import SparsightError

Record = TypeVar("Record", bound=msgspec.Struct)


def converted(values: object, record: type[Record]) -> Record:
    try:
        return msgspec.convert(msgspec.to_builtins(values, enc_hook=lambda number: number.item()), record)
    except (msgspec.ValidationError, AttributeError) as error:
        raise SparsightError(f"wrong setting: {str(error).replace('`$.', '`')}") from error


def with_options(base: Record, *layers: dict[str, Any]) -> Record:
    """Settings with each layer of options laid over them in turn. An option of None is not given."""
    given = {name: value for layer in layers for name, value in layer.items() if value is not None}
    return converted(msgspec.structs.asdict(base) | given, type(base))
