"""What a rule is. To add one, subclass `Rule` in any module of `simhitch.checking.rules`."""

import inspect
from collections.abc import Collection, Iterable
from typing import Any, ClassVar

from simhitch.checking.drivers.base import CONTRACT, RAW
from simhitch.checking.findings import Finding, Severity
from simhitch.checking.inspection.locations import Location, returning
from simhitch.checking.playing.episodes import Episode
from simhitch.checking.playing.harness import Harness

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
    mending: ClassVar[str] = ""
    """What the adapters do about it; empty if nothing. A finding may still say `mended=False`."""
    stops_training: ClassVar[bool] = True
    """Whether `train` refuses to start on this error, unless it is mended."""
    informs_training: ClassVar[bool] = False
    """Whether `train` looks for it too, and says it afterwards, since it cannot see it itself."""
    explained_by: ClassVar[tuple[str, ...]] = ()
    """Kinds that name the cause of this one. Beside one of them, it is left out."""
    tries: ClassVar[str] = ""
    """Its experiment, in a few words."""
    order: ClassVar[int] = 0
    """Experiments are made in this order."""

    def __init__(self, harness: Harness) -> None:
        self.harness = harness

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
    def concerns_training(cls) -> bool:
        return cls.informs_training or (cls.severity == "error" and cls.stops_training)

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
        location: Location | None = None,
        **details: Any,
    ) -> Finding:
        """With an episode, it points by default to the method that returned the step's values."""
        if episode:
            plan = episode.plan
            details |= {
                "seed": plan.seed if plan.seeded else None,
                "step": step,
                "policy": plan.policy.name,
                "actions": episode.actions(step) if step <= _MOST_ACTIONS else None,
            }
            methods = ("step", "advance") if step else ("reset", "start")
            location = location or returning(self.harness.inner, *methods)
        details |= location._asdict() if location else {}
        details["agent"] = None if agent is None else str(agent)
        return self.describe(where, message, **details)

    @classmethod
    def describe(cls, where: str, message: str, **details: Any) -> Finding:
        usual: dict[str, Any] = {"severity": cls.severity, "fix": cls.fix}
        usual |= {"mended": bool(cls.mending), **details}
        usual["fix"] = inspect.cleandoc(usual["fix"])
        return Finding(cls.kind, where=where, message=message, **usual)
