"""What a search found."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from simhitch.contract import Spec
from simhitch.controllers.call import ControllerCall
from simhitch.controllers.classical import CLASSICAL
from simhitch.optimizing.parameters import Point, Tunable
from simhitch.optimizing.scorer import Scorer
from simhitch.optimizing.search import Search
from simhitch.policy import Policy
from simhitch.rivals.process_model import ProcessModel


@dataclass(frozen=True)
class Loop:
    """What the step tests showed of one loop of a pid."""

    role: str
    measured: str
    manipulated: str
    model: ProcessModel
    relative_gain: float
    disturbances: Sequence[str]
    """What may be fed forward: all that is observed and that no input moves, set points too."""


@dataclass(frozen=True)
class Tuned:
    tunable: Tunable
    best: Point
    start: Any
    """The controller that the search began with."""
    loops: Sequence[Loop] = ()

    @property
    def arguments(self) -> dict[str, Any]:
        return self.tunable.arguments_at(self.best)

    def policy(self, spec: Spec) -> Policy:
        """Of a pid or a constant. Its `about` has the "controller" as `compare` takes it."""
        made = CLASSICAL[self.tunable.target](spec, **self.arguments)
        call = ControllerCall(self.tunable.target, self.arguments)
        return Policy(made.roles, {**made.about, "controller": str(call)})


def tuned(scorer: Scorer, tunable: Tunable) -> Tuned:
    """Searches the whole of each range, from the values in its arguments."""
    search = Search(scorer, tunable)
    best = search.run() if tunable.parameters else search.start
    return Tuned(tunable, best, tunable.controller(search.start))
