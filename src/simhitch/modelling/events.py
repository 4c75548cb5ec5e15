"""`EventModel`: a SimPy model whose processes ask for decisions."""

import copy
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from simhitch.contract import (
    AGENT,
    DECIDING,
    TERMINATED,
    TRUNCATED,
    InputError,
    Limit,
    Role,
    Set,
    SimulatorError,
    Spec,
    unknown,
)
from simhitch.encoding.natural import Named
from simhitch.loading.extras import needs
from simhitch.loading.user_code import check_count, describe
from simhitch.modelling.declarations import Clock, Declaration, attributes, declared
from simhitch.modelling.model import Configurable
from simhitch.modelling.values import at_rest
from simhitch.stepping.agents import AgentTracker, agent_names
from simhitch.stepping.worlds import NOTHING, Agent, JointStep, MultiAgentWorld, Record

if TYPE_CHECKING:
    import simpy

MOST_EVENTS = 10_000_000
"""Events without a decision, after which a model is taken to be stuck."""


class EventModel(Configurable, ABC):
    """One SimPy world. A process writes `action = yield self.decide(agent)` to get an action.

    Declare fields with `observed`, `control` and `metric`. Any other public class attribute is an
    option. Each episode runs on a fresh shallow copy of the model.
    """

    agents: Sequence[Any] | int | None = (AGENT,)
    """Everyone who can decide, by name or by count. None if they arrive without end, as orders."""
    until: float | None = None
    """The simulated time at which an episode is cut off."""
    horizon: int | None = None
    """The number of decisions after which an episode is cut off."""
    training: Mapping[str, Any] = NOTHING
    """Defaults for `train`'s settings."""

    _episode: "_Episode"

    @abstractmethod
    def start(self, env: "simpy.Environment", rng: np.random.Generator) -> None:
        """Set the state at the start of an episode, and begin its processes."""

    def finish(self) -> None:
        """Called as an episode ends: the last chance to credit, and to update attributes."""

    def decide(
        self, agent: Hashable = AGENT, /, *, allowed: Record = NOTHING, **observation: Any
    ) -> "simpy.Event":
        """An event to yield, whose value is the action. No simulated time passes.

        An observed field that is not given is read from the attribute of its name. `allowed` has
        a mask for any Choice control. Several controls come back as a dict.
        """
        request: simpy.Event = self._episode.request(agent, observation, allowed)
        return request

    def credit(self, reward: float, to: Hashable = AGENT) -> None:
        """Adds to the reward of that agent's latest decision, however long ago it was."""
        self._episode.credit(to, reward)

    def retire(self, agent: Hashable, /, **observation: Any) -> None:
        """That agent has finished for good. Credit it first."""
        self._episode.retire(agent, observation)

    def stop(self) -> None:
        """Ends the episode for good: a failure, or a goal reached."""
        self._episode.stopped = True


class EventWorld(MultiAgentWorld):
    """With `agents="team"`, one agent makes every decision and earns every reward."""

    def __init__(self, model: EventModel, *, agents: str | None = None) -> None:
        with needs("simpy", "an EventModel"):
            import simpy

        name = type(model).__name__
        if agents not in (None, "team"):
            raise InputError(f"agents can only be set to 'team' for {name}, not {agents!r}")
        if model.until is not None and not (
            isinstance(model.until, int | float) and model.until > 0
        ):
            raise InputError(f"until must be a positive time, not {model.until!r}")
        _refuse_sampled_terms(type(model))
        self._model = model
        self._new_environment = simpy.Environment
        self._team = agents == "team"
        names = (AGENT,) if self._team else agent_names("agents", model.agents)
        role = Role(declared(type(model), "observation"), declared(type(model), "action"))
        self.spec = Spec(
            name,
            {AGENT: role},
            agents=None if names is None else {AGENT: names},
            simultaneous=False,
            metrics=declared(type(model), "metric"),
            horizon=None if model.horizon is None else check_count("horizon", model.horizon),
            batch=32,
            training=dict(model.training),
        )

    def reset(self, seed: int, start: Record) -> JointStep:
        model = copy.copy(self._model)
        self._episode = model._episode = _Episode(
            model, self._new_environment(), self.spec, self._team
        )
        vars(model).update(dict.fromkeys(self.spec.metrics, 0.0))
        model.start(self._episode.env, np.random.default_rng(seed))
        return self._episode.run()

    def step(self, action: Mapping[Agent, Record]) -> JointStep:
        (chosen,) = action.values()
        self._episode.answer(next(iter(chosen.values())) if len(chosen) == 1 else Named(chosen))
        return self._episode.run()


