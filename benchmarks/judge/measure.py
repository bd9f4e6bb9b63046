"""Measure how often `probe` judges wrongly, on generated clients and services.

    python benchmarks/judge/measure.py --pairs 1000 --seed 1 --jobs 4
    python benchmarks/judge/measure.py --wires --pairs 100 --seed 1

Each verdict is compared with the service's own books. The exit code is 1 after a false CLEAN, a false blame,
a "cannot tell" although every step had a witness, or a probe that gave no verdict at all. pairs.py says which
services are left out, and so what the rates mean.

With --wires it draws applications on PostgreSQL, SQLite, Redis and SMTP instead, and the books are what those
servers hold. It needs PostgreSQL's server, redis-server and redis-cli. applications.py says what is left out.
"""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from applications import Application, draw_application
from books import Finding, Order, endings, findings, first_redelivered
from pairs import LATE_S, Pair, draw_pair
from service import COUNT_PATH, Service, serving
from stores import Servers, Stores, shared_servers

VERDICTS = {0: "clean", 1: "failed", 3: "cannot tell"}
TIMEOUT_S = 300


class Mistake(StrEnum):
    FALSE_CLEAN = "false_cleans"
    FALSE_BLAME = "false_blames"
    NEEDLESS_DOUBT = "needless_cannot_tell"
    NO_VERDICT = "no_verdict"


@dataclass(frozen=True)
class Outcome:
    """What `probe` said of one pair, beside what the books say."""

    pair: Pair | Application
    verdict: str
    mistake: Mistake | None
    truth: list[str]
    blamed: list[str]
    reasons: list[str]
    orders: list[str]
    repeat: str
    seconds: float
    unwatched: list[str]
    """What the books find once they count the effects that nothing watched."""


def mistake(verdict: str, blamed: set[Finding], truth: set[Finding], witnessed: bool) -> Mistake | None:
    """Compare a verdict and its findings with those of the books."""
    if verdict not in VERDICTS.values():
        return Mistake.NO_VERDICT
    if blamed - truth or (verdict == "failed" and not truth):
        return Mistake.FALSE_BLAME
    if verdict == "clean" and truth:
        return Mistake.FALSE_CLEAN
    return Mistake.NEEDLESS_DOUBT if verdict == "cannot tell" and witnessed else None


def probe(
    pair: Pair | Application, flags: list[str], folder: Path, options: argparse.Namespace
) -> tuple[str, dict[str, Any]]:
    """Run `probe` on a pair or an application, and return its verdict and its JSON."""
    (folder / "pair.json").write_text(json.dumps(asdict(pair)), encoding="utf-8")
    (folder / "notes").touch()
    command = [options.command] if options.command else [sys.executable, "-m", "irrevon_bench"]
    command += ["probe", "--json", *flags, "--faults", ",".join(pair.faults)]
    if not options.old:
        command += ["--late", str(LATE_S)]
    script, *words = ("client.py", "{url}", "{run}") if isinstance(pair, Pair) else ("shop.py", "{run}")
    client = Path(__file__).resolve().with_name(script)
    command += ["--", sys.executable, "-S", "-E", str(client), str(folder), *words]
    try:
        done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=TIMEOUT_S)
    except subprocess.TimeoutExpired:
        return "none", {"reason": f"It did not end in {TIMEOUT_S} s."}
    try:
        return VERDICTS[done.returncode], json.loads(done.stdout)
    except (KeyError, ValueError):
        return "none", {"reason": f"Exit {done.returncode}: {done.stderr.strip()[-1000:]}"}


def reasons(result: dict[str, Any]) -> list[str]:
    """List what `probe` gave as its grounds."""
    lines = [result["reason"]] if result.get("reason") else []
    for case in result.get("cases", []):
        trial = f"{case['fault']} at step {case['step']}"
        if case.get("second_fault"):
            trial += f", then {case['second_fault']}"
        lines += [f"{trial}: {found['kind']}: {found.get('cause')}" for found in case["findings"]]
        if case.get("cannot_tell"):
            lines.append(f"{trial}: cannot tell: {case['cannot_tell']}")
    return list(dict.fromkeys(lines))


def play(number: int, options: argparse.Namespace) -> Outcome:
    """Draw one pair, probe it, and compare."""
    pair = draw_pair(options.seed, number, options.old)
    service = Service(pair)
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as name, serving(service) as url:
        folder, flags = Path(name), ["--upstream", url]
        if pair.covered:
            flags += ["--count", f'curl -qfsS --noproxy "*" "{url}{COUNT_PATH}?order=$IRREVON_RUN"']
        said = probe(pair, flags, folder, options)
        ended = endings((folder / "notes").read_text(encoding="utf-8").splitlines())
    orders = {token: service.order(token, ending) for token, ending in ended.items()}
    return compare(pair, said, orders, [], started, options)


def play_application(number: int, servers: Servers, options: argparse.Namespace) -> Outcome:
    """Draw one application, probe it, and compare."""
    application, started = draw_application(options.seed, number), time.monotonic()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stores = Stores(application, servers, folder, stack)
        said = probe(application, stores.flags(), folder, options)
        ended = endings(notes := (folder / "notes").read_text(encoding="utf-8").splitlines())
        if application.db != "none" and not application.tables and "redelivered" not in application.faults:
            # Before any trial, probe delivers one order twice to tell effects from logs. Nobody asked for
            # that fault, so the verdict does not answer for it.
            ended.pop(first_redelivered(notes), None)
        orders = {token: stores.order(token, ending) for token, ending in ended.items()}
        whole = [stores.order(token, ending, whole=True) for token, ending in ended.items()]
    return compare(application, said, orders, whole, started, options)


