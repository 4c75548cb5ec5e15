"""The command line. It parses and prints, and nothing else."""

import gc
import importlib
import os
import pkgutil
import sys
from typing import Annotated

import typer

from simhitch.cli import commands
from simhitch.contract import SimhitchError
from simhitch.notes import redirect_notes
from simhitch.version import __version__

COULD_NOT_RUN = 2

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for _module in pkgutil.iter_modules(commands.__path__):
    _command = importlib.import_module(f"{commands.__name__}.{_module.name}")
    app.command()(getattr(_command, _module.name))


@app.callback(invoke_without_command=True)
def _root(version: Annotated[bool, typer.Option("--version", help="Print it.")] = False) -> None:
    """Hitch any simulator to any reinforcement-learning library."""
    if version:
        typer.echo(f"simhitch {__version__}")


def main() -> None:
    """Runs a command. An expected error is one line; SIMHITCH_TRACEBACK=1 shows all of it."""
    gc.set_threshold(2000, 10, 40)  # or importing JAX sets off full collections that find nothing
    redirect_notes(lambda repair: typer.echo(f"note: {repair}", err=True))
    try:
        app(prog_name="simhitch")
    except (SimhitchError, OSError) as error:
        if os.environ.get("SIMHITCH_TRACEBACK"):
            raise
        typer.echo(f"error: {error}", err=True)
        sys.exit(COULD_NOT_RUN)
