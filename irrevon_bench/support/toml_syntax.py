"""From TOML text to a table, or to a one-line refusal that shows the line and marks the character."""

import re
import tomllib
import unicodedata
from typing import Any

from irrevon_bench.support.errors import InputError

# The parser's time and memory grow with the square of a key's parts, and it recurses into brackets. Python
# refuses to print an integer of thousands of digits. So all three are limited before the parser sees them.
MAX_KEY_PARTS = 16
MAX_NESTING = 16
MAX_DIGITS = 100

# A string need not be closed here, so that no match is ever given up and one pass reads any text.
_PART = r"""(?:[\w-]+|"[^"\\\n]*(?:\\.[^"\\\n]*)*"?|'[^'\n]*'?)"""
_NEXT_PART = rf"[ \t]*\.[ \t]*{_PART}"
_TOKEN = re.compile(
    r"#.*|(?P<opens>[\[{])|(?P<closes>[\]}])"
    r'|"""(?:[^"\\]+|\\[\s\S]|"(?!""))*"{0,5}'
    r"|'''(?:[^']+|'(?!''))*'{0,5}"
    rf"|\+?{_PART}(?:{_NEXT_PART}){{0,{MAX_KEY_PARTS - 1}}}(?P<surplus>{_NEXT_PART})?"
)
_LONG_NUMBER = re.compile(
    rf"0x(?:_?[\da-fA-F]){{{MAX_DIGITS + 1}}}|(?:[+-]|0[ob])?(?:_?\d){{{MAX_DIGITS + 1}}}"
)
_PLACE = re.compile(r" \(at (?:line (\d+), column (\d+)|end of document)\)$")
_OPENING_QUOTES = re.compile(r"""(["'])(?:\1\1)?""")
_CURLY_QUOTE = re.compile("[\u2018-\u201f\u00ab\u00bb\u2033\uff02]")
_SHOWN_EACH_SIDE = 40


def parse(name: str, text: str, *, is_private: bool = False) -> dict[str, Any]:
    """The table in `text`. An error calls the file `name`, and shows no line of one that `is_private`."""
    place = _position if is_private else _marked
    text = text.replace("\r\n", "\n")
    end, excess = _first_excess(text)
    try:
        table = tomllib.loads(text[:end])
    except tomllib.TOMLDecodeError as error:
        cause, offset = _cause_and_offset(str(error), text)
        if not excess or offset is not None:  # a mistake before the excess may be what made it look like one
            offset = _left_open(text) if offset is None else offset
            advice = _advice(text, offset, cause, is_private=is_private)
            raise InputError(f"{name} is not valid TOML: {cause} {place(text, offset)}{advice}") from None
    if excess:
        raise InputError(f"{name} has {excess} {place(text, end)}")
    return table


def _first_excess(text: str) -> tuple[int, str | None]:
    """How much of the text is within the limits, and what passes one there."""
    depth = 0
    for token in _TOKEN.finditer(text):
        depth += {"opens": 1, "closes": -1}.get(token.lastgroup or "", 0)
        if depth > MAX_NESTING:
            return token.start(), f"lists or tables nested deeper than the limit of {MAX_NESTING}"
        if token["surplus"]:
            return token.start(), f"a dotted key longer than the limit of {MAX_KEY_PARTS} parts"
        if _LONG_NUMBER.match(token[0]):
            return token.start(), f"a number longer than the limit of {MAX_DIGITS} digits"
    return len(text), None


def _cause_and_offset(message: str, text: str) -> tuple[str, int | None]:
    """Take the parser's message apart. There is no offset if it ran into the end of the text."""
    cause, place = _PLACE.sub("", message)[:200], _PLACE.search(message)
    if not place or not place[1]:
        return cause, None
    lines_before = text.split("\n")[: int(place[1]) - 1]
    return cause, sum(len(line) + 1 for line in lines_before) + int(place[2]) - 1


def _left_open(text: str) -> int:
    """Where the string or bracket begins that was never closed. If there is none, the end of the text."""
    brackets = []
    for token in _TOKEN.finditer(text):
        if token["opens"]:
            brackets.append(token.start())
        elif token["closes"]:
            del brackets[-1:]
        elif (quotes := _OPENING_QUOTES.match(token[0])) and quotes[0] not in token[0][quotes.end() :]:
            return token.start()
    return brackets[-1] if brackets else len(text.rstrip())


def _around(text: str, offset: int) -> tuple[str, str]:
    """The line that holds `offset`, cut in two there."""
    return text[:offset].rpartition("\n")[2], text[offset:].partition("\n")[0]


def _position(text: str, offset: int) -> str:
    line = text.count("\n", 0, offset) + 1
    return f"at line {line}, column {len(_around(text, offset)[0]) + 1}"


def _marked(text: str, offset: int) -> str:
    before, after = _around(text, offset)
    left = ("..." if before[_SHOWN_EACH_SIDE:] else "") + before[-_SHOWN_EACH_SIDE:].lstrip(" \t")
    right = after[1:_SHOWN_EACH_SIDE] + ("..." if after[_SHOWN_EACH_SIDE:] else "")
    shown = f"{left}>>>{after[:1]}<<<{right}".replace("\t", " ")
    visible = "".join(each if each.isprintable() else f"<U+{ord(each):04X}>" for each in shown)
    return f"{_position(text, offset)}: {visible}"


def _advice(text: str, offset: int, cause: str, *, is_private: bool) -> str:
    before, after = _around(text, offset)
    marked = after[:1]
    # A curly quote that should close a string is part of it, so the parser stumbles elsewhere in the line.
    suspects = before + after if marked in ("", '"', "'") else marked
    if curly := _CURLY_QUOTE.search(suspects):
        return f' ({curly[0]} is {_named(curly[0])}; TOML needs straight quotes, as in "text")'
    if not (marked.isascii() and marked.isprintable()):
        return f" (the {'character there' if is_private else 'marked character'} is {_named(marked)})"
    if marked in ("+", ":", "/") and cause.startswith(("Expected ']", "Expected '='")):
        start, rest = re.split(r"[\s.\[{,]", before)[-1], re.split(r"[\s\]=]", after)[0]
        example = "" if is_private else f', as in "{start + rest:.60}"'
        return f" (a name with {marked} needs quotes{example})"
    return ""


def _named(character: str) -> str:
    return f"U+{ord(character):04X} {unicodedata.name(character, 'unprintable')}"
