"""Shows a user's command with the names in it kept, and its values hidden."""

import json
import re
import shlex
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from urllib.parse import unquote_plus

from irrevon_bench.drivers.harmless import is_a_path, is_harmless, reads_as_a_name
from irrevon_bench.drivers.secrets import Secrets
from irrevon_bench.support.hidden import STAND_IN
from irrevon_bench.support.shell import shell_command

Hide = Callable[[str, str], str]  # is given a name and its value, and returns what stands for the value

_OPTION = re.compile(r"-[A-Za-z]{1,4}|--(?:[a-z]{1,15}\d?(?:-[a-z]{1,15}){0,4})?")
_URL = re.compile(
    r"(?P<start>[a-z][a-z+]{1,20}://|\{url(?::\w+)?\}|\$\{\w+\})(?:(?P<user>[^/?#]*)@)?"
    r"(?P<place>[^?#]*)(?P<query>.*)",
    re.DOTALL,
)
_NAMED = re.compile(
    r"(?P<name>[A-Za-z][\w-]*)(?P<mark>: ?)(?P<scheme>(?i:bearer|basic|token) )?(?P<value>.+)", re.DOTALL
)
_JSON_VALUE = re.compile(
    r'(?:(?P<name>"(?:[^"\\]|\\.)*")\s*:\s*)?'
    r'(?P<value>"(?:[^"\\]|\\.)*"(?!\s*:)|\$\{\w+\}|-?\d[\d.eE+-]*|[{\[])'
)
_SLOT = re.compile(r"\$\{\w+\}")  # of a destination file
_FROM = re.compile("\0(\\w+)\0")  # a variable's name, until the word has been quoted


def shown_command(words: Sequence[str], secrets: Secrets) -> str:
    """A line for a shell. A value that came from the environment is written as its variable."""

    def hide(name: str, value: str) -> str:
        secrets.learn({name: value})
        variable = None if is_harmless(value) else secrets.variables.get(value)
        return f"\0{variable}\0" if variable else secrets.shown(value)

    shown = [_shown_word(word, hide, is_first=not place) for place, word in enumerate(words)]
    return " ".join(
        "".join(
            f'"${part}"' if place % 2 else part and shell_command([part])
            for place, part in enumerate(_FROM.split(word))
        )
        or "''"
        for word in shown
    )


def shown_script(script: str, secrets: Secrets) -> str:
    """A shell command in one argument: as it is if all its words are harmless, or else a stand-in."""
    with suppress(ValueError):
        words = [word for word in shlex.split(script) if not re.fullmatch(r"[|&;<>]+", word)]
        if shown_command(words, secrets) == shell_command(words):
            return script
    secrets.learn({"argument": script})
    return secrets.shown(script)


def replay_line(command: str, flags: str) -> str:
    """The command that replays a trial. If a value in it is hidden, it is the flags to add."""
    if not STAND_IN.search(command):
        return command
    return f"add {flags} to your command" if flags else "run your command again"


def in_url(url: str, hide: Hide) -> str | None:
    """A URL with its credentials, its tokens and its query's values passed through `hide`."""
    if (found := _URL.fullmatch(url)) is None:
        return None
    user = ":".join(each and hide("user", each) for each in (found["user"] or "").split(":", 1))
    host, *path = found["place"].split("/")
    name, colon, port = host.partition(":")
    labels = [each if reads_as_a_name(each) else hide("host", each) for each in name.split(".")]
    port = port if port.isdecimal() or not port else hide("port", port)
    path = [each if reads_as_a_name(each) else hide("path", each) for each in path]
    query = found["query"] and found["query"][0] + in_form(found["query"][1:], hide)
    return found["start"] + (user and f"{user}@") + "/".join([".".join(labels) + colon + port, *path]) + query


def in_form(text: str, hide: Hide) -> str:
    """Fields as in a query, with each value passed through `hide`."""

    def field(pair: str) -> str:
        name, mark, value = pair.partition("=")
        if not (value.strip("=") and reads_as_a_name(unquote_plus(name))):
            return pair and hide("value", pair)
        stand_in = hide(name, plain := unquote_plus(value))
        return name + mark + (value if stand_in == plain else stand_in)

    return "&".join(map(field, text.split("&")))


def in_json(text: str, hide: Hide) -> str:
    """JSON in its own layout, with each string and number passed through `hide`."""

    def field(found: re.Match[str]) -> str:
        name, value, start = (
            (found["name"] or '"value"')[1:-1],
            found["value"],
            found[0].removesuffix(found["value"]),
        )
        if not reads_as_a_name(name):
            start, name = start.replace(name, hide("name", name), 1), "value"
        if value in "{[" or _SLOT.fullmatch(value):
            return start + value
        plain = value
        with suppress(ValueError):
            plain = json.loads(value) if value.startswith('"') else value
        stand_in = hide(name, plain)
        return start + (
            value if stand_in == plain else f'"{stand_in}"' if value.startswith('"') else stand_in
        )

    return _JSON_VALUE.sub(field, text)


def is_json(text: str) -> bool:
    with suppress(ValueError, RecursionError):
        return isinstance(json.loads(text), dict | list)
    return False


def _shown_word(word: str, hide: Hide, *, is_first: bool = False) -> str:
    if (
        _OPTION.fullmatch(word)
        or is_a_path(word.removeprefix("@"))
        or (is_first and (shutil.which(word) or (reads_as_a_name(word) and " " not in word)))
    ):
        return word
    if (url := in_url(word, hide)) is not None:
        return url
    if is_json(word):
        return in_json(word, hide)
    name, mark, value = word.partition("=")
    if (
        value.strip("=")
        and "&" not in value
        and (_OPTION.fullmatch(name) or reads_as_a_name(name))
        and " " not in name
    ):
        is_nested = _OPTION.fullmatch(name) or "://" in value
        return (
            name
            + mark
            + (_shown_word(value, hide) if is_nested and "=" * 2 not in word else hide(name, value))
        )
    if "&" in word and not re.search(r"\s", word):
        return in_form(word, hide)
    if (
        (found := _NAMED.fullmatch(word))
        and (found["mark"] == ": " or "-" in found["name"])
        and reads_as_a_name(found["name"])
    ):
        return word[: found.start("value")] + hide(found["name"], found["value"])
    if word.startswith("-") and not word.startswith("--"):  # as in -pPASSWORD
        hide("argument", word[2:])
    if ":" in word:  # as in USER:PASSWORD
        hide("argument", word.partition(":")[0])
    return hide("argument", word)