def compare(
    pair: Pair | Application,
    said: tuple[str, dict[str, Any]],
    orders: dict[str, Order],
    whole: list[Order],
    started: float,
    options: argparse.Namespace,
) -> Outcome:
    """Set what `probe` said beside the books. `whole` are the orders with their unwatched effects."""
    verdict, result = said
    truth = {found for order in orders.values() for found in findings(order)}
    blamed = {found for found in Finding if result.get(found.value)}
    repeat = [sys.executable, sys.argv[0], "--seed", str(options.seed), "--only", str(pair.number)]
    repeat += ["--command", options.command] if options.command else []
    return Outcome(
        pair=pair,
        verdict=verdict,
        mistake=mistake(verdict, blamed, truth, pair.witnessed),
        truth=sorted(found.value for found in truth),
        blamed=sorted(found.value for found in blamed),
        reasons=reasons(result),
        orders=[f"{token} {o.ending.value}: {o.standing}, {o.undone} undone" for token, o in orders.items()],
        repeat=shlex.join(repeat + ["--old"] * options.old + ["--wires"] * options.wires),
        seconds=round(time.monotonic() - started, 1),
        unwatched=sorted({found.value for order in whole for found in findings(order) - truth}),
    )


def describe(outcome: Outcome) -> str:
    """Give one pair's traits, the two judgements and the command that repeats it."""
    pair = outcome.pair

    def traits(fields: dict[str, Any]) -> str:
        return " ".join(f"{name}={value}" for name, value in fields.items() if value and value != "none")

    lag = f"; lag: {pair.lag}" if isinstance(pair, Pair) else ""
    lines = [
        f"Pair {pair.number}: {outcome.mistake or 'no mistake'}, in {outcome.seconds} s",
        f"probe: {outcome.verdict} {outcome.blamed}; books: {outcome.truth}",
        f"client: {traits(asdict(pair.client))}",
        *(f"step {number}: {traits(asdict(step))}" for number, step in enumerate(pair.steps, 1)),
        f"witness: {pair.witness}, of steps {[index + 1 for index in pair.covered]}{lag}",
        f"faults: {','.join(pair.faults)}",
        *(f"reason: {reason}" for reason in outcome.reasons),
        *(f"order {order}" for order in outcome.orders),
        outcome.repeat,
    ]
    return "\n  ".join(lines) + "\n"


def tally(outcomes: Sequence[Outcome]) -> dict[str, int]:
    """Count the pairs of each kind."""
    return {
        "pairs": len(outcomes),
        "must_fail": sum(bool(outcome.truth) for outcome in outcomes),
        "must_be_clean": sum(not outcome.truth for outcome in outcomes),
        "witnessed": sum(outcome.pair.witnessed for outcome in outcomes),
        "cannot_tell": sum(outcome.verdict == "cannot tell" for outcome in outcomes),
        "clean_beside_unwatched_harm": sum(o.verdict == "clean" and bool(o.unwatched) for o in outcomes),
        **{kind.value: sum(outcome.mistake is kind for outcome in outcomes) for kind in Mistake},
    }


SUMMARY = """\
{pairs} {drawn}: {must_fail} must fail, and {must_be_clean} must be clean.
False CLEAN:            {false_cleans} of the {must_fail} that must fail
False blame:            {false_blames} of {pairs}
Needless "cannot tell": {needless_cannot_tell} of the {witnessed} with a witness on every step
All "cannot tell":      {cannot_tell} of {pairs} ({cannot_tell_share:.1%})
No verdict:             {no_verdict} of {pairs}"""
UNWATCHED = "\nCLEAN, beside harm to an effect that had no witness: {clean_beside_unwatched_harm} of {pairs}"


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--pairs", type=int, default=40, help="how many pairs to play")
    parser.add_argument("--wires", action="store_true", help="draw applications, not HTTP pairs")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--first", type=int, default=0, help="the number of the first pair")
    parser.add_argument("--jobs", type=int, default=2, help="how many pairs to play at once")
    parser.add_argument("--command", metavar="PATH", help="an irrevon-bench other than this Python's")
    parser.add_argument(
        "--old", action="store_true", help="the command is 0.2.0, with no --late or new faults"
    )
    parser.add_argument("--only", type=int, metavar="NUMBER", help="play one pair, and show it even if right")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    options = parser.parse_args()
    if min(options.pairs, options.jobs) < 1:
        parser.error("--pairs and --jobs must be at least 1")
    if options.wires and options.old:
        parser.error("0.2.0 has no wire but HTTP, so --wires cannot go with --old")
    return options


def main() -> int:
    options = parse()
    alone = options.only is not None
    numbers = [options.only] if alone else range(options.first, options.first + options.pairs)
    outcomes = []
    with ExitStack() as stack:
        servers = stack.enter_context(shared_servers()) if options.wires else None
        pool = stack.enter_context(ThreadPoolExecutor(options.jobs))
        for outcome in pool.map(
            lambda number: play_application(number, servers, options) if servers else play(number, options),
            numbers,
        ):
            outcomes.append(outcome)
            if not options.json and (outcome.mistake or alone):
                print(describe(outcome), flush=True)
    counts = tally(outcomes)
    summary = {"seed": options.seed, **counts, "cannot_tell_share": counts["cannot_tell"] / counts["pairs"]}
    wrong = [asdict(outcome) for outcome in outcomes if outcome.mistake]
    drawn = "applications" if options.wires else "pairs"
    text = (SUMMARY + UNWATCHED * options.wires).format(drawn=drawn, **summary)
    print(json.dumps({**summary, "wrong": wrong}, indent=2) if options.json else text)
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
