"""A twin that `fit` wrote."""

from functools import partial
from pathlib import Path
from typing import Any

from simhitch.loading.user_code import split_name
from simhitch.twin import Twin, is_twin, load_twin, open_twin


def recognises(source: Any, options: Any) -> bool:
    return isinstance(source, Twin) or (isinstance(source, str) and is_twin(source))


def load(source: str | Twin, options: Any) -> Any:
    return partial(open_twin, source if isinstance(source, Twin) else load_twin(source))


def refers_to(name: str) -> list[Path | str]:
    """The files of the task's functions."""
    functions = (each for each in load_twin(name).formulas.values() if each.is_function)
    return [(each.folder / split_name(each.text)[0]).resolve() for each in functions]
