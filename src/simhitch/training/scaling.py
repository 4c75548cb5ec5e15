"""Scaling from experience, for the fields whose author declared none."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from gymnasium.wrappers.utils import RunningMeanStd

from simhitch.contract import Choice, Field, Integer, Real, Set, Simulator, Values
from simhitch.controllers.basic import RandomController
from simhitch.encoding.codec import ObservationCodec, Scaling, declared_scaling, leaves
from simhitch.stepping.rollout import Plan, Progress, play
from simhitch.training.learner import Job, State

CLIP = 10.0
"""No scaled observation is larger than this, whatever a simulator does later."""
EVERY_EPISODE = range(2**62)


class Scaler:
    """Keeps the mean and spread of one role's observations."""

    def __init__(self, fields: Mapping[str, Field], learn: bool = True) -> None:
        self._fields = fields
        self._declared = declared_scaling(fields)
        self._learned = {
            name: field
            for name, field in leaves(fields).items()
            if learn and not isinstance(field, Choice) and _needs_scale(field)
        }
        self._moments = {
            name: RunningMeanStd(epsilon=0, shape=field.shape)  # type: ignore[no-untyped-call]
            for name, field in self._learned.items()
        }
        self._set_of = {
            f"{name}.{member}": name
            for name, field in fields.items()
            if isinstance(field, Set)
            for member in field.fields
        }

    def observe(self, observation: Values) -> None:
        for name, moments in self._moments.items():
            values = observation[name]
            if name in self._set_of:
                values = values[
                    np.arange(values.shape[1]) < observation[self._set_of[name]][:, None]
                ]
            if len(values):
                moments.update(values)  # type: ignore[no-untyped-call]

    def codec(self) -> ObservationCodec:
        """A codec with the scaling as it stands now."""
        learned = {name: self._scaling(name) for name, each in self._moments.items() if each.count}
        return ObservationCodec(self._fields, self._declared | learned, CLIP)

    def state(self) -> State:
        return {
            name: np.array([np.full_like(each.mean, each.count), each.mean, each.var])
            for name, each in self._moments.items()
        }

    def restore(self, state: State) -> None:
        for name, moments in self._moments.items():
            count, moments.mean, moments.var = state[name]
            moments.count = count.max()

    def _scaling(self, name: str) -> Scaling:
        field, moments, declared = self._learned[name], self._moments[name], self._declared[name]
        spread = np.sqrt(moments.var)
        # What has not varied yet must not be blown up when it does.
        still = spread <= 1e-6 * np.abs(moments.mean)
        scale = np.where(still, np.maximum(declared.scale, np.abs(moments.mean)), spread)
        return Scaling(np.array(moments.mean if field.typical is None else declared.center), scale)


def _needs_scale(field: Real | Integer) -> bool:
    if isinstance(field, Integer) and (field.is_image or (field.low, field.high) == (0, 1)):
        return False
    return field.scale is None


@dataclass(frozen=True)
class Warmup:
    scalers: dict[str, Scaler]
    """By role."""
    experience: list[Progress]
    """As `play` remembers it."""

    @property
    def steps(self) -> int:
        return sum(
            len(each.outcome) for one in self.experience for each in one.transitions.values()
        )


def warm_up(simulator: Simulator, job: Job) -> Warmup:
    """Acts at random for the job's warm-up, to see how large the numbers are.

    A resumed job has done so already: it gets blank scalers, to restore.
    """
    learn = job.settings.learn_scaling
    scalers = {name: Scaler(role.observation, learn) for name, role in job.spec.roles.items()}
    warmup, steps = Warmup(scalers, []), 0
    if job.state is None:
        plan = Plan(job.seed + 1, EVERY_EPISODE)
        for progress in play(simulator, RandomController(simulator), plan, remember=True):
            warmup.experience.append(progress)
            for role, transitions in progress.transitions.items():
                scalers[role].observe(transitions.outcome.observation)
                steps += len(transitions.outcome)
            if steps >= job.settings.warmup:
                break
    return warmup
