"""The rules, grouped by subject. Every `Rule` in these modules is found and run."""

import importlib
import inspect
import pkgutil

from simhitch.checking.rule import Rule


def all_rules() -> dict[str, type[Rule]]:
    """By kind, in the order of their modules and of their definitions."""
    modules = [
        importlib.import_module(f"{__name__}.{each.name}")
        for each in pkgutil.iter_modules(__path__)
    ]
    members = (member for module in modules for member in vars(module).values())
    return {
        each.kind: each
        for each in members
        if inspect.isclass(each) and issubclass(each, Rule) and each is not Rule
    }
