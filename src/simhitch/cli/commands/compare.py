import json
from pathlib import Path
from typing import Annotated, Any

import typer

from simhitch.cli import options
from simhitch.contract import InputError

Starts = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="A CSV or .npy file; or random, grid, grid:POINTS."),
]


def compare(
    source: options.Source,
    controllers: Annotated[
        list[str],
        typer.Argument(
            help="Policy files, baselines, file.py:name, random; or pid or constant, to be tuned.",
            show_default=False,
        ),
    ],
    episodes: Annotated[
        int | None,
        typer.Option(min=1, help="For each controller. By default 50, or one for each start."),
    ] = None,
    starts: Starts = None,
    seed: options.Seed = 0,
    sweep: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=LOW:HIGH[:POINTS]",
            help="Vary a start field, an uncertain parameter or an option. Twice gives a map.",
        ),
    ] = None,
    episode: Annotated[
        list[int] | None,
        typer.Option(min=0, metavar="N", help="Draw this episode in the report. Repeatable."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Gets comparison.json and report.html.")
    ] = None,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
    set_options: options.SetOptions = None,
    worlds: options.Worlds = None,
    workers: options.ChosenWorkers = None,
    timeout: options.Timeout = None,
    ray: options.RayAddress = None,
) -> None:
    """Run controllers on the same episodes, and say how they differ."""
    from simhitch import comparison

    if episode and out is None:
        raise InputError("--episode draws an episode in the report, so it needs --out DIR")
    what = {"episodes": episodes, "starts": starts, "seed": seed, "out": out}
    how = {"worlds": worlds, "workers": workers, "timeout": timeout, "ray": ray}
    keywords: dict[str, Any] = (
        what | how | {"overwrite": overwrite, "sweep": sweep, "episode": episode}
    )
    with options.stdout_reserved():
        result = comparison.compare(options.source_of(source, set_options), controllers, **keywords)
    typer.echo(json.dumps(result.to_json()) if as_json else result)
    if out is not None:
        typer.echo(f"\nReport: {out / 'report.html'}", err=as_json)
