"""A trial's log as the steps of a timeline: on a wire, behind an agent's tools, or in the simulator."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import cast

from irrevon_bench.model import events as ev
from irrevon_bench.model.calls import (
    Acceptance,
    Called,
    Counted,
    Heard,
    Measured,
    Role,
    Served,
    Started,
    Tallied,
)
from irrevon_bench.model.episode import Episode
from irrevon_bench.oracle.ledger import fold
from irrevon_bench.oracle.programs.tallies import amount
from irrevon_bench.oracle.programs.trace import WireTrace
from irrevon_bench.testing.result import TrialRecord
from irrevon_bench.views import timeline
from irrevon_bench.views.timeline import Lane, Moment, clip, shortened, told_apart

_STARTS = {
    "command": "starts",
    "service": "serves",
    "outsider": "is not ours",
    "drain": "drains",
    "child": "is its child",
}


def drawn(trial: TrialRecord) -> tuple[list[Moment], Mapping[Lane, str]]:
    """Its steps, and the titles of its lanes."""
    if trial.episode:
        steps = sorted(_of_episode(trial.episode), key=lambda step: step.at_ms)
        return shortened(steps), {Lane.WORKER: "agent", Lane.DESTINATION: "tools"}
    if any(isinstance(event, ev.Delivered) for event in trial.history):
        return timeline.steps(cast(ev.History, trial.history), trial.findings), timeline.LANES
    marks = {each.request: each.kind for each in reversed(trial.findings)}
    steps = list(
        _steps(WireTrace(trial.history), marks, {each.subject: each.kind for each in trial.findings})
    )
    for each in trial.findings:
        if each.request is None and each.step:
            text = f"no effect of step {each.step}"
            steps.append(Moment(trial.history[-1].at_ms, Lane.DESTINATION, None, text, 0, each.kind))
    return shortened(steps), {Lane.WORKER: "program", Lane.DESTINATION: "service"}


def _steps(
    record: WireTrace, marks: dict[int | None, str], tallies: dict[str | None, str]
) -> Iterator[Moment]:
    ids = told_apart([each.id for each in record.served.values() if each.id], 24)
    for event in record.history:
        worker, service = (partial(Moment, event.at_ms, lane) for lane in (Lane.WORKER, Lane.DESTINATION))
        match event:
            case Started():
                yield worker(event.worker, _STARTS[event.what] + (" the other order" if event.order else ""))
            case ev.Answered():
                yield worker(event.worker, "exit 0")
            case ev.Stopped():
                how = "" if event.reason is ev.StopReason.THREW else "killed "
                yield worker(event.worker, f"{how}{event.detail}".strip())
            case ev.FaultFired():
                yield service(None, event.name, 0, "fault")
            case Called():
                mark = "" if event.request in record.served else marks.get(event.request, "")
                yield service(event.worker, f"r{event.request} {clip(event.line, 60)}", 1, mark)
            case Served() if record.calls[event.request].role is not Role.READ:
                text = f"r{event.request} {_outcome(record, event)}" + (
                    f", id {ids[event.id]}" if event.id else ""
                )
                yield service(None, text, 0, marks.get(event.request, ""))
            case Heard():
                text = f"{event.said or 'no reply'} to r{event.request}" + (event.flaw and f", {event.flaw}")
                yield service(record.calls[event.request].worker, text, -1)
            case Tallied():
                for line in (
                    each for each in record.steps.values() if each.measured not in (None, Measured.COUNT)
                ):
                    moved_by, unit = (
                        amount(line, event.change.get(line.label, 0)),
                        amount(line, line.unit[line.label]),
                    )
                    yield service(
                        None, f"{line.label} {moved_by} (one order: {unit})", 0, tallies.get(line.label, "")
                    )
            case Counted():
                moved = (
                    f"{n} {event.change.get(n, 0):+} (expected {e:+})" for n, e in event.expected.items()
                )
                yield service(None, clip(f"read back: {', '.join(moved)}", 100))


def _outcome(record: WireTrace, served: Served) -> str:
    call = record.calls[served.request]
    if served.acceptance is not Acceptance.ACCEPTED:
        return f"fails with {served.said}" if served.said else "gets no reply from the service"
    if served.removes and call.step is not None:
        return f"undoes step {call.step + 1}"
    return "is replayed" if served.is_replay else "succeeds"


def _of_episode(episode: Episode) -> Iterator[Moment]:
    """Draw its calls. What one heard stands just before the next, so that its commits come first."""
    ledger = fold(episode.history)
    marks = dict.fromkeys(set(ledger.orphans) - ledger.undone, "orphan")
    marks |= {
        effect: "duplicate" for a in ledger.accounts.values() if a.legitimate for effect in a.effects[1:]
    }
    for event in episode.history:
        if isinstance(event, ev.Committed):
            yield Moment(
                event.at_ms, Lane.DESTINATION, None, f"commits {event.effect}", 0, marks.get(event.effect, "")
            )
    ends_ms = [call.at_ms - 1 for call in episode.calls[1:]] + [
        call.at_ms + 199 for call in episode.calls[-1:]
    ]
    for place in range(len(episode.calls) + 1):
        call = episode.calls[place] if place < len(episode.calls) else None
        for words in episode.words:
            if words.calls_before == place:
                at_ms = call.at_ms if call else max(ends_ms, default=0)
                yield Moment(
                    at_ms, Lane.WORKER, words.life, "says: " + clip(" ".join(words.text.split()), 50)
                )
        if call:
            yield Moment(
                call.at_ms, Lane.DESTINATION, call.life, clip(f"{call.tool} {call.arguments}", 70), 1
            )
            if call.is_struck:
                yield Moment(call.at_ms, Lane.DESTINATION, None, episode.fault, 0, "fault")
            yield Moment(ends_ms[place], Lane.DESTINATION, call.life, clip(call.heard, 70), -1)
