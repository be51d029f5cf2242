"""Names for the addresses of streams, which may hold a password or a key. All output uses these names."""

import re
from pathlib import Path

HIDDEN = "***"

_SCHEME = re.compile(r"\s*(?:[a-z][\w+.-]*(?::?//+|:/|[:;][/\\]{2,})|:?//+)", re.IGNORECASE)
_HOST = re.compile(r"(\[[\da-f:.%]+\]|[\w.-]+)(:\d{1,5})?(?=/|$)", re.IGNORECASE)
_LOCAL_PATH = re.compile(r"\.{0,2}[/\\](?![/\\])|[a-z]:[/\\]", re.IGNORECASE)
_PRIVATE = re.compile(r"^[^/]*:.*@|\?.*=|[/\s].*(pass(w(or)?d)?|pwd?|token|key)=", re.IGNORECASE | re.DOTALL)
_POINTS = re.compile(r"[^=@/]*=([^,a-z=]*,){3}[^a-z=]*", re.IGNORECASE)  # a named line, such as "north pass=1,2,3,4"
_SETTINGS = re.compile(r"[?#]|/[^/?#]*[=&;]")  # some cameras take the password in the path: /user=a&password=b

_concealed: dict[str, str] = {}


def is_pipeline(text: str) -> bool:
    return " ! " in text


def is_address(text: str) -> bool:
    """Whether this is a URL or a pipeline, however mistyped, and not a file's name."""
    if _LOCAL_PATH.match(text) or _POINTS.fullmatch(text) or _exists(text):
        return False
    return bool("://" in text or is_pipeline(text) or _PRIVATE.search(text) or (_SCHEME.match(text) and "@" in text))


def _exists(text: str) -> bool:
    try:
        return Path(text).exists()
    except OSError:  # too long for a file's name
        return False


def _host_and_path(rest: str) -> str:
    """An @ ends a password, and a ? starts a query, but each may lie within the other. What is in doubt is hidden."""
    settings = _SETTINGS.search(rest)
    public = rest[: settings.start() if settings else None]
    place = public.rpartition("@")[2]
    host = _HOST.match(place)
    if not host:
        return HIDDEN
    in_doubt = "@" in rest[len(public) :] and (":" in public or "@" in public)
    plainly_a_host = "." in host[1] or host[1] == "localhost" or host[1].startswith("[")
    return HIDDEN if in_doubt and not plainly_a_host else place.split()[0]


def shown_name(text: str) -> str:
    """An address as its scheme, host and path alone, and a pipeline as its elements. Other text stays as it is."""
    if not is_address(text):
        return text
    if is_pipeline(text) and not _SCHEME.match(text):
        first = re.match(r"\s*([a-z]\w*)\s", text)
        return f"{first[1] if first else HIDDEN} ! ..."
    scheme = _SCHEME.match(text)
    if scheme and re.fullmatch(
        r"\s*(?!rts|rtm|htt)\w+:/", scheme[0], re.IGNORECASE
    ):  # or a password that starts with /
        scheme = None
    return scheme[0] + _host_and_path(text[scheme.end() :]) if scheme else _host_and_path(text)


def conceal(text: str) -> str:
    """A name that can stand for `text` everywhere, until `reveal` is asked. Each address gets its own."""
    name = shown = shown_name(text)
    number = 1
    while _concealed.setdefault(name, text) != text:
        number += 1
        name = f"{shown}#{number}"
    return name


def reveal(name: str) -> str:
    return _concealed.get(name, name)
