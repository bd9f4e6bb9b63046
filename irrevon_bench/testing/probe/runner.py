"""Plans a probe: two fault-free runs that fix the steps, and then the trials, one after another."""

import asyncio
import time
from collections.abc import Callable

from irrevon_bench.drivers.guard import Guard, OverLimit
from irrevon_bench.drivers.processes.reaper import Workspace, reaped
from irrevon_bench.drivers.secrets import refuse_live_keys
from irrevon_bench.drivers.trial.driver import NEVER_FIRED, ProgramDriver, Strike
from irrevon_bench.drivers.trial.steps import Disagreement, Step, Write, fix_steps, without_replays
from irrevon_bench.drivers.wires.base import place
from irrevon_bench.drivers.witnesses import CountFailed
from irrevon_bench.model.calls import Acceptance, Called, Counted, Role, Served, WireHistory
from irrevon_bench.model.events import Committed, Compensated, Stopped
from irrevon_bench.model.findings import DUPLICATE, Finding
from irrevon_bench.oracle.programs.verdict import judge
from irrevon_bench.support.errors import InputError
from irrevon_bench.testing.probe import plan
from irrevon_bench.testing.probe.options import ProbeOptions
from irrevon_bench.testing.probe.result import Probe, ProbeTrial, StepSummary
from irrevon_bench.testing.probe.session import Session
from irrevon_bench.testing.result import Result

Progress = Callable[[int, int], None]  # the trials played, and those planned so far
_OUTLIVED = "its requests went on after the trial had ended; raise --settle"


class _Unfit(Exception):
    """A fault-free run shows that no trial could tell anything."""


def run_probe(options: ProbeOptions, progress: Progress = lambda *_: None) -> Result:
    guard, faults = Guard(options.max_writes), plan.chosen_faults(options.faults, options.skip)
    refuse_live_keys(*options.command, *options.replay_flags())

    async def run(workspace: Workspace) -> Result:
        return await _Planner(options, Session(options, guard, workspace), faults).run(progress)

    try:
        with reaped() as workspace:
            return asyncio.run(run(workspace))
    except InputError as error:
        raise InputError(guard.secrets.hide(str(error))) from None


def judged(trial: ProbeTrial, tier: str | None = None) -> tuple[list[Finding], str | None]:
    """A trial in doubt is charged with its duplicates, but not with anything that is missing."""
    findings, doubt = judge(trial.history, tier)
    kept = [each for each in findings if not trial.void and (each.kind == DUPLICATE or not trial.doubt)]
    return kept, trial.doubt or doubt


