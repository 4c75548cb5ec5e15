"""Keeps the module names of release 0.1 importable, since users' pickles and EnvSpecs hold them."""

import importlib
import importlib.abc
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

MOVED = {
    "core": (),
    "core.codec": ("encoding.codec",),
    "core.model": ("modelling.model", "modelling.declarations"),
    "running": (),
    "running.conformance": ("checking.conformance",),
    "running.faces": ("faces.functions",),
    "running.resolve": ("execution.resolve",),
    "running.rllib": ("faces.rllib",),
    "running.rllib.connectors": ("faces.rllib.connectors",),
    "running.rllib.environment": ("faces.rllib.environment",),
    "sources.events": ("modelling.events",),
    "training.sb3.student": ("training.sb3.extractor",),
}
"""Each old module, and those that now hold its contents."""


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, fullname: str, *_: Any) -> ModuleSpec | None:
        package, _dot, name = fullname.partition(".")
        is_moved = package == __package__ and name in MOVED
        return ModuleSpec(fullname, self, is_package=True) if is_moved else None

    def exec_module(self, module: ModuleType) -> None:
        for home in MOVED[module.__name__.partition(".")[2]]:
            contents = vars(importlib.import_module(f".{home}", __package__))
            vars(module).update({k: v for k, v in contents.items() if not k.startswith("__")})


def keep_old_names() -> None:
    sys.meta_path.append(_Finder())
