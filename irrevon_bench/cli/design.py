"""The commands that judge a design and need no campaign: `power` and `calibrate`."""

from typing import Annotated, Any

from typer import Option

from irrevon_bench.cli.common import Jobs, Json, print_json, progress_bar
from irrevon_bench.support.errors import InputError


def power(
    seeds: Annotated[int | None, Option(metavar="S", help="Replicates.  [default: 10]")] = None,
    trials: Annotated[
        int | None, Option(metavar="N", help="Trials a seed, over all four cells.  [default: 640]")
    ] = None,
    rate: Annotated[float | None, Option(metavar="P", help="Both arms' true rate.  [default: 0.05]")] = None,
    correlation: Annotated[
        float | None, Option(metavar="RHO", help="Correlation of the arms on one trial.  [default: 0.5]")
    ] = None,
    tau: Annotated[
        float | None, Option(metavar="T", help="SD of the true difference between seeds.  [default: 0]")
    ] = None,
    margin: Annotated[
        float | None, Option(metavar="D", help="The equivalence margin.  [default: 0.01]")
    ] = None,
    advantage: Annotated[
        float | None,
        Option(metavar="D", help="Size for superiority: the system's rate is this far below --rate."),
    ] = None,
    wanted: Annotated[
        float | None, Option("--power", metavar="WANTED", help="Find the trials that give this power.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Size a study for equivalence or for superiority.

    \b
    Example: irrevon-bench power --seeds 10 --tau 0.005 --power 0.9
    """
    if trials is not None and wanted is not None:
        raise InputError("give --trials to find the power, or --power to find the trials, but not both")
    from irrevon_bench.bench.power import for_power, for_trials
    from irrevon_bench.model.cells import S_CONF
    from irrevon_bench.prereg.analysis.power import Design
    from irrevon_bench.prereg.plan.schema import Plan
    from irrevon_bench.views.text.power import power_json, power_text

    flags: dict[str, Any] = {
        "seeds": seeds,
        "rate": rate,
        "correlation": correlation,
        "tau": tau,
        "margin": margin,
        "advantage": advantage,
    }
    design = Design(**{name: value for name, value in flags.items() if value is not None})
    if wanted is not None:
        answer = for_power(design, wanted)
    else:
        answer = for_trials(design, sum(map(Plan().trials_in, S_CONF)) if trials is None else trials)
    if as_json:
        print_json(power_json(answer))
    else:
        print(power_text(answer))


def calibrate(
    studies: Annotated[
        int, Option(metavar="N", help="Simulated studies a row; a tenth as many A/A campaigns.")
    ] = 400,
    seed: Annotated[int, Option(metavar="S", help="The same seed gives the same table.")] = 0,
    jobs: Jobs = None,
    as_json: Json = False,
) -> None:
    """Measure how often the analyzer errs on simulated data.

    \b
    Example: irrevon-bench calibrate --studies 100 --seed 7
    """
    from irrevon_bench.bench.campaign import calibrate
    from irrevon_bench.bench.campaign.pool import open_pool
    from irrevon_bench.views.text.calibration import calibration_json, calibration_text

    with progress_bar("Studies", calibrate.steps(studies)) as progress, open_pool(jobs) as pool:
        found = calibrate.calibrate(studies, seed, pool, progress)
    if as_json:
        print_json(calibration_json(found))
    else:
        print(calibration_text(found))
