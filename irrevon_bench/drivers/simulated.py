"""The simulated driver: one arm, one trial, a fresh world, and the history that results.

The history is a function of the arguments alone. No real clock, socket or global random state is used.
"""

from collections.abc import Callable
from itertools import cycle

from irrevon_bench.destinations.profile import Profile
from irrevon_bench.destinations.service import Destination
from irrevon_bench.drivers.context import Surroundings
from irrevon_bench.drivers.log import Log
from irrevon_bench.drivers.scheduler import Scheduler
from irrevon_bench.drivers.upstream import Upstream
from irrevon_bench.drivers.wire import Wire
from irrevon_bench.drivers.worker import Job, Worker
from irrevon_bench.events import History
from irrevon_bench.ports import Arm, Context, Declaration, Delivery, Hook, Outcome
from irrevon_bench.scenario import Trial
from irrevon_bench.world import World


def simulate(
    arm: Arm,
    trial: Trial,
    world: World,
    profile: Profile,
    declaration: Declaration,
    new_worker: Callable[[int, Job, Surroundings, Upstream, World], Worker] = Worker,
) -> History:
    """A trial with faults inside a worker needs a `new_worker` that imposes them."""
    scheduler = Scheduler()
    destination = Destination(profile, declaration.effect_class, trial.first_effect_id)
    stored: dict[str, str] = {}
    log = Log(trial, scheduler, residue=len(destination.effects) + len(stored))
    around = Surroundings(
        declaration=declaration,
        budget=world.budget(),
        clock=scheduler,
        log=log,
        wire=Wire(trial, destination, scheduler, log, world.timeout_ms),
        stored=stored,
        store_ms=cycle(trial.timing.store_ms),
        query_ms=cycle(trial.timing.query_ms),
        seed=trial.seed,
    )

    def deliver(worker: int, delivery: Delivery) -> None:
        async def job(ctx: Context) -> Outcome:
            return Outcome(await arm.deliver(ctx, delivery))

        new_worker(worker, job, around, upstream, world).hear(None)

    def run_hook(name: str, hook: Hook | None) -> None:
        if hook is None:
            return

        async def job(ctx: Context) -> None:
            await hook(ctx)

        new_worker(upstream.hook_started(name), job, around, upstream, world).hear(None)

    upstream = Upstream(
        trial,
        scheduler,
        log,
        world.deliveries,
        deliver,
        restart=lambda _: run_hook("restart", arm.on_restart),
    )
    scheduler.run_until_idle()
    run_hook("end", arm.on_end)
    scheduler.run_until_idle()
    return log.close(destination)
