"""The command line. It parses and prints, and nothing else."""

import importlib
import os
import pkgutil
import sys
import warnings
from typing import Annotated, Any

import typer

import simhitch
from simhitch.cli import commands
from simhitch.contract import MendWarning, SimhitchError

COULD_NOT_RUN = 2

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for _module in pkgutil.iter_modules(commands.__path__):
    _command = importlib.import_module(f"{commands.__name__}.{_module.name}")
    app.command()(getattr(_command, _module.name))


@app.callback(invoke_without_command=True)
def _root(version: Annotated[bool, typer.Option("--version", help="Print it.")] = False) -> None:
    """Hitch any simulator to any reinforcement-learning library."""
    if version:
        typer.echo(f"simhitch {simhitch.__version__}")


def main() -> None:
    """Runs a command. An expected error is one line; SIMHITCH_TRACEBACK=1 shows all of it."""
    show_warning, said = warnings.showwarning, set[str]()

    def show_repair(message: Warning | str, category: type[Warning], *rest: Any) -> None:
        if issubclass(category, MendWarning):
            if str(message) not in said:  # a job may open its source several times
                typer.echo(f"note: {message}", err=True)
            said.add(str(message))
        else:
            show_warning(message, category, *rest)

    warnings.showwarning = show_repair  # type: ignore[assignment]
    try:
        app(prog_name="simhitch")
    except (SimhitchError, OSError) as error:
        if os.environ.get("SIMHITCH_TRACEBACK"):
            raise
        typer.echo(f"error: {error}", err=True)
        sys.exit(COULD_NOT_RUN)
