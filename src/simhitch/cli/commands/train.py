from pathlib import Path
from typing import Annotated, Any

import typer

from simhitch.cli.options import (
    ChosenWorkers,
    Overwrite,
    RayAddress,
    SetOptions,
    Source,
    Timeout,
    Worlds,
    parse_pairs,
    source_of,
)


def train(
    source: Source,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The run's folder.")],
    options: SetOptions = None,
    steps: Annotated[
        int | None, typer.Option(min=1, help="Decisions to learn from, of all agents together.")
    ] = None,
    minutes: Annotated[float | None, typer.Option(help="A budget by the clock.")] = None,
    seed: Annotated[
        int | None, typer.Option(min=0, help="Fixes the run's randomness.", show_default="0")
    ] = None,
    seeds: Annotated[
        int | None, typer.Option(min=1, help="Train so many times, and keep the best.")
    ] = None,
    against: Annotated[
        list[str] | None,
        typer.Option(metavar="CONTROLLER", help="A rival for the verdict. Repeatable."),
    ] = None,
    start_from: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="CONTROLLER",
            help="Imitate it first. Or a dataset, or an earlier run.",
        ),
    ] = None,
    algo: Annotated[str | None, typer.Option(metavar="ppo|sac|dqn", help="The algorithm.")] = None,
    library: Annotated[
        str | None,
        typer.Option(
            "--with", metavar="sb3|rllib", help="A library to learn with, in place of our own."
        ),
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--setting", metavar="NAME=VALUE", help="Such as gamma=0.9. Repeatable."),
    ] = None,
    episodes: Annotated[int | None, typer.Option(min=1, help="Episodes in the report.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from the checkpoint.")] = False,
    overwrite: Overwrite = False,
    check: Annotated[bool, typer.Option(help="Look for faults first.")] = True,
    tensorboard: Annotated[
        bool, typer.Option("--tensorboard", help="Write logs to DIR/tensorboard.")
    ] = False,
    worlds: Worlds = None,
    workers: ChosenWorkers = None,
    timeout: Timeout = None,
    ray: RayAddress = None,
) -> None:
    """Train a controller, and write DIR/policy.safetensors and DIR/report.html."""
    from simhitch import training

    what = {
        "steps": steps,
        "minutes": minutes,
        "seed": seed,
        "seeds": seeds,
        "start_from": start_from,
        "algo": algo,
        "settings": parse_pairs(settings),
    }
    run_as = {"library": library, "resume": resume, "overwrite": overwrite, "check": check}
    report = {"against": against, "episodes": episodes, "tensorboard": tensorboard}
    how = {"worlds": worlds, "workers": workers, "timeout": timeout, "ray": ray}
    keywords: dict[str, Any] = what | run_as | report | how
    run = training.train(source_of(source, options), out, **keywords)
    typer.echo(run.comparison)
    typer.echo(f"\nPolicy: {out / 'policy.safetensors'}\nReport: {out / 'report.html'}")
    for line in run.diagnosis.lines:
        typer.echo(f"\n{line}")
    if run.verdict:
        typer.echo("\n" + "\n".join(run.verdict.lines))
