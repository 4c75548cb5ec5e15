"""Steps each input up and down in the same episodes, so that noise and disturbances cancel."""

import itertools
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from simhitch.contract import Array, Choice, Real, Role, Set, SimulatorError, Values, join
from simhitch.controllers.basic import finite_range
from simhitch.controllers.call import ControllerCall
from simhitch.controllers.classical import action_fields, inputs, named_entries, role_prefix
from simhitch.controllers.resolve import make_controller
from simhitch.optimizing.scorer import Scorer
from simhitch.policy.pid import Entry
from simhitch.stepping.episodes import steps_within
from simhitch.stepping.rollout import Plan, play

_STEP = 0.05  # of an input's range, each way
_MOST_EPISODES = 4
_MOST_STEPS = 5000
_MOST_ENTRIES = 64  # of an observed field that is in no loop; a larger one is not recorded
_RUNAWAY = 4.5  # its growth in the second half of a test; a parabola's is 4
_FALLEN_BACK = 0.6  # of its peak: a response that returns so far has met a bound, or is a swing


class Log(NamedTuple):
    """Of one role, by entry: a row for each episode, NaN after its end. Agents are averaged."""

    observed: Values
    applied: Values


@dataclass(frozen=True)
class StepTests:
    responses: Mapping[str, Values]
    """By input and then by observed entry: its change after each step, for a unit of the input."""
    sizes: Mapping[str, float]
    """Of each input's step."""
    spreads: Mapping[str, float]
    """How much each observed entry varied."""

    def is_disturbance(self, observed: str) -> bool:
        """Whether it varies, and no input moves it."""
        moved = (np.abs(self.responses[n][observed]).max() * by for n, by in self.sizes.items())
        return bool(max(moved) < 0.01 * self.spreads[observed])


def run_step_tests(scorer: Scorer, role: str, around: Mapping[str, Any]) -> StepTests:
    """`around` is the operating point, as `constant` takes it."""
    stepped, fields = inputs(scorer.spec, role), action_fields(scorer.spec)
    each_run = scorer.affordable / (2 * len(stepped))
    episodes = scorer.fresh(int(np.clip(each_run, 1, _MOST_EPISODES)))
    steps = _MOST_STEPS if each_run >= 1 else max(int(each_run * scorer.episode_length), 8)
    responses, sizes, logs = {}, {}, list[Values]()
    for name, entry in stepped.items():
        key = role_prefix(scorer.spec, role) + entry.field
        field = fields[key]
        low, high = (entry.of(each, field.shape) for each in finite_range(key, field))
        centre, step = entry.of(around[key], field.shape), _STEP * (high - low)
        step = step if isinstance(field, Real) else math.ceil(step)
        levels, pair = np.clip([centre - step, centre + step], low, high), []
        for level in levels if low < high else ():
            action = np.array(np.broadcast_to(around[key], field.shape), float)
            action.flat[entry.place] = level
            held = ControllerCall("constant", {**around, key: action.tolist()})
            pair.append(record(scorer, held, role, episodes, steps).observed)
        if pair:
            sizes[name], logs = float(np.ptp(levels)), logs + pair
            responses[name] = {n: _change(pair[0][n], pair[1][n]) / sizes[name] for n in pair[0]}
    seen = {
        name: np.hstack([log[name].ravel() for log in logs]) for log in logs[:1] for name in log
    }
    spreads = {name: _spread(values) for name, values in seen.items()}
    return StepTests(responses, sizes, spreads)


def usable(response: Array) -> Array:
    """Up to its peak, if it falls back from that; and only until it runs away."""
    peak = int(np.abs(response).argmax())
    has_fallen = (response[peak:] * response[peak] < _FALLEN_BACK * response[peak] ** 2).any()
    response = response[: peak + 1] if has_fallen else response
    while len(response) > 4 and _runs_away(response):
        response = response[: int(0.9 * len(response))]
    return response


def _runs_away(response: Array) -> bool:
    """Whether it grows faster than two integrators can make it, and is still gathering speed."""
    size, half = np.abs(response), len(response) // 2
    speed = np.diff(size)
    return bool(size[-1] > _RUNAWAY * size[half] > 0 and speed[-1] > speed[-2] > speed[half - 1])


def record(
    scorer: Scorer, controller: Any, role: str, episodes: Sequence[int], steps: int = _MOST_STEPS
) -> Log:
    """If the plant runs away, what came before is kept."""
    simulator, declared = scorer.simulator, scorer.spec.roles[role]
    prefix, made = role_prefix(scorer.spec, role), make_controller(controller, simulator)
    groups = {
        "observation": named_entries(_recorded(declared), prefix),
        "action": named_entries(declared.action, prefix),
    }
    columns = {f"{group}.{each.field}" for group in groups for each in groups[group].values()}
    parts = []
    for first in range(0, len(episodes), simulator.worlds):
        plan = Plan(scorer.seed, episodes[first : first + simulator.worlds])
        with suppress(SimulatorError), np.errstate(all="ignore"):
            for progress in itertools.islice(play(simulator, made, plan, remember=True), steps):
                if made_by := progress.transitions.get(role):
                    kept = {name: made_by.memo[name] for name in (*columns, "episode")}
                    parts.append(kept | {"agent": made_by.outcome.agent})
    scorer.episodes += len(episodes)
    if not parts:
        return Log(*({name: np.full((1, 1), np.nan) for name in each} for each in groups.values()))
    rows = join(parts)
    row = rows["episode"] - episodes[0]
    order = np.argsort(lives := (row << 32) + rows["agent"], kind="stable")
    step = steps_within(lives[order])[np.argsort(order)]
    cell, shape = row * (step.max() + 1) + step, (len(episodes), step.max() + 1)
    counts = np.bincount(cell, minlength=math.prod(shape))

    def table(group: str, entry: Entry) -> Array:
        values = rows[f"{group}.{entry.field}"].reshape(len(cell), -1)[:, entry.place]
        means: Array = np.bincount(cell, values, len(counts)) / np.where(counts, counts, np.nan)
        return means.reshape(shape)

    return Log(*({n: table(group, e) for n, e in each.items()} for group, each in groups.items()))


def _recorded(role: Role) -> dict[str, Any]:
    return {
        name: each
        for name, each in role.observation.items()
        if not isinstance(each, Set) and not (isinstance(each, Choice) and each.counts.max() > 2)
        if name in role.loops or math.prod(each.shape) <= _MOST_ENTRIES
    }


def _change(below: Array, above: Array) -> Array:
    """The mean over episodes, for as long as most of them ran."""
    steps = min(below.shape[1], above.shape[1])
    change = above[:, :steps] - below[:, :steps]
    running = np.isfinite(change).sum(axis=0)
    mean: Array = np.nansum(change, axis=0) / np.maximum(running, 1)
    return mean[: max((2 * running > running[0]).sum(), 1)]


def _spread(values: Array) -> float:
    known = values[np.isfinite(values)]
    return float(known.std()) if len(known) and np.ptp(known) else 0.0
