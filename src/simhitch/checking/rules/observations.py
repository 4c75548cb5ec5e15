"""Observations against their space, and against later calls."""

import math
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from simhitch.checking.drivers.base import MULTI_AGENT, RAW
from simhitch.checking.findings import Finding
from simhitch.checking.inspection.values import difference, numbers
from simhitch.checking.playing.episodes import Episode
from simhitch.checking.playing.leaves import ARRAY_KINDS, Leaf
from simhitch.checking.playing.rollout import is_overwritten
from simhitch.checking.rule import Rule
from simhitch.contract import Array
from simhitch.sources.spaces import MASK


class ObservationShape(Rule):
    """An observation's shape differs from its space's.

    Stable-Baselines3 says "Unexpected observation shape" at best; one number is broadcast over
    the whole observation without an error. Rare starts and last steps are the usual places.
    """

    kind = "obs-shape"
    bad = "return np.float32(self.level), {}  # for Box(0, 2, shape=(1,))"
    fix = "return np.array([self.level], np.float32), {}  # or declare the shape that it has"

    def watch(self, episode: Episode) -> Iterator[Finding]:
        for leaf in episode.leaves.fitting:
            for shape, (steps, _) in leaf.by_shape.items():
                if shape != leaf.shape:
                    yield self.finding(
                        leaf.where,
                        f"{leaf.where} has shape {shape}, but its space declares {leaf.shape}",
                        episode,
                        steps[0],
                        agent=leaf.agent,
                        seen=str(shape),
                        declared=str(leaf.shape),
                    )

    @classmethod
    def is_explained(cls, finding: Finding, others: Collection[Finding]) -> bool:
        return finding.where.endswith(MASK) and any(each.kind == "mask-invalid" for each in others)


class ObservationType(Rule):
    """An observation's dtype differs from its space's.

    `space.contains` is then false, so checkers and RLlib reject it, and a buffer of an integer
    type cuts off the fractions.
    """

    kind = "obs-dtype"
    apis = RAW
    bad = "return np.array([self.level, self.flow]), {}  # float64"
    fix = "return np.array([self.level, self.flow], self.observation_space.dtype), {}"
    mending = "They convert it, unless that would cut off a fraction."

    def watch(self, episode: Episode) -> Iterator[Finding]:
        for leaf in episode.leaves.fitting:
            declared = getattr(leaf.space, "dtype", None)
            if leaf.kind not in ARRAY_KINDS or declared is None:
                continue
            wrong = [each for each in leaf.seen if _has_other_type(leaf, each[1], declared)]
            if wrong:
                step, seen = wrong[0][0], np.asarray(wrong[0][1]).dtype
                is_cut = np.dtype(declared).kind != "f" and any(np.any(v % 1) for _, v in wrong)
                yield self.finding(
                    leaf.where,
                    f"{leaf.where} is {seen}, but its space declares {np.dtype(declared)}",
                    episode,
                    step,
                    agent=leaf.agent,
                    seen=str(seen),
                    declared=str(np.dtype(declared)),
                    mended=not is_cut,
                )


class ObservationBounds(Rule):
    """A finite observation lies outside its space.

    Whatever scales or clips by the bounds is then wrong, and a one-hot encoding fails. It often
    takes a steady action, which random play never holds, to get there.
    """

    kind = "obs-bounds"
    bad = "observation = self.waited / 25  # for Box(0, 1)"
    fix = "observation = np.clip(observation, space.low, space.high)  # or widen the space"
    stops_training = False  # `train` does not rely on the bounds

    def watch(self, episode: Episode) -> Iterator[Finding]:
        for leaf in episode.leaves.fitting:
            if leaf.shape not in leaf.by_shape:
                continue
            steps, values = leaf.by_shape[leaf.shape]
            low, high = _bounds(leaf)
            if values.dtype.kind == low.dtype.kind == "f":
                values = values.astype(low.dtype)  # so that rounding is no fault
            outside = np.isfinite(values) & ((values < low) | (values > high))
            if outside.any():
                row, *element = np.argwhere(outside)[0]
                index = tuple(element)
                where, value = leaf.element(index), values[row][index]
                declared = f"{low[index]:g} to {high[index]:g}"
                yield self.finding(
                    where,
                    f"{where} is {value}, outside its space's {declared}",
                    episode,
                    steps[row],
                    agent=leaf.agent,
                    seen=str(value),
                    declared=declared,
                )


