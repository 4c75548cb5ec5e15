import json
from pathlib import Path
from typing import Annotated, Any

import typer

from simhitch.cli import options


def tune(
    source: options.Source,
    controller: Annotated[
        str,
        typer.Argument(
            help="pid, constant, a baseline, or file.py:name of a class or a function. Arguments"
            ' that come with it, as in "rule.py:Rule(cap=5)", are held.',
            show_default=False,
        ),
    ],
    vary: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=LOW:HIGH",
            help="A number to search for; :int, :real, :log or :linear may follow. Repeatable. By"
            " default, each numeric default may change tenfold.",
        ),
    ] = None,
    pair: Annotated[
        list[str] | None,
        typer.Option(metavar="MEASUREMENT=ACTION", help="One loop of a pid. Repeatable."),
    ] = None,
    steps: Annotated[
        int | None,
        typer.Option(min=1, help="The search's budget. By default, about 1,000 episodes."),
    ] = None,
    minutes: Annotated[float | None, typer.Option(help="The search's budget, in time.")] = None,
    episodes: Annotated[
        int, typer.Option(min=1, help="For the final figure. The search never sees them.")
    ] = 100,
    seed: options.Seed = 0,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Gets tuning.json, report.html and a pid's policy file."),
    ] = None,
    overwrite: options.Overwrite = False,
    as_json: options.AsJson = False,
    set_options: options.SetOptions = None,
    worlds: options.Worlds = None,
    workers: options.ChosenWorkers = None,
    timeout: options.Timeout = None,
    ray: options.RayAddress = None,
) -> None:
    """Find the best numbers for a PID, a constant or a rule of your own."""
    from simhitch import tuning
    from simhitch.policy.file import FILE_NAME

    what = {"vary": vary, "pairs": options.parse_pairs(pair), "episodes": episodes, "seed": seed}
    how = {"worlds": worlds, "workers": workers, "timeout": timeout, "ray": ray}
    budget = {"steps": steps, "minutes": minutes}
    keywords: dict[str, Any] = what | how | budget | {"out": out, "overwrite": overwrite}
    with options.stdout_reserved():
        result = tuning.tune(options.source_of(source, set_options), controller, **keywords)
    typer.echo(json.dumps(result.to_json()) if as_json else result)
    if out is not None:
        policy = f"\nPolicy: {out / FILE_NAME}" if result.policy else ""
        typer.echo(f"\nReport: {out / 'report.html'}{policy}", err=as_json)
