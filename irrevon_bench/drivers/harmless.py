"""Says which of a user's values are known to be harmless, and in which forms any other may turn up again."""

import json
import mimetypes
import os
import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import quote, quote_plus, unquote

from irrevon_bench.model.faults.blows import BLOWS

_PLACEHOLDER = re.compile(r"\{(?:run|key|id|task|(?:url|host|port)(?::\w+)?)\}|\$IRREVON_[A-Z_]+")
_NO_VALUE = re.compile(
    rf"(?:{_PLACEHOLDER.pattern}|[\s/.,:_-])*|\w{{1,2}}|\d\d?\.\d\d?|true|false|null|none|\[\]|\{{\}}|\*/\*"
    r"|localhost|127\.0\.0\.1|(?:https?://)?(?:localhost|127\.0\.0\.1):\d+/?|get|post|put|patch|delete",
    re.IGNORECASE,
)
_MEDIA_TYPES = {*mimetypes.types_map.values(), "application/x-www-form-urlencoded", "text/event-stream"}
# POSIX and the C library give these their meaning.
_STANDARD = re.compile(
    r"LANG|LANGUAGE|LOGNAME|USER|TERM|TZ|COLUMNS|LINES|LC_(?:ALL|COLLATE|CTYPE|MESSAGES|MONETARY|NUMERIC|TIME"
    r"|ADDRESS|IDENTIFICATION|MEASUREMENT|NAME|PAPER|TELEPHONE)"
)
_WORDS = re.compile(
    r"(?:[a-z]{1,15}|[A-Z][a-z]{1,14})(?:[A-Z][a-z]{2,14}|I[dD])*\d{0,3}|[A-Z]{1,15}\d{0,3}|\d{1,4}|v\d[a-z]+\d?"
)
_ACRONYM = re.compile(r"\b[A-Z]{1,5}(?=[A-Z][a-z]{3})")  # as in HTTPError
_ASSIGNED = re.compile(r"""(?:[=:]\s*["']?|://|^\w+ )([^\s"'&;,@/:]+)""")
_ATOM = re.compile(r"""[^\s"'&;,@:?=/<>()\[\]{}\\]+""")


def is_harmless(value: str) -> bool:
    """Whether it is our own, a constant that everybody knows, or too short to be a secret."""
    if 0 < len(rest := _PLACEHOLDER.sub("", value)) < min(len(value), 13):  # as in charge-{run}
        return reads_as_a_name(rest)
    return value in BLOWS or value in _MEDIA_TYPES or (len(value) < 200 and bool(_NO_VALUE.fullmatch(value)))


def is_a_path(value: str) -> bool:
    """Whether it names a file or a folder that exists, or is a list of them like PATH."""
    paths = value.split(os.pathsep)
    is_a_list = all(each.startswith("/") for each in paths if each)
    return any(map(os.path.exists, paths if is_a_list else [value]))


def is_a_standard_variable(name: str) -> bool:
    return bool(_STANDARD.fullmatch(name))


def reads_as_a_name(text: str) -> bool:
    """Whether it is made of words, as the name of a field or a part of a path is, and no token."""
    words = re.findall(r"[^\W_]+", text[:200])
    is_hex = bool(re.fullmatch(r"[0-9a-f]{7,}", "".join(words), re.IGNORECASE))
    return len(text) < 80 and not is_hex and all(map(_WORDS.fullmatch, words))


def pieces(value: str) -> Iterator[str]:
    """The value, and what a program may take out of it: a URL's password, a cookie, or a line of a key."""
    for whole in (value, *basic_parts(value)):
        for part in _PLACEHOLDER.split(whole):
            yield part.strip()
            yield from (each for found in _ASSIGNED.findall(part) for each in (found, unquote(found)))
            yield from (each for each in (*part.split(), *_ATOM.findall(part)) if not reads_as_a_name(each))


def tokens(text: str) -> Iterator[str]:
    """The pieces of a text that are no words, in any language. The rest can still be read without them."""
    for piece in (each.strip(".!`*") for each in pieces(text)):
        plain = _ACRONYM.sub("", re.sub(r"[^\0-\x7f]", "", piece))
        if not (re.search(r"\s", piece) or reads_as_a_name(plain)):
            yield piece


def spellings(value: str) -> set[str]:
    """How a value looks in a URL, a form, JSON and a traceback."""
    if value.isascii() and value.isalnum():
        return {value}
    encoded = quote(value, safe="", errors="replace"), quote_plus(value, errors="replace")
    return {
        value,
        *encoded,
        json.dumps(value)[1:-1],
        json.dumps(value, ensure_ascii=False)[1:-1],
        repr(value)[1:-1],
    }


def basic_parts(value: str) -> list[str]:
    """What an Authorization header of the Basic scheme encodes."""
    with suppress(ValueError):
        if value[:6].lower() == "basic ":
            pair = b64decode(value[6:]).decode()
            return [pair, *pair.split(":", 1)]
    return []
