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
            metavar="policy|c|java|fmu|onnx|minari|d4rl|dataset",
            help="By default, it follows from the original and the suffix of --out.",
        ),
    ] = None,
    source: Annotated[
        str | None,
        typer.Option(
            help="Gives the fields of a checkpoint, a module or a log; or a self-test's episodes."
        ),
    ] = None,
    set_options: options.SetOptions = None,
    statistics: Annotated[
        str | None,
        typer.Option(metavar="FILE.npz|none", help="What observations were normalised by."),
    ] = None,
    role: Annotated[str | None, typer.Option(help="The role to write as code or ONNX.")] = None,
    on_fault: Annotated[
        list[str] | None,
        typer.Option(
            metavar="hold|NAME=VALUE|POLICY",
            help="What C, Java or an FMU does at a bad reading: hold the last action (the default),"
            " give a safe action (repeat it for each field), or hand over to another policy.",
        ),
    ] = None,
    fmi: Annotated[
        int | None, typer.Option(metavar="2|3", help="An FMU's version of FMI. By default, 2.")
    ] = None,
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
    """Hand a policy over as C, Java, an FMU or ONNX; or convert a dataset or a plant's log."""
    from simhitch import exporting

    given = options.source_of(source, set_options)
    keywords: dict[str, Any] = {"to": to, "source": given, "statistics": statistics, "role": role}
    keywords |= {"normalize": normalize, "overwrite": overwrite}
    keywords |= {"on_fault": _answer_to_a_fault(on_fault or []), "fmi": fmi}
    written = exporting.export(original, out, **keywords)
    typer.echo(f"Wrote {written}.")


def _answer_to_a_fault(words: list[str]) -> Any:
    if len(words) == 1 and ("=" not in words[0] or Path(words[0]).exists()):
        return words[0]
    return options.parse_pairs(words) or None
