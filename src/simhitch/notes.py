"""How the user is told of a repair: once, whatever their own code does to warnings."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from simhitch.contract import MendWarning
from simhitch.contract.errors import say_mended


class Notes:
    """Passes on each repair the first time that it is made."""

    def __init__(self, say: Callable[[str], None] = say_mended, prefix: str = "") -> None:
        self._say, self._prefix = say, prefix
        self._said: set[str] = set()

    def __call__(self, repair: str) -> None:
        if repair not in self._said:
            self._said.add(repair)
            self._say(self._prefix + repair)


def redirect_notes(say: Callable[[str], None]) -> None:
    """For a process that is ours: from now on, repairs go to `say` and not to standard error."""
    show, once = warnings.showwarning, Notes(say)

    def route(message: Warning | str, category: type[Warning], *rest: Any) -> None:
        if issubclass(category, MendWarning):
            once(str(message))
        else:
            show(message, category, *rest)

    warnings.showwarning = route  # type: ignore[assignment]


@contextmanager
def notes_unfiltered() -> Iterator[None]:
    """Around the user's code, whose filters then hold for every warning but ours."""
    before, _ = _filter()
    try:
        yield
    finally:
        action, category = _filter()
        if action != before and category is not MendWarning:
            warnings.simplefilter(before, MendWarning)


def _filter() -> tuple[Any, Any]:
    """The action of the first filter that holds for every repair, and its category."""
    for action, message, category, module, _ in warnings.filters:
        if issubclass(MendWarning, category) and not message and not module:
            return action, category
    return "default", None
