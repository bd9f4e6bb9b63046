"""The fault catalogue: each fault once, as data, and how a typed name finds it."""

from collections.abc import Iterable, Sequence

from irrevon_bench.model.faults import blows, extra, hard, main, premises
from irrevon_bench.model.faults.kind import Family, Kind, family
from irrevon_bench.support.errors import InputError, unknown

FAMILIES: dict[str, Family] = {f.name: f for f in (*main.FAMILIES, *premises.FAMILIES, *extra.FAMILIES)}
# Those that every command can impose, and that make a trial by themselves.
KINDS: dict[str, Kind] = {kind.name: kind for each in FAMILIES.values() for kind in each.kinds}
# The families as the cells draw from them. A 503 joins the other unclear replies there.
_UNCLEAR_503 = KINDS["gateway-503-before"], KINDS["gateway-503-after"]
_LOST = FAMILIES["response-lost"]
CELL_FAMILIES: dict[str, Family] = {
    **{f.name: f for f in (*main.FAMILIES, *premises.FAMILIES, hard.LATE_COMPLETION, *hard.FAMILIES)},
    _LOST.name: family(_LOST.name, _LOST.summary, *_LOST.kinds, *_UNCLEAR_503),
}
WIRE_KINDS: dict[str, Kind] = {name: kind for name, kind in KINDS.items() if kind.is_on_the_wire}
PARTS: dict[str, Kind] = {kind.name: kind for kind in extra.PARTS}

_ALL = (*KINDS.values(), *blows.KINDS)
_SPELLINGS = {name: kind for kind in _ALL for name in (kind.name, kind.path, *kind.aliases)}
_SPELLINGS |= {f"{kind.family}/{kind.name}": kind for kind in KINDS.values()}
_IN_CELLS = {kind.path: kind.name for each in CELL_FAMILIES.values() for kind in each.kinds}


def name_of(spelling: str) -> str:
    """The name of a fault that is spelt as in an event, or as FAMILY/VARIANT. Other text is left as it is."""
    return _SPELLINGS[spelling].name if spelling in _SPELLINGS else spelling


def name_in_cell(cell: str, variant: str) -> str:
    """The name of a campaign trial's fault. One that was mixed in from another family says which."""
    path = variant if "/" in variant else f"{cell.rpartition('/')[2]}/{variant}"
    return _IN_CELLS.get(path, path)


def split(typed: str) -> list[str]:
    """Names joined by commas or spaces, in any letter case."""
    return typed.lower().replace(",", " ").split()


def named(typed: str, among: Iterable[Kind] = KINDS.values(), *, families_first: bool = True) -> list[Kind]:
    """The fault of this name, or the faults of this family, among those that a command can impose.

    `stored-error` is both a family and an alias of one of its faults. `families_first` settles which.
    """
    name, offered = typed.strip().lower(), list(among)
    members = [kind for kind in _ALL if kind.family == name]
    if name in _SPELLINGS and not (members and families_first):
        members = [_SPELLINGS[name]]
    if found := [kind for kind in members if kind in offered]:
        return found
    choices = [*dict.fromkeys(kind.family for kind in offered), *(kind.name for kind in offered)]
    if members:
        raise InputError(f"the fault {typed!r} cannot be imposed here; choose from {', '.join(choices)}")
    raise InputError(unknown("fault", typed, choices))


def offered(names: Iterable[str]) -> list[Kind]:
    """The faults of these names, in the catalogue's order."""
    wanted = set(names)
    return [kind for kind in _ALL if kind.name in wanted]


def chosen(typed: str, skip: str, among: Sequence[Kind]) -> list[str]:
    """The faults that `--faults` names and `--skip` does not, each once and in the order typed."""
    skipped = {kind.name for name in split(skip) for kind in named(name, among)}
    wanted = dict.fromkeys(kind.name for name in split(typed) for kind in named(name, among))
    if not (names := [name for name in wanted if name not in skipped]):
        raise InputError("--faults and --skip leave no fault to try")
    return names
