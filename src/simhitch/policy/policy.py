"""A trained controller: physical units in, physical units out."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from simhitch.contract import Array, Controller, InputError, Rows, Spec, Values, unknown
from simhitch.policy.calls import read_action, read_call
from simhitch.policy.fit import explain_misfit
from simhitch.policy.guard import FADE_STEPS, Guard
from simhitch.policy.memory import AgentStates
from simhitch.policy.on_fault import for_each_role
from simhitch.policy.pid import Pid
from simhitch.policy.ranges import GuardWarning, Status
from simhitch.policy.role import RolePolicy


class Sample(NamedTuple):
    """What agents of one role read in real episodes: a row for each step, agent after agent."""

    readings: Array
    """The observation's columns, flat and in float32."""
    allowed: Array
    """An entry for each alternative of each Choice."""
    is_first: Array
    """Whether the step is an agent's first."""


@dataclass
class Policy:
    """A network or PID loops for each role. Call it with an observation to get the best action."""

    roles: Mapping[str, RolePolicy | Pid]
    about: Mapping[str, Any] = field(default_factory=dict)
    """Where it came from: the simulator, the algorithm, the number of steps."""
    samples: Mapping[str, Sample] = field(default_factory=dict, repr=False, compare=False)
    """By role. They become an export's test vectors."""
    on_fault: Any = None
    """As `load_policy` takes it, but for a path. None leaves the guard off."""

    def __post_init__(self) -> None:
        answers = {} if self.on_fault is None else for_each_role(self.on_fault, self.roles)
        self._guards = {name: Guard(each, answers.get(name)) for name, each in self.roles.items()}
        self._states: dict[tuple[Guard, Any], Array] = {}
        self._may_warn = self.on_fault is None
        self.status: Status | Array = Status.OK
        """What the guard found at the last call; for a batch, an array with an entry a row."""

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
        guard = self.guard(role)
        before = self._states.get((guard, agent))
        action, self._states[guard, agent] = self._decide(guard, observation, allowed, before)
        return action

    def reset(self, *, agent: Any = None) -> None:
        """Clears every memory, or that of one agent. Call it when an episode begins."""
        self._states = {k: v for k, v in self._states.items() if agent not in (None, k[1])}

    def take_over(
        self, action: Any, steps: int = FADE_STEPS, *, role: str | None = None, agent: Any = None
    ) -> None:
        """In place of `reset`, on a running plant. The next call gives this action, the actuators'
        present position, and the policy fades in over `steps` calls.
        """
        guard, flat, state = self._told(action, role, agent)
        self._states[guard, agent] = guard.take_over(state, flat, steps)

    def applied(self, action: Any, *, role: str | None = None, agent: Any = None) -> None:
        """Says what was really applied, if that was not the action that the last call gave."""
        guard, flat, state = self._told(action, role, agent)
        self._states[guard, agent] = guard.applied(state, flat)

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
        guard = self.guard(None)
        if not guard.policy.state_size and not guard.on_fault:
            return self(observation, allowed=action_masks), None
        before = self._states.get((guard, None)) if state is ... else state and state[0]
        if before is not None and np.size(episode_start) in (1, len(before)):
            before = np.where(np.reshape(episode_start, (-1, 1)), 0, before)
        action, after = self._decide(guard, observation, action_masks, before)
        if state is ...:
            self._states[guard, None] = after
        return action, (after,)

    def controller(self, spec: Spec) -> Controller:
        """This policy as the controller of a simulator. One that it does not fit is refused."""
        guards = self._guards
        if len(guards) == 1 and not guards.keys() & spec.roles.keys():
            guards = dict.fromkeys(spec.roles, *guards.values())
        if misfit := explain_misfit({name: each.role for name, each in guards.items()}, spec):
            raise InputError(misfit)
        return _PolicyController({n: g if g.on_fault else g.policy for n, g in guards.items()})

    def of(self, role: str | None) -> RolePolicy | Pid:
        """One role's policy. None stands for the only one."""
        return self.guard(role).policy

    def guard(self, role: str | None) -> Guard:
        return self._guards[self.role_name(role)]

    def role_name(self, role: str | None) -> str:
        if role is None and len(self.roles) > 1:
            raise InputError(f"say which role is meant: one of {', '.join(self.roles)}")
        if role is not None and role not in self.roles:
            raise unknown("role", role, self.roles)
        return role or next(iter(self.roles))

    def _decide(
        self, guard: Guard, observation: Any, allowed: Any, state: Array | None
    ) -> tuple[Any, Array]:
        """The action in the form that suits the observation, and the state after it."""
        call = read_call(guard.role, observation, allowed, bool(guard.on_fault))
        if self._may_warn and (finding := guard.ranges.explain(call.observation)):
            self._may_warn = False
            warnings.warn(
                f"{finding}. The policy acts on it all the same, and will not warn again;"
                ' load_policy(..., on_fault="hold") turns the guard on',
                GuardWarning,
                stacklevel=3,
            )
        if state is None or len(state) != call.rows:
            state = guard.start(call.rows)
        actions, state = guard.step(call.observation, call.allowed, state)
        if guard.on_fault:
            status = guard.status(state)
            self.status = status if call.is_batch else Status(int(status[0]))
        return call.answer(guard.role.action, actions), state

    def _told(self, action: Any, role: str | None, agent: Any) -> tuple[Guard, Array, Array]:
        guard = self.guard(role)
        flat = read_action(guard.role, action, bool(guard.on_fault))
        state = self._states.get((guard, agent))
        if state is None or len(state) != len(flat):
            state = guard.start(len(flat))
        return guard, flat, state


class _PolicyController(Controller):
    def __init__(self, policies: Mapping[str, RolePolicy | Pid | Guard]) -> None:
        self._policies = policies
        self._states = {
            role: AgentStates(
                each.state_size, np.float64 if isinstance(each, Guard) else np.float32
            )
            for role, each in policies.items()
            if each.state_size
        }

    def begin(self, worlds: Array, seeds: Array) -> None:
        for states in self._states.values():
            states.begin(worlds)

    def act(self, role: str, rows: Rows) -> Values:
        policy = self._policies[role]
        if (states := self._states.get(role)) is None:
            nothing = np.empty((len(rows), 0), np.float32)
            return policy.step(rows.observation, rows.allowed, nothing)[0]
        actions, states[rows] = policy.step(rows.observation, rows.allowed, states[rows])
        return actions
