"""Read counts that were made elsewhere, as a spreadsheet saves them.

Layout is forgiven and values are not: a field that could mean two things is refused, never guessed at.
Every refusal is one line that names the file, the line in it and the cause.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from itertools import islice
from pathlib import Path

from irrevon_bench.prereg.analysis.counts import COLUMNS, COUNTS, Row, Seed, by_slot_located
from irrevon_bench.prereg.plan.rules import Rules
from irrevon_bench.support.errors import InputError, unknown

MAX_BYTES = 32 * 2**20
"""Room for about half a million runs."""
MAX_LINES = 2_000_000
MAX_LINE_LENGTH = 200_000
HEADER_WITHIN_LINES = 50

_DELIMITERS = ",;\t"
_KNOWN_COLUMNS = (*COLUMNS, "status")
_STATUSES = ("VALID", "INVALID")
# Fifteen digits are as many as a spreadsheet keeps.
_WHOLE = re.compile(r"(\d{1,15})(?:[.,]0+)?")
_THOUSANDS_OR_DECIMALS = re.compile(r"(?!0)\d{1,3}[.,]\d{3}")
_SCIENTIFIC = re.compile(r"\d(?:[.,]\d+)?[eE]\+\d+")
_TOTAL = re.compile(
    r"\W*(?:(?:grand|sub|overall)[ -]?)?"
    r"(?:totals?|totale|sum|summe|somme|gesamt\w*|average|mean|overall|all)\W*",
    re.IGNORECASE,
)
# Most of a spreadsheet's errors, in any language, look like #DIV/0! or #NAME?. A narrow column shows ###.
_ERROR_VALUE = re.compile(
    r"#\D.*[!?]|#\w/\w|#(?:NV|GETTING_DATA)|#+|Err:\d+|[+-]?(?:NaN|inf|infinity)", re.IGNORECASE
)
_MISSING = {"na", "n/a", "<na>", "null", "none"}  # not for an arm, which may well be called "none"


def read_counts(path: Path, arms: Iterable[str] = Rules().arms) -> list[Row]:
    """Every row of the file, checked. An invalid row's counts are unread, and hold zeros as placeholders.

    Arm names that differ only in letter case or spacing are one arm. It is spelled as in `arms`, or else
    as it first appears.
    """
    try:
        located = list(_rows(_lines(path), arms))
        if not located:
            raise InputError("only a header, with no rows of counts under it")
        by_slot_located(located)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return [row for _, row in located]


def _lines(path: Path) -> list[str]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise InputError(f"larger than {MAX_BYTES // 2**20} MiB, the limit for a table of counts")
        lines = list(islice(io.StringIO(data.decode("utf-8-sig"), newline=None), MAX_LINES + 1))
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError('not UTF-8 text; in a spreadsheet, choose Save As and then "CSV UTF-8"') from None
    if len(lines) > MAX_LINES:
        raise InputError(f"more than {MAX_LINES:,} lines, the limit for a table of counts")
    for number, line in enumerate(lines, 1):
        if len(line.removesuffix("\n")) > MAX_LINE_LENGTH:
            raise InputError(f"line {number}: longer than the limit of {MAX_LINE_LENGTH:,} characters")
    return lines


def _rows(lines: list[str], arms: Iterable[str]) -> Iterator[tuple[str, Row]]:
    start, delimiter = _find_header(lines)
    records = _records(lines, start, delimiter)
    place, names = next(records)
    header = [_fold(name) for name in names]
    _check_header(header, place)
    spellings = {_fold(arm): arm for arm in arms}
    columns = {name: header.index(name) for name in _KNOWN_COLUMNS if name in header}
    for place, record in records:
        try:
            fields = {
                name: " ".join(record[at].split()) if at < len(record) else "" for name, at in columns.items()
            }
            _check_width(header, record)
            _check_labels(fields["arm"], fields["cell"], fields["seed"], record)
            yield place, _row(fields, spellings)
        except InputError as error:
            raise InputError(f"{place}: {error}") from None


def _find_header(lines: list[str]) -> tuple[int, str]:
    """The index of the line, and the delimiter, that yield the most column names."""

    def names_found(candidate: tuple[int, str]) -> int:
        index, delimiter = candidate
        return len({name.strip('"') for name in map(_fold, {*lines[index].split(delimiter)})} & {*COLUMNS})

    indexes = range(min(len(lines), HEADER_WITHIN_LINES))
    best = max(((index, mark) for index in indexes for mark in _DELIMITERS), key=names_found, default=None)
    if best is None or not names_found(best):
        raise InputError(
            f"no header in the first {HEADER_WITHIN_LINES} lines; expected the columns {', '.join(COLUMNS)}, "
            "separated by commas, semicolons or tabs"
        )
    return best


def _records(lines: list[str], start: int, delimiter: str) -> Iterator[tuple[str, list[str]]]:
    """Each record that is not blank, with the line on which it begins."""
    # Strict, or an unclosed quote in a comment would swallow the rest of the file unnoticed.
    reader = csv.reader(islice(lines, start, None), delimiter=delimiter, skipinitialspace=True, strict=True)
    number = start + 1
    try:
        for record in reader:
            if "".join(record).strip():
                yield f"line {number}", record
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"line {number}: malformed CSV ({error}); check the quotation marks") from None


def _check_header(header: list[str], place: str) -> None:
    if absent := [name for name in COLUMNS if name not in header]:
        raise InputError(
            f"{place}: missing column {', '.join(absent)}; the header needs {', '.join(COLUMNS)}"
        )
    if repeated := [name for name in _KNOWN_COLUMNS if header.count(name) > 1]:
        raise InputError(f"{place}: more than one column is named {', '.join(repeated)}")
    # Ignored as an extra column, it would let every INVALID row pass for a valid one.
    if "status" not in header and (near := get_close_matches("status", header, n=1, cutoff=0.7)):
        raise InputError(
            f"{place}: is column {near[0]!r} meant to be 'status'? Rename it to that, or to something else"
        )


def _check_width(header: list[str], fields: list[str]) -> None:
    # A number split at its comma pushes the last field out. A blank surplus proves that this did not
    # happen only where the last field cannot itself be blank.
    surplus = fields[len(header) :]
    if "".join(surplus).strip() or (surplus and header[-1] not in _KNOWN_COLUMNS):
        raise InputError(
            f"{len(fields)} fields under a header of {len(header)}; "
            "look for a separator inside a number or unquoted text"
        )


def _row(fields: dict[str, str], spellings: dict[str, str]) -> Row:
    status = fields.get("status", "VALID")
    if status.upper() not in _STATUSES:
        raise InputError(unknown("status", status, _STATUSES))
    valid = status.upper() == "VALID"
    return Row(
        arm=spellings.setdefault(_fold(fields["arm"]), fields["arm"]),
        cell=_fold(fields["cell"]),
        seed=_seed(fields["seed"]),
        **{name: _count(name, fields[name]) if valid else 0 for name in COUNTS},
        valid=valid,
    )


def _count(name: str, text: str) -> int:
    if not text:
        raise InputError(f"{name} is blank; write 0 if none were counted, or mark the row INVALID")
    if _THOUSANDS_OR_DECIMALS.fullmatch(text):
        raise InputError(
            f"{name} {text!r} is ambiguous, as {text[-4]!r} may mark thousands or decimals; write digits only"
        )
    if whole := _WHOLE.fullmatch(text):
        return int(whole[1])
    raise InputError(f"{name} must be a non-negative integer of at most 15 plain digits, not {text!r}")


def _seed(text: str) -> Seed:
    """Spell a seed one way, so that `3` and `3.0` are one replicate. Any other label stays as it is."""
    if _SCIENTIFIC.fullmatch(text):
        raise InputError(f"seed {text!r} may have been rounded; format the column as text or plain digits")
    whole = _WHOLE.fullmatch(text)
    return int(whole[1]) if whole and not _THOUSANDS_OR_DECIMALS.fullmatch(text) else text


def _fold(text: str) -> str:
    return "".join(text.split()).casefold()


def _check_labels(arm: str, cell: str, seed: str, record: Sequence[str]) -> None:
    """Refuse a row that names no run: a total, or a label that a formula failed to fill in.

    Any text can label a seed, so such a row would count as one more replicate. `record` is the whole row,
    since the word "Total" may stand in any column.
    """
    labels = {"arm": arm, "cell": cell, "seed": seed}
    if total := _total_label(arm, cell, seed, record):
        raise InputError(f"this is a total row ({total!r:.60}); delete it, since each row must count one run")
    if not any(labels.values()):
        raise InputError("arm, cell and seed are blank; if this is a total row or a footnote, delete it")
    for name, label in labels.items():
        if not label:
            raise InputError(f"{name} is blank; every row must say which run it counts")
        if _ERROR_VALUE.fullmatch(label) or (name == "seed" and label.casefold() in _MISSING):
            raise InputError(
                f"{name} {label!r:.60} is an error value or a missing one; write which run the row counts"
            )


def _total_label(arm: str, cell: str, seed: str, record: Sequence[str]) -> str | None:
    """The field that calls this row a total. Beside a cell and a seed, an arm may have any name."""
    if arm and cell and seed:
        suspects = (seed,) if "/" in cell else (arm, cell, seed)
        return next(filter(_TOTAL.fullmatch, suspects), None)
    # A subtotal is named for its group, as in "B5 Total".
    return next((field for field in record if any(map(_TOTAL.fullmatch, field.split()))), None)