def _refuse_sampled_terms(owner: type) -> None:
    for name, each in attributes(owner, Clock | Declaration | Limit).items():
        is_plain = (
            type(each) is Declaration
            and each.purpose in ("observation", "action", "metric")
            and each.sensor.is_ideal
            and not (each.signal or getattr(each.field, "rate", None))
        )
        if not is_plain:
            raise InputError(
                f"{owner.__name__}.{name}: an EventModel declares only plain observed fields,"
                " controls and metrics; use a Model, or declare this in a task file"
            )


class _Request(NamedTuple):
    agent: Hashable
    observation: Record
    allowed: Record
    event: Any


class _Episode:
    """Steps SimPy one event at a time, until a process wants a decision."""

    def __init__(self, model: EventModel, env: Any, spec: Spec, team: bool) -> None:
        self.env = env
        self.stopped = False
        self._model = model
        self._spec = spec
        self._team = team
        self._fields = spec.roles[AGENT].observation
        self._tracker = AgentTracker(spec.agents[AGENT] if spec.agents else None)
        self._requests: deque[_Request] = deque()
        self._given: dict[Hashable, Record] = {}
        self._decisions = 0

    def request(self, agent: Hashable, given: Record, allowed: Record) -> Any:
        key = self._tracker.enter(AGENT if self._team else agent)
        observation = self._observe(given)
        for name in self._fields.keys() - observation.keys():
            raise SimulatorError(f"{name!r} is observed, but is neither given to decide() nor set")
        self._given[key] = {name: observation[name] for name in given}
        self._requests.append(
            _Request(key, observation, copy.deepcopy({**allowed}), self.env.event())
        )
        return self._requests[-1].event

    def credit(self, agent: Hashable, reward: float) -> None:
        self._tracker.credit(AGENT if self._team else agent, reward)

    def retire(self, agent: Hashable, given: Record) -> None:
        if not self._team:
            key = self._tracker.enter(agent)
            if any(request.agent == key for request in self._requests):
                raise SimulatorError(f"agent {agent!r} is retired while it awaits a decision")
            self._end(key, TERMINATED, given)

    def answer(self, action: Any) -> None:
        # Not succeed(): other events of this instant would come first, and could change what the
        # agent saw before its action applies. SimPy's own events trigger themselves in this way.
        event = self._requests.popleft().event
        event._ok, event._value = True, action
        self.env.schedule(event, priority=-1)
        self._decisions += 1
        self._process_event()

    def run(self) -> JointStep:
        status = self._advance()
        if status == DECIDING:
            agent, observation, allowed, event = self._requests[0]
            if not event.callbacks:
                raise SimulatorError("decide() was not yielded; write `yield self.decide(...)`")
            self._tracker.report(agent, observation, DECIDING, allowed)
        else:
            self._requests.clear()
            self._model.finish()
            for agent in self._tracker.present:
                self._end(agent, status, NOTHING)
        metrics = {name: getattr(self._model, name) for name in self._spec.metrics}
        return self._tracker.joint_step(metrics, self.env.now)

    def _advance(self) -> int:
        env, until = self.env, self._model.until
        for _ in range(MOST_EVENTS):
            if self.stopped:
                return TERMINATED
            if self._requests:
                return TRUNCATED if self._decisions == self._spec.horizon else DECIDING
            if env.peek() == np.inf:
                return TERMINATED
            if until is not None and env.peek() >= until:
                if env.now < until:
                    env.run(until)
                return TRUNCATED
            self._process_event()
        raise SimulatorError(
            f"{MOST_EVENTS:,} events passed without a decision, up to time {env.now:g}; set `until`"
        )

    def _process_event(self) -> None:
        try:
            self.env.step()
        except Exception as copied:
            error = copied
            while type(error.__cause__) is type(error):  # SimPy copies it for each waiting process
                error = error.__cause__
            if isinstance(error, SimulatorError):
                raise error from None
            cause = f"a process raised {describe(error)} at time {self.env.now:g}"
            raise SimulatorError(cause) from error

    def _observe(self, given: Record) -> dict[str, Any]:
        """A copy of each field that is given, or else set on the model."""
        for name in given.keys() - self._fields.keys():
            raise SimulatorError(str(unknown("observed field", name, self._fields)))
        values = {name: getattr(self._model, name) for name in self._fields} | dict(given)
        return {
            name: copy.deepcopy(value)
            for name, value in values.items()
            if not isinstance(value, Declaration)
        }

    def _end(self, agent: Hashable, status: int, given: Record) -> None:
        """The final observation: attributes as they are, and arguments as they last were."""
        observation = self._observe({**self._given.pop(agent, NOTHING), **given})
        for name in self._fields.keys() - observation.keys():  # it has never decided
            field = self._fields[name]
            observation[name] = [] if isinstance(field, Set) else at_rest({name: field})[name]
        self._tracker.report(agent, observation, status)
