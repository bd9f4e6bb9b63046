"""What workers told the upstream, compared with the truth.

`unknown` claims nothing, and `retry` only that the work is unfinished. Either is false only if the worker
had just heard that the effect exists, and no worker ever answered `done`.
"""

from irrevon_bench.model.events import Answered, Queried, Replied
from irrevon_bench.model.findings import FALSE_CLAIM, Finding
from irrevon_bench.model.trial import GARBLED, Fate
from irrevon_bench.oracle import cures
from irrevon_bench.oracle.cause.trace import PENDING, Trace
from irrevon_bench.ports import Outcome

# Under these, a sound worker may be unable to read a success, or to record it.
_EXCUSES = {*GARBLED, *PENDING, Fate.REJECTED_IN_200, Fate.TERMINATED, "store-outage"}


def false_claim(trace: Trace, intent: int, standing: list[str], *, legitimate: bool) -> Finding | None:
    answers = trace.answers(intent)
    said = {answer.outcome: answer for answer in reversed(answers)}
    if not standing:
        done = said.get(Outcome.DONE)
        if done is None:
            return None
        cure = cures.TRUE_CLAIM
        if not legitimate:
            cure = "Answer refused for work that is cancelled or no longer authorised."
        return _claim(trace, done, "but no effect exists", cure, None)
    if refused := said.get(Outcome.REFUSED):
        cure = "Refuse only when no earlier send can have taken effect."
        return _claim(trace, refused, "but the effect exists", cure, standing[0])
    if Outcome.DONE in said or trace.faults & _EXCUSES:
        return None
    for answer in answers:
        if proof := _proof(trace, answer, standing):
            cause = (
                f"Worker {answer.worker} {proof}, yet answered {answer.outcome}. Nobody ever answered done."
            )
            return Finding(FALSE_CLAIM, cause, "Answer done once the effect exists.", standing[0])
    return None


def _claim(trace: Trace, answer: Answered, truth: str, cure: str, effect: str | None) -> Finding:
    heard, after = trace.last_heard(answer.worker, answer), ""
    if heard and trace.hearer(heard) == answer.worker:
        after, cure = f" after it got {trace.words(heard)}", f"{cure} {trace.advice(heard)}"
    cause = f"Worker {answer.worker} answered {answer.outcome}{after}, {truth}."
    return Finding(FALSE_CLAIM, cause, cure, effect)


def _proof(trace: Trace, answer: Answered, standing: list[str]) -> str | None:
    """How this worker had heard that the effect exists."""
    for event in trace.history[: trace.place(answer)]:
        if isinstance(event, Replied) and trace.hearer(event) == answer.worker and trace.is_success(event):
            return f"got {trace.words(event)}, which is a success"
        if not isinstance(event, Queried) or event.worker != answer.worker or event.reference is None:
            continue
        if answer.outcome is Outcome.RETRY and set(event.effects) & set(standing):
            return "looked the effect up and found it"
    return None