class ObservationStructure(Rule):
    """An observation's container is not the declared one.

    A key is missing or extra, or an array stands for a dict, or the reverse. RLlib says "The two
    structures don't have the same nested structure".
    """

    kind = "obs-structure"
    bad = """
        self.observation_space = Dict(position=box)
        return {"position": position, "heading": heading}, {}
    """
    fix = """
        self.observation_space = Dict(position=box, heading=Discrete(4))
        return {"position": position, "heading": heading}, {}  # the same keys, and arrays in them
    """
    mending = "They leave out an extra key, and take a list for an array."

    def watch(self, episode: Episode) -> Iterator[Finding]:
        for each in {
            mismatch.where: mismatch for mismatch in episode.leaves.mismatches[::-1]
        }.values():
            yield self.finding(
                each.where,
                f"{each.where} is {each.seen}, but the space declares {each.declared}",
                episode,
                each.step,
                agent=each.agent,
                seen=each.seen,
                declared=each.declared,
                mended=each.readable,
            )


class ObservationAliased(Rule):
    """A later call changes an observation that has already been returned.

    Whoever keeps it (a replay buffer, a dataset, a frame stack) ends up with many copies of the
    latest one, and no error.
    """

    kind = "obs-aliased"
    apis = RAW
    bad = "return self.state, reward, terminated, truncated, {}"
    fix = "return self.state.copy(), reward, terminated, truncated, {}"
    mending = "They copy every observation."

    def watch(self, episode: Episode) -> Iterator[Finding]:
        held = [(episode, timestep) for timestep in episode.timesteps]
        held += (
            [(episode.overwritten, episode.overwritten.timesteps[-1])]
            if episode.overwritten
            else []
        )
        for owner, timestep in held:
            if (path := is_overwritten(timestep)) is not None:
                agent = None
                if self.harness.api in MULTI_AGENT:
                    agent, path = _changed_agent(timestep.observations, timestep.handed)
                yield self.finding(
                    f"obs{path}",
                    f"obs{path} is changed by a later call, after it has been returned",
                    owner,
                    timestep.step,
                    agent=agent,
                )
                return


class NonFinite(Rule):
    """An observation or a reward is NaN or infinite.

    One such value spoils a network's weights and every running mean for good. The error, if there
    is one, comes later and names neither the environment nor the field.
    """

    kind = "non-finite"
    bad = "score = (price - mean) / deviation"
    fix = "score = (price - mean) / max(deviation, 1e-8)  # guard each division, log and root"

    def watch(self, episode: Episode) -> Iterator[Finding]:
        # Only the first, since it spreads to the other values.
        if first := min(non_finite(episode), key=lambda each: each[0], default=None):
            step, agent, where, value = first
            yield self.finding(
                where,
                f"{where} is {value}",
                episode,
                step,
                agent=agent,
                location=episode.timesteps[step].warned_at,
                seen=str(value),
                declared="a finite number",
            )


def non_finite(episode: Episode) -> Iterator[tuple[int, Any, str, float]]:
    """The step, agent, place and value of the first NaN or infinity in each place."""
    for leaf in episode.leaves.fitting:
        for steps, values in leaf.by_shape.values():
            if values.dtype.kind == "f" and not np.isfinite(values).all():
                row, *element = np.argwhere(~np.isfinite(values))[0]
                index = tuple(element)
                yield steps[row], leaf.agent, leaf.element(index), float(values[row][index])
    for timestep, agent, reward in episode.rewards():
        for number in numbers(reward):
            if not math.isfinite(number):
                yield timestep.step, agent, "reward", number
                return


def _has_other_type(leaf: Leaf, value: Any, declared: Any) -> bool:
    if leaf.kind == "Discrete":
        return np.asarray(value).dtype.kind == "f"
    return isinstance(value, np.ndarray) and value.dtype != declared


def _bounds(leaf: Leaf) -> tuple[Array, Array]:
    space = leaf.space
    if leaf.kind == "Box":
        low, high = space.low, space.high
    else:
        count = {"Discrete": "n", "MultiDiscrete": "nvec"}.get(leaf.kind)
        low = getattr(space, "start", 0)
        high = low + (getattr(space, count) if count else 2) - 1
    return np.broadcast_to(low, leaf.shape), np.broadcast_to(high, leaf.shape)


def _changed_agent(before: dict[Any, Any], now: Any) -> tuple[Any, str]:
    for agent, observation in before.items():
        if (path := difference(observation, now.get(agent))) is not None:
            return agent, path
    return None, ""
