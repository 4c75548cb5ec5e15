"""The description of a simulator, from which everything else follows."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, asdict, dataclass, field
from functools import cached_property
from typing import Any, Self

from simhitch.contract.control import Limit, Reference, SampleTime
from simhitch.contract.errors import InputError
from simhitch.contract.fields import (
    Column,
    Field,
    Integer,
    Real,
    Set,
    columns,
    fields_from_json,
    fields_to_json,
)

AGENT = "agent"
"""The name of a single-agent simulator's role, and of its agent."""


@dataclass(frozen=True)
class Role:
    """All that a policy must know. Declared order is kept everywhere."""

    observation: Mapping[str, Field]
    action: Mapping[str, Column]

    def __post_init__(self) -> None:
        if not self.observation or not self.action:
            raise InputError("an agent needs at least one observed field and one action field")
        if any(isinstance(each, Set) for each in self.action.values()):
            raise InputError("an action cannot be a Set; use an array of fixed length")
        for name, measured in self.loops.items():
            if isinstance(measured.setpoint, str):
                self._check_setpoint(name, measured.setpoint, measured.shape)

    @cached_property
    def loops(self) -> Mapping[str, Real | Integer]:
        """The observed fields that have a set point."""
        return {
            name: each
            for name, each in self.observation.items()
            if isinstance(each, Real | Integer) and each.setpoint is not None
        }

    @cached_property
    def rate_limited(self) -> Mapping[str, Real]:
        """The action fields that have a rate limit."""
        return {
            name: each
            for name, each in self.action.items()
            if isinstance(each, Real) and each.rate is not None
        }

    @cached_property
    def columns(self) -> Mapping[str, Column]:
        """The arrays that hold the observation."""
        return columns(self.observation)

    def to_json(self) -> dict[str, Any]:
        return {
            "observation": fields_to_json(self.observation),
            "action": fields_to_json(self.action),
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        return cls(fields_from_json(data["observation"]), fields_from_json(data["action"]))

    def _check_setpoint(self, name: str, setpoint: str, shape: tuple[int, ...]) -> None:
        others = {other: each for other, each in self.columns.items() if other != name}
        try:
            given = Reference.parse(setpoint, others).field(others, "observed field").shape
        except InputError as error:
            raise InputError(f"the set point of {name!r}: {error}") from None
        if given not in ((), shape):
            raise InputError(
                f"the set point of {name!r} must be one number or have its shape {shape}, but"
                f" {setpoint!r} has shape {given}; name one entry, as in '{setpoint}[0]'"
            )


@dataclass(frozen=True)
class Spec:
    name: str
    roles: Mapping[str, Role]
    _: KW_ONLY
    agents: Mapping[str, tuple[str, ...]] | None = None
    """Every agent that can appear, by role; an agent's number is its place here. None when
    agents arrive without end, like flows or orders."""
    simultaneous: bool = True
    """Whether every agent that is present decides at every step."""
    cooperative: bool = False
    """Whether the agents share one goal, so that one controller may act for all of them."""
    has_reward: bool = True
    """False for an outside model whose rewards are all 0 until a task file adds them."""
    start: Mapping[str, Column] = field(default_factory=dict)
    """What a caller may fix at reset. The bounds are the range that a grid of starts covers."""
    metrics: Mapping[str, Column] = field(default_factory=dict)
    """Single numbers that describe the episode so far."""
    horizon: int | None = None
    """The most steps in an episode, where known."""
    batch: int = 1
    """How many worlds are worth running at once."""
    training: Mapping[str, Any] = field(default_factory=dict)
    """The author's defaults for `train`'s settings. Under "options", the source's options that
    differ while training."""
    sample_time: SampleTime | None = None
    """The time between two steps. A frame's `time` is in its unit."""
    hidden: Mapping[str, Column] = field(default_factory=dict)
    """States and disturbances that are not observed. Each row has them in its `hints`."""
    uncertain: Mapping[str, Column] = field(default_factory=dict)
    """Parameters drawn for each episode. They are in `start`, and in each row's `hints`."""
    limits: Mapping[str, Limit] = field(default_factory=dict)

    @classmethod
    def single(
        cls, name: str, observation: Mapping[str, Field], action: Mapping[str, Column], **rest: Any
    ) -> Self:
        """The spec of a simulator with one agent."""
        return cls(name, {AGENT: Role(observation, action)}, agents={AGENT: (AGENT,)}, **rest)

    @property
    def agent_count(self) -> int | None:
        return None if self.agents is None else sum(map(len, self.agents.values()))

    @property
    def dt(self) -> float:
        """The length of a step: the sample time, or else 1."""
        return self.sample_time.value if self.sample_time else 1.0

    def to_json(self) -> dict[str, Any]:
        optional = {
            "sample_time": self.sample_time and asdict(self.sample_time),
            "hidden": fields_to_json(self.hidden),
            "uncertain": fields_to_json(self.uncertain),
            "limits": [{"name": name, **each.to_json()} for name, each in self.limits.items()],
        }
        return {
            "name": self.name,
            "roles": {name: role.to_json() for name, role in self.roles.items()},
            "agents": self.agents and {role: list(names) for role, names in self.agents.items()},
            "simultaneous": self.simultaneous,
            "cooperative": self.cooperative,
            "has_reward": self.has_reward,
            "start": fields_to_json(self.start),
            "metrics": fields_to_json(self.metrics),
            "horizon": self.horizon,
            "batch": self.batch,
            "training": dict(self.training),
            **{key: value for key, value in optional.items() if value},
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        agents = data["agents"]
        return cls(
            data["name"],
            {name: Role.from_json(role) for name, role in data["roles"].items()},
            agents=agents and {role: tuple(names) for role, names in agents.items()},
            simultaneous=data["simultaneous"],
            cooperative=data["cooperative"],
            has_reward=data["has_reward"],
            start=fields_from_json(data["start"]),
            metrics=fields_from_json(data["metrics"]),
            horizon=data["horizon"],
            batch=data["batch"],
            training=data["training"],
            sample_time=SampleTime(**data["sample_time"]) if "sample_time" in data else None,
            hidden=fields_from_json(data.get("hidden", [])),
            uncertain=fields_from_json(data.get("uncertain", [])),
            limits={each["name"]: Limit.from_json(each) for each in data.get("limits", [])},
        )
