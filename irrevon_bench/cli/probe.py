"""`probe`: the command for an unchanged program."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Exit, Option

from irrevon_bench.cli.common import (
    AllowRemote,
    Count,
    Json,
    Junit,
    Late,
    MaxWrites,
    Out,
    Ready,
    Several,
    ShowValues,
    Skip,
    note,
    progress_bar,
)


def probe(
    context: Context,
    command: Annotated[
        Several, Argument(metavar="-- COMMAND...", help="Your program. It may use {url} and {run}.")
    ] = None,
    upstream: Annotated[
        Several,
        Option(
            metavar="[NAME=]URL",
            help="A service, as http, smtp, postgresql, redis or tcp://…, or a simulated one: stripe, "
            "twilio, smtp, plain or any. Can be repeated.",
        ),
    ] = None,
    count: Count = None,
    db: Annotated[
        str | None, Option(metavar="URL", help="Your program's database, to see its rows and amounts.")
    ] = None,
    tables: Annotated[
        Several, Option(metavar="GLOB", help="The tables of --db that are effects. Commas join.")
    ] = None,
    before: Annotated[
        str | None, Option(metavar="CMD", help="Seeds or resets before each trial. Gets IRREVON_RUN.")
    ] = None,
    faults: Annotated[
        str | None, Option(metavar="F,G", help="Faults or families.  [default: the usual ones]")
    ] = None,
    skip: Skip = None,
    steps: Annotated[
        str | None, Option(metavar="GLOB", help="Strike only these steps, by name or number.")
    ] = None,
    reads: Annotated[
        Several,
        Option("--reads", "--read", metavar="GLOB", help="Requests that change nothing. Can be repeated."),
    ] = None,
    writes: Annotated[
        Several, Option(metavar="GLOB", help="Requests that must happen once, whatever they look like.")
    ] = None,
    alike: Annotated[
        Several, Option(metavar="GLOB", help="Writes that one order is meant to make more than once.")
    ] = None,
    instead: Annotated[
        Several,
        Option(metavar="GLOB", help="Writes that do the job of a step that failed, as in a failover."),
    ] = None,
    then: Annotated[
        str | None, Option(metavar="F,G", help="The faults that strike the requests of a recovery.")
    ] = None,
    repeat: Annotated[
        int | None, Option(metavar="N", help="Play each racing trial this often.  [default: 1]")
    ] = None,
    late: Late = None,
    drain: Annotated[
        str | None, Option(metavar="CMD", help="Finishes or awaits pending work. It is run until it exits 0.")
    ] = None,
    depth: Annotated[
        int | None,
        Option(
            metavar="1|2",
            help="With 2, the requests that your program makes to recover fail too.  [default: 2]",
        ),
    ] = None,
    restarts: Annotated[
        int | None,
        Option(metavar="N", help="How often to restart a program that was killed or failed.  [default: 2]"),
    ] = None,
    pause: Annotated[
        float | None, Option(metavar="SECONDS", help="Wait this long before each restart.  [default: 0]")
    ] = None,
    url_env: Annotated[
        Several, Option(metavar="NAME", help="Put the proxy's URL in this variable too.")
    ] = None,
    port: Annotated[
        Several, Option(metavar="[NAME=]N", help="The proxy's port for an upstream.  [default: a free one]")
    ] = None,
    intercept: Annotated[
        Several, Option(metavar="HOST", help="Catch requests for a host that is hard-coded.")
    ] = None,
    start: Annotated[
        str | None, Option(metavar="CMD", help="A service or worker that COMMAND triggers.")
    ] = None,
    ready: Ready = None,
    settle: Annotated[
        float | None,
        Option(
            metavar="SECONDS",
            help="With --start and no --drain, end a trial after this much quiet.  [default: 1]",
        ),
    ] = None,
    timeout: Annotated[
        float | None, Option(metavar="SECONDS", help="Time allowed for one run.  [default: 30]")
    ] = None,
    allow_remote: AllowRemote = False,
    max_writes: MaxWrites = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Stop after the two fault-free runs.")] = False,
    config: Annotated[
        Path | None,
        Option(metavar="FILE", help="Options as TOML.  [default: tool.irrevon in pyproject.toml]"),
    ] = None,
    out: Out = None,
    junit: Junit = None,
    show_values: ShowValues = False,
    as_json: Json = False,
) -> None:
    """Find duplicates in an unchanged program.

    It makes real writes, some of them twice. Exits 1 on a duplicate, orphan, loss or false claim.

    \b
    Example: irrevon-bench probe --upstream plain -- curl -fsS --json '{"order":"{run}"}' {url}/charges
    """
    from irrevon_bench.cli.delivery import delivery
    from irrevon_bench.drivers.secrets import Secrets
    from irrevon_bench.testing.probe.options import ProbeOptions, load_options
    from irrevon_bench.testing.probe.runner import run_probe

    flags = {name: value for name, value in context.params.items() if name in ProbeOptions.model_fields}
    options = load_options({n: list(v) if isinstance(v, tuple) else v for n, v in flags.items()}, config)
    secrets = Secrets()
    with delivery(
        options.out, options.junit, as_json=as_json, shown=secrets if show_values else None
    ) as deliver:
        with progress_bar("Trials", 1) as progress:
            found = run_probe(options, progress, secrets, note)
        deliver(found)
    raise Exit(found.exit_code)
