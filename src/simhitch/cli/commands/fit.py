from pathlib import Path
from typing import Annotated, Any

import typer

from simhitch.cli import options


def fit(
    data: Annotated[
        Path,
        typer.Argument(help="A dataset, or a plant's log (CSV or Parquet).", show_default=False),
    ],
    out: Annotated[
        Path, typer.Option(metavar="TWIN", help="The file to write. It is then a source.")
    ],
    source: Annotated[
        str | None,
        typer.Option(
            "--source", "--task", metavar="TASK", help="Gives a log's fields, and the reward."
        ),
    ] = None,
    replay: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD", help="A set point or a measured disturbance. Repeatable."),
    ] = None,
    predict: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD", help="A field that the actions move. Repeatable."),
    ] = None,
    horizon: Annotated[
        int | None, typer.Option(min=1, help="The steps in one of the twin's episodes.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Fixes the models' randomness.")] = 0,
    set_options: options.SetOptions = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Learn a simulator, a twin, from a dataset or a log."""
    from simhitch import fitting
    from simhitch.fitting.report import summary
    from simhitch.fitting.run import report_path

    keywords: dict[str, Any] = {"replay": replay or (), "predict": predict or (), "seed": seed}
    keywords |= {"horizon": horizon, "overwrite": overwrite}
    twin = fitting.fit(data, out, source=options.source_of(source, set_options), **keywords)
    typer.echo(f"{summary(twin)}\n\nWrote {out}, and the report {report_path(out)}.")
