from pathlib import Path
from typing import Annotated, Any

import typer

from simhitch.cli import options
from simhitch.cli.commands.compare import Starts


def record(
    source: options.Source,
    controller: Annotated[
        str,
        typer.Argument(
            help="A policy file, a baseline (random always exists), or file.py:name.",
            show_default=False,
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the Parquet files.")],
    episodes: Annotated[
        int | None, typer.Option(min=1, help="By default 100, or one for each start.")
    ] = None,
    starts: Starts = None,
    seed: options.Seed = 0,
    noise: Annotated[
        float,
        typer.Option(help="Exploration, from 0 to 1: a share of each action's half-range."),
    ] = 0.0,
    resume: Annotated[bool, typer.Option("--resume", help="Finish a stopped run.")] = False,
    overwrite: options.Overwrite = False,
    set_options: options.SetOptions = None,
    worlds: options.Worlds = None,
    workers: options.Workers = 0,
    timeout: options.Timeout = None,
    ray: options.RayAddress = None,
) -> None:
    """Write a controller's episodes as an offline dataset."""
    from simhitch import datasets
    from simhitch.describing import describe

    what = {"episodes": episodes, "starts": starts, "seed": seed, "noise": noise, "resume": resume}
    how = {"worlds": worlds, "workers": workers, "timeout": timeout, "ray": ray}
    keywords: dict[str, Any] = what | how | {"overwrite": overwrite}
    datasets.record(options.source_of(source, set_options), controller, out, **keywords)
    typer.echo(describe(str(out)))
