import json
from typing import Annotated

import typer

from simhitch.cli import options

_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}


def check(
    source: options.Source,
    library: Annotated[
        str | None,
        typer.Option("--for", metavar="sb3|rllib", help="Add that library's own limits."),
    ] = None,
    budget: Annotated[
        float, typer.Option(metavar="SECONDS", help="The most time to spend on episodes.")
    ] = 20.0,
    timeout: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            help="A call that takes longer is a hang. By default 10, or 60 outside Python.",
        ),
    ] = None,
    as_json: options.AsJson = False,
    set_options: options.SetOptions = None,
) -> None:
    """Name every fault in an environment. Exits with 0: no errors; 1: errors; 2: could not run."""
    from simhitch.checking import check as run

    report = run(
        options.source_of(source, set_options), library=library, budget=budget, timeout=timeout
    )
    if as_json:
        typer.echo(json.dumps(report.to_json()))
    else:
        typer.echo(report.text(lambda text, level: typer.style(text, _COLOURS[level], bold=True)))
    raise typer.Exit(0 if report.ok else 1)
