from pathlib import Path
from typing import Annotated

import typer

from simhitch.cli.options import Overwrite, SetOptions, source_of, stdout_reserved


def init(
    model: Annotated[
        str,
        typer.Argument(
            help="An AnyLogic export or server's URL, an FMU, or any other source.",
            show_default=False,
        ),
    ],
    out: Annotated[Path, typer.Option(help="The task file to write.")] = Path("task.toml"),
    set_options: SetOptions = None,
    overwrite: Overwrite = False,
) -> None:
    """Draft a task file from a model's own description, marking what is left to fill in."""
    from simhitch.tasks.draft import draft_task

    with stdout_reserved():
        unfilled = draft_task(model, out, source_of(model, set_options).options, overwrite)
    typer.echo(f"Wrote {out}.")
    if unfilled:
        typer.echo('Replace each "TODO" in it:\n  ' + "\n  ".join(unfilled))
    typer.echo(f"Then run: simhitch check {out}")
