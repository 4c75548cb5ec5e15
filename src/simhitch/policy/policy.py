"""A trained controller: physical units in, physical units out."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from simhitch.contract import (
    Array,
    Column,
    Controller,
    Field,
    InputError,
    Real,
    Role,
    Rows,
    Set,
    SimulatorError,
    Spec,
    Values,
    columns,
    unknown,
)
from simhitch.encoding.checks import checked_actions, checked_all, stacked, unstacked
from simhitch.encoding.codec import ActionCodec, ObservationCodec, Scaling
from simhitch.encoding.natural import from_natural, to_natural
from simhitch.policy.fit import explain_misfit
from simhitch.policy.network import Network

_MASK = "action_mask"


class RolePolicy:
    """One role's network, with all that comes before and after it.

    The network puts out the `width` numbers that `ActionCodec.from_scores` reads.
    """

    def __init__(
        self, role: Role, scaling: Mapping[str, Scaling], clip: float, network: Network
    ) -> None:
        self.role = role
        self.network = network
        self.observation_codec = ObservationCodec(role.observation, scaling, clip)
        self.action_codec = ActionCodec(role.action)

    def act(self, observation: Values, allowed: Values) -> Values:
        scores = self.network(self.observation_codec, observation)
        values = self.action_codec.from_scores(scores, allowed)
        return checked_actions(self.role.action, values, np.arange(len(scores)))


@dataclass(frozen=True)
class Policy:
    """One network for each role. Call it with an observation to get the best action."""

    roles: Mapping[str, RolePolicy]
    about: Mapping[str, Any] = field(default_factory=dict)
    """Where it came from: the simulator, the algorithm, the number of steps."""

    def __call__(self, observation: Any, *, role: str | None = None, allowed: Any = None) -> Any:
        """The action for one observation, or the actions for a batch of them.

        An observation is a dict of fields, a flat array of them in declared order, or whatever the
        original environment gave. A Set is a list of dicts, of any length. The action is a dict of
        fields, a flat array if the observation was one, or what the original environment takes.
        `allowed` is a mask over the alternatives of the Choice actions.
        """
        policy = self.of(role)
        given = from_natural(policy.role.observation, observation)
        if _MASK not in policy.role.observation:
            inside = given.pop(_MASK, None)
            allowed = inside if allowed is None else allowed
        try:
            values, is_batch = _as_rows(policy.role.observation, given)
        except SimulatorError as error:
            error.world = None
            raise InputError(f"this observation does not fit the policy: {error}") from None
        rows = len(next(iter(values.values())))
        actions = policy.act(values, _masks(policy.action_codec, allowed, rows))
        if len(actions) > 1 and len(given) > 1 and isinstance(observation, np.ndarray | list):
            flat = np.concatenate([each.reshape(rows, -1) for each in actions.values()], axis=1)
            return flat if is_batch else flat[0]
        actions = {
            name: _narrowed(policy.role.action[name], each) for name, each in actions.items()
        }
        return to_natural(actions if is_batch else unstacked(actions)[0])

    def predict(self, observation: Any, *_: Any, action_masks: Any = None, **__: Any) -> Any:
        """`(action, None)`, so that it can stand in for a Stable-Baselines3 model."""
        return self(observation, allowed=action_masks), None

    def controller(self, spec: Spec) -> Controller:
        """This policy as the controller of a simulator. One that it does not fit is refused."""
        policies = self.roles
        if len(policies) == 1 and not policies.keys() & spec.roles.keys():
            policies = dict.fromkeys(spec.roles, *policies.values())
        if misfit := explain_misfit({name: each.role for name, each in policies.items()}, spec):
            raise InputError(misfit)
        return _PolicyController(policies)

    def of(self, role: str | None) -> RolePolicy:
        """One role's policy. None stands for the only one."""
        if role is None and len(self.roles) > 1:
            raise InputError(f"say which role is meant: one of {', '.join(self.roles)}")
        if role is not None and role not in self.roles:
            raise unknown("role", role, self.roles)
        return self.roles[role or next(iter(self.roles))]


class _PolicyController(Controller):
    def __init__(self, policies: Mapping[str, RolePolicy]) -> None:
        self._policies = policies

    def act(self, role: str, rows: Rows) -> Values:
        return self._policies[role].act(rows.observation, rows.allowed)


def _as_rows(fields: Mapping[str, Field], given: Mapping[str, Any]) -> tuple[Values, bool]:
    """Checked columns, and whether `given` already held a batch."""
    name, first = next(iter(fields.items()))
    value = given.get(name, ())
    if isinstance(first, Set):
        is_batch = len(value) > 0 and not isinstance(value[0], Mapping)
    else:
        is_batch = name in given and np.ndim(value) == len(first.shape) + 1
    rows = np.arange(len(value) if is_batch else 1)
    batch = dict(given) if is_batch else {name: [each] for name, each in given.items()}
    fields = dict(fields)
    for name, declared in fields.items():
        if isinstance(declared, Set) and name in batch:
            fields[name] = dataclasses.replace(declared, most=max(1, *map(len, batch[name])))
            lists = [{name: records} for records in batch[name]]
            batch |= stacked({name: fields[name]}, lists, rows, "observation")
    return checked_all(columns(fields), batch, rows, "observation"), is_batch


def _narrowed(field: Column, action: Array) -> Array:
    """An array as float32, if that holds its bounds: a float32 Box contains no float64 array."""
    is_box = isinstance(field, Real) and field.shape
    with np.errstate(over="ignore"):
        fits = is_box and np.array_equal(np.array(field.bounds, np.float32), field.bounds)
    return action.astype(np.float32) if fits else action


def _masks(codec: ActionCodec, allowed: Any, rows: int) -> Values:
    if allowed is None:
        return {}
    mask = np.asarray(allowed, bool)
    if mask.size != rows * sum(codec.counts) or not mask.reshape(rows, -1).any(axis=1).all():
        raise InputError(f"a mask needs {sum(codec.counts)} entries, and must allow something")
    ends = np.cumsum([choice.alternatives for choice in codec.choices.values()])
    return dict(
        zip(codec.choices, np.split(mask.reshape(rows, -1), ends[:-1], axis=1), strict=True)
    )
