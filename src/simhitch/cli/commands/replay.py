import faulthandler
import traceback
from pathlib import Path
from typing import Annotated

import typer

from simhitch.cli.options import SetOptions, source_of
from simhitch.contract import SimhitchError, SimulatorError

HAPPENED_AGAIN = 1


def replay(
    fault: Annotated[Path, typer.Argument(help="A file from a run's faults folder.")],
    source: Annotated[
        str | None, typer.Option(help="A source to use in place of the saved one.")
    ] = None,
    set_options: SetOptions = None,
    debug: Annotated[
        bool, typer.Option("--pdb", help="Open the debugger at the exception, or at Ctrl-C.")
    ] = False,
) -> None:
    """Make a saved fault happen again, in this process. Exit 1 if it does, and 0 if not."""
    from simhitch.execution import workers

    faulthandler.enable()
    try:
        workers.replay(fault, source_of(source, set_options))
    except BaseException as error:
        if isinstance(error, SimhitchError | OSError) and not isinstance(error, SimulatorError):
            raise
        traceback.print_exception(error)
        if debug:
            import pdb

            pdb.post_mortem((error.__cause__ or error).__traceback__)
        raise typer.Exit(HAPPENED_AGAIN) from None
    typer.echo("The fault did not happen again.")
