"""What the fault-free runs teach: the steps, their witnesses, and whether a trial could tell anything."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field

from irrevon_bench.drivers.trial import values
from irrevon_bench.drivers.trial.driver import ProgramDriver, Strike, matches
from irrevon_bench.drivers.trial.steps import Disagreement, Sighting, Step, alike, fix_steps
from irrevon_bench.drivers.wires.base import RUN, Answer
from irrevon_bench.drivers.witnesses import Counts, Uneven, Witness, reaches
from irrevon_bench.model.calls import (
    ADDRESS,
    Acceptance,
    Called,
    Doubted,
    Ended,
    Measured,
    Role,
    Served,
    Source,
    Started,
    StepFixed,
    Tallied,
    WireHistory,
)
from irrevon_bench.model.events import Stopped
from irrevon_bench.model.findings import Finding
from irrevon_bench.oracle.programs import causes
from irrevon_bench.oracle.programs.verdict import judge
from irrevon_bench.testing.probe.options import ProbeOptions
from irrevon_bench.testing.probe.outside import NO_REQUEST
from irrevon_bench.testing.probe.session import Session
from irrevon_bench.testing.probe.tables import Tables

_NO_EFFECT = (Role.READ, Role.BOOKKEEPING)
_NO_WITNESS = (
    "the program made only writes that may be its own bookkeeping; add --db or --count to say what "
    "an effect is, "
    "or name a write in --writes"
)
_NO_CHANGE = (
    "the fault-free orders added no row and moved no amount alike in --db; check its URL, or add --count"
)


class Unfit(Exception):
    """The fault-free runs show that no trial could tell anything."""


class Unsound(Exception):
    """The program does harm with no fault at all."""

    def __init__(self, finding: Finding) -> None:
        self.finding = finding


@dataclass
class Lessons:
    session: Session
    options: ProbeOptions
    runs: list[ProgramDriver] = field(default_factory=list)
    can_seed_two: bool = True  # --before leaves one order as it is while it prepares another
    doubts: list[str] = field(default_factory=list)  # these leave any finding standing

    @property
    def reads(self) -> dict[str, Sighting]:
        """The reads of the last fault-free run, by line."""
        return _reads(self.runs[-1]) if self.runs else {}

    def late_write(self) -> str | None:
        """A doubt if a fault-free order went on writing after it had been taken to be over."""
        for driver in self.runs:
            events = driver.log.events
            end = next((place for place, each in enumerate(events) if isinstance(each, Ended)), len(events))
            if any(
                isinstance(each, Doubted) or (isinstance(each, Called) and each.role not in _NO_EFFECT)
                for each in events[end:]
            ):
                return (
                    "a fault-free order went on writing after it seemed to be over; add --drain, or "
                    "raise --settle"
                )
        return None

    async def fix_steps(self) -> None:
        """Run the program twice with no fault, and make the writes that both runs made the steps."""
        program = self.session.program
        await self._run()
        if creating := [line for line, seen in self.reads.items() if self._creates(seen)]:
            program.writes += [line.replace("[", "[[]") for line in creating]
            self.runs.clear()
            await self._run()
        self._require_fit(self.runs[0])
        await self._run()
        self._require_own_keys()
        self._require_fit(self.runs[1])
        try:
            program.steps = self._steps(*self.runs)
        except Disagreement as difference:
            raise Unfit(f"the two fault-free runs disagree: {difference}") from None
        program.is_learning = False
        for step in program.steps:
            if (
                len(alike(step, program.steps)) > 1
                and step.fixed.has_order
                and not matches(step.example, self.options.alike)
            ):
                raise Unfit(
                    f"with no fault at all, {step.line} was made {len(alike(step, program.steps))} "
                    "times for one order, alike apart from keys and times. That looks like a "
                    "duplicate; if it is "
                    f"meant, add --alike '{step.line}'"
                )

    async def find_witnesses(self) -> None:
        """Learn what can say how many effects each step has.

        A witness counts only where it is seen to move.
        """
        program, witness, tables = self.session.program, self.session.witness, self.session.tables
        steps, tallies = [step for step in program.steps if step.fixed.is_effect], list[StepFixed]()
        program.is_triggered |= bool(program.service and not program.steps)
        if tables:
            tables.fix_unit()
        if witness:
            try:
                await witness.learn([each.log.runs[0] for each in self.runs], self.runs[-1].log.last_write_s)
            except Uneven as uneven:
                self._blame_a_shared_key(list(steps))
                if uneven.is_second_lost and steps:
                    raise Unsound(causes.second_order_lost()) from None
                raise
        units = (witness.unit if witness else {}) | (tables.unit if tables else {})
        if len(steps) < max(1, len(program.steps)) and not (
            reaches(self.runs[-1].glanced, units) or self.options.drain
        ):
            program.is_triggered = program.writes_later = True
        if witness:
            tallies += await self._cover(witness, steps)
        if tables:
            tallies += await self._tables(tables, are_alone=not (steps or tallies))
        for number, tally in enumerate(tallies, len(program.steps)):
            tally.step = number
        program.tallies = tallies
        if not (steps or tallies):
            raise Unfit(_NO_WITNESS if not self.options.db else _NO_CHANGE)
        if self.options.before:
            events = (await self.session.play([], beside_another=True)).log.events
            self.can_seed_two = not (judge(events).findings or _has_failed(events))
        for step in steps:
            if step.fixed.source is Source.REPLIES:
                await self._weigh_replies(step)
        for line, seen in self.reads.items():
            if await self._is_new_each_time(line, seen):
                self.doubts.append(
                    f"{line} gives something new each time, so it may be no read; name it in --writes "
                    "or in --reads"
                )

    async def _tables(self, tables: Tables, *, are_alone: bool) -> Iterator[StepFixed]:
        rerun: Counts = {}
        if tables.needs_a_rerun:
            events = (await self.session.play([Strike("redelivered")])).log.events
            rerun = next(each.change for each in events if isinstance(each, Tallied))
        if tables.database.can_lock and tables.unit:
            self.session.program.lock = tables.database.writers_kept_waiting
        return tables.lines(rerun, are_alone=are_alone)

    async def _run(self) -> None:
        self.runs.append(await self.session.play([]))

    def _steps(self, first: ProgramDriver, second: ProgramDriver) -> list[Step]:
        program = self.session.program
        steps = fix_steps(_accepted(first), _accepted(second), lambda asked: matches(asked, program.writes))
        for step in steps:
            if front := program.fronts.get(step.example.upstream):
                step.fixed.tier = front.simulates or front.tier
                step.fixed.source = Source.SIMULATOR if front.simulates else Source.REPLIES
                server = program.service and program.service.child
                step.fixed.is_own_server = bool(server and front.port and server.has_socket(front.port))
        return steps

    def _creates(self, seen: Sighting) -> bool:
        return bool(seen.answer and seen.answer.is_new and not matches(seen.asked, self.options.reads))

    def _require_fit(self, driver: ProgramDriver) -> None:
        events = driver.log.events
        lines = {event.request: event.line for event in events if isinstance(event, Called)}
        failed = [e for e in events if isinstance(e, Served) and e.acceptance is not Acceptance.ACCEPTED]
        refusal = "".join(f"; {lines[each.request]} got {each.said}" for each in failed[-1:])
        reasons = [event.why for event in events if isinstance(event, Doubted)]
        drains = {e.worker for e in events if isinstance(e, Started) and e.what == "drain"}
        reasons += [
            f"the program failed ({e.detail}){refusal}"
            for e in events
            if isinstance(e, Stopped) and e.worker not in drains
        ]
        has_wires = bool(self.options.upstream or self.options.intercept)
        if has_wires and not lines:
            reasons.append(NO_REQUEST)
        elif has_wires and not _accepted(driver):
            reasons.append(
                "the program wrote "
                f"nothing{refusal or '; if a read of it has an effect, name that in --writes'}"
            )
        if reasons:
            raise Unfit(f"with no fault at all, {reasons[0]}")

    def _require_own_keys(self) -> None:
        """Stop if the service took a write of the second order for one of the first."""
        first, second = self.runs
        steps = self._steps(first, first)
        for call in second.log.calls:
            seen = second.log.sightings[call.request]
            for step in (each for each in steps if each.goes_to(seen.asked)):
                answer, before = seen.answer, step.first.exchange.asked
                if (
                    answer is None
                    or step.key is None
                    or before.parts[step.key] != seen.exchange.asked.parts.get(step.key)
                ):
                    continue
                names_the_first = any(first.log.runs[0] in value for value in answer.fields.values())
                if answer.is_replay or answer.is_conflict or answer.made is False or names_the_first:
                    self.session.program.steps = steps
                    if before.parts == seen.exchange.asked.parts:
                        raise Unfit(
                            f"each run sends {step.line} for the same order; make each write new with {{run}}"
                        )
                    raise Unsound(causes.shared_key(step.number, step.key, f"a {answer.said}"))

    def _blame_a_shared_key(self, steps: list[Step]) -> None:
        """Name the cause, if a count did not move for a second order that had the first one's key."""
        for step in steps:
            if step.key and step.second.answer and _shares_its_key(step):
                raise Unsound(causes.shared_key(step.number, step.key, f"a {step.second.answer.said}"))

    async def _cover(self, witness: Witness, steps: list[Step]) -> list[StepFixed]:
        """Hold each write in a further run, and see whether the count moves before the program can go on.

        If the program has bookkeeping or no wire, what no step was seen to move is a line of its own.
        """
        has_tallies = len(steps) < max(1, len(self.session.program.steps))
        units = await self._units(witness, is_patient=witness.lag_s > 0)
        if (
            _remainder(witness.unit, units)
            and not has_tallies
            and any(step.fixed.source is Source.REPLIES for step in steps)
        ):
            units = await self._units(witness, is_patient=True)  # a write's effects may show one by one
        if remainder := _remainder(witness.unit, units):
            self._blame_a_shared_key(
                [step for step in steps if not units.get(step.number) and step.fixed.tier is None]
            )
        for step in steps:
            unit = {name: by for name, by in units.get(step.number, {}).items() if name not in remainder}
            if unit and step.fixed.source is Source.REPLIES:
                step.fixed.source, step.fixed.unit = Source.COUNT, unit
                step.fixed.is_batch = step.fixed.items > 0 and all(
                    by % step.fixed.items == 0 for by in unit.values()
                )
        return [
            StepFixed(
                0, 0, name, source=Source.TALLY, unit={name: witness.unit[name]}, measured=Measured.COUNT
            )
            for name in (remainder if has_tallies else ())
            if name in witness.unit
        ]

    async def _units(self, witness: Witness, *, is_patient: bool) -> dict[int, Counts]:
        """How each step moves the count."""
        steps, units = [s for s in self.session.program.steps if s.fixed.is_effect], dict[int, Counts]()
        for _ in steps:  # a program that gives up on a held write needs another run for the steps that follow
            known = len(units)
            await self._hold_writes(witness, units, is_patient=is_patient)
            if len(units) in (known, len(steps)) or not _remainder(witness.unit, units):
                break
        return units

    async def _hold_writes(self, witness: Witness, units: dict[int, Counts], *, is_patient: bool) -> None:
        run, one_at_a_time, is_settled = self.session.new_token(), asyncio.Lock(), True

        async def watch(call: Called, forward: Callable[[], Awaitable[Answer]]) -> Answer:
            nonlocal is_settled
            async with one_at_a_time:
                if (
                    call.role is not Role.STEP
                    or call.step is None
                    or call.step in units
                    or not self.session.program.steps[call.step].fixed.is_effect
                    or not _remainder(witness.unit, units)
                ):
                    is_settled = witness.lag_s == 0
                    return await forward()
                several = is_patient or self.session.program.steps[call.step].fixed.items > 0
                answer, moved = await witness.step(
                    run, forward, is_settled=is_settled, may_be_several=several
                )
                units.update({call.step: moved} if answer.ok else {})
                is_settled = True
                return answer

        driver = await self.session.play([], watch, run)
        is_plain = len(driver.log.calls) == len(self.runs[-1].log.calls)
        await witness.moved(
            run, driver.log.last_write_s, None, witness.unit if is_plain else None, is_alone=True
        )

    async def _weigh_replies(self, step: Step) -> None:
        """Learn whether a reply that comes again under the same key proves that nothing more was made.

        It does not if it only names the order's parent. So the key is sent once more, for an order of
        our own. A service that keeps keys refuses that, or repeats itself.
        """
        asked, fixed, first = step.example, step.fixed, step.second.answer
        if _shares_its_key(step) and first and first.fields == getattr(step.first.answer, "fields", None):
            self.doubts.append(
                f"{step.line} carries the same {step.key} for every order, and gets the same reply; "
                "make the key from {run}, or add --count"
            )
        if not (step.key and step.marks and first) or first.made is not None:
            return
        if step.key == ADDRESS or not any(
            RUN in value for name, value in asked.parts.items() if name != step.key
        ):
            fixed.shows_replays = step.key == ADDRESS or step.key not in asked.fields
            return
        answer = await step.second.exchange.again(step.second.run, self.session.new_token(), step.key)
        repeats = answer.ok and (
            answer.is_replay
            or set(step.second.own.values())
            <= {v.replace(step.second.run, RUN) for v in answer.fields.values()}
        )
        fixed.shows_replays = answer.is_conflict or repeats
        fixed.keeps_keys = fixed.shows_replays if answer.ok or answer.is_conflict else None

    async def _is_new_each_time(self, line: str, seen: Sighting) -> bool:
        """Ask a read twice more, if its reply differed between orders in more than what they wrote."""
        before = _reads(self.runs[0]).get(line)
        if (
            not (seen.asked.may_act and before)
            or matches(seen.asked, self.options.reads)
            or before.own == seen.own
        ):
            return False
        one, other = [values.own_values(seen.exchange.asked, await seen.exchange.again()) for _ in range(2)]
        return any(
            name in other and other[name] != value != before.own.get(name)
            for name, value in one.items()
            if len(value) > 3 or seen.has_order
        )


def _has_failed(events: WireHistory) -> bool:
    return any(isinstance(each, Stopped) for each in events)


def _accepted(driver: ProgramDriver) -> list[Sighting]:
    return [driver.log.sightings[call.request] for call in driver.log.accepted()]


def _reads(driver: ProgramDriver) -> dict[str, Sighting]:
    calls = (each for each in driver.log.events if isinstance(each, Called) and each.role is Role.READ)
    return {call.line: driver.log.sightings[call.request] for call in calls}


def _shares_its_key(step: Step) -> bool:
    first, second = (each.exchange.asked.parts for each in (step.first, step.second))
    return step.key is not None and first != second and first[step.key] == second.get(step.key)


def _remainder(total: Counts, units: dict[int, Counts]) -> Counts:
    """What a fault-free order moves, and no step was seen to."""
    names = {name for each in (total, *units.values()) for name in each}
    left = {name: total.get(name, 0) - sum(each.get(name, 0) for each in units.values()) for name in names}
    return {name: by for name, by in left.items() if by}
