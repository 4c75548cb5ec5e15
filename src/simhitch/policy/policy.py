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
    Rows,
    Set,
    SimulatorError,
    Spec,
    Values,
    columns,
    unknown,
)
from simhitch.encoding.checks import checked_all, stacked, unstacked
from simhitch.encoding.codec import ActionCodec
from simhitch.encoding.natural import from_natural, to_natural
from simhitch.policy.fit import explain_misfit
from simhitch.policy.memory import AgentStates
from simhitch.policy.pid import Pid
from simhitch.policy.role import RolePolicy

_MASK = "action_mask"


@dataclass(frozen=True)
class Policy:
    """A network or PID loops for each role. Call it with an observation to get the best action."""

    roles: Mapping[str, RolePolicy | Pid]
    about: Mapping[str, Any] = field(default_factory=dict)
    """Where it came from: the simulator, the algorithm, the number of steps."""
    _states: dict[tuple[RolePolicy | Pid, Any], Array] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    @property
    def has_memory(self) -> bool:
        """If not, an action depends on the present observation alone."""
        return any(each.state_size for each in self.roles.values())

    def __call__(
        self, observation: Any, *, role: str | None = None, allowed: Any = None, agent: Any = None
    ) -> Any:
        """The action for one observation, or the actions for a batch of them.

        An observation is a dict of fields, a flat array of them in declared order, or whatever the
        original environment gave. A Set is a list of dicts, of any length. The action is a dict of
        fields, a flat array if the observation was one, or what the original environment takes.
        `allowed` is a mask over the alternatives of the Choice actions.

        A policy with memory keeps one for each row of the batch, and for each name given as
        `agent`. A batch of another size starts afresh.
        """
        policy = self.of(role)
        key = policy, agent
        action, self._states[key] = _decide(policy, observation, allowed, self._states.get(key))
        return action

    def reset(self) -> None:
        """Clears the memory. Call it when an episode begins."""
        self._states.clear()

    def predict(
        self,
        observation: Any,
        state: Any = ...,
        episode_start: Any = None,
        *_: Any,
        action_masks: Any = None,
        **__: Any,
    ) -> Any:
        """`(action, state)`, so that it can stand in for a Stable-Baselines3 model.

        Give the `state` that came back, or None for a new one; leave it out, and the policy keeps
        its own. Rows where `episode_start` is true start afresh. With no memory the state is None.
        """
        policy = self.of(None)
        if not policy.state_size:
            return self(observation, allowed=action_masks), None
        key = policy, None
        before = self._states.get(key) if state is ... else None if state is None else state[0]
        if before is not None and episode_start is not None:
            before = np.where(np.reshape(episode_start, (-1, 1)), 0, before)
        action, after = _decide(policy, observation, action_masks, before)
        if state is ...:
            self._states[key] = after
        return action, (after,)

    def controller(self, spec: Spec) -> Controller:
        """This policy as the controller of a simulator. One that it does not fit is refused."""
        policies = self.roles
        if len(policies) == 1 and not policies.keys() & spec.roles.keys():
            policies = dict.fromkeys(spec.roles, *policies.values())
        if misfit := explain_misfit({name: each.role for name, each in policies.items()}, spec):
            raise InputError(misfit)
        return _PolicyController(policies)

    def of(self, role: str | None) -> RolePolicy | Pid:
        """One role's policy. None stands for the only one."""
        if role is None and len(self.roles) > 1:
            raise InputError(f"say which role is meant: one of {', '.join(self.roles)}")
        if role is not None and role not in self.roles:
            raise unknown("role", role, self.roles)
        return self.roles[role or next(iter(self.roles))]


class _PolicyController(Controller):
    def __init__(self, policies: Mapping[str, RolePolicy | Pid]) -> None:
        self._policies = policies
        self._states = {
            role: AgentStates(each.state_size) for role, each in policies.items() if each.state_size
        }

    def begin(self, worlds: Array, seeds: Array) -> None:
        for states in self._states.values():
            states.begin(worlds)

    def act(self, role: str, rows: Rows) -> Values:
        policy = self._policies[role]
        if (states := self._states.get(role)) is None:
            return policy.act(rows.observation, rows.allowed)
        actions, states[rows] = policy.step(rows.observation, rows.allowed, states[rows])
        return actions


def _decide(
    policy: RolePolicy | Pid, observation: Any, allowed: Any, state: Array | None
) -> tuple[Any, Array]:
    """The action in the form that suits the observation, and the state after it."""
    fields = policy.role.observation
    given = from_natural(fields, observation)
    if _MASK not in fields:
        inside = given.pop(_MASK, None)
        allowed = inside if allowed is None else allowed
    if given.keys() > fields.keys():  # a policy may use only some of what a source observes
        given = {name: given[name] for name in fields}
    try:
        values, is_batch = _as_rows(fields, given)
    except SimulatorError as error:
        error.world = None
        raise InputError(f"this observation does not fit the policy: {error}") from None
    rows = len(next(iter(values.values())))
    if state is None or len(state) != rows:
        state = np.zeros((rows, policy.state_size), np.float32)
    actions, state = policy.step(values, _masks(policy.action_codec, allowed, rows), state)
    if len(actions) > 1 and len(given) > 1 and isinstance(observation, np.ndarray | list):
        flat = np.concatenate([each.reshape(rows, -1) for each in actions.values()], axis=1)
        return (flat if is_batch else flat[0]), state
    actions = {name: _narrowed(policy.role.action[name], each) for name, each in actions.items()}
    return to_natural(actions if is_batch else unstacked(actions)[0]), state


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
