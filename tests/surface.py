"""Lists the public surface of whichever simhitch is installed: `python tests/surface.py`."""

import importlib
import inspect

import typer

MODULES = ("simhitch", "simhitch.contract", "simhitch.sb3", "simhitch.rllib")
RESULTS = {
    "checking": ("Report", "Finding"),
    "comparison": ("Comparison", "Result", "Difference"),
    "datasets": ("Dataset",),
    "policy": ("Policy",),
    "training": ("Run",),
}
"""What the public functions return."""


def surface():
    """One line for each name, member, parameter and flag. A line may gain a `?`, for optional."""
    for name in MODULES:
        module = importlib.import_module(name)
        for each in module.__all__:
            yield from _lines(f"{name}.{each}", getattr(module, each))
    for name, classes in RESULTS.items():
        for each in classes:
            yield from _members(each, getattr(importlib.import_module(f"simhitch.{name}"), each))
    from simhitch.cli import app

    for name, command in typer.main.get_command(app).commands.items():
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        for each in command.params:
            words = [f"#{arguments.index(each)}"] if each in arguments else each.opts
            for word in (*words, *each.secondary_opts):
                yield f"$ {name} {word}{'' if each.required else '?'}"


def _lines(name, value):
    yield name
    if inspect.isclass(value):
        yield from _members(name, value)
        value = value.__init__
    if inspect.isfunction(value) and value.__module__.startswith("simhitch"):
        for place, each in enumerate(inspect.signature(value).parameters.values()):
            if each.kind in (each.VAR_KEYWORD, each.VAR_POSITIONAL):
                yield f"{name}({'**' if each.kind is each.VAR_KEYWORD else '*'})?"
            elif each.name != "self":
                mark = "" if each.default is each.empty else "?"
                if each.kind is not each.POSITIONAL_ONLY:
                    yield f"{name}({each.name}=){mark}"
                if each.kind is not each.KEYWORD_ONLY:
                    yield f"{name}(#{place} {each.name}){mark}"


def _members(name, cls):
    ours = [each for each in cls.__mro__ if each.__module__.startswith("simhitch")]
    names = {member for each in ours for member in (*vars(each), *inspect.get_annotations(each))}
    for member in sorted(each for each in names if not each.startswith("_")):
        yield from _lines(f"{name}.{member}", _unless_class(getattr(cls, member, None)))


def _unless_class(member):
    return None if inspect.isclass(member) else getattr(member, "__func__", member)


if __name__ == "__main__":
    print(*surface(), sep="\n")
