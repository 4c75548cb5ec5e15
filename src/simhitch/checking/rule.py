"""What a rule is. To add one, subclass `Rule` in any module of `simhitch.checking.rules`."""

import importlib
import inspect
import pkgutil
from collections.abc import Collection, Iterable
from typing import Any, ClassVar

from simhitch.checking import rules
from simhitch.checking.drivers.base import CONTRACT, RAW
from simhitch.checking.episodes import Episode
from simhitch.checking.findings import Finding, Severity
from simhitch.checking.lab import Lab
from simhitch.checking.sites import Site, returning

_MOST_ACTIONS = 1200


class Rule:
    """A subclass's docstring is its entry in the manual: what it finds, why that matters, and
    how it is found. It overrides any of `watch`, `review` and `experiment`.
    """

    kind: ClassVar[str]
    severity: ClassVar[Severity] = "error"
    apis: ClassVar[tuple[str, ...]] = (*RAW, CONTRACT)
    bad: ClassVar[str]
    """Code that has the fault."""
    fix: ClassVar[str]
    """The same code, put right."""
    wrapper_fix: ClassVar[str] = ""
    """The fix where a wrapper is at fault, if that is another."""
    mending: ClassVar[str] = ""
    """What the adapters do about it; empty if nothing. A finding may still say `mended=False`."""
    stops_training: ClassVar[bool] = True
    """Whether `train` refuses to start on this error, unless it is mended."""
    explained_by: ClassVar[tuple[str, ...]] = ()
    """Kinds that name the cause of this one. Beside one of them, it is left out."""
    tries: ClassVar[str] = ""
    """Its experiment, in a few words."""
    order: ClassVar[int] = 0
    """Experiments are made in this order."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab

    def watch(self, episode: Episode) -> Iterable[Finding]:
        """Reads one episode of the survey."""
        return ()

    def review(self) -> Iterable[Finding]:
        """Looks at the environment without playing, once the first episodes are over."""
        return ()

    def experiment(self) -> Iterable[Finding]:
        """Plays episodes of its own, after the survey."""
        return ()

    @classmethod
    def is_explained(cls, finding: Finding, others: Collection[Finding]) -> bool:
        """Whether another finding names the cause of this one, which is then left out."""
        return any(each.kind in cls.explained_by for each in others)

    def finding(
        self,
        where: str,
        message: str,
        episode: Episode | None = None,
        step: int = 0,
        *,
        agent: Any = None,
        site: Site | None = None,
        **details: Any,
    ) -> Finding:
        """With an episode, it points by default to the method that returned the step's values."""
        if episode:
            trial = episode.trial
            details |= {
                "seed": trial.seed if trial.seeded else None,
                "step": step,
                "policy": trial.policy.name,
                "actions": episode.actions(step) if step <= _MOST_ACTIONS else None,
            }
            methods = ("step", "advance") if step else ("reset", "start")
            site = site or returning(self.lab.inner, *methods)
        details |= site._asdict() if site else {}
        details["agent"] = None if agent is None else str(agent)
        return self.describe(where, message, **details)

    @classmethod
    def describe(cls, where: str, message: str, **details: Any) -> Finding:
        usual: dict[str, Any] = {"severity": cls.severity, "fix": cls.fix}
        usual |= {"mended": bool(cls.mending), **details}
        usual["fix"] = inspect.cleandoc(usual["fix"])
        return Finding(cls.kind, where=where, message=message, **usual)


def all_rules() -> dict[str, type[Rule]]:
    """By kind, in the order of their modules and of their definitions."""
    modules = [
        importlib.import_module(f"{rules.__name__}.{each.name}")
        for each in pkgutil.iter_modules(rules.__path__)
    ]
    members = (member for module in modules for member in vars(module).values())
    return {
        each.kind: each
        for each in members
        if inspect.isclass(each) and issubclass(each, Rule) and each is not Rule
    }
