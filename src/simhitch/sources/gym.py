"""Single-agent environments: Gymnasium's, old gym's, and plain classes that look like either."""

import copy
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from simhitch.contract import (
    AGENT,
    DECIDING,
    TERMINATED,
    TRUNCATED,
    Actions,
    Array,
    Column,
    Frame,
    InputError,
    Real,
    Rows,
    Spec,
    Values,
    unknown,
)
from simhitch.encoding.checks import most
from simhitch.loading.user_code import check_count, option_names
from simhitch.sources import repairs
from simhitch.sources.conventions import Resetter, find_method, name_of_env, status_of
from simhitch.sources.spaces import MASK, Spaces
from simhitch.stepping.waiting import among, union
from simhitch.stepping.worlds import (
    NOTHING,
    Record,
    SingleAgentWorld,
    TimeStep,
    Worlds,
    world_states,
)

_INSPECTED_STEPS = 2
_GOES_ON, _FLAGS = {False}, {False, True}
_GUARDS = ("TimeLimit", "OrderEnforcing", "PassiveEnvChecker")


class GymWorlds(Worlds):
    """Reads the results of a step column by column, at a fifth of the cost of one by one.

    It does so once the environments have shown that they return plain results in arrays of their
    own. Any batch that is not so plain is left to each world, to mend or to refuse.
    """

    members: Sequence["GymWorld"]

    def __init__(self, members: Sequence["GymWorld"]) -> None:
        super().__init__(members)
        self._spaces = members[0].spaces
        self._bare_steps = [member.env.step for member in members]
        self._reads = [member.read for member in members]
        self._restarts = [member.restart for member in members]
        self._all_methods += self._bare_steps, self._restarts
        self._is_plain: bool | None = None
        self._limit = members[0].limit
        self._ones = np.ones(len(members))
        self._steps_made = np.zeros(len(members))
        for world, member in enumerate(members):
            member.steps = self._steps_made[world:].data

    def reset(self, worlds: Array, seeds: Array, start: Values | None = None) -> Frame:
        if start or not self._is_plain:
            return super().reset(worlds, seeds, start)
        return self._read(worlds, self._begin(self._restarts, worlds, seeds))

    def step(self, actions: Mapping[str, Actions]) -> Frame:
        (given,) = actions.values()
        if not self._is_plain:
            frame = super().step(actions)
            self._judge(self.members[given.world[0]], self.members[given.world[-1]])
            return frame
        return self._read(given.world, self._stepped(given))

    def step_and_reset(
        self, actions: Mapping[str, Actions], worlds: Array, seeds: Array
    ) -> Sequence[Frame]:
        (given,) = actions.values()
        touched = union(given.world, worlds)
        if not self._is_plain or len(touched) < len(given.world) + len(worlds):
            return super().step_and_reset(actions, worlds, seeds)
        results, places = self._stepped(given), touched.searchsorted(worlds).tolist()
        for place, result in zip(places, self._begin(self._restarts, worlds, seeds), strict=True):
            results.insert(place, result)
        return [self._read(touched, results)]

    def _stepped(self, given: Actions) -> list[Any]:
        return self._run(self._bare_steps, given.world, self._spaces.write_all(given.values))

    def _read(self, worlds: Array, results: list[Any]) -> Frame:
        try:
            return self._plain_frame(worlds, results)
        except (LookupError, TypeError, ValueError):
            return self._frame(worlds, self._run(self._reads, worlds, results))

    def _judge(self, first: "GymWorld", last: "GymWorld") -> None:
        can_tell = first.is_inspected and (first is not last or self.worlds == 1)
        if self._is_plain is None and can_tell:
            shared = first is not last and self._spaces.overlap(first.earlier, last.earlier)
            self._is_plain = first.is_plain and not shared

    def _plain_frame(self, worlds: Array, results: list[Any]) -> Frame:
        observations, rewards, terminated, truncated, infos = zip(*results, strict=True)
        flags, reward = {*terminated, *truncated}, np.array(rewards)
        if not flags <= _FLAGS or reward.ndim != 1 or reward.dtype.kind not in "fiub":
            raise TypeError
        if any(infos) and any(MASK in info for info in filter(None, infos)):
            raise TypeError
        observation, count = self._spaces.read_all(observations), len(worlds)
        places = among(worlds, self.worlds)
        self._steps_made[places] = time = self._steps_made[places] + self._ones[:count]
        status = np.zeros(count, np.int8)
        if self._limit and most(time) == self._limit:
            status[time == self._limit] = TRUNCATED
        if flags != _GOES_ON:
            for ending, marks in (TRUNCATED, truncated), (TERMINATED, terminated):
                for place in compress(range(count), marks):
                    status[place] = ending
        rows = {AGENT: Rows(worlds, np.zeros(count, np.int64), status, reward, observation)}
        return Frame(rows, worlds, world_states(status.astype(bool)), time)


