"""Errors that name the place and the cause. The command line prints each as one line."""

import warnings
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

_MOST_LISTED = 12
_SAID: dict[Any, Any] = {}


class SimhitchError(Exception):
    """Base of every error that simhitch raises on purpose."""


class InputError(SimhitchError, ValueError):
    """The caller gave something that cannot be used: a name, an option, a file or a value."""


class MissingExtraError(SimhitchError, ImportError):
    """An optional dependency is not installed."""


class SimulatorError(SimhitchError, RuntimeError):
    """A simulator failed, or a bad value was about to cross its boundary.

    Whoever raises it gives what it knows. The boundary adds the simulator, step and seed.
    """

    def __init__(self, cause: str, *, field: str | None = None, world: int | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.field = field
        self.world = world
        self.simulator: str | None = None
        self.step: int | None = None
        self.seed: int | None = None

    def __str__(self) -> str:
        text = self.cause if self.field is None else f"{self.field!r} {self.cause}"
        if self.simulator is not None:
            text = f"{self.simulator}: {text}"
        if self.seed is not None:
            return f"{text} (world {self.world}, step {self.step}; seed {self.seed} replays it)"
        return text if self.world is None else f"{text} (world {self.world})"


class MendWarning(UserWarning):
    """An adapter repaired something without changing the problem."""


def say_mended(repair: str) -> None:
    """A `MendWarning` that points at no line of ours, since the repair is of the user's input."""
    warnings.warn_explicit(repair, MendWarning, "simhitch", 0, "simhitch", _SAID)


def unknown(what: str, name: object, known: Iterable[object]) -> InputError:
    """The error for a name that does not exist, with a near match or else the choices."""
    names = {str(each).lower(): str(each) for each in known}
    if near := get_close_matches(str(name).lower(), names, n=1):
        hint = f"did you mean {names[near[0]]!r}?"
    elif not names:
        hint = "there are none"
    else:
        listed = ", ".join(list(names.values())[:_MOST_LISTED])
        hint = f"choose from {listed}" + (", ..." if len(names) > _MOST_LISTED else "")
    return InputError(f"unknown {what} {name!r}; {hint}")
