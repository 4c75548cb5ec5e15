"""Python code, as file.py:name or package.module:name."""

from typing import Any

from simhitch.loading.user_code import load_module, load_object, own_names, split_name
from simhitch.sources.old_gym import gym_importable

ORDER = 2  # an address has a colon too


def recognises(source: Any, options: Any) -> bool:
    return isinstance(source, str) and bool(split_name(source)[0]) and "://" not in source


def load(name: str, options: Any) -> Any:
    place, attribute = split_name(name)
    with gym_importable():
        return load_object(name if attribute else _with_only_candidate(place))


def _with_only_candidate(file: str) -> str:
    """`file.py:name` if the file has a `make` function or just one simulator class."""
    module = load_module(file)
    names = own_names(module)
    classes = [
        name
        for name in names
        if any(hasattr(getattr(module, name), each) for each in ("step", "advance", "decide"))
    ]
    candidates = ["make"] if "make" in names else classes
    return f"{file}:{candidates[0]}" if len(candidates) == 1 else file
