"""Arguments and options that several commands share."""

import ast
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Annotated, Any

import typer

from simhitch.contract import InputError

if TYPE_CHECKING:
    from simhitch.sources import source

Source = Annotated[
    str,
    typer.Argument(
        help="A built-in (reactor, flock, routing), file.py:name, package.module:name,"
        " a Gymnasium id, dm_env_rpc://host:port, or a task file.",
        show_default=False,
    ),
]
SetOptions = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="An option of the source. Repeatable."),
]
Seed = Annotated[int, typer.Option(min=0, help="Fixes every episode's randomness.")]
Worlds = Annotated[
    int | None,
    typer.Option(min=1, help="Worlds to run at once. By default, as many as suit the source."),
]
Workers = Annotated[int, typer.Option(min=0, help="Supervised processes to run the simulator in.")]
ChosenWorkers = Annotated[
    int | None,
    typer.Option(
        min=0,
        help="Supervised processes to run the simulator in. By default a slow Python simulator"
        " is spread over the cores; 0 keeps it in this process.",
    ),
]
Timeout = Annotated[
    float | None,
    typer.Option(metavar="SECONDS", help="A simulator call that takes longer loses its episode."),
]
RayAddress = Annotated[
    str | None,
    typer.Option("--ray", metavar="ADDRESS", help="Run on a Ray cluster; 'local' starts one."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier output.")]

_WORDS = {"true": True, "false": False, "none": None, "null": None}


def source_of(name: str | None, pairs: Sequence[str] | None) -> "source.Source":
    """With what `--set` gave. That is the source's, even if the command has such an option."""
    from simhitch.sources.source import Source

    return Source.of(name, None, parse_pairs(pairs))


def parse_pairs(pairs: Sequence[str] | None) -> dict[str, Any]:
    """NAME=VALUE pairs. A value is a Python literal or true/false where it can be, or else text."""
    options = {}
    for pair in pairs or ():
        name, equals, text = (part.strip() for part in pair.partition("="))
        if not name or not equals:
            raise InputError(f"{pair!r} must be written NAME=VALUE")
        try:
            options[name] = (
                _WORDS[text.lower()] if text.lower() in _WORDS else ast.literal_eval(text)
            )
        except (SyntaxError, ValueError):
            options[name] = text
    return options


@contextmanager
def stdout_reserved() -> Iterator[None]:
    """Sends whatever a simulator prints, even from C or a child process, to standard error."""
    sys.stdout.flush()
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(original, 1)
        os.close(original)
