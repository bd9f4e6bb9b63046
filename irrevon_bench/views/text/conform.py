"""What `conform` found as text, as JSON and as JUnit XML, with what it means for a client."""

from statistics import median_low
from typing import Any

from irrevon_bench.testing.conform.result import Check, Conformance, Result
from irrevon_bench.views import timeline
from irrevon_bench.views.evidence import RESULTS
from irrevon_bench.views.program_timeline import program_steps
from irrevon_bench.views.story import Story
from irrevon_bench.views.text.junit import Test, junit_xml
from irrevon_bench.views.text.layout import paragraph, printable

_LANES = {timeline.Lane.WORKER: "client", timeline.Lane.DESTINATION: "service"}
_TIERS = {
    "c1": "it recognises keys",
    "c2": "it ignores keys, and a record can be looked up",
    "c3": "it ignores keys, and no lookup was shown to work",
}
_BY_TIER = {
    "c1": "Make one key for each intent, and store it before you send. Retry with the same key and body.",
    "c2": "Store a reference before the send. After an unclear reply, look it up before you send again. "
    "An empty lookup proves nothing until the request and the lag have both had their time.",
    "c3": "After an unclear reply, nothing can tell you whether the effect exists. Either send again and "
    "accept duplicates, or hand the case to a person.",
}
_BY_CHECK = {
    "replay": "Do not rely on a repeat's answer. Look the record up.",
    "concurrent": "Never have two requests with one key in flight. Hold a lock of your own around the send.",
    "disconnect": "After a timeout, wait until the first request must have ended. Look up before you retry.",
    "mismatch": "Store the body with its key, and never send that key with another body.",
    "distinct": "Make the bodies of two intents differ, or the second is dropped.",
    "errors": "After a definite rejection, send the mended request under a new key.",
    "scope": "Use keys that nobody can guess, and never use one on two paths.",
    "crash": "After a closed connection, look the record up before you retry.",
    "lookup": "Do not take an empty lookup as proof that nothing happened.",
}


def caveat(found: Conformance) -> str:
    if found.truth == "wire":
        return "Effects are inferred from ids in the replies, which can mislead; give --count or --lookup."
    return "Effects are read back from the service."


def headline(found: Conformance) -> str:
    tier = f"The service is {found.tier.upper()}: {_TIERS[found.tier]}." if found.tier else ""
    if found.falls_short and found.idempotent_hint:
        return "FAILED: the tool's idempotentHint is true, and a repeat has a second effect."
    if found.falls_short:
        return f"FAILED: {found.expected} was claimed. {tier}"
    if found.broken:
        return f"FAILED: the service recognises keys, and then breaks {', '.join(found.broken)}."
    if found.exit_code:
        unclear = [name for name, check in found.checks.items() if check.result is Result.CANNOT_TELL]
        return f"CANNOT TELL: {found.doubt or 'no result for ' + ', '.join(unclear)}. {tier}".strip()
    untried = [name for name, check in found.checks.items() if check.result is Result.NOT_TRIED]
    return tier + (f" Not tried: {', '.join(untried)}." if untried and found.tier == "c1" else "")


def departures(found: Conformance) -> list[str]:
    if found.idempotent_hint is not None:  # the draft is about HTTP
        return []
    if found.honours_keys is False:
        return ["It ignores the key, where the draft would answer a repeat with the first response."]
    return [each for check in found.checks.values() for each in check.departures]


def advice(found: Conformance) -> list[str]:
    if found.tier is None:
        return []
    flawed = [name for name, check in found.checks.items() if check.result in (Result.FAIL, Result.WARN)]
    return [_BY_TIER[found.tier], *(_BY_CHECK[n] for n in flawed if found.honours_keys or n != "replay")]


def limits(found: Conformance) -> list[str]:
    lags, said = found.lags_ms, []
    if lags:
        said.append(
            f"The lookup lagged by {median_low(lags)} ms at the median and {max(lags)} ms at most, over "
            f"{len(lags)} writes. That is an observation, and no bound: under load it can be far longer."
        )
    if found.honours_keys:
        said.append("How long a key lasts cannot be measured in a minute. Take the key window from the docs.")
    return said


def stories(found: Conformance) -> list[Story]:
    return [story_of(found, name, found.checks[name]) for name in found.broken]


def story_of(found: Conformance, name: str, check: Check) -> Story:
    steps = program_steps(check.history, [])
    return Story(name, caveat(found), steps, [], found.command, lanes=_LANES, outcome=check.detail)


def as_text(found: Conformance) -> str:
    parts = [[found.service, caveat(found)]]
    if any(check.trials for check in found.checks.values()):
        rows = (f"{name:<11} {check.result:<12} {check.detail}" for name, check in found.checks.items())
        parts.append([line for row in rows for line in paragraph(row, " " * 25)])
    parts += [[f"{story.title}: {story.cause}", *_drawn(story)] for story in stories(found)]
    lists = {
        "It departs from the IETF Idempotency-Key draft:": departures(found),
        "To be safe on it:": advice(found),
    }
    for title, items in lists.items():
        if items:
            parts.append([title, *(line for item in items for line in paragraph(f"  - {item}", "    "))])
    parts += [[line for limit in limits(found) for line in paragraph(limit)], paragraph(headline(found))]
    return printable("\n\n".join("\n".join(part) for part in parts if part))


def as_json(found: Conformance) -> dict[str, Any]:
    lags = found.lags_ms
    checks: dict[str, dict[str, Any]] = {
        name: {"result": check.result.value, "detail": check.detail, "trials": check.trials}
        for name, check in found.checks.items()
    }
    checks["lookup"] |= {"lag_median_ms": median_low(lags), "lag_max_ms": max(lags)} if lags else {}
    for story in stories(found):
        checks[story.title]["timeline"] = [step._asdict() for step in story.steps]
    return {
        "result": RESULTS[found.exit_code],
        "reason": found.doubt,
        "tier": found.tier,
        "expected": found.expected,
        "idempotent_hint": found.idempotent_hint,
        "service": found.service,
        "truth": found.truth,
        "checks": checks,
        "departures": departures(found),
        "advice": advice(found),
        "notes": limits(found),
        "writes": found.writes,
    }


def as_junit(found: Conformance) -> bytes:
    def test(name: str, check: Check) -> Test:
        if name in found.broken:
            return Test(
                "conform", name, ("fail", check.detail, "\n".join(_drawn(story_of(found, name, check))))
            )
        if check.result is Result.CANNOT_TELL:
            return Test("conform", name, doubt=check.detail)
        if check.result in (Result.FAIL, Result.NOT_TRIED):  # the service does not promise it
            return Test("conform", name, skipped=check.detail)
        return Test("conform", name, log=f"{check.result}: {check.detail}")

    shortfall = ("tier", headline(found), "") if found.falls_short else None
    tier = Test("conform", "tier", shortfall, None if found.tier and not found.doubt else headline(found))
    return junit_xml("irrevon-bench conform", [*(test(*each) for each in found.checks.items()), tier])


def _drawn(story: Story) -> list[str]:
    return [f"  {line}" for line in timeline.as_text(story.steps, story.lanes)]
