"""Keeps credentials out of everything that is printed or stored, and live keys off the wire."""

import os
import re
from base64 import b64decode
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from urllib.parse import quote, quote_plus

from irrevon_bench.drivers.wires.base import leaf
from irrevon_bench.support.errors import InputError
from irrevon_bench.support.shell import shell_command

HIDDEN = "<secret>"
_WORDS = (
    r"authorization|auth(?![a-z])|cookie|passw|passphrase|pwd|secret|token|credential|signature|session|"
    r"(?:api|access|private|subscription|auth|app|license).?key|jwt|cvc|cvv|card.?number"
)
_NAME = re.compile(rf"{_WORDS}|^(key|sig|pass|pin|code)$", re.IGNORECASE)
_NO_SECRET = re.compile(r"idempoten|client.?(request.?)?token|page.?token|token.?type", re.IGNORECASE)
_VALUE = r"""(?P<value>[^\s"'&;,<>\\]+)"""
# Each finds a credential in a command or a log, whether or not a request carried it.
_IN_TEXT = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"\b(?:bearer|basic) {_VALUE}",
        rf"""(?:{_WORDS}|[?&]key)[\w-]{{0,20}}\\?["']?\]?(?:=|: ?)\\?["']?"""
        rf"(?:token )?(?!bearer |basic ){_VALUE}",
        r"://[^\s/:@]{0,200}:(?P<value>[^\s/@]{1,500})@",
        rf"(?:^|\s)(?:-u|--user)[ =]?['\"]?[^\s:]{{0,200}}:{_VALUE}",
        rf"(?:^|\s)--[\w-]{{0,20}}(?:{_WORDS})[\w-]{{0,20}} ['\"]?(?!-){_VALUE}",
        r"\b(?P<value>(?:[sr]k_(?:test|live)_|gh[pousr]_|xox[abp]-|whsec_)[\w-]+)",
    )
]
_LIVE = re.compile(r"(?<![a-z])[sr]k_live_")
_IN_A_PATH = re.compile(r"(?=.*\d)(?=.*[a-z])(?=.*[A-Z])[\w:-]{24,}")  # as in a webhook's address
_SHORTEST = 6  # a shorter value is hidden only where a pattern finds it, or it would garble ordinary words
_MAX_KNOWN = 5000


def refuse_live_keys(*texts: str) -> None:
    if any(_LIVE.search(each) for text in texts for each in (text, *_basic_parts(text))):
        raise InputError("a live key (sk_live_ or rk_live_) would make real charges; use a test key")


class Secrets:
    def __init__(self) -> None:
        self._known: set[str] = set()
        self._variables = {v: n for n, v in os.environ.items() if len(v) >= _SHORTEST and n.isidentifier()}
        self.learn(
            {name: value for name, value in os.environ.items() if not name.endswith("PWD")}, whole=True
        )

    def learn(self, values: Mapping[str, str], path: Sequence[str] = (), *, whole: bool = False) -> None:
        """Note the credentials among these headers or fields."""
        for name, value in values.items():
            if _NAME.search(leaf(name)) and not _NO_SECRET.search(name):
                words = [value, *_basic_parts(value)]
                if not whole and re.search("authorization|cookie", name, re.IGNORECASE):
                    words += [word for word in re.findall(r"[ =]([^\s;,]+)", value) if len(word) >= 8]
                self.add(*words)
        self.add(*(segment for segment in path if _IN_A_PATH.fullmatch(segment[:200])))

    def add(self, *values: str) -> None:
        for value in values:
            if len(value) >= _SHORTEST and "{run}" not in value and len(self._known) < _MAX_KNOWN:
                self._known |= {
                    value,
                    quote(value, safe="", errors="replace"),
                    quote_plus(value, errors="replace"),
                }

    def hide(self, text: str) -> str:
        return re.sub(r"<secret:\w+>", HIDDEN, self._marked(text))

    def template(self, text: str, spare: str) -> str:
        """Each credential becomes `${NAME}`: the variable that it came from, or else `spare`."""
        return re.sub(r"<secret:?(\w*)>", lambda found: f"${{{found[1] or spare}}}", self._marked(text))

    def command(self, words: Sequence[str]) -> str:
        """A line to paste. A credential that came from the environment is written as its variable."""
        marked = [
            self._marked(f"{before} {word}", len(before) + 1) for before, word in pairwise(["", *words])
        ]
        return re.sub(r"<secret:(\w+)>", r"""'"$\1"'""", shell_command(marked))

    def _marked(self, text: str, start: int = 0) -> str:
        """`text[start:]` without its credentials. What comes before only helps to find them."""
        spans = [found.span("value") for pattern in _IN_TEXT for found in pattern.finditer(text)]
        spans = [(a, b) for a, b in spans if not text[a:b].startswith(("$", "{run}"))]
        for value in self._known:
            if value in text:
                spans += [found.span() for found in re.finditer(re.escape(value), text)]
        # The innermost of several keeps a scheme such as "Bearer" readable.
        spans = [(a, b) for a, b in spans if not re.match(r"(?i)(bearer|basic|token) ", text[a:b])] or spans
        kept, place = [], start
        for begin, end in sorted(spans, key=lambda span: (span[0], -span[1])):
            if end > place:
                variable = self._variables.get(text[begin:end])
                kept += [text[place:begin], f"<secret:{variable}>" if variable else HIDDEN]
                place = end
        return "".join([*kept, text[place:]])


def _basic_parts(value: str) -> list[str]:
    """What an Authorization header of the Basic scheme encodes: the password, or the name if that is all."""
    with suppress(ValueError):
        if value[:6].lower() == "basic ":
            name, _, password = b64decode(value[6:]).decode().partition(":")
            return [password or name, f"{name}:{password}"]
    return []
