"""Small pieces of C text. Users' words pass through here, so that they stay words."""

import re
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsight.export.c.expressions import float_literal

LINE = 120
# A model's header must not hide one of these when its folder is on the include path.
SYSTEM_HEADERS = re.compile(
    r"std\w+|assert|c?(type|math|string|time)|complex|endian|errno|error|features|fenv|float|inttypes|limits|locale|malloc|memory|newlib|setjmp|signal|strings|threads|unistd|wchar|\w*intrin|arm_\w+"
)


def identifier(name: str) -> str:
    """A lower-case C prefix for any name."""
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    prefix = "_".join(re.findall(r"[a-z0-9]+", plain))[:40].rstrip("_")
    if not prefix[:1].isalpha():
        return f"model_{prefix}".rstrip("_")
    return f"{prefix}_model" if SYSTEM_HEADERS.fullmatch(prefix) else prefix


def string_literal(text: str) -> str:
    """UTF-8, with octal escapes for all that could end the string, form a trigraph or depend on the source's
    charset."""
    plain = frozenset(range(32, 127)) - frozenset(b'"\\?')
    return '"' + "".join(chr(byte) if byte in plain else f"\\{byte:03o}" for byte in text.encode()) + '"'


def comment_text(text: str) -> str:
    """One line of ASCII that cannot open or close a comment."""
    plain = " ".join(text.encode("ascii", "backslashreplace").decode().split())
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)|[^ -~]", " ", plain)


def comment(text: str) -> str:
    paragraphs = ["\n * ".join(textwrap.wrap(comment_text(part), LINE - 6)) for part in text.split("\n\n")]
    return "/* " + "\n *\n * ".join(paragraphs) + " */"


def c_type(dtype: Any) -> str:
    return "float" if dtype == np.float32 else f"{np.dtype(dtype).name}_t"


def numbers(values: NDArray[Any]) -> list[str]:
    """The values as indented lines of an initialiser."""
    words = map(float_literal if values.dtype == np.float32 else str, values.ravel().tolist())
    return textwrap.wrap(
        " ".join(f"{word}," for word in words),
        LINE,
        initial_indent="    ",
        subsequent_indent="    ",
        break_on_hyphens=False,
    )


def table(name: str, values: NDArray[Any], pieces: Iterable[tuple[str, int]] = (), attribute: str = "") -> str:
    """A constant array. `pieces` are the captions and lengths of its parts."""
    flat, lines, start = values.ravel(), [], 0
    for caption, length in pieces:
        body = numbers(flat[start : start + length])
        one_line = len(body) == 1 and len(body[0]) + len(caption) + 7 <= LINE
        lines += [f"{body[0]} /* {caption} */"] if one_line else [f"    /* {caption} */", *body]
        start += length
    lines += numbers(flat[start:] if len(flat) else np.zeros(1, flat.dtype))  # C has no empty arrays
    return "\n".join([f"static const {c_type(flat.dtype)} {name}[{max(len(flat), 1)}]{attribute} = {{", *lines, "};"])


def parenthesised(head: str, items: Sequence[str], tail: str = "", indent: str = "") -> str:
    """`head(items)tail`, wrapped under its opening bracket."""
    lines = [f"{indent}{head}("]
    margin = " " * len(lines[0])
    for index, item in enumerate(items):
        piece = item + ("," if index < len(items) - 1 else "")
        if index and len(lines[-1]) + len(piece) + 3 > LINE:
            lines.append(margin + piece)
        else:
            lines[-1] += f" {piece}" if index else piece
    return "\n".join(lines) + f"){tail}"


def wrapped(source: str) -> str:
    """Long lines of code are broken at the outermost comma or operator that there is room before."""
    lines = []
    for line in source.split("\n"):
        margin = " " * (len(line) - len(line.lstrip()) + 4)
        ending = " \\" if line.startswith("#") or line.endswith("\\") else ""
        while len(line) > LINE and (cut := _best_cut(line, LINE - len(ending))):
            lines.append(line[:cut] + ending)
            line = margin + line[cut + 1 :]
        lines.append(line)
    return "\n".join(lines)


def _best_cut(line: str, room: int) -> int:
    """A space in the second half of the room, and outside strings and comments; or 0."""
    code = re.sub(r'"(\\.|[^"\\])*"|/\*.*|^ \*.*', lambda part: "_" * len(part[0]), line)
    cuts = [found.end() for found in re.finditer(r"(,|;|&&|\|\||\?| \+)(?= [^_\\])", code)]

    def depth(cut: int) -> int:
        return code.count("(", 0, cut) + code.count("{", 0, cut) - code.count(")", 0, cut) - code.count("}", 0, cut)

    return min((cut for cut in reversed(cuts) if room // 3 < cut <= room), key=depth, default=0)
