"""The form of the calls, and of what they return."""

from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium
import numpy as np

from simhitch.checking.drivers.agents import COMMON, by_agent
from simhitch.checking.drivers.base import AEC, GYMNASIUM, MULTI_AGENT, PARALLEL, RAW, RLLIB
from simhitch.checking.drivers.timestep import Timestep
from simhitch.checking.findings import Finding
from simhitch.checking.inspection.locations import class_definition, definition
from simhitch.checking.inspection.values import brief, difference, is_number, numbers
from simhitch.checking.playing.episodes import Episode
from simhitch.checking.rule import Rule
from simhitch.sources.old_gym import OldEnv

_WEIGHING = "; a task file can weigh its parts, as in reward = [1, 0.5]"


class WrongBaseClass(Rule):
    """A single-agent environment does not inherit from `gymnasium.Env`.

    RLlib refuses it, and so does Stable-Baselines3's checker, with "must inherit from the
    gymnasium.Env class". Gymnasium's wrappers cannot take it.
    """

    kind = "wrong-base-class"
    apis = (GYMNASIUM,)
    bad = """
        import gym
        class Plant(gym.Env): ...
    """
    fix = """
        import gymnasium
        class Plant(gymnasium.Env): ...
    """
    mending = "They take any class that has `reset`, `step` and two spaces."

    def review(self) -> Iterator[Finding]:
        inner = self.harness.inner
        if not isinstance(inner, gymnasium.Env) or isinstance(inner, OldEnv):
            bases = {cls.__module__.partition(".")[0] for cls in type(inner).__mro__}
            is_old = "gym" in bases or isinstance(inner, OldEnv)
            seen = "an Env of old gym" if is_old else "a plain class"
            yield self.finding(
                "class",
                f"{type(inner).__name__} is {seen}, and does not inherit from gymnasium.Env",
                location=class_definition(inner),
                seen=seen,
                declared="gymnasium.Env",
            )


class ResetSignature(Rule):
    """`reset` does not accept `seed` and `options`.

    Every current library passes them, so the first reset raises a TypeError.
    """

    kind = "reset-signature"
    apis = RAW
    bad = "def reset(self): ..."
    fix = """
        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
    """
    mending = "They seed it through its `seed` method, its `np_random` or the global generators."

    def review(self) -> Iterator[Finding]:
        if refusal := self.harness.factory.conventions.refusal:
            yield self.finding(
                "reset",
                f"reset(seed=..., options=...) is refused: {refusal}",
                location=definition(self.harness.inner, "reset"),
                seen=refusal,
                declared="reset(seed, options)",
            )


class ResetReturn(Rule):
    """`reset` does not return `(observation, info)`.

    A library unpacks two values. It fails, or takes half of an observation of two numbers.
    """

    kind = "reset-return"
    apis = (GYMNASIUM, PARALLEL, RLLIB)
    bad = "return observation"
    fix = "return observation, {}"
    mending = "They take an observation that comes alone."

    def watch(self, episode: Episode) -> Iterator[Finding]:
        for timestep in episode.timesteps[:1]:
            if timestep.malformed:
                yield self.finding(
                    "reset",
                    f"reset() returns {timestep.malformed}, not (observation, info)",
                    episode,
                    seen=timestep.malformed,
                    declared="(observation, info)",
                    mended=timestep.adaptable,
                )


class StepArity(Rule):
    """`step` does not return five values, on some path through it.

    Libraries tell a true ending from a time limit by two flags, where old gym had one.
    """

    kind = "step-arity"
    apis = RAW
    bad = "return observation, reward, done, info"
    fix = "return observation, reward, terminated, truncated, info"
    mending = "They take four values, and read a time limit from `info`."

    def watch(self, episode: Episode) -> Iterator[Finding]:
        method = "last" if self.harness.api == AEC else "step"
        if timestep := next((each for each in episode.timesteps[1:] if each.malformed), None):
            yield self.finding(
                method,
                f"{method}() returns {timestep.malformed}, where five values are due",
                episode,
                timestep.step,
                seen=timestep.malformed,
                declared="(observation, reward, terminated, truncated, info)",
                mended=timestep.adaptable,
            )


class ReturnType(Rule):
    """A reward is not one real number, a flag is not a bool, or info is not a dict.

    NumPy's scalars are fine. An array of one number broadcasts in a learner's loss without an
    error, and the rest fail far from their cause.
    """

    kind = "return-type"
    bad = "return observation, -action**2, done, False, None"
    fix = "return observation, float(reward), bool(terminated), bool(truncated), {}"
    mending = "They take an array of one number as a reward, 0 and 1 as flags, and any info."

    def watch(self, episode: Episode) -> Iterator[Finding]:
        named = set()
        for timestep in episode.timesteps:
            for part, agent, value in self._values(timestep):
                due, fits = _DUE[part]
                if part not in named and not fits(value):
                    named.add(part)
                    is_vector = part == "reward" and agent is None and len(numbers(value)) > 1
                    yield self.finding(
                        part,
                        f"{part} is {brief(value)}, where {due} is due" + _WEIGHING * is_vector,
                        episode,
                        timestep.step,
                        agent=agent,
                        seen=brief(value),
                        declared=due,
                        mended=_is_readable(part, value),
                    )

    def _values(self, timestep: Timestep) -> Iterator[tuple[str, Any, Any]]:
        yield from (("reward", agent, each) for agent, each in timestep.rewards.items())
        for part in timestep.parts.keys() & {"terminated", "truncated", "info"}:
            whole = timestep.parts[part]
            if self.harness.api not in MULTI_AGENT or (part == "info" and whole is None):
                yield part, None, whole
                continue
            for agent, value in by_agent(timestep, part).items():
                if part != "info" or agent in timestep.observations or agent == COMMON:
                    yield part, agent, value


class ActionMutated(Rule):
    """`step` changes the action object that it was given.

    A learner stores that same object, and so learns from actions that it never took.
    """

    kind = "action-mutated"
    apis = RAW
    bad = "action *= self.max_force"
    fix = "force = action * self.max_force"
    mending = "They hand over a copy."

    def watch(self, episode: Episode) -> Iterator[Finding]:
        for timestep in episode.timesteps[1:]:
            if difference(timestep.action, timestep.given) is not None:
                yield self.finding(
                    "action",
                    "step() changes the caller's action in place",
                    episode,
                    timestep.step,
                    location=definition(self.harness.inner, "step"),
                    seen=str(timestep.given),
                    declared=str(timestep.action),
                )
                return


def _is_flag(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


_DUE = {
    "reward": ("one real number", is_number),
    "terminated": ("a bool", _is_flag),
    "truncated": ("a bool", _is_flag),
    "info": ("a dict", lambda value: isinstance(value, Mapping)),
}


def _is_readable(part: str, value: Any) -> bool:
    if part == "info":
        return True
    is_one = is_number(value) or (isinstance(value, np.ndarray) and value.size == 1)
    return is_one and (part == "reward" or value in (0, 1))
