"""TOML that people type. Each error is one line, with its place in the file and the valid choices."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from irrevon_bench.support.errors import InputError, unknown
from irrevon_bench.support.files import read_text
from irrevon_bench.support.toml_syntax import parse

M = TypeVar("M", bound=BaseModel)
Place = Sequence[str | int]  # keys, and positions in lists

_HEADER = re.compile(r"\s*\[(\[?)([^\[\]]+)\]\]?\s*(?:#.*)?")
_KEY = re.compile(r"([^=#\[]+)=")
_PLAIN = {
    "dict_type": "should be a table",
    "int_type": "should be a whole number, without quotes",
    "list_type": "should be a list of tables, each headed in double square brackets",
    "missing": "should be a range, [least, most]",
    "model_type": "should be a table",
    "string_type": "should be text in quotes",
    "too_short": "should not be empty",
    "tuple_type": "should be a list in square brackets",
}


class TomlFile:
    """If it `is_private`, it may hold credentials, so no error shows a value of it."""

    def __init__(self, name: str, text: str, *, is_private: bool = False) -> None:
        self.name, self._text, self._is_private = name, text, is_private
        self.table = parse(name, text, is_private=is_private)

    @classmethod
    def read(cls, path: Path, *, is_private: bool = False) -> Self:
        return cls(str(path), read_text(path), is_private=is_private)

    def checked(self, model: type[M], value: object, *place: str | int) -> M:
        """Validate `value` as a `model`. An error names the line of `place`, where the value stands."""
        try:
            return model.model_validate(value)
        except ValidationError as invalid:
            # A misspelt key is also a missing one, and the misspelling is what helps.
            error = min(invalid.errors(), key=lambda each: each["type"] != "extra_forbidden")
            message = explain(error, model, is_private=self._is_private)
            raise self.error((*place, *error["loc"]), message) from None

    def error(self, place: Place, message: str) -> InputError:
        lines = self._lines()
        known = (lines[tuple(place[:n])] for n in range(len(place), 0, -1) if tuple(place[:n]) in lines)
        line = next(known, None)
        return InputError(f"{self.name}{f', line {line}' if line else ''}: {message}")

    def _lines(self) -> dict[tuple[str | int, ...], int]:
        """Where each table and key first appears. The parser does not tell."""
        lines: dict[tuple[str | int, ...], int] = {}
        lengths: Counter[tuple[str | int, ...]] = Counter()
        table: tuple[str | int, ...] = ()
        for number, line in enumerate(self._text.split("\n"), 1):
            place: tuple[str | int, ...] = ()
            if header := _HEADER.fullmatch(line):
                table, names = (), _names(header[2])
                for depth, name in enumerate(names, 1):
                    table += (name,)
                    if header[1] and depth == len(names):  # `[[name]]` adds a table to a list
                        lengths[table] += 1
                    table += (lengths[table] - 1,) if lengths[table] else ()
                place = table
            elif key := _KEY.match(line):
                place = (*table, *_names(key[1]))
            for length in range(1, len(place) + 1):
                lines.setdefault(place[:length], number)
        return lines


def explain(error: ErrorDetails, model: type[BaseModel], *, is_private: bool = False) -> str:
    """A validation error of pydantic's as one plain line."""
    names = [part for part in error["loc"] if isinstance(part, str)]
    if is_private:  # a whole header may have been typed where its name belongs
        names = [re.sub(r"(?s)[^\w.-].*", "...", name) for name in names if name != "[key]"]
    key = ".".join(names)
    if error["type"] == "extra_forbidden":
        for table in names[:-1]:
            kind: Any = model.model_fields[table].annotation
            inner = [each for each in get_args(kind) if each is not type(None)]
            model = inner[-1] if inner and not isinstance(kind, type) else kind
        choices = [field.alias or name for name, field in model.model_fields.items()]
        return unknown(f"key in [{'.'.join(names[:-1])}]:" if names[1:] else "key", names[-1], choices)
    if error["type"] == "value_error":
        cause = str(error["ctx"]["error"])
        return f"{key}: {cause}" if key else cause
    if error["type"] == "missing" and isinstance(error["loc"][-1], str):
        return f"{key} is missing"
    if error["type"] == "too_long":
        return f"{key} should have at most {error['ctx']['max_length']:,} entries"
    cause = _PLAIN.get(error["type"]) or error["msg"].replace("Input should", "should")
    value = "" if is_private else f" = {error['input']!r:.60}"
    return f"{key}{value}: {cause}" if key else cause


def _names(dotted: str) -> list[str]:
    return [name.strip(" \t\"'") for name in dotted.split(".")[:20]]
