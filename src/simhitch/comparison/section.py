"""What another job adds to a report."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from simhitch.terminal import Sheet

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Section:
    """A further part of the page. All of its text stays text."""

    title: str
    text: str = ""
    """Each line is a paragraph."""
    figures: Mapping[str, Callable[["Axes"], object]] = field(default_factory=dict)
    """By title, a function that draws on Matplotlib's axes."""
    table: Sheet | None = None
