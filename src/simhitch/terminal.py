"""Tables of text, and progress bars, for the terminal."""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Literal, NamedTuple

from rich import box
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Column, Table
from rich.text import Text


class Sheet(NamedTuple):
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]


def sheet_text(sheet: Sheet, justify: Literal["left", "right"] = "right") -> str:
    """At its full width, so that no number is ever cut short. `justify` spares the first column."""
    first, *rest = map(Text, sheet.headings)  # as Text, a user's name is never read as markup
    columns = Column(first), *(Column(each, justify=justify) for each in rest)
    table = Table(*columns, box=box.MARKDOWN, show_edge=False, pad_edge=False)
    for row in sheet.rows:
        table.add_row(*map(Text, row))
    text = io.StringIO()
    Console(file=text, width=10_000, color_system=None, force_jupyter=False).print(table)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


@contextmanager
def progress_bar(title: str, episodes: int) -> Iterator[Callable[[int], None]]:
    """Yields a function that counts finished episodes. The bar shows in a terminal only."""
    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as progress:
        yield partial(progress.advance, progress.add_task(title, total=episodes))
