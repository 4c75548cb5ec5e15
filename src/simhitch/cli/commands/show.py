import json
from typing import Annotated

import typer

from simhitch.cli import options


def show(
    what: Annotated[
        str, typer.Argument(help="A source, a policy file, or a dataset.", show_default=False)
    ],
    as_json: options.AsJson = False,
    set_options: options.SetOptions = None,
) -> None:
    """Describe a source, a policy or a dataset."""
    from simhitch.describing import describe

    with options.stdout_reserved():
        description = describe(what, options.source_of(what, set_options).options)
    typer.echo(json.dumps(description.to_json()) if as_json else description)