class GymWorld(SingleAgentWorld):
    """`horizon` adds a time limit. `metrics` names entries of `info` to report. `start_fields`
    declares what `reset` takes, as keyword arguments or in its `options`.
    """

    runner = GymWorlds

    def __init__(
        self,
        env: Any,
        *,
        horizon: int | None = None,
        metrics: Sequence[str] | str = (),
        start_fields: Mapping[str, Column] = NOTHING,
    ) -> None:
        registered = getattr(env, "spec", None)
        name = name_of_env(env)
        for attribute in ("observation_space", "action_space"):
            if getattr(env, attribute, None) is None:
                raise InputError(f"{name} has no {attribute}; set one in __init__")
        self.spaces = Spaces(env.observation_space, env.action_space)
        self.env, limits = _without_guards(env)
        if horizon is not None:
            limits.append(check_count("horizon", horizon))
        self.limit = min(limits, default=None)
        """The time limit that is ours to keep. One of the environment's own may come sooner."""
        limits.append(getattr(registered, "max_episode_steps", None) or 0)
        self._reset = Resetter(self.env)
        self._masks = find_method(self.env, "action_masks")
        self._metrics = _metric_names(metrics)
        self._unseen = set(self._metrics)
        self.steps: Any = [0]
        """Its first entry counts the steps. `GymWorlds` makes it a view, to count all at once."""
        self._uninspected = _INSPECTED_STEPS
        self.is_plain = not (self._masks or self._metrics or self.spaces.mask_inside)
        """Whether nothing has so far had to be read, or mended, but the five values."""
        self.spec = Spec.single(
            name,
            self.spaces.observation,
            self.spaces.action,
            start=_checked_start_fields(start_fields),
            metrics=dict.fromkeys(self._metrics, Real()),
            horizon=min(filter(None, limits), default=None),
            batch=32,
        )

    @property
    def is_inspected(self) -> bool:
        return not self._uninspected

    def reset(self, seed: int, start: Record) -> TimeStep:
        observation, info = self._begun(seed, start)
        self.steps[0] = 0
        self._latest = dict.fromkeys(self._metrics, 0.0)
        report = self._report(observation, 0.0, DECIDING, info)
        self.earlier, self._earlier_record = observation, report.observation
        return report

    def restart(self, seed: int) -> tuple[Any, ...]:
        """A reset in the form of a step's result, so that one batch can hold both."""
        observation, info = self._begun(seed, NOTHING)
        self.steps[0] = -1
        # Only what `step` returns is known to be the environment's own.
        own = observation.copy() if type(observation) is np.ndarray else copy.deepcopy(observation)
        return own, 0.0, False, False, info

    def step(self, action: Record) -> TimeStep:
        return self.read(self.env.step(self.spaces.write(action)))

    def read(self, result: Any) -> TimeStep:
        """What the environment's `step` has just returned."""
        if type(result) is not tuple or len(result) != 5:
            result = repairs.five_values(result, self._mend)
        observation, reward, terminated, truncated, info = result
        self.steps[0] += 1
        status = status_of(terminated, truncated)
        if status == DECIDING and self.steps[0] == self.limit:
            status = TRUNCATED
        if isinstance(reward, np.ndarray | list | tuple):
            self.is_plain = False
            reward = repairs.own_reward(reward, self.mended)
        report = self._report(observation, reward, status, info)
        if self._uninspected:
            self._uninspected -= 1
            earlier = self.earlier, self._earlier_record
            repairs.note_conversions(self.spaces, *earlier, observation, self.mended)
            self.earlier, self._earlier_record = observation, report.observation
        return report

    def render(self) -> Array | None:
        if getattr(self.env, "render_mode", None) == "rgb_array":
            return np.array(self.env.render())
        inner = getattr(self.env, "unwrapped", self.env)
        modes = getattr(inner, "metadata", {}).get("render.modes", ())  # as old gym spells it
        if "rgb_array" in modes and "mode" in option_names(inner.render):
            return np.array(inner.render(mode="rgb_array"))
        return None

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()

    def _begun(self, seed: int, start: Record) -> Any:
        return repairs.with_info(self._reset(seed, start), self.env.observation_space, self.mended)

    def _mend(self, repair: str) -> None:
        self.is_plain = False
        self.mended(repair)

    def _report(self, observation: Any, reward: Any, status: int, info: Any) -> TimeStep:
        record = self.spaces.read(observation)
        if not isinstance(info, Mapping):
            info = NOTHING
        if self._metrics:
            self._note_metrics(info, status)
        if not self._masks:
            mask = self.spaces.allowed(observation, info)
        else:  # no learner asks for the mask of a terminal state, so the method may not have one
            mask = NOTHING if status == TERMINATED else self.spaces.split_mask(self._masks())
        if mask:
            self.is_plain = False
        return TimeStep(record, reward, status, mask, self._latest, self.steps[0])

    def _note_metrics(self, info: Record, status: int) -> None:
        self._latest = {name: info.get(name, last) for name, last in self._latest.items()}
        self._unseen.difference_update(info)
        while status != DECIDING and self._unseen:
            hint = unknown("entry of info", self._unseen.pop(), info)
            self.mended(f"{hint} (a metric is 0 until info holds it)")


def _without_guards(env: Any) -> tuple[Any, list[int]]:
    """Takes off what `make` puts on, since we do the same work. Gives the time limits."""
    limits = []
    while type(env).__name__ in _GUARDS and type(env).__module__.startswith(("gym.", "gymnasium.")):
        if type(env).__name__ == "TimeLimit" and env._max_episode_steps:
            limits.append(env._max_episode_steps)
        env = env.env
    return env, limits


def _metric_names(given: Any) -> list[str]:
    names = [given] if isinstance(given, str) else given
    if not isinstance(names, Sequence | set) or not all(isinstance(name, str) for name in names):
        raise InputError(f"metrics must name entries of info, as in ['cost'], not {given!r}")
    return list(names)


def _checked_start_fields(given: Any) -> dict[str, Column]:
    if not isinstance(given, Mapping) or not all(isinstance(f, Column) for f in given.values()):
        raise InputError(f"start_fields must be as in {{'level': Real(0, 2)}}, not {given!r}")
    return dict(given)
