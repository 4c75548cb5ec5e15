"""Optional dependencies."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from simhitch.contract import MissingExtraError


@contextmanager
def needs(extra: str, job: str) -> Iterator[None]:
    """Around an import: turns a missing package into one line with the install command.

    Libraries import old gym to see if it is there, so its notice is kept from being printed.
    """
    sys.modules.setdefault("gym_notices", None)  # type: ignore[arg-type]
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{job} needs the package {(error.name or extra).partition('.')[0]!r}; in the simhitch"
            f" checkout, run: pip install '.[{extra}]'"
        ) from error