class _Planner:
    def __init__(self, options: ProbeOptions, session: Session, faults: list[str]) -> None:
        self._options, self._session, self._faults = options, session, faults
        self._trials: dict[str, ProbeTrial] = {}  # by run
        self._fault_free: WireHistory = []
        self._output = ""
        self._notes: list[str] = []

    async def run(self, progress: Progress) -> Result:
        options, session, doubt, began_s = self._options, self._session, None, time.monotonic()
        async with session.opened():
            try:
                writes = [await self._fault_free_run(), await self._fault_free_run()]
                session.program.steps = fix_steps(*writes)
                steps = plan.chosen_steps(session.program.steps, options.steps)
                if len(steps) < len(session.program.steps):
                    self._notes.append(f"Faults struck only {len(steps)} of the steps, as --steps asked.")
                if not options.dry_run:
                    if not (trials := plan.first_trials(self._faults, steps)):
                        raise _Unfit("none of these faults has a meaning in the protocol of these steps")
                    await self._play_all(trials, progress)
                    await self._recount()
            except Disagreement as difference:
                doubt = f"the two fault-free runs disagree: {difference}"
            except (_Unfit, OverLimit, CountFailed) as reason:
                doubt = str(reason)
        if options.depth == 1:
            self._notes.append("The requests of a recovery met no fault, as --depth 1 asked.")
        secrets, witness = session.program.guard.secrets, session.witness
        waits_s = session.waited_s + (witness.waited_s if witness else 0)
        reads = (e.line for e in self._fault_free if isinstance(e, Called) and e.role is Role.READ)
        probe = Probe(
            secrets.command(options.command),
            secrets.command(options.replay_flags()),
            "read-back" if witness else "wire",
            "simulated" if session.is_all_simulated else "real",
            list(map(_summary, session.program.steps)),
            list(dict.fromkeys(reads)),
            [
                k.name
                for k in plan.OFFERED
                if k.name not in {s.fault for t in self._trials.values() for s in t.strikes[:1]}
            ],
            [*self._notes, *(f"{note[0].upper()}{note[1:]}." for note in session.upstreams.notes)],
            {"total": time.monotonic() - began_s, "program": session.program_s, "waits": waits_s},
            [
                t._replace(doubt=_OUTLIVED) if run in session.outlived else t
                for run, t in self._trials.items()
            ],
            doubt,
            self._output if doubt and not self._trials else "",
            options.dry_run,
        )
        tiers = {front.simulates for front in session.upstreams.fronts.values()}
        tier = tiers.pop() if len(tiers) == 1 else None
        return probe.without_secrets(secrets).result(lambda trial: judged(trial, tier))

    async def _fault_free_run(self) -> list[Write]:
        driver = await self._session.play([])
        self._fault_free, self._output = driver.log.close(), driver.output
        if reason := _why_unfit(driver):
            raise _Unfit(f"with no fault at all, {reason}")
        if witness := self._session.witness:
            await witness.learn(driver.log.run, driver.log.last_write_s)
        return without_replays(driver.log.writes)

    async def _play_all(self, trials: list[list[Strike]], progress: Progress) -> None:
        recoveries = plan.Recoveries(self._fault_free)
        for strikes in trials:  # it grows on the way
            run, trial = await self._play(strikes)
            # A recovery that took another course this time leaves nothing to strike, and nothing to judge.
            if trial.doubt == NEVER_FIRED and strikes[1:]:
                self._notes.append(f"Not tried, since the request did not come again: {trial.name}.")
            else:
                self._trials[run] = trial
            if self._options.depth > len(strikes) and not (judged(trial)[0] or trial.doubt):
                trials += recoveries.second_trials(strikes[0], trial.history)
            progress(len(self._trials), len(trials))

    async def _play(self, strikes: list[Strike]) -> tuple[str, ProbeTrial]:
        driver = await self._session.play(strikes)
        log, voids = driver.log, [each for each in driver.troubles if each.startswith("the program")]
        if witness := self._session.witness:
            made = sum(isinstance(e, Committed) - isinstance(e, Compensated) for e in log.events)
            made += sum(isinstance(event, Served) and event.unclear for event in log.events)
            suggested = round(made * sum(map(abs, witness.unit.values())) / log.steps)
            try:
                moved = await witness.moved(
                    log.run, log.last_write_s, lambda c: sum(map(abs, c.values())) == suggested
                )
                log.events.append(Counted(log.now_ms, moved, witness.unit))
            except CountFailed as failure:
                voids.append(str(failure))
        doubt = next(iter([*voids, *driver.troubles, *driver.doubts]), None)
        return log.run, ProbeTrial(strikes, log.close(), driver.output, doubt, bool(voids))

    async def _recount(self) -> None:
        if witness := self._session.witness:
            for run, moved in (await witness.recounted(list(self._trials))).items():
                for event in self._trials[run].history:
                    if isinstance(event, Counted):
                        event.change = moved


def _why_unfit(driver: ProgramDriver) -> str | None:
    events = driver.log.events
    if troubles := [*driver.troubles, *driver.doubts]:
        return troubles[0]
    lines = {event.request: event.line for event in events if isinstance(event, Called)}
    failed = [e for e in events if isinstance(e, Served) and e.acceptance is not Acceptance.ACCEPTED]
    refusal = "".join(f"; {lines[each.request]} got {each.said}" for each in failed[-1:])
    if stop := next((event for event in events if isinstance(event, Stopped)), None):
        return f"the program failed ({stop.detail}){refusal}"
    if not lines:
        return "no request reached the proxy; use {url}, --url-env, --port or --intercept"
    return None if driver.log.writes else f"the program wrote nothing{refusal}"


def _summary(step: Step) -> StepSummary:
    asked, names = step.example, (list(step.stable)[:50], step.masked[:50])
    return StepSummary(
        step.number + 1, step.label, asked.verb, place(step.path), asked.operation, *names, step.id_field
    )
