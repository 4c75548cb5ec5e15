"""What all drivers share, and the driver of single-agent environments."""

import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from simhitch.checking.drivers.timestep import Timestep
from simhitch.checking.inspection.values import brief, is_number, snapshot
from simhitch.contract import InputError
from simhitch.sources.conventions import Resetter, find_method, timed_out
from simhitch.sources.spaces import MASK, space_kind
from simhitch.stepping.worlds import NOTHING

GYMNASIUM = "Gymnasium"
PARALLEL = "PettingZoo parallel"
AEC = "PettingZoo AEC"
RLLIB = "RLlib"
CONTRACT = "simhitch contract"
MULTI_AGENT = (PARALLEL, AEC, RLLIB)
RAW = (GYMNASIUM, *MULTI_AGENT)

PARTS = ("obs", "reward", "terminated", "truncated", "info")
_REFUSED = re.compile(r"reset\(\) (got an unexpected keyword argument|missing \d required) .*")


@dataclass
class Conventions:
    """What has been learnt of how the environment must be called. All instances share it."""

    refusal: str | None = None
    """What `reset` said to a call that the API allows."""
    takes_options: bool = True
    takes_seed: bool = True
    bare: bool = False
    """Whether its wrappers are taken off, because they choke on what it returns."""
    whole_actions: bool = False
    """Whether an action space that is keyed by agent ids really is one agent's."""


class Driver(ABC):
    api: ClassVar[str]

    def __init__(self, env: Any, conventions: Conventions) -> None:
        self.inner = getattr(env, "unwrapped", env)
        """The user's own object."""
        self.horizon: int | None = getattr(getattr(env, "spec", None), "max_episode_steps", None)
        self.env = self.inner if conventions.bare else env
        self.conventions = conventions
        self.used = False
        self.guessed = False
        """Whether the latest action rests on a guess, and so may not be legal."""

    @abstractmethod
    def reset(self, seed: int | None) -> Timestep: ...

    @abstractmethod
    def step(self, action: Any) -> Timestep: ...

    @abstractmethod
    def declared(self, what: str, agent: Any) -> Any:
        """An agent's "observation" or "action" space as the environment gives it, or None."""

    def space(self, what: str, agent: Any) -> Any:
        """The space that the agent's values are meant to lie in."""
        return self.declared(what, agent)

    def spaces(self, what: str) -> list[tuple[Any, Any]]:
        """Every known agent, with its space."""
        return [(None, self.space(what, None))]

    def pack(self, actions: dict[Any, Any]) -> Any:
        """What `step` takes, from each acting agent's action."""
        return actions

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()

    def _call_reset(self, seed: int | None) -> Any:
        conventions = self.conventions
        keywords: dict[str, Any] = {"options": None} if conventions.takes_options else {}
        try:
            if seed is None:
                return self.env.reset(**dict.fromkeys(_required(self.env.reset)))
            if conventions.takes_seed:
                return self.env.reset(seed=seed, **keywords)
            return Resetter(self.env)(seed, NOTHING)
        except TypeError as error:
            refusal = _REFUSED.search(str(error))
            if not refusal:
                raise
            conventions.refusal = conventions.refusal or refusal[0]
            if conventions.takes_options and "'options'" in refusal[0]:
                conventions.takes_options = False
            elif conventions.takes_seed and "'seed'" in refusal[0]:
                conventions.takes_seed = False
            elif self.env is not self.inner:
                conventions.bare, self.env = True, self.inner
            else:
                raise
        return self._call_reset(seed)


