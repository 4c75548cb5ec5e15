from pathlib import Path
from typing import Annotated, Any

import typer

from simhitch.cli import options


def export(
    original: Annotated[
        str,
        typer.Argument(
            help="A policy, an SB3 checkpoint (.zip), file.py:name for an RLlib module, a dataset,"
            " or a plant's log (CSV or Parquet).",
            show_default=False,
        ),
    ],
    out: Annotated[Path, typer.Option(help="The file or folder to write.", show_default=False)],
    to: Annotated[
        str | None,
        typer.Option(
            metavar="policy|onnx|minari|d4rl|dataset",
            help="By default, it follows from the original and the suffix of --out.",
        ),
    ] = None,
    source: Annotated[
        str | None, typer.Option(help="Gives the fields of a checkpoint, a module or a log.")
    ] = None,
    set_options: options.SetOptions = None,
    statistics: Annotated[
        str | None,
        typer.Option(metavar="FILE.npz|none", help="What observations were normalised by."),
    ] = None,
    role: Annotated[str | None, typer.Option(help="The role to write as ONNX.")] = None,
    normalize: Annotated[
        bool | None,
        typer.Option(
            help="Scale a dataset as a learner sees it. For a checkpoint that does not tell,"
            " whether the face that it was trained on did.",
            show_default=False,
        ),
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Convert a policy, a dataset or a plant's log."""
    from simhitch import exporting

    given = options.source_of(source, set_options)
    keywords: dict[str, Any] = {"to": to, "source": given, "statistics": statistics, "role": role}
    keywords |= {"normalize": normalize, "overwrite": overwrite}
    written = exporting.export(original, out, **keywords)
    typer.echo(f"Wrote {written}.")
