"""What every view of a result says: its headline, its grid, and each cause once."""

from collections import Counter
from typing import NamedTuple

from irrevon_bench.model.findings import Finding
from irrevon_bench.testing.result import CANNOT_TELL, CLEAN, Result, TrialRecord, totals
from irrevon_bench.views.result.timelines import drawn
from irrevon_bench.views.story import Story
from irrevon_bench.views.text.layout import plural, with_interval


class Cause(NamedTuple):
    """One thing that went wrong, or one reason why trials cannot tell."""

    finding: Finding | None
    trial: TrialRecord  # the shortest that shows it
    faults: list[str]  # all that have its cure
    alike: list[str]  # those of them that its very words fit

    @property
    def where(self) -> str:
        """Its faults, in sentences. The words of one fault are never put on another."""
        others = "; ".join(name for name in self.faults if name not in self.alike)
        more = f" Other causes with the same cure, under: {others}." if others else ""
        return f"Under: {'; '.join(self.alike)}.{more}"


def headline(result: Result) -> str:
    if result.conclusion:
        return result.conclusion
    if not result.trials:
        return f"CANNOT TELL: {result.doubt}." if result.doubt else "Dry run: no fault was tried."
    total = totals(result.trials)
    counts = "{duplicates} duplicated, {orphans} orphaned and {lost} lost".format(**total)
    more = f"; {plural(total['false_claims'], 'false claim')}" if total["false_claims"] else ""
    doubted = sum(trial.result == CANNOT_TELL for trial in result.trials)
    more += f"; {doubted} cannot tell" if doubted else ""
    more += f". Cannot tell the rest: {result.doubt}" if result.doubt else ""
    return f"{result.result.upper()}: {counts} in {plural(total['trials'], result.unit)}{more}."


def notes(result: Result) -> list[str]:
    """What the result rests on, and what it leaves out."""
    if not (names := result.not_tried) or not result.trials:
        return result.notes
    return [*result.notes, f"Not tried: {', '.join(names)}. To try one, name it, as in --faults {names[0]}."]


def rates(result: Result) -> dict[str, str]:
    """Each rate in percent, with its interval."""
    if not result.rates:
        return {}
    from irrevon_bench.prereg.analysis.rates import Rate  # it brings scipy

    return {
        title: with_interval(Rate(**each) if each else None, digits=0) for title, each in result.rates.items()
    }


def grid(result: Result) -> tuple[list[str], dict[str, list[str]]]:
    """The columns, and each fault's cells. A fault of the whole command stands in every column."""
    columns = list(dict.fromkeys(trial.column for trial in result.trials if trial.column)) or [""]
    rows: dict[str, list[list[TrialRecord]]] = {}
    for trial in result.trials:
        for column, cell in zip(columns, rows.setdefault(trial.name, [[] for _ in columns]), strict=True):
            cell += [trial] if trial.column in ("", column) else []
    return [each or "result" for each in columns], {name: list(map(_cell, row)) for name, row in rows.items()}


def causes(result: Result) -> list[Cause]:
    """Each distinct cause once. Findings come before doubts."""
    groups: dict[tuple[str, ...], list[tuple[TrialRecord, Finding | None]]] = {}
    for trial in result.trials:
        for finding in {(each.kind, each.cure): each for each in reversed(trial.findings)}.values():
            groups.setdefault((finding.kind, finding.cure), []).append((trial, finding))
        if trial.doubt and not trial.findings and not trial.label:
            groups.setdefault((trial.doubt,), []).append((trial, None))
    found = []
    for group in groups.values():
        trial, first = min(group, key=lambda pair: pair[0].length)
        names = list(dict.fromkeys(each.name for each, _ in group))
        alike = {
            each.name for each, finding in group if not (finding and first) or finding.cause == first.cause
        }
        found.append(Cause(first, trial, names, [name for name in names if name in alike]))
    return sorted(found, key=lambda cause: cause.finding is None)


def story_of(result: Result, trial: TrialRecord, first: Finding | None = None) -> Story:
    findings = sorted(trial.findings, key=lambda each: each != first)
    steps, lanes = drawn(trial)
    return Story(trial.title, result.caveat, steps, findings, trial.replay, trial.doubt, lanes, trial.remark)


def _cell(trials: list[TrialRecord]) -> str:
    words = Counter(
        trial.label or ", ".join(dict.fromkeys(f.kind for f in trial.findings)) or trial.result
        for trial in trials
    )
    bad = [
        word if len(trials) == 1 else f"{word} {n}/{len(trials)}"
        for word, n in words.items()
        if word != CLEAN
    ]
    return "; ".join(bad) or ("ok" if trials else "")