class SingleDriver(Driver):
    api = GYMNASIUM

    def __init__(self, env: Any, conventions: Conventions) -> None:
        super().__init__(env, conventions)
        self._masks = find_method(env, "action_masks")

    def declared(self, what: str, agent: Any) -> Any:
        space = getattr(self.env, f"{what}_space", None)
        if not hasattr(space, "sample"):
            has = f"no {what}_space" if space is None else f"{brief(space)} as its {what}_space"
            raise InputError(f"{type(self.inner).__name__} has {has}; set a space in __init__")
        return space

    def pack(self, actions: dict[Any, Any]) -> Any:
        return actions[None]

    def reset(self, seed: int | None) -> Timestep:
        result = self._call_reset(seed)
        if self._is_pair(result):
            timestep = Timestep({"obs": result[0], "info": result[1]})
            timestep.malformed = None if isinstance(result, tuple) else brief(result)
        elif result is None or self._holds_more(result):
            timestep = Timestep(malformed=brief(result), adaptable=False)
        else:
            timestep = Timestep({"obs": result}, malformed="the observation alone")
        return self._read(timestep)

    def step(self, action: Any) -> Timestep:
        timestep = step_turn(self.env.step(action))
        parts = timestep.parts
        if timestep.malformed and timestep.adaptable:
            info = parts["info"]
            if isinstance(info, dict) and info.get("TimeLimit.truncated"):
                parts["terminated"], parts["truncated"] = False, parts["terminated"]
            else:
                timestep.cut_off = timed_out(info)
        if "reward" in parts:
            timestep.rewards[None] = parts["reward"] = snapshot(parts["reward"])
        timestep.terminated = [None] if is_set(parts.get("terminated")) else []
        timestep.truncated = [None] if is_set(parts.get("truncated")) else []
        timestep.over = timestep.over or bool(timestep.terminated or timestep.truncated)
        return self._read(timestep)

    def _read(self, timestep: Timestep) -> Timestep:
        if "obs" in timestep.parts:
            timestep.handed = timestep.parts["obs"]
            timestep.observations[None] = timestep.parts["obs"] = snapshot(timestep.handed)
        if not timestep.over:
            own = mask_in(timestep.parts.get("obs"), timestep.parts.get("info"))
            timestep.acting[None] = self._masks() if self._masks else own
        return timestep

    def _is_pair(self, result: Any) -> bool:
        """Whether it is (observation, info), and not an observation that has two parts."""
        if not (isinstance(result, tuple | list) and len(result) == 2):
            return False
        first, second = result
        space = self.declared("observation", None)
        if space_kind(space) == "Tuple" and len(space.spaces) == 2:
            is_info = isinstance(second, dict) and space_kind(space.spaces[1]) != "Dict"
            return is_info or (isinstance(first, tuple) and space_kind(space.spaces[0]) != "Tuple")
        is_data = is_number(second) or isinstance(second, np.ndarray)
        return not (is_data or (type(first) is type(second) and not isinstance(first, dict)))

    def _holds_more(self, result: Any) -> bool:
        """Whether it is a tuple with an info somewhere, as `step` returns."""
        is_declared = space_kind(self.declared("observation", None)) == "Tuple"
        has_info = isinstance(result, tuple) and any(isinstance(each, dict) for each in result)
        return has_info and not is_declared


def step_turn(result: Any) -> Timestep:
    """Names the values that `step` returned. Old gym's `done` stands as terminated."""
    if isinstance(result, tuple | list) and len(result) == 5:
        return Timestep(dict(zip(PARTS, result, strict=True)))
    if isinstance(result, tuple | list) and len(result) == 4:
        names = ("obs", "reward", "terminated", "info")
        return Timestep(dict(zip(names, result, strict=True)), malformed="four values")
    if isinstance(result, tuple) and len(result) >= 3:
        parts = dict(zip(PARTS[:3] if len(result) == 3 else PARTS[:4], result, strict=False))
        return Timestep(parts, malformed=f"{len(result)} values", adaptable=False)
    return Timestep(malformed=brief(result), adaptable=False, over=True)


def is_set(flag: Any) -> bool:
    if flag is False or flag is True:
        return flag
    values = list(flag.values()) if isinstance(flag, Mapping) else flag
    return bool(np.size(values) and np.all(values))


def mask_in(observation: Any, info: Any) -> Any:
    for holder in (observation, info):
        if isinstance(holder, dict) and MASK in holder:
            return holder[MASK]
    return None


def _required(reset: Any) -> list[str]:
    """Those of seed and options that have no default."""
    parameters = inspect.signature(reset).parameters.values()
    return [p.name for p in parameters if p.name in ("seed", "options") and p.default is p.empty]
