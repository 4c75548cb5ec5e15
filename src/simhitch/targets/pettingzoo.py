"""A simulator as a PettingZoo environment whose agents all act at once."""

import reprlib
from collections.abc import Mapping
from typing import Any, TypeAlias

from pettingzoo import ParallelEnv

from simhitch.contract import DECIDING, TERMINATED, TRUNCATED, Array, InputError, Simulator
from simhitch.targets.named_agents import NamedAgentsFace

_Infos: TypeAlias = dict[str, dict[str, Any]]


class ParallelFace(NamedAgentsFace, ParallelEnv):  # type: ignore[misc]
    """Agents may join and leave, but those in `agents` all decide at every step."""

    def __init__(self, simulator: Simulator, *, normalize: bool, render_mode: str | None) -> None:
        if not simulator.spec.simultaneous and simulator.spec.agent_count != 1:
            raise _takes_turns(simulator)
        super().__init__(simulator, normalize=normalize, render_mode=render_mode)

    def reset(
        self, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[dict[str, Array], _Infos]:
        steps = self._begin(seed, options)
        self.agents = list(steps)
        return (
            {name: each.observation for name, each in steps.items()},
            {name: each.info for name, each in steps.items()},
        )

    def step(
        self, actions: Mapping[str, Any]
    ) -> tuple[dict[str, Array], dict[str, float], dict[str, bool], dict[str, bool], _Infos]:
        self._require_episode()
        self._require_one_each(actions)
        steps = self._apply(actions)
        if self._present.keys() - steps.keys():
            raise _takes_turns(self._simulator)
        self.agents = [name for name, each in steps.items() if each.status == DECIDING]
        return (
            {name: each.observation for name, each in steps.items()},
            {name: each.reward for name, each in steps.items()},
            {name: each.status == TERMINATED for name, each in steps.items()},
            {name: each.status == TRUNCATED for name, each in steps.items()},
            {name: each.info for name, each in steps.items()},
        )

    def _require_one_each(self, actions: Any) -> None:
        if not isinstance(actions, Mapping):
            raise InputError(
                f"step() takes a dict with an action for each agent, as in"
                f" {{{self.agents[0]!r}: ...}}, not {reprlib.repr(actions)}"
            )
        for name in actions:
            if name not in self._present:
                self._role(name)
                raise InputError(f"agent {name!r} is not in the episode now, so it cannot act")
        for name in self._present:
            if name not in actions:
                raise InputError(f"agent {name!r} must decide, but is given no action")


def _takes_turns(simulator: Simulator) -> InputError:
    return InputError(
        f"{simulator.spec.name}: its agents take turns, so a parallel environment would ignore most"
        " actions; use to_aec or to_rllib, or train it with simhitch.train"
    )
