"""An environment with a tuple entry for each agent, with PettingZoo's parallel methods."""

import copy
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from simhitch.contract import AGENT, InputError
from simhitch.sources.conventions import Resetter, View
from simhitch.sources.repairs import five_values, with_info
from simhitch.sources.spaces import MASK, space_kind
from simhitch.stepping.worlds import NOTHING


def has_tuple_agents(env: Any) -> bool:
    """Tuple spaces may be one agent's. Then a trial step tells, by the number of its rewards."""
    count = _count(env)
    if not count or hasattr(getattr(env, "unwrapped", env), "reward_space"):
        return False
    if space_kind(env.action_space) != "Tuple":
        return True
    with suppress(Exception):  # a fault is met again, where it can be told of
        Resetter(env)(0, NOTHING)
        action = tuple(_any_action(each) for each in env.action_space)
        return bool(np.shape(env.step(action)[1]) == (count,))
    return getattr(getattr(env, "unwrapped", env), "n_agents", None) == count


class TupleAgents(View):
    """A reward that is one number is the team's, and is split evenly."""

    def __init__(self, env: Any) -> None:
        if not (count := _count(env)):
            raise InputError(
                'agents="tuple" needs an observation space and an action space that are each a'
                " Tuple, with one entry for each agent"
            )
        super().__init__(env)
        self.possible_agents = [f"{AGENT}_{number}" for number in range(count)]
        self.observation_spaces = self._named(env.observation_space)
        self.action_spaces = self._named(env.action_space)
        self._reset = Resetter(env)

    def reset(self, seed: int, options: Any = NOTHING) -> tuple[Any, Any]:
        self._actions: dict[str, Any] = {}
        result = self._reset(seed, options)
        observations, info = with_info(result, self.inner.observation_space, self.mended)
        return self._named(observations), self._infos(info)

    def step(self, actions: Mapping[str, Any]) -> tuple[Any, ...]:
        self._actions |= actions  # one that has ended repeats its last
        result = self.inner.step(tuple(self._actions[each] for each in self.possible_agents))
        observations, rewards, *flags, info = five_values(result, self.mended)
        if not np.ndim(rewards):
            rewards = rewards / len(self.possible_agents)
        by_agent = (self._named(each) for each in (observations, rewards, *flags))
        return *by_agent, self._infos(info)

    def _named(self, values: Any) -> dict[str, Any]:
        if not hasattr(values, "__len__") or getattr(values, "shape", None) == ():
            return dict.fromkeys(self.possible_agents, values)
        if len(values) != len(self.possible_agents):
            raise ValueError(f"{len(values)} values for {len(self.possible_agents)} agents")
        return dict(zip(self.possible_agents, values, strict=True))

    def _infos(self, info: Any) -> dict[str, Any]:
        if isinstance(info, Sequence):
            return self._named(info)
        if info and MASK in info:
            return {agent: {**info, MASK: mask} for agent, mask in self._named(info[MASK]).items()}
        return dict.fromkeys(self.possible_agents, info)


def _count(env: Any) -> int:
    """Of the entries that both spaces have, if they are tuples or lists of one length."""
    both = [getattr(env, name, None) for name in ("observation_space", "action_space")]
    if all(isinstance(each, list | tuple) or space_kind(each) == "Tuple" for each in both):
        observed, acted = (len(list(each)) for each in both)  # type: ignore[arg-type]
        return acted if acted == observed else 0
    return 0


def _any_action(space: Any) -> Any:
    """From a copy, so that the space's own generator is left alone."""
    space = copy.deepcopy(space)
    space.seed(0)
    return space.sample()
