"""Quantities as people write them."""

import re
import unicodedata

from sparsight.runtime.errors import SparsightError, require

_TIMES = {
    "ns": 1.0,
    "us": 1e3,
    "\u03bcs": 1e3,
    "ms": 1e6,
    "s": 1e9,
    "m": 6e10,
    "min": 6e10,
    "h": 3.6e12,
}
_BYTES = {"": 1.0, "b": 1.0, "k": 1e3, "kb": 1e3, "kib": 1024.0, "mb": 1e6, "mib": 1024.0**2}
_LOOK_ALIKES = str.maketrans("\u2018\u2019\u201c\u201d\u201e\u2212\u2013\u00d7", '\'\'"""--x')
_COUNTS = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9}


def typed(text: str) -> str:
    """What was meant, from text that a keyboard, an editor or a web page has given odd spaces, quotes or digits."""
    plain = unicodedata.normalize("NFKC", text).translate(_LOOK_ALIKES)
    return "".join(one for one in plain if unicodedata.category(one) != "Cf").strip()


def _parse(text: str, units: dict[str, float], example: str) -> float:
    parts = re.fullmatch(r"\s*(\d{1,15}\.?\d*(?:e-?\d{1,2})?|\.\d+)\s*(\S*)\s*", typed(text).lower())
    if parts is None or parts[2] not in units:
        raise SparsightError(f"cannot read {text!r}; write it like {example}")
    return float(parts[1]) * units[parts[2]]


def parse_time(text: str) -> float:
    """In nanoseconds."""
    return _parse(text, _TIMES, "400ns, 2us, 5ms, 90s or 10m")


def parse_seconds(text: str) -> float:
    return _parse(text, _TIMES | {"": 1e9}, "90s, 10m or 2h") / 1e9


def parse_bytes(text: str) -> int:
    return round(_parse(text, _BYTES, "16kB, 16KiB or 4096"))


def parse_count(text: str) -> int:
    return round(_parse(text, _COUNTS, "5000, 30k or 20M"))


def parse_share(text: str) -> float:
    share = round(_parse(text, {"": 1.0, "%": 0.01}, "3% or 0.03"), 12)
    require(share <= 1, f"{text!r} is more than the whole; write it like 3% or 0.03")
    return share


def parse_size(text: str) -> tuple[int, int]:
    parts = re.fullmatch(r"([1-9]\d{0,4}) *x *([1-9]\d{0,4})", typed(text).lower())
    if parts is None or max(int(parts[1]), int(parts[2])) > 8192:
        raise SparsightError(f"cannot read the size {text!r}; write it like 640x480, with sides up to 8192")
    return int(parts[1]), int(parts[2])


def show_time(nanoseconds: float) -> str:
    unit = next((unit for unit in ("s", "ms", "us") if nanoseconds >= 0.9995 * _TIMES[unit]), "ns")
    return f"{nanoseconds / _TIMES[unit]:.3g} {unit}"


def show_bytes(count: float) -> str:
    return f"{count:.0f} B" if count < 10_000 else f"{count / 1000:.1f} kB"
