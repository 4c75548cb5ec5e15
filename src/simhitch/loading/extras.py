"""Optional dependencies."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from simhitch.contract import MissingExtraError


def silence_old_gym() -> None:
    """Libraries import old gym to see if it is there, and it then prints a notice."""
    sys.modules.setdefault("gym_notices", None)  # type: ignore[arg-type]


@contextmanager
def needs(extra: str, job: str) -> Iterator[None]:
    """Around an import: turns a missing package into one line with the install command."""
    silence_old_gym()
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{job} needs the package {(error.name or extra).partition('.')[0]!r}; in the simhitch"
            f" checkout, run: pip install '.[{extra}]'"
        ) from error
